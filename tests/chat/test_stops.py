"""The stop rule, as each chat meets it."""

import socket
import time
from contextlib import suppress

import httpx
import pytest

from gateway.core.errors import Unavailable
from gateway.service.health import health, outage_of
from tests.bench.messages import compose_reply
from tests.chat.bridge import Bridge
from tests.chat.parts import free_endpoint
from tests.record.moves import back_up, verify_all
from tests.site import ANA, GABRIEL, eventually, text_of

pytestmark = pytest.mark.promise(10)

on_a_bridge = pytest.mark.parametrize("chat", [Bridge], indirect=True, ids=["bridge"])


def test_loose_message_gets_one_answer_and_going_on_restores_the_yes(site, chat, gabriel):
    site.scope(hold="1h")
    runs = [site.propose(payload={"n": n}) for n in (1, 2)]
    for card in gabriel.cards:
        gabriel.react(card)
    site.poll()
    had = len(gabriel.received)
    gabriel.say("me equivoqué")
    site.poll()
    (answer,) = gabriel.received[had:]
    assert ([site.state(run) for run in runs], "2 requests are held" in answer.text) == (["pending"] * 2, True)
    gabriel.say("go on") if chat.name == "bridge" else gabriel.press(answer, "go_on")
    site.poll()
    assert [site.state(run) for run in runs] == ["approved"] * 2


@on_a_bridge
@pytest.mark.parametrize("then", [["ok"], ["go on", "ok"], ["go on", "go on"]], ids=", ".join)
def test_ok_after_an_answer_about_what_is_held_does_not_approve_the_only_card(site, gabriel, then):
    run = site.propose()
    for words in ("esperá", *then):
        gabriel.say(words)
        site.poll()
    assert (site.state(run), site.effects()) == ("pending", [])


def test_colleagues_doubt_comes_on_a_card_and_only_that_card_overrules_it(site, gabriel):
    site.scope(approvers=[GABRIEL, ANA])
    run = site.propose()
    site.reply(run, "Wait, is legal fine with it?", ANA)
    for _ in range(2):
        gabriel.react(gabriel.cards[0])
        site.poll()
    assert (site.effects(), "is legal fine" in gabriel.cards[-1].text) == ([], True)
    gabriel.react(gabriel.cards[-1])
    site.poll()
    assert site.effects() == [run]


@on_a_bridge
def test_second_wait_under_a_used_id_and_one_under_a_colleagues_id_are_heard(site, chat, gabriel, ana):
    run = site.propose()
    wait = gabriel.say("wait", quoting=gabriel.cards[0])
    yes = gabriel.say("sí", quoting=gabriel.cards[0])
    chat.deliver(wait | {"at": wait["at"] + 2})
    chat.deliver(ana.say("hmm", send=False) | {"id": yes["id"]})
    site.poll()
    assert sorted(doubt.person for doubt in site.run(run).doubts) == ["ana", "gabriel"]


@on_a_bridge
def test_yes_in_a_chat_whose_clock_is_fast_does_not_beat_a_stop_by_mail(site, gabriel):
    run = site.propose()
    gabriel.say("sí", quoting=gabriel.cards[0], at=time.time() + 120)
    site.reply(run, "Wait")
    site.poll()
    assert (site.effects(), site.refusals(run)) == ([], ["overtaken"])


@on_a_bridge
def test_thanks_by_reaction_leaves_a_typed_yes_alone(site, gabriel):
    run = site.propose()
    gabriel.say("sí", quoting=gabriel.cards[0])
    gabriel.react(gabriel.cards[0], "🙏")
    site.poll()
    assert site.effects() == [run]


@on_a_bridge
def test_thumb_that_is_taken_off_within_five_seconds_starts_nothing(site, phone, real_taps):
    slip, meant = site.propose(), site.propose(payload={"version": "2"})
    with site.serving():
        began = time.monotonic()
        phone.react(phone.cards[0])
        phone.react(phone.cards[1])
        time.sleep(2)
        phone.react(phone.cards[0], None)
        eventually(site.effects)
        waited = time.monotonic() - began
    assert (site.effects(), site.state(slip), waited > 5) == ([meant], "pending", True)


DAMAGE = {
    "in its first line": lambda whole: b"x" + whole[1:],
    "in its body": lambda whole: whole[:-2] + b"x\n",
    "cut in its body": lambda whole: whole[:-20],
    "cut after its first line": lambda whole: whole.partition(b"\n")[0] + b"\n",
}


@on_a_bridge
@pytest.mark.parametrize("damage", DAMAGE)
def test_run_does_not_start_past_a_damaged_chat_message_and_the_file_is_named(site, gabriel, damage):
    run = site.propose()
    site.reply(run)
    gabriel.say("stop", quoting=gabriel.cards[0])
    (path,) = (site.runs / ".state/bridge").glob("0*")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    with pytest.raises(Unavailable, match=f"damaged.{path.name}"):
        site.poll()
    assert site.effects() == []


def mailed(site):
    return " ".join(" ".join(text_of(mail).split()) for mail in site.bench.messages(GABRIEL))


