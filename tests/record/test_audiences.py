"""A run's folder, its export and its mails hold nothing that was meant for another's readers."""

import shutil
from datetime import UTC, datetime

import pytest

from gateway.audit.verify import verify_run
from gateway.channels.digests import occasions
from gateway.core.eml import texts
from tests.audit.rewrite import rewritten
from tests.bench import GATEWAY
from tests.bench.messages import compose
from tests.record.moves import command
from tests.send_email.office import Office
from tests.site import ANA, GABRIEL, SOFI, text_of

pytestmark = pytest.mark.promise(9)


def all_text(folder):
    files = (path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return "".join(text for raw in files for text in (raw.decode(errors="replace"), *texts(raw)))


@pytest.fixture
def listed(site):
    """A run that a digest has approved, one of the same digest that is still open, and the digest."""
    runs = site.propose(summary="Publish"), site.propose(summary="Announce", payload={"text": "We buy Initech"})
    occasions.send_all(site.app, str(datetime.now(UTC)))
    site.bench.reply(digest := site.bench.messages(GABRIEL)[-1], "approve 1", GABRIEL)
    site.poll()
    assert [site.state(run) for run in runs] == ["done", "pending"]
    return *runs, digest


def export(site, name):
    code, said = command("export", site.folder / name, "--config", site.config_file)
    assert (code, command("verify", site.folder / name, "--strict")[0]) == (0, 0)
    return site.folder / name, said


def test_export_has_neither_the_plan_of_a_run_that_it_leaves_out_nor_a_token_that_approves_it(site, listed):
    done, still_open, digest = listed
    out, _ = export(site, "out")
    assert "Initech" not in all_text(out) + all_text(site.runs / done)
    assert "That the reply chose number 1" in " ".join(verify_run(out / done).unproved)
    site.bench.reply(digest, "approve 2", GABRIEL)
    site.poll()
    assert site.effects() == [done]
    assert "That list is closed" in text_of(site.bench.messages(GABRIEL)[-1])
    assert site.approve(still_open) == "done"
    whole, _ = export(site, "whole")
    assert 'says "approve 1' in " ".join(verify_run(whole / done).proved)


@pytest.mark.slow
def test_export_holds_back_a_run_whose_reply_encloses_an_open_request(site):
    still_open, ended = site.propose(summary="Buy Initech", payload={}), site.propose()
    reply = site.draft_reply(ended, "No")
    reply.add_attachment(site.request(still_open).as_bytes(), "application", "octet-stream", filename="other.eml")
    site.bench.send(reply, GABRIEL)
    site.poll()
    assert site.state(ended) == "rejected"
    out, said = export(site, "out")
    assert (f"has ended: {ended}" in said, list(out.glob("2*"))) == (True, [])
    assert ended in command("verify", out)[1]
    site.approve(still_open)
    assert len(list(export(site, "whole")[0].glob("2*"))) == 2


@pytest.mark.slow
def test_export_leaves_a_digest_open_whose_token_it_does_not_hold(site):
    runs = site.propose(payload={}), site.propose()
    occasions.send_all(site.app, "now")
    digest = site.bench.messages(GABRIEL)[-1]
    site.approve(runs[0])
    export(site, "out")
    site.bench.reply(digest, "approve 2", GABRIEL)
    site.poll()
    assert site.effects() == [*runs]


@pytest.mark.slow
def test_closed_digest_still_stops(site, listed):
    export(site, "out")
    site.bench.reply(listed[2], "reject 2", GABRIEL)
    site.poll()
    assert site.state(listed[1]) == "rejected"


@pytest.mark.slow
@pytest.mark.parametrize("harm", ["list", "headers"])
def test_proof_by_headers_does_not_cover_another_list(site, listed, harm):
    folder = export(site, "out")[0] / listed[0]
    shutil.copytree(site.runs / ".shared", folder.parent / ".shared")
    with rewritten(folder) as draft:
        if harm == "list":
            draft.last("listed")["data"]["items"][1][1] = "0" * 64
        else:
            draft.replace(f"mail/{next(folder.glob('mail/*-headers.eml')).name}", "Subject: Re:", "Subject: RE:")
    shutil.rmtree(folder.parent / ".shared")
    assert verify_run(folder).problems


@pytest.mark.slow
def test_digest_goes_with_its_last_run_and_not_before(site, listed):
    def prune():
        assert command("prune", "--older-than", "1ms", "--yes", "--config", site.config_file)[0] == 0

    prune()
    assert (verify_run(site.runs / listed[1]).problems, (site.runs / listed[0]).exists()) == ([], False)
    site.approve(listed[1])
    prune()
    assert list((site.runs / ".shared").iterdir()) == []


def test_result_is_not_mailed_to_someone_who_has_left(site):
    site.scope(approvers=[GABRIEL, ANA, SOFI], quorum=2)
    run = site.propose()
    site.reply(run, "approve", SOFI)
    site.poll()
    had = len(site.bench.messages(SOFI))
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    site.reply(run, "approve", ANA)
    assert (site.approve(run), len(site.bench.messages(SOFI))) == ("done", had)


def test_warning_of_a_similar_mail_quotes_it_only_to_those_who_were_asked_about_it(site):
    office = Office(site)
    site.scope("lunch", approvers=[ANA], executor="send_email")
    hearing = office.propose(text="Your hearing is on Monday.")
    office.send(fields={"summary": "Again"}, text="Your hearing is on Tuesday.")
    office.propose(fields={"decision_scope": "lunch"}, text="Lunch is at one.")
    assert "Monday" in text_of(site.bench.messages(GABRIEL)[1])
    shown = text_of(site.bench.messages(ANA)[0])
    assert ("A similar mail" in shown, "hearing" in shown) == (True, False)
    assert f"hold text of these runs, which are not in it: {hearing}" in export(site, "out")[1]


def test_a_revision_in_another_scope_shows_neither_side_the_others_text(site):
    site.scope("hr", approvers=[ANA], executor="caller")
    first = site.propose(decision_scope="hr", summary="Dismiss Sofi", payload={"cause": "theft"})
    site.reply(first, "Wait, is the evidence solid?", ANA)
    site.poll()
    second = site.propose(summary="Buy Initech", revises=first)
    site.bench.send(compose(ANA, GATEWAY, "Wait", "Stop everything"), ANA)
    site.poll()
    to_ana, to_gabriel = ("".join(map(text_of, site.bench.messages(user))) for user in (ANA, GABRIEL))
    assert site.state(second) != "done"
    assert "A later version" in to_ana
    assert [text for text in ("Initech", site.plan(second)["reply_token"]) if text in to_ana] == []
    assert [text for text in ("Sofi", "theft", "evidence") if text in to_gabriel] == []


def test_a_mail_leaves_whole_and_its_preview_says_what_it_masks(site):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    text = "The wifi password: sunshine99. The database is postgres://app:Tq7vex9Lorn@db/shop"
    payload, files = {"to": [SOFI], "subject": "Access", "text": text}, {"db.ini": b"password = Hb4run8Kelt\n"}
    run = site.propose(files, decision_scope="mail", payload=payload)
    preview = "".join(texts(site.request(run).as_bytes()))
    assert [one for one in ("sunshine99", "Tq7vex9Lorn", "Hb4run8Kelt") if one in preview] == ["sunshine99"]
    assert "Its recipients get that whole" in preview
    assert site.approve(run) == "done"
    assert text in text_of(sent := site.bench.messages(SOFI)[0])
    assert next(sent.iter_attachments()).get_payload(decode=True) == files["db.ini"]
    assert f"needs whole: {run}" in export(site, "out")[1]
