"""Folders that were rewritten whole, so that the chain and every digest hold."""

import json
import re

import pytest

from gateway.audit.verify import verify_run
from tests.audit.rewrite import rewritten
from tests.bench import GATEWAY
from tests.bench.messages import on_the_wire
from tests.site import ANA, GABRIEL, MALLORY

pytestmark = pytest.mark.promise(8)

REQUEST, REPLY = "mail/001-request.eml", "mail/002-reply.eml"


def problems(folder):
    return " ".join(verify_run(folder).problems)


def rehash(path, old, new):
    """Quoted-printable may break a line anywhere in the hash."""
    whole = re.sub(b"(?:=\r\n)?".join(digit.encode() for digit in old), new.encode(), path.read_bytes())
    path.write_bytes(whole.replace(old[:12].encode(), new[:12].encode()))


def into_approval(draft, ending):
    draft.cut(ending)
    draft.last("reply_accepted")["data"] |= {"verdict": "approve", "reading": "yes", "words": "approve"}
    draft.add("approved", by=[GABRIEL])
    draft.add("claimed", by=[GABRIEL], ticket_sha256="0", lease=None)


def test_rewrite_that_changes_nothing_passes_so_the_tests_below_fail_for_their_own_reasons(copy):
    with rewritten(folder := copy("renewal")):
        pass
    assert verify_run(folder).ok


def test_edited_plan_is_caught_at_each_further_step_of_covering_it_up(copy):
    with rewritten(folder := copy("renewal")) as draft:
        draft.replace("plan.json", '"example": "cancelled"', '"example": "evil"')
    assert "plan.json does not have the hash" in problems(folder)
    with rewritten(folder) as draft:
        old, new = draft.replan()
    assert f"{REQUEST} does not carry this plan's hash" in problems(folder)
    with rewritten(folder):
        rehash(folder / REQUEST, old, new)
    assert problems(folder).startswith(f"{REPLY} does not answer this plan")
    with rewritten(folder):
        rehash(folder / REPLY, old, new)
    assert problems(folder).startswith(f"{REPLY} was altered: its DKIM signature held on receipt")


def test_edited_plan_is_caught_by_the_quote_when_the_subject_was_cut(site):
    run = site.propose()
    site.reply(run, Subject="Re: [REVIEW] Deploy the site")
    site.poll()
    folder = site.runs / run
    assert verify_run(folder).ok
    with rewritten(folder) as draft:
        rehash(folder / REQUEST, *draft.replan(payload={"version": "666"}))
    assert problems(folder).startswith(f"{REPLY} does not answer this plan")


def test_no_recorded_as_a_yes_is_caught_by_reading_it_again(copy):
    with rewritten(folder := copy("rejected")) as draft:
        into_approval(draft, "rejected")
    assert problems(folder) == f'{REPLY} is recorded as a yes, but it says "No".'


def test_no_reworded_into_a_yes_is_caught_by_its_signature(site):
    site.configure(mailbox={"authserv_id": "another.example"})  # The gateway checks DKIM itself, and keeps the key.
    run = site.propose()
    site.reply(run, "reject")
    site.poll()
    with rewritten(folder := site.runs / run) as draft:
        keys = draft.last("dkim_keys")
        into_approval(draft, "rejected")
        draft.events.append(keys)
        draft.replace(REPLY, "\r\n\r\nreject", "\r\n\r\napprove")
    assert problems(folder).startswith(f"{REPLY} was altered: its DKIM signature")


def test_yes_in_the_operators_own_words_is_a_note_and_not_a_failure(site):
    (site.folder / "words.toml").write_text('approve = ["anchors aweigh"]\n')
    site.configure(vocabulary="words.toml")
    run = site.propose()
    site.reply(run, "Anchors aweigh")
    site.poll()
    report = verify_run(site.runs / run)
    assert (report.state, report.ok) == ("done", True)
    assert "Anchors aweigh" in report.notes[0]
    assert f"That {REPLY} means yes." in report.unproved


