"""One recipient's trouble delays nobody else, and each recipient gets their messages in order."""

import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from gateway.core.errors import Unavailable
from gateway.service.health import health
from tests.bench import GATEWAY, HOST, compose
from tests.chat.conftest import ana, chat, gabriel, phone  # noqa: F401
from tests.chat.whatsapp.cloud import Cloud
from tests.site import ANA, GABRIEL, eventually, text_of
from tests.stops.moves import lists, press, write

UNCLEAR = "Yes, delete them"


@pytest.fixture
def full(site):
    """The full mailboxes, at first Ana's, in a scope where either she or Gabriel can approve."""
    site.scope(approvers=[GABRIEL, ANA])
    site.bench.faults.full_mailboxes = {ANA}
    return site.bench.faults.full_mailboxes


def written(site, run, user):
    """The Message-IDs of the run's notices to `user`, in the order of the log."""
    return [event.message_id for event in site.run(run).events if event.type == "notice" and user in event.to]


def received(site, run, user):
    return [mail["Message-ID"] for mail in site.mails(run, user)]


def back_off_for_long(site, user):
    """As after a minute of failures."""
    for _ in range(6):
        site.app.backoff.failed(f"queue mail {user}")


def ask_what_waits(site, user):
    site.bench.send(compose(user, GATEWAY, "", "pending"), user)


def test_full_mailbox_does_not_silence_the_run_for_a_colleague(site, full):
    run = site.propose()
    site.reply(run, UNCLEAR)
    site.poll()
    assert len(site.mails(run)) == 2
    assert (site.approve(run), len(site.mails(run)), site.mails(run, ANA)) == ("done", 3, [])
    assert health(site.app)["outages"] == {}


def test_colleague_does_not_wait_out_the_back_off_of_a_full_mailbox(site, full):
    run, service = site.propose(), site.app.service()
    back_off_for_long(site, ANA)
    service.poll()
    site.reply(run, UNCLEAR)
    service.poll()
    assert len(site.mails(run)) == 2


def test_reminder_does_not_wait_out_the_back_off_of_a_full_mailbox(site, full):
    site.scope(remind_after="2s")
    run, service = site.propose(), site.app.service()
    back_off_for_long(site, ANA)
    eventually(lambda: service.poll() or len(site.mails(run)) == 2, timeout=10)


def test_later_notice_does_not_overtake_one_that_was_put_off(site, full):
    run = site.propose()
    site.reply(run, UNCLEAR, ANA)
    site.poll()
    full.clear()
    site.reply(run, UNCLEAR, ANA)
    eventually(lambda: site.poll() or len(site.mails(run, ANA)) == 3)
    assert received(site, run, ANA) == written(site, run, ANA)
    assert received(site, run, GABRIEL) == written(site, run, GABRIEL)


def test_full_mailbox_is_not_tried_once_for_each_run_and_gets_the_runs_in_order(site, full):
    runs = [site.propose(payload={"n": number}) for number in range(4)]
    site.bench.faults.put_off.clear()
    site.poll()
    assert 1 <= len(site.bench.faults.put_off) < 4
    full.clear()
    eventually(lambda: site.poll() or len(site.bench.messages(ANA)) == 4)
    assert [mail["X-Approval-Gateway"] for mail in site.bench.messages(ANA)] == runs


def test_refusal_of_a_colleague_does_not_drop_the_request_that_waits_for_a_full_mailbox(site, full):
    back_off_for_long(site, ANA)
    site.bench.faults.refused_recipients = {GABRIEL}
    run = site.propose()
    assert site.state(run) == "frozen"
    full.clear()
    site.restart()
    site.poll()
    assert (site.state(run), len(site.mails(run, ANA))) == ("pending", 1)


def test_blind_sends_to_a_colleague_do_not_count_as_sent_to_a_waiting_recipient(site, full):
    site.bench.faults.drop_after_accept = 3
    run = site.propose()
    for _ in range(3):
        site.restart()
        back_off_for_long(site, ANA)
        site.poll()
    full.clear()
    site.restart()
    site.poll()
    assert (len(site.mails(run)), len(site.mails(run, ANA))) == (3, 1)


