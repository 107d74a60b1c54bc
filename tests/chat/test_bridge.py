"""The bridge's route and its command."""

import json
import time
from contextlib import nullcontext

import pytest

from gateway.channels.bridge.provider import Bridge as Provider
from gateway.channels.chat.spool import Spool
from gateway.core.errors import ConfigError
from gateway.store.api_keys import Keys
from tests.chat.bridge import SECRET, Bridge
from tests.site import ANA, eventually


@pytest.fixture
def chat():
    with Bridge() as bridge:
        yield bridge


@pytest.mark.slow
def test_route_on_the_agents_port_takes_no_key_and_its_secret_opens_nothing_else(site, chat, phone, monkeypatch):
    site.configure(http={"listen": chat.listen}, bridge={"listen": None}, mailbox={"poll_every": "1h"})
    _, key = Keys(site.app.store).add("agent", ["deploy"])
    with site.serving():
        run = site.propose()
        thumb = phone.react(eventually(lambda: phone.cards)[0], send=False)
        assert [chat.deliver(thumb, secret).status_code for secret in (key, "x")] == [401, 401]
        assert chat.client.get(f"/v1/runs/{run}", headers={"Authorization": f"Bearer {SECRET}"}).status_code == 401
        assert (site.run(run).replies, chat.deliver(thumb).status_code) == ([], 200)
        eventually(site.effects)
    for secret, cause in [(key, "an agent's API key"), (" ", "is not set")]:
        monkeypatch.setenv("GATEWAY_BRIDGE_SECRET", secret)
        with pytest.raises(ConfigError, match=cause), site.serving():
            pass


def test_no_program_gets_the_secret(site, gabriel):
    for name in ("deploy", "check", "notify"):
        site.script(f"env > {name}.env", f"{name}.sh")
    site.script("env > send.env; cat >> sent.jsonl; echo out-1", "send.sh")
    site.configure(notify_command=["./notify.sh"], scopes={"deploy": {"check": ["./check.sh"]}})
    site.approve(site.propose())
    assert [SECRET in path.read_text() for path in site.folder.glob("*.env")] == [False] * 4


def test_bad_message_is_refused_with_its_cause_and_an_unstored_one_is_not_acknowledged(site, chat, gabriel):
    good = gabriel.say("no", send=False)
    bad = [({"at": "2027-01-05T09:00"}, "at"), ({"at": 1e300}, "at"), ({"id": None}, "id"), ({"from": []}, "from")]
    for change, key in [*bad, ({"reaction": "👍"}, "text"), ({"text": 5}, "text")]:
        answer = chat.client.post("/v1/bridge", json=good | change, headers={"Authorization": f"Bearer {SECRET}"})
        assert (answer.status_code, key in answer.json()["message"] or "1e+300" in answer.text) == (400, True)
    assert [chat.deliver(body).status_code for body in ([], good | {"text": "x" * 200_000})] == [400, 413]
    (site.runs / ".state" / "bridge").write_text("in the way")
    assert chat.deliver(good).status_code == 503


@pytest.mark.parametrize("at", ["2035-01-05T09:00:00-03:00", "2051611200", 2051611200_000])
def test_time_in_any_usual_form_is_the_same_time(site, gabriel, at):
    run = site.propose()
    gabriel.say("no", quoting=gabriel.cards[0], at=at)
    site.poll()
    assert site.run(run).replies[0].arrived_at.startswith("2035-01-05T12:00:00")


def test_known_id_with_new_content_is_not_dropped(site, chat, gabriel):
    first, second = site.propose(), site.propose(payload={"version": "2"})
    thumb = gabriel.react(gabriel.cards[0])
    chat.deliver(thumb | {"quoting": gabriel.cards[1].id})
    site.poll()
    assert sorted(site.effects()) == sorted([first, second])


def test_id_that_was_printed_for_two_cards_approves_neither(site, gabriel):
    site.script("cat >> sent.jsonl; echo out-1", "send.sh")
    site.propose(), site.propose(payload={"version": "2"})
    gabriel.react(gabriel.cards[0])
    site.poll()
    assert (site.effects(), "which request" in gabriel.texts[-1]) == ([], True)


def test_no_to_a_listed_run_that_is_older_than_the_chat_address_is_not_lost(site, chat, gabriel):
    site.configure(people={"gabriel": {"bridge": None}})
    old = site.propose()
    site.configure(people={"gabriel": {"bridge": gabriel.address}})
    site.propose(payload={"version": "2"})
    gabriel.say("pending")
    site.poll()
    gabriel.say("reject 1", quoting=gabriel.received[-1])
    site.poll()
    assert len(site.run(old).doubts) == 1


@pytest.mark.slow
def test_numbers_that_quote_nothing_choose_from_the_list_that_just_came(site, gabriel):
    runs = [site.propose(payload={"version": str(n)}) for n in range(2)]
    with_file = site.propose(files={"a.txt": b"unseen"})
    assert len(json.loads(site.cli("digest", "--json").stdout)) == 1
    site.poll()
    assert "in its mail" in gabriel.texts[-1]
    gabriel.say("approve 2 and 3")
    site.poll()
    assert (site.effects(), site.refusals(with_file)) == ([runs[1]], ["not_shown"])


@pytest.mark.parametrize("is_being_sent", [True, False], ids=["hanging", "killed"])
def test_colleagues_yes_does_not_outrun_a_no_on_a_card_that_is_not_logged(site, chat, gabriel, ana, is_being_sent):
    site.scope(quorum=1)
    with chat.outage():  # As far as the log knows.
        run = site.propose()
        gabriel.write({"quoting": "not-logged", "text": "no"})
        site.reply(run, user=ANA)
        with Spool(site.app.store, Provider(site.app)).sending() if is_being_sent else nullcontext():
            site.poll()
        site.poll()
    assert (site.effects(), [doubt.person for doubt in site.run(run).doubts]) == ([], ["gabriel"])


@pytest.mark.parametrize(("later", "fraction"), [({"reaction": "❤️"}, 0), ({"text": "esperá"}, 0.8)])
def test_thumb_that_was_overtaken_within_its_second_does_not_count(site, gabriel, later, fraction):
    run, second = site.propose(), int(time.time())
    gabriel.write({"quoting": gabriel.cards[0].id, **later}, at=second + fraction)
    site.poll()
    gabriel.react(gabriel.cards[0], at=second)
    site.poll()
    assert (site.effects(), site.refusals(run)) == ([], ["overtaken"])


@pytest.mark.parametrize(("words", "states"), [("cancel all", ["pending"] * 2), ("reject 1", ["approved", "rejected"])])
def test_cancel_all_after_a_list_also_reaches_what_was_approved(site, gabriel, words, states):
    site.scope(hold="1h")
    held, listed = site.propose(), site.propose(payload={"version": "2"})
    gabriel.react(gabriel.cards[0])
    gabriel.say("pending")
    site.poll()
    gabriel.say(words)
    site.poll()
    assert [site.state(held), site.state(listed)] == states


def test_pending_cannot_be_asked_for_without_end_and_the_last_answer_says_so(site, gabriel):
    for _ in range(8):
        gabriel.say("pendientes")
    site.poll()
    assert sorted(text[:14] for text in gabriel.texts) == ["Nothing is wai"] * 6
    assert "You have asked" in gabriel.texts[-1]


def test_send_command_that_prints_no_id_is_not_met_with_silence(site, gabriel, caplog):
    site.script("cat >> sent.jsonl", "send.sh")
    site.propose()
    assert "The bridge gave no id" in caplog.text
