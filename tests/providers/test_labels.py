"""Previews, replies and receipts under a label."""

import threading
from datetime import timedelta

import pytest

from gateway.channels.mail import labels
from gateway.mail.account import account_advice
from tests.bench import GATEWAY, compose
from tests.providers.standins.google import error
from tests.site import MALLORY, eventually


def unread(hosted):
    return [message for message in hosted.account.messages if "UNREAD" in message.labels]


@pytest.fixture
def long_ago(monkeypatch):
    """Every run is then past the stage of waiting for its mail to show."""
    monkeypatch.setattr(labels, "_RECENT", timedelta(0))


def test_only_a_runs_own_mail_is_filed_and_its_routine_receipt_is_read(gmail):
    gmail.be_own_approver()
    gmail.configure(mailbox={"label": "Aprobación"})
    other = gmail.account.receive(compose(MALLORY, GATEWAY, "Lunch?", "At one."))
    run = gmail.propose()
    stranger = gmail.account.receive(gmail.answer(run, user=MALLORY))
    reply = gmail.self_reply(run)
    twin = gmail.account.receive(f"From: {MALLORY}\r\nMessage-ID: {reply['Message-ID']}\r\n\r\nHello.\r\n".encode())
    gmail.poll()
    preview, receipt = gmail.sent(run)
    assert gmail.account.under("Aprobación") == [preview, reply, receipt]
    assert unread(gmail) == [other, stranger, twin]


def test_receipt_of_a_failure_stays_unread(gmail):
    gmail.be_own_approver()
    gmail.script("exit 1")
    gmail.self_reply(run := gmail.propose())
    gmail.poll()
    assert unread(gmail) == gmail.sent(run)[1:] != []


@pytest.mark.parametrize(
    ("setup", "mark_read", "while_pending", "once_decided"),
    [
        ("api", None, True, True),
        ("api", "decided", False, True),
        ("api", "never", False, False),
        ("app_password", None, False, True),
        ("app_password", "sent", True, True),
    ],
)
@pytest.mark.slow
def test_preview_is_marked_read_no_sooner_than_asked(request, setup, mark_read, while_pending, once_decided):
    gmail = request.getfixturevalue(setup)
    gmail.be_own_approver()
    gmail.configure(mailbox={"mark_read": mark_read})
    run = gmail.propose()
    gmail.poll()
    [preview] = gmail.account.under()
    assert (preview not in unread(gmail)) == while_pending
    gmail.self_reply(run, "no")
    gmail.poll()
    assert (preview not in unread(gmail)) == once_decided


@pytest.mark.slow
def test_without_modify_nothing_fails_and_granting_it_catches_up_with_no_restart(unauthorized, caplog, long_ago):
    api = unauthorized
    api.authorize("modify")
    assert "gateway authorize" in account_advice(api.app.settings)[-1].remedy
    run = api.propose()
    api.reply(run)
    with api.serving():
        eventually(lambda: len(api.sent(run)) == 2 and not api.run(run).notices["ending:done"].unsent)
        log = (api.runs / run / "events.jsonl").read_bytes()
        assert not any(call.startswith("labels") for call in api.google.calls)
        api.authorize()
        eventually(lambda: len(api.account.under()) == 3)
    assert [advice.status for advice in account_advice(api.app.settings)] == ["ok", "ok"]
    assert (api.runs / run / "events.jsonl").read_bytes() == log
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


def test_label_that_differs_in_case_is_used(gmail):
    gmail.account.create_label("APPROVALS")
    gmail.propose()
    gmail.poll()
    assert (len(gmail.account.under()), list(gmail.account.user_labels.values())) == (1, ["APPROVALS"])


def test_label_made_by_someone_quicker_is_used(api):
    api.google.faults["labels.create"] = [lambda handle: (api.account.create_label("approvals"), handle())[1]]
    api.propose()
    api.poll()
    assert (len(api.account.under()), api.google.calls.count("labels.create")) == (1, 1)


def test_reserved_label_is_explained_and_stops_no_run(api, caplog):
    api.configure(mailbox={"label": "Chat"})
    run = api.propose()
    api.reply(run)
    api.poll()
    assert api.effects() == [run]
    assert "Choose another mailbox.label" in caplog.text


def test_mail_that_shows_late_or_meets_an_outage_is_filed_later(api):
    run = api.propose()
    first_reading, nothing_yet = None, (200, {})
    api.google.faults["messages.list"] = [first_reading, nothing_yet, error(429, "rateLimitExceeded")]
    for _ in range(3):
        assert api.account.under() == []
        api.restart()
        api.poll()
    assert api.account.under() == api.sent(run)


def test_preview_that_its_owner_marks_unread_again_stays_so(api, long_ago):
    api.be_own_approver()
    run = api.propose()
    api.poll()
    [preview] = api.sent(run)
    api.account.relabel(preview, add=["UNREAD"])
    api.self_reply(run, "hmm?")
    api.poll()
    assert len(api.account.under()) > 1 and preview in unread(api)


def test_idle_pass_asks_gmail_nothing_and_keeps_nothing_of_ended_runs(api, long_ago):
    api.reply(api.propose())
    api.poll()
    note = api.runs / ".state" / "labels.json"
    written = note.stat().st_ino, note.stat().st_mtime_ns
    api.google.calls.clear()
    [chore] = labels.labelling_chores(api.app)
    chore.work()
    assert (api.google.calls, (note.stat().st_ino, note.stat().st_mtime_ns)) == ([], written)
    assert api.app.store.read_note("labels")["runs"] == {}


def test_catching_up_leaves_quota_for_reading_and_skips_no_run(api, long_ago, monkeypatch):
    monkeypatch.setattr("gateway.mail.gmail.api_labels.ApiLabeller.mails_a_minute", 2)
    for number in range(3):
        api.propose(summary=f"Deploy {number}")
    [chore] = labels.labelling_chores(api.app)
    chore.work()
    chore.work()
    assert len(api.account.under()) == 2
    api.poll()
    assert len(api.account.under()) == 3


def test_labelling_that_hangs_delays_no_start(api):
    release = threading.Event()
    api.google.faults["labels.list"] = [lambda handle: (release.wait(60), handle())[1]]
    run = api.propose()
    with api.serving() as service:
        try:
            eventually(lambda: "labels.list" in api.google.calls)
            api.reply(run)
            service.wake()
            eventually(lambda: api.effects() == [run])
            assert api.account.under() == []
        finally:
            release.set()