def test_answer_to_a_full_mailbox_holds_up_no_other_answer_and_is_not_lost(site, full):
    ask_what_waits(site, ANA)
    ask_what_waits(site, GABRIEL)
    site.poll()
    assert (len(site.bench.messages(GABRIEL)), site.bench.messages(ANA)) == (1, [])
    full.clear()
    eventually(lambda: site.poll() or site.bench.messages(ANA))
    assert (len(site.bench.messages(GABRIEL)), len(site.bench.messages(ANA))) == (1, 1)


def test_answer_that_is_never_confirmed_does_not_flood(site):
    ask_what_waits(site, GABRIEL)
    site.bench.faults.drop_after_accept = 100
    for _ in range(5):
        site.restart()
        site.poll()
    assert len(site.bench.messages(GABRIEL)) == 3


def test_outage_is_one_outage_for_notices_and_answers(site):
    working = site.config["mailbox"]["smtp"]
    ask_what_waits(site, GABRIEL)
    with socket.create_server((HOST, 0)) as silent:
        site.configure(mailbox={"smtp": f"smtp://{HOST}:{silent.getsockname()[1]}", "timeout": "300ms"})
        with pytest.raises(Unavailable):
            site.poll()
    assert "sending" in health(site.app)["outages"]
    site.configure(mailbox={"smtp": working, "timeout": None})
    site.poll()
    assert (len(site.bench.messages(GABRIEL)), health(site.app)["outages"]) == (1, {})


@pytest.mark.parametrize("chat", [Cloud], indirect=True)
def test_chat_that_fails_for_one_person_does_not_silence_the_run_for_another(site, chat, gabriel, ana):  # noqa: F811
    chat.faults[chat.addresses[1]] = [500] * 100
    run = site.propose()
    gabriel.say(UNCLEAR, gabriel.card(run))
    site.poll()
    assert (len(gabriel.texts), ana.received) == (1, [])
    chat.faults[chat.addresses[1]].clear()
    eventually(lambda: site.poll() or ana.cards)
    assert (len(gabriel.cards), len(gabriel.texts), len(ana.cards)) == (1, 1, 1)


@pytest.mark.promise(10)
def test_list_that_waited_to_be_sent_does_not_call_a_run_held_that_has_run(site, full):
    run = site.propose()
    full.add(GABRIEL)
    site.bench.send(compose(GABRIEL, GATEWAY, "", "wait"), GABRIEL)
    with suppress(Unavailable):
        site.poll()
    site.reply(run)
    with suppress(Unavailable):
        site.poll()
    full.clear()
    for _ in range(2):
        site.restart()
        site.poll()
    (answer,) = site.mails("held")
    assert (site.effects(), text_of(answer).partition("\n")[0]) == ([run], "Nothing is held any more")


@pytest.mark.promise(10)
@pytest.mark.parametrize("asked", ["go on", "pending"])
def test_answer_that_waited_to_be_sent_does_not_come_last_to_say_that_a_cancelled_run_will_start(site, full, asked):
    full.clear()
    run = site.propose(not_before=datetime.now(UTC) + timedelta(hours=2))
    site.approve(run)
    if asked == "go on":
        write(site, "wait")
        site.poll()
    full.add(GABRIEL)
    for act in (
        lambda: press(site, lists(site)[-1]) if asked == "go on" else write(site, asked),
        lambda: site.reply(run, "no"),
    ):
        act()
        with suppress(Unavailable):
            site.poll()
    before = len(site.bench.messages(GABRIEL))
    full.clear()
    for _ in range(2):
        site.restart()
        site.poll()
    late = [text_of(mail).lower() for mail in site.bench.messages(GABRIEL)[before:]]
    assert (len(late), "cancelled" in late[-1]) == (2, True)


@pytest.mark.parametrize("chat", [Cloud], indirect=True, ids=["cloud"])
def test_parts_of_an_answer_that_have_left_are_not_sent_again(site, chat, gabriel):  # noqa: F811
    for n in range(6):
        site.propose(summary=f"Deploy the big site number {n} to production now", payload={"n": n})
    had = len(gabriel.received)
    gabriel.say("stop")
    for faults in ([None, 500, 500, 500], []):
        chat.faults[chat.addresses[0]] = faults
        site.restart()
        site.poll()
    assert ["6 requests are held" in message.text for message in gabriel.received[had:]] == [True, False]
