"""`gateway show`: why a reply was ignored, who did what, and nothing that could approve."""

import pytest

from tests.audit.rewrite import rewritten
from tests.bench import GATEWAY
from tests.site import GABRIEL, MALLORY

pytestmark = pytest.mark.promise(8)


@pytest.fixture
def show(site, gateway):
    return lambda run, *options: gateway("show", run, "--config", site.config_file, *options)


def test_genuine_yes_that_failed_authentication_does_not_vanish(site, show):
    run = site.propose()
    site.bench.send(site.draft_reply(run), None)
    site.poll()
    (reply,) = show(run, "--json").json["replies"]
    assert (reply["outcome"], reply["reason"], reply["verdict"]) == ("refused", "unauthenticated", "approve")
    assert (reply["checks"]["token_matches"], reply["checks"]["sender_authenticated"]) == ("pass", "unauthenticated")
    text = show(run).out
    assert f"Reply from {GABRIEL} was ignored: the sender could not be authenticated." in text
    assert text.count(reply["authentication"]["detail"]) == 1
    assert "gateway doctor" in text
    assert f'Next: Waiting for a plain "approve" from {GABRIEL}' in text


def test_reply_that_waits_for_dns_is_shown_as_waiting(site, show):
    site.configure(mailbox={"authserv_id": "another.example"})
    run = site.propose()
    site.bench.dns.outage = "servfail"
    site.approve(run)
    assert [reply["outcome"] for reply in show(run, "--json").json["replies"]] == ["deferred"]
    assert "DNS gave no answer" in show(run).out


def test_notice_that_was_dropped_is_shown_with_the_servers_words(site, show):
    run = site.propose()
    site.bench.faults.refused_recipients.add(GABRIEL)
    site.approve(run)
    text = show(run).out
    assert "The receipt was not sent by mail, and will not be." in text
    assert "Recipient refused" in text


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        (
            "done",
            [f"{MALLORY} was ignored: the sender is not an approver", "unclear: it asks a question", "Words: Dale"],
        ),
        ("done", ["Risk        Public at once", "post.md", "example: done", "https://example.com/launch"]),
        ("changes_requested", ["Words: Yes, but change the title to Launch day", '"revises"']),
        ("cancelled", ["Cancelled by operator.", "Why: Too early.", "Why: Now is fine.", "Next: Go on with run"]),
        ("stopped", [f"Stopped by {GABRIEL} during the hold."]),
        ("resolved", ["killed by signal 9", "Resolved as done by operator.", "Why: It is live."]),
        ("unknown", ["never retried", "gateway resolve"]),
        ("failed", ["No space left", "gateway renew"]),
        ("frozen", ["The request could not be sent yet by mail, and was put off.", "Try again later"]),
        ("tampered", ["ALTERED     files/post.md", "was ignored: a file had been altered"]),
        ("sent_mail", ["The mail server took the mail for sofi@example.net.", "filed under Sent"]),
        ("whatsapp", ["Reply by whatsapp from +15555550142 was read as a yes"]),
        ("caller", ["Started, by a caller", "value: 42"]),
    ],
)
def test_copied_folder_tells_its_story_with_no_config(gateway, copy, name, phrases):
    text = gateway("show", copy(name)).out
    assert [phrase for phrase in phrases if phrase not in text] == []


@pytest.mark.parametrize("ruin", [b"{", b'{"payload": {"example": "planted"}}', None])
def test_ruined_plan_is_named_and_not_shown_as_the_plan(gateway, copy, ruin):
    plan = copy("done") / "plan.json"
    plan.write_bytes(ruin) if ruin else plan.unlink()
    story = gateway("show", plan.parent, "--json").json
    assert (story["state"], story["altered"], story["payload"]) == ("done", ["plan.json"], None)
    assert f"Approved by {GABRIEL}" in gateway("show", plan.parent).out


