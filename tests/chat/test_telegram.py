"""Telegram's queue, its taps, its token and pairing."""

import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from gateway.audit import story
from gateway.audit.verify import verify_run
from gateway.channels.telegram import inbound
from gateway.channels.telegram.provider import Telegram as Provider
from gateway.channels.telegram.queue import UpdateQueue
from gateway.core import events
from gateway.core.approval import NotYet
from gateway.core.errors import GatewayError, Unavailable
from gateway.core.findings import guarded
from gateway.flow import execute
from gateway.flow.execute import WorkerClaim
from gateway.flow.inbox import open_inbox
from gateway.setup.pair import pair
from tests.chat.telegram import TOKEN, Telegram
from tests.site import ANA, GABRIEL, SOFI, eventually, text_of


@pytest.fixture
def chat():
    with Telegram() as telegram:
        yield telegram


def poll_after(site, monkeypatch, seconds):
    """As after a time in which nothing ran. Only the queue's clock moves."""
    later = type("Clock", (), {"time": lambda: time.time() + seconds, "monotonic": time.monotonic})
    with monkeypatch.context() as patch:
        patch.setattr("gateway.channels.telegram.queue.time", later)
        site.poll()


def test_card_shows_that_a_tap_counted_and_then_how_it_ended(site, chat, gabriel, ana):
    run = site.propose()
    gabriel.press(gabriel.cards[0])
    site.poll()
    assert ("is counted" in gabriel.cards[0].text, gabriel.cards[0].buttons) == (True, [])
    ana.press(ana.cards[0])
    site.poll()
    assert (site.effects(), gabriel.cards[0].text.endswith("Done")) == ([run], True)
    assert [method for method, _ in chat.calls].count("answerCallbackQuery") == 2
    told = [story.tell(site.run(run), event)[0] for event in site.run(run).events]
    assert ("The cards on telegram are up to date." in told, "The mark" in "".join(told)) == (True, False)
    assert "parse_mode" not in repr(chat.calls)


def test_queue_is_read_past_a_short_page_and_a_tap_overtakes_no_later_wait(site, chat, gabriel):
    chat.page = 1
    typed, mailed = site.propose(), site.propose(payload={"version": "2"})
    site.poll()
    gabriel.press(gabriel.cards[1])
    gabriel.press(gabriel.cards[0])
    gabriel.say("esperá", quoting=gabriel.cards[0], at=time.time() - 30)  # Telegram's clock may be behind ours.
    site.app.store.write_note("telegram-queue", {"heard_at": time.time() - 60})
    site.reply(mailed, "wait")
    site.poll()
    assert (site.effects(), chat.queue, site.state(typed), site.refusals(mailed)) == ([], [], "pending", ["overtaken"])


def test_reject_that_may_have_been_lost_leaves_no_yes_standing_and_says_so(site, gabriel, monkeypatch):
    run = site.propose()
    site.poll()
    site.reply(run)
    poll_after(site, monkeypatch, 600)
    assert (site.state(run), site.effects(), gabriel.cards[0].buttons) == ("pending", [], [])
    assert "may have been lost" in gabriel.texts[-1]
    assert "may have been lost" in text_of(site.mails(run)[-1])
    gabriel.say("approve", quoting=gabriel.cards[0], at=time.time() + 700)
    poll_after(site, monkeypatch, 1200)
    assert (site.effects(), verify_run(site.runs / run).problems) == ([run], [])


def test_yes_whose_buttons_are_gone_outlasts_a_night_and_not_a_lost_day(site, gabriel, monkeypatch):
    site.scope(hold="1h")
    run = site.propose()
    gabriel.press(gabriel.cards[0])
    site.poll()
    poll_after(site, monkeypatch, 2)
    poll_after(site, monkeypatch, 8 * 3600)
    assert site.state(run) == "approved"
    poll_after(site, monkeypatch, 40 * 3600)
    assert site.state(run) == "pending"


def test_stop_that_another_poller_may_have_taken_leaves_no_yes_standing(site, chat, gabriel, monkeypatch):
    run = site.propose()
    site.reply(run)
    chat.faults["getUpdates"].append(409)
    with pytest.raises(Unavailable, match="409"):
        site.poll()
    site.restart()
    poll_after(site, monkeypatch, 2)
    assert (site.state(run), site.effects()) == ("pending", [])