@on_a_bridge
@pytest.mark.parametrize("quotes", [True, False])
def test_stop_that_waits_in_a_chat_is_heard_after_the_chat_leaves_the_config(site, chat, gabriel, quotes):
    run, _ = site.propose(), site.propose(payload={"version": "2"})
    site.reply(run)
    gabriel.say("no", quoting=gabriel.cards[0] if quotes else None)
    site.configure(**{chat.name: None})
    site.poll()
    assert (site.effects(), site.state(run)) == ([], "rejected" if quotes else "pending")
    assert quotes or "You wrote: “no”" in mailed(site)


def test_yes_is_asked_for_again_by_mail_when_a_chat_that_may_hold_a_stop_leaves_the_config(site, chat, phone):
    run, unanswered = site.propose(), site.propose(payload={"version": "2"})
    site.reply(run)
    site.configure(**{chat.name: None})
    site.poll()
    assert (site.effects(), "no longer counts" in text_of(site.mails(run)[-1])) == ([], True)
    time.sleep(1.1)
    site.restart()
    assert [site.approve(run), site.approve(unanswered), verify_all(site)[0]] == ["done", "done", 0]
    assert mailed(site).count("Nothing that you write there is read") == 1


@on_a_bridge
def test_answer_to_a_stop_is_not_dropped_with_the_chat_that_could_not_send_it(site, chat, gabriel):
    site.scope(hold="1h")
    run = site.propose()
    with chat.outage():
        gabriel.say("wait a moment")
        site.poll()
    site.configure(bridge=None)
    site.restart()
    site.poll()
    (told,) = (mail for mail in site.bench.messages(GABRIEL) if "You wrote: “wait a moment”" in text_of(mail))
    site.bench.send(compose_reply(told, "reject 1", GABRIEL), GABRIEL)
    site.poll()
    assert site.state(run) == "cancelled"


@on_a_bridge
def test_chat_that_was_put_back_does_not_leave_a_second_time_unnoticed(site, phone):
    site.scope(hold="1h")
    run, section = site.propose(), site.config["bridge"]
    site.configure(bridge=None)
    site.poll()
    site.configure(bridge=section)
    assert site.approve(run) == "approved"
    site.configure(bridge=None)
    site.poll()
    assert site.state(run) == "pending"


@on_a_bridge
def test_messages_that_trail_a_removed_chat_do_not_each_bring_a_mail_and_undo_a_yes(site, gabriel):
    site.scope(hold="1h")
    run = site.propose()
    site.configure(bridge=None)
    site.poll()
    assert site.approve(run) == "approved"
    gabriel.say("thanks")
    site.poll()
    assert (site.state(run), mailed(site).count("Nothing that you write there is read")) == ("approved", 1)


@on_a_bridge
@pytest.mark.parametrize("on_the_api_port", [False, True])
def test_stop_is_not_unheard_in_a_chat_that_joined_the_config_while_serving(site, chat, phone, on_the_api_port):
    def answer_to(words):
        with suppress(httpx.TransportError):
            return chat.deliver(phone.say(words, quoting=phone.cards[0], send=False)).status_code
        return 404

    section = site.config["bridge"]
    site.configure(bridge=None, http={"listen": chat.listen if on_the_api_port else free_endpoint()})
    with site.serving():
        site.configure(bridge=section)
        run = site.propose()
        eventually(lambda: phone.cards and answer_to("no") == 200, 10)
        eventually(lambda: site.state(run) == "rejected")
        phone.wait_for("Rejected")
        site.configure(bridge=None)
        eventually(lambda: answer_to("thanks") == 404)


@on_a_bridge
def test_nothing_starts_while_a_chat_that_joined_the_config_cannot_be_heard(site, chat, phone):
    section, (host, port) = site.config["bridge"], chat.listen.split(":")
    site.configure(bridge=None)
    with site.serving():
        eventually(lambda: health(site.app)["ok"])
        with socket.create_server((host, int(port))):
            site.configure(bridge=section)
            site.reply(run := site.propose())
            eventually(lambda: site.effects() or outage_of(site.app, "reading"))
            assert site.effects() == []
        assert eventually(site.effects) == [run]


def test_answer_to_a_card_whose_run_is_gone_is_not_met_with_silence(site, chat, gabriel):
    site.poll()
    restore = back_up(site)
    site.propose()
    restore()
    site.poll()
    gabriel.react(gabriel.cards[0]) if chat.name == "bridge" else gabriel.press(gabriel.cards[0])
    site.poll()
    assert ["no record" in text for text in gabriel.texts] == [True]
    site.scope(hold="1h")
    other = site.propose(payload={"version": "2"})
    assert site.approve(other) == "approved"
    time.sleep(2.1)
    gabriel.react(gabriel.cards[0], "👎") if chat.name == "bridge" else gabriel.press(gabriel.cards[0], "reject")
    site.poll()
    assert (site.state(other), gabriel.wait_for("1 request is held").text.count("audio")) == ("pending", 0)