def test_request_for_changes_recorded_as_a_yes_is_put_before_the_auditor(copy):
    with rewritten(folder := copy("changes_requested")) as draft:
        into_approval(draft, "changes_requested")
    assert "change the title" in verify_run(folder).notes[0]


@pytest.mark.parametrize("signature", ["none", "broken on the way", "key not saved"])
def test_mail_without_a_usable_signature_rests_on_the_gateways_word(site, signature):
    run = site.propose()
    raw = on_the_wire(site.draft_reply(run))
    if signature != "none":
        raw = site.bench.dkim_key.sign(raw, "example.com")
    if signature == "broken on the way":
        raw = raw.replace(b"\r\n\r\napprove", b"\r\n\r\nApprove")
    site.bench.dns.outage = "servfail" if signature == "key not saved" else None
    stamp = f"Authentication-Results: {site.config['mailbox']['authserv_id']}; dmarc=pass header.from=example.com\r\n"
    site.bench.deliver(GATEWAY, stamp.encode() + raw)
    site.poll()
    report = verify_run(site.runs / run)
    assert (report.state, report.problems) == ("done", [])
    assert any(f"{REPLY} came from {GABRIEL}" in claim for claim in report.unproved)
    assert not any("DKIM" in claim for claim in report.proved)


def change(type, **data):
    return lambda draft: draft.last(type)["data"].update(data)


def move(type, at):
    return lambda draft: draft.last(type).update(at=at(draft))


def before_the_claim(type, data):
    def insert(draft):
        claim = draft.last("claimed")
        draft.events.insert(draft.events.index(claim), {"at": claim["at"], "type": type, "data": data(draft)})

    return insert


def said(verdict):
    return lambda draft: draft.last("reply_accepted")["data"] | {"verdict": verdict}


def in_file(path, old, new):
    return lambda draft: draft.replace(path, old, new)


def frozen_terms(draft):
    return draft.events[0]["data"]["terms"]


def unjudged(draft):
    draft.events.remove(draft.last("reply_refused"))


def unplanned(draft):
    del draft.events[1]
    (draft.folder / "plan.json").unlink()


def handed_back(draft):
    draft.cut("done")
    draft.add("released", detail="", result={})


def said_in_chat(words):
    def edit(draft):
        path = draft.folder / draft.last("reply_accepted")["data"]["file"]
        stored = json.loads(path.read_bytes())
        stored["message"] |= {"type": "text", "text": {"body": words}}
        path.write_text(json.dumps(stored))

    return edit