def test_stop_just_before_the_last_yes_is_heard_though_the_queue_was_empty_a_moment_ago(
    site, chat, gabriel, ana, monkeypatch
):
    monkeypatch.setattr("gateway.channels.telegram.queue.FRESH_FOR", 60)
    run = site.propose()
    gabriel.press(gabriel.cards[0])
    site.poll()
    with UpdateQueue(
        site.app.settings.telegram, site.app.store, site.app.backoff
    ).turn():  # A poller that is about to die.
        gabriel.say("stop", quoting=gabriel.cards[0])
        site.reply(run, user=ANA)
        with open_inbox(site.app) as inbox:
            inbox.read()
            assert site.state(run) == "approved"
            monkeypatch.setattr("gateway.channels.telegram.queue.LONG_POLL", 0)
            assert execute.claim(inbox, run) is NotYet.UNREAD
    site.poll()
    assert (site.state(run), site.effects()) == ("rejected", [])


def test_yes_in_the_same_second_as_a_mailed_wait_does_not_count_for_being_read_later(site, gabriel):
    site.reply(run := site.propose(), "wait")
    site.poll()
    second = datetime.fromisoformat(site.run(run).replies[0].arrived_at).timestamp()
    gabriel.press(gabriel.cards[0])  # While the answer that the queue was empty was on its way.
    site.app.store.write_note("telegram-queue", {"heard_at": second + 1.1})
    gabriel.say("approve", quoting=gabriel.cards[0], at=second)
    site.poll()
    assert (site.effects(), site.refusals(run)) == ([], ["overtaken"] * 2)
    gabriel.say("approve", quoting=gabriel.cards[0], at=second + 1)
    site.poll()
    assert site.effects() == [run]


def test_outage_holds_back_the_runs_that_it_carried_and_they_still_expire(site, chat, gabriel, caplog):
    caplog.set_level(logging.INFO, "gateway")
    site.scope("other", approvers=[ANA], executor="script", command=["./deploy.sh"])
    carried, other = site.propose(), site.propose(decision_scope="other")
    short = site.propose(payload={"version": "2"}, expires_in="1ms")
    site.reply(carried)
    site.reply(other, user=ANA)
    with chat.outage(), pytest.raises(Unavailable, match="502"):
        site.poll()
    assert (site.effects(), site.state(carried), site.state(short)) == ([other], "approved", "expired")
    gabriel.say("no", quoting=gabriel.cards[0])
    site.restart()
    site.poll()
    assert (site.state(carried), "Reading works again" in caplog.text) == ("rejected", True)


def test_update_that_cannot_be_stored_stays_in_the_queue(site, chat, gabriel):
    run = site.propose()
    gabriel.press(gabriel.cards[0], "reject")
    (spool := site.runs / ".state" / "telegram").rmdir()
    spool.symlink_to("nowhere/at/all")
    with pytest.raises((Unavailable, OSError)):
        site.poll()
    spool.unlink()
    site.restart()
    site.poll()
    assert site.state(run) == "rejected"


def test_poll_and_a_caller_without_the_token_do_not_fight_the_service(site, chat, phone, monkeypatch):
    site.scope("own", approvers=[GABRIEL], executor="caller")
    with site.serving():
        run = site.propose(decision_scope="own")
        phone.press(eventually(lambda: phone.cards)[0])
        eventually(lambda: "is counted" in phone.cards[0].text)
        site.poll()
        monkeypatch.delenv("TELEGRAM_TOKEN")
        claim = site.claim(run)
        assert isinstance(claim, WorkerClaim)
        claim.worker.release()
    assert chat.conflicts == 0


def test_words_that_are_not_plainly_theirs_approve_nothing(site, chat, gabriel):
    run = site.propose()
    card = gabriel.cards[0]
    gabriel.say("sí", quoting=card, forward_origin={"type": "hidden_user", "date": 1, "sender_user_name": "X"})
    gabriel.say("sí", quoting=card, kind="edited_message")
    gabriel.say("sí", chat={"id": -100, "type": "group"})
    del gabriel.press(card)["callback_query"]["message"]
    chat.deliver({"update_id": next(chat.update_ids), "message": {"from": 5}})
    site.poll()
    assert (len(site.run(run).doubts), site.run(run).yeses, chat.queue) == (2, {}, [])