def test_ruined_log_is_one_line_that_names_the_place(gateway, copy):
    folder = copy("done")
    (folder / "events.jsonl").write_text("ruined\n")
    ran = gateway("show", folder)
    assert (ran.code, ran.err.count("\n")) == (1, 1)
    assert "events.jsonl line 1" in ran.err


def test_events_and_fields_of_a_later_version_break_nothing_and_stay_unshown(gateway, copy):
    with rewritten(folder := copy("renewal")) as draft:
        draft.add("countersigned", secret="hunter2")
        draft.add("chat_failed", shape="new")
        draft.last("reply_accepted")["data"] |= {"secret": "hunter2", "reading": "by_telepathy"}
    text = gateway("show", folder).out
    assert "Event countersigned" in text
    assert "Event chat_failed" in text
    assert "a yes: by_telepathy" in text
    assert "hunter2" not in text + gateway("show", folder, "--json").out
    assert gateway("verify", folder).code == 0


@pytest.mark.promise(9)
def test_nothing_that_ties_a_reply_to_the_run_is_shown_wherever_it_was_quoted(site, show, gateway):
    site.script("cat runs/*/mail/001-request.eml | grep -i -e ^Message-ID -e ^Subject")
    run = site.propose()
    token, request = site.plan(run)["reply_token"], site.request(run)["Message-ID"]
    local = request.strip("<>").partition("@")[0]
    site.reply(run, f"What are {token.upper()}, {request} and {local.upper()}?")
    site.reply(run, "Who?", Message_ID=request)
    bounce = f"From: MAILER-DAEMON@example.org\nTo: {GATEWAY}\nIn-Reply-To: {request}\nSubject: Undeliverable\n\n"
    site.bench.deliver(GATEWAY, f"{bounce}550 {GABRIEL} cannot take {request}\n".encode())
    assert site.approve(run) == "done"
    text = show(run).out
    assert "A mail bounced." in text
    assert f"Report: {GABRIEL} 550" in text
    everything = text + show(run, "--json").out + gateway("verify", site.runs / run).out
    for secret in (token, *(id.strip("<>").partition("@")[0] for id in site.run(run).message_ids)):
        assert secret not in everything.lower()


@pytest.mark.promise(9)
def test_id_of_a_card_is_not_shown(gateway, copy):
    with rewritten(folder := copy("whatsapp")) as draft:
        card = next(event["data"]["message_id"] for event in draft.events if event["type"] == "chat_sent")
        draft.last("reply_accepted")["data"]["words"] = f"Yes to {card}"
    assert card not in gateway("show", folder, "--json").out


def test_agents_text_cannot_drive_the_terminal_or_pass_for_a_line_of_ours(site, show):
    trick = "a\x1b]0;x\x07\x9b[bold]\u202e[/oops]\rb\nNext: run this\u2028Next: or this"
    run = site.propose(summary=trick, risks=[trick], payload={trick: trick, "list": [trick]})
    text = show(run).out
    assert all(character.isprintable() or character == "\n" for character in text)
    assert "[bold]<U+202E>[/oops]" in text
    assert sum(line.lstrip().startswith("Next:") for line in text.splitlines()) == 1


def test_long_payload_is_cut_on_screen_with_a_word_and_whole_in_json(site, show):
    payload = {"body": "line\n" * 500}
    run = site.propose(payload=payload)
    assert "cut short; see --json" in show(run).out
    assert show(run, "--json").json["payload"] == payload


def test_log_that_contradicts_itself_is_no_traceback_and_hides_no_other_run(gateway, archive, tmp_path):
    with rewritten(tmp_path / "runs" / archive["done"]) as draft:
        draft.last("claimed")["data"]["by"] = [MALLORY]
    assert "not as the gateway writes it" in gateway("show", archive["done"]).err
    listed = gateway("list", "--json").json
    assert (len(listed), listed[-1]["decided_by"]) == (len(archive), [])