FORGERIES = {
    "one yes for a quorum of two": ("quorum", change("claimed", by=[ANA]), "rests on 1 of the 2"),
    "one person twice": ("quorum", change("claimed", by=[ANA, ANA]), "rests on 1 of the 2"),
    "quorum lowered": ("quorum", lambda d: frozen_terms(d)["policy"].update(quorum=1), "disagree about policy"),
    "another's mail as a yes": ("quorum", change("reply_accepted", file=REPLY), f"is from {GABRIEL}"),
    "stranger's yes": ("renewal", change("reply_accepted", sender=MALLORY), "who was not asked"),
    "unauthenticated yes": ("renewal", change("reply_accepted", verified=False), "was not authenticated"),
    "failed check": ("renewal", change("reply_accepted", checks={"not_expired": "expired"}), "failed a check"),
    "reply never stored": ("renewal", change("reply_accepted", file="../x.eml"), "was never stored"),
    "withdrawn yes": ("renewal", before_the_claim("reply_accepted", said("unclear")), "had no yes in force"),
    "no passed over": ("renewal", before_the_claim("reply_accepted", said("reject")), "passes over"),
    "unread reply": ("renewal", before_the_claim("reply_deferred", lambda d: {"file": REPLY}), "still unread"),
    "reply left out": ("done", unjudged, "does not say what became"),
    "after expiry": ("renewal", move("claimed", lambda d: frozen_terms(d)["expires_at"]), "after the request expired"),
    "during the hold": ("after_hold", move("claimed", lambda d: d.last("approved")["at"]), "before the hold"),
    "second claim": ("running", lambda d: d.add("claimed", by=[GABRIEL]), "(claimed) is not possible there"),
    "no without a reply": ("rejected", change("reply_accepted", verdict="unclear"), "rests on no such reply"),
    "other token": ("renewal", change("frozen", token_sha256="0" * 64), "another reply token"),
    "swapped file": ("done", in_file("files/post.md", "nuevo", "viejo"), "files/post.md is not the file"),
    "file stored twice": ("done", lambda d: d.add("stored", path="plan.json"), "stored a second time"),
    "better result": ("failed", in_file("publish-result.json", '"failed"', '"done"'), "about status"),
    "ending without result": ("pending", lambda d: d.add("expired"), "publish-result.json is missing"),
    "malformed event": ("renewal", change("claimed", by=7), "not as the gateway writes it"),
    "other text sent": ("sent_mail", in_file("mail/003-sent.eml", "Friday", "Monday"), "differs in text, HTML"),
    "other recipient": ("sent_mail", change("delivered", recipients=[MALLORY]), "who is not in the plan"),
    "send without a claim": (
        "sent_mail",
        before_the_claim("reserved", lambda d: d.last("reserved")["data"]),
        "without",
    ),
    "sent, then handed back": ("sent_mail", handed_back, "although the mail went out"),
    "no request": ("pending", change("notice", file=None), "no request is stored"),
    "request never stored": ("pending", change("notice", file="mail/x.eml"), "mail/x.eml is named in the log"),
    "plan never stored": ("pending", unplanned, "plan.json was never stored"),
    "no in the chat": ("whatsapp", said_in_chat("No"), "but it says no"),
    "other phone": ("whatsapp", in_file("mail/003-reply.json", "5550142", "5550199"), "is not a message from"),
    "other button": ("whatsapp", in_file("mail/003-reply.json", "approve:", "reject:"), "no press of this plan's"),
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_result_that_does_not_follow_from_the_evidence_fails(copy, forgery):
    name, edit, complaint = FORGERIES[forgery]
    with rewritten(folder := copy(name)) as draft:
        edit(draft)
    assert complaint in problems(folder)


def test_stored_receipt_gives_away_a_rewritten_log(copy):
    with rewritten(folder := copy("renewal"), keep_receipt=True) as draft:
        draft.events[0]["data"]["asked"]["by"] = "someone else"
    assert "receipt.eml was written for another log" in problems(folder)


def test_rewrite_that_no_signature_covers_is_caught_by_the_approvers_receipt(site, gateway, tmp_path):
    site.script(f"echo 'Log head (event 3): {'0' * 64}'")
    run = site.propose()
    site.approve(run)
    receipt, folder = tmp_path / "receipt.eml", site.runs / run
    receipt.write_bytes(site.mails(run)[-1].as_bytes())
    head = re.search(r"Log head (\w+)", site.mails(run)[-1]["X-Approval-Gateway-Proof"])[1]
    assert "what the receipt's head covers" in gateway("verify", folder, "--receipt", receipt).out
    assert gateway("verify", folder, "--head", head.upper()).code == 0

    with rewritten(folder) as draft:
        draft.last("done")["data"]["detail"] = "All went well."
        result = json.loads((folder / "publish-result.json").read_text())
        (folder / "publish-result.json").write_text(json.dumps(result | {"detail": "All went well."}))
    assert gateway("verify", folder).code == 0
    for option in (("--receipt", receipt), ("--head", head)):
        ran = gateway("verify", folder, *option)
        assert (ran.code, "lacks the receipt's head" in ran.out) == (1, True)