def test_429_is_obeyed_across_a_restart_and_stops_are_still_read(site, chat, gabriel):
    first = site.propose()
    chat.faults["sendMessage"].append(429)
    site.propose(payload={"version": "2"})
    gabriel.press(gabriel.cards[0], "reject")
    site.restart()
    site.poll()
    assert ([method for method, _ in chat.calls].count("sendMessage"), site.state(first)) == (2, "rejected")


def test_token_is_in_no_log_error_or_file(site, chat, gabriel, caplog):
    caplog.set_level(logging.DEBUG)
    chat.faults.update(sendMessage=[400], getUpdates=[500])  # The stand-in's errors repeat the URL.
    run = site.propose()
    with pytest.raises(Unavailable) as raised:
        site.poll()
    stored = b"".join(path.read_bytes() for path in site.runs.rglob("*") if path.is_file()).decode("latin-1")
    assert ("HTTP Request" in caplog.text, "400" in site.run(run).latest(events.NoticeDropped).detail) == (True, True)
    assert TOKEN.partition(":")[2] not in caplog.text + str(raised.value) + stored


def test_blocked_duplicate_is_offered_no_yes_and_can_be_asked_for_again(site, gabriel):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    mail = {"decision_scope": "mail", "payload": {"to": [SOFI], "subject": "Hola", "text": "Hola"}}
    site.approve(site.propose(**mail))
    site.propose(**mail)
    card = gabriel.cards[1]
    assert ([id.partition(":")[0] for id in card.buttons], "reach nobody" in card.text) == (
        ["again", "changes", "reject"],
        True,
    )
    gabriel.press(card, "again")
    site.poll()
    assert ("even to those" in gabriel.cards[2].text, len(site.bench.messages(SOFI))) == (True, 1)


def test_receipt_of_an_expiry_says_how_to_ask_again_and_that_works(site, gabriel):
    site.propose(expires_in="2s")
    gabriel.say("hmm", quoting=gabriel.cards[0])
    eventually(lambda: site.poll() or "ask again" in "".join(gabriel.texts))
    gabriel.say("ask again")
    site.poll()
    assert len(site.run_ids()) == 2


def test_doctor_names_a_wrong_token_a_webhook_and_a_second_poller(site, chat, gabriel, monkeypatch):
    def failures():
        return " ".join(one.detail for one in guarded("", Provider(site.app).diagnose()) if one.status != "ok")

    gabriel.say("no")
    assert (failures(), len(chat.queue)) == ("", 1)
    chat.faults["getUpdates"].append(409)
    assert "409" in failures()
    chat.webhook_url = "https://example.org/hook"
    assert "has a webhook" in failures()
    monkeypatch.setenv("TELEGRAM_TOKEN", "1:revoked")
    assert "does not know the token" in failures()


def test_link_pairs_whoever_opens_it_first_and_keeps_the_config_as_it_was_written(site, chat, phone):
    site.configure(people=None)
    site.config_file.write_text(f"# Mine.\n{site.config_file.read_text()}")
    said, stranger = [], chat.phone(chat.addresses[2])
    with pytest.raises(GatewayError, match="Nobody opened"):
        pair(site.app, None, 0, said.append)
    with ThreadPoolExecutor() as pool:
        pairing = pool.submit(pair, site.app, None, 30, said.append)
        eventually(lambda: len(said) == 4)
        old, new = re.findall(r"https://t.me/approvals_test_bot\?start=(\w+)", "\n".join(said))
        stranger.say(f"/start {old}")
        phone.say(f"/start {new}")
        stranger.say(f"/start {new}")
        pairing.result()
    run = site.propose()
    phone.press(phone.cards[0])
    site.poll()
    assert (site.effects(), stranger.received, site.config_file.read_text()[:7]) == ([run], [], "# Mine.")


def test_empty_quote_is_no_quote_and_does_not_spoil_the_stop_above_it():
    said = {"message_id": 2, "from": {"id": 7}, "chat": {"id": 7}, "date": 1, "text": "wait", "reply_to_message": []}
    assert inbound.event({"update": {"update_id": 1, "message": said}}).cites is None


@pytest.mark.parametrize("id", ["\ud800", {"b": 1, "a": 2}], ids=ascii)
def test_tap_with_an_odd_id_is_the_same_message_after_the_spool(id):
    tap = inbound.event({"update": {"callback_query": {"id": id, "from": {"id": 7}}}, "earliest": 1})
    assert inbound.parse(tap.raw).content_id() == tap.content_id()
