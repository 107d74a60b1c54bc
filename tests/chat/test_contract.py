"""What holds on every chat provider."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from gateway.audit.verify import verify_run
from gateway.core.errors import Unavailable
from tests.site import ANA, GABRIEL, eventually


def problems(site, run):
    return verify_run(site.runs / run).problems


@pytest.mark.promise(5)
def test_thumb_runs_once_however_often_it_is_delivered_and_its_evidence_is_checked(site, chat, gabriel):
    run = site.propose()
    thumb = gabriel.react(gabriel.cards[0], "👍🏽")
    site.poll()
    chat.deliver(thumb)
    site.poll()
    (reply,) = site.run(run).replies
    assert (site.effects(), reply.channel, problems(site, run)) == ([run], chat.name, [])
    assert ["✅ Done" in text for text in gabriel.texts] == [True]
    evidence = site.runs / run / reply.file
    evidence.write_text(evidence.read_text().replace("👍🏽", "👎"))
    assert any(reply.file in problem for problem in problems(site, run))


@pytest.mark.promise(10)
def test_removed_thumb_does_not_stand_and_its_replay_does_not_bring_it_back(site, chat, gabriel, ana):
    run = site.propose()
    thumb = gabriel.react(gabriel.cards[0])
    site.poll()
    gabriel.react(gabriel.cards[0], None)
    site.poll()
    chat.deliver(thumb)
    ana.say("Sí", quoting=ana.cards[0])
    site.poll()
    assert (site.state(run), list(site.run(run).yeses), problems(site, run)) == ("pending", ["ana"], [])
    assert "no longer counts" in gabriel.texts[-1]


@pytest.mark.promise(2)
def test_stranger_and_colleague_cannot_use_somebody_elses_card(site, chat, gabriel, ana):
    run = site.propose()
    stranger = chat.phone(chat.addresses[2])
    stranger.react(gabriel.cards[0])
    stranger.say("no, a stranger's secret")
    gabriel.say("not a card")
    if chat.name != "telegram":  # There, a message's number means something only within its own chat.
        ana.react(gabriel.cards[0])
    site.poll()
    assert ([doubt.person for doubt in site.run(run).doubts], site.run(run).replies, stranger.received) == (
        ["gabriel"],
        [],
        [],
    )
    assert not any(b"secret" in path.read_bytes() for path in (site.runs / ".state").rglob("*.*") if path.is_file())


@pytest.mark.promise(7)
@pytest.mark.slow
def test_kill_between_send_and_log_sends_another_card_and_the_first_can_only_stop(site, chat, gabriel):
    (site.folder / "p.json").write_text(json.dumps({"decision_scope": "deploy", "summary": "Go", "payload": {}}))
    with chat.hanging():
        agent = site.spawn("propose", "p.json")
        eventually(lambda: gabriel.cards, 60)
        agent.kill()
        agent.wait()
    site.poll()
    (run,), (lost, card) = site.run_ids(), gabriel.cards
    gabriel.react(lost)
    site.poll()
    assert (site.effects(), "which request" in gabriel.texts[-1]) == ([], True)
    gabriel.react(card)
    gabriel.say("no", quoting=lost)
    site.poll()
    assert (site.state(run), site.effects(), problems(site, run)) == ("pending", [], [])


@pytest.mark.slow
def test_outage_holds_back_no_run_that_it_did_not_carry_and_the_card_follows(site, chat, gabriel):
    with chat.outage():
        mailed, waiting = site.propose(), site.propose(payload={"version": "2"})
        site.reply(mailed)
        with suppress(Unavailable):
            site.poll()
    assert (site.effects(), gabriel.cards) == ([mailed], [])
    site.restart()
    site.poll()
    (card,) = gabriel.cards
    gabriel.react(card)
    site.poll()
    assert site.effects() == [mailed, waiting]


@pytest.mark.promise(10)
def test_stop_is_kept_while_the_config_is_broken_and_counts_despite_a_typo(site, chat, gabriel):
    run = site.propose()
    site.reply(run)
    site.config_file.write_text("[people")
    gabriel.say("no", quoting=gabriel.cards[0])
    site.configure(people={"gabriel": {chat.name: chat.addresses[2]}})
    site.poll()
    assert (site.state(run), site.effects()) == ("rejected", [])


def test_scheduled_card_says_when_and_by_whom_and_a_bare_stop_ends_it(site, gabriel, ana):
    site.scope(schedule_ahead="30d", hold="10m", quorum=1, require={"ana": 1})
    run = site.propose(not_before=f"{datetime.now(UTC) + timedelta(days=9):%F}T09:17", summary="<b>*Go*</b>")
    for words in ("<b>*Go*</b>", "09:17", "Who must approve:\n• ana\n", "waits 10 min"):
        assert words in ana.cards[0].text
    ana.react(ana.cards[0])
    site.poll()
    assert (site.state(run), "09:17" in ana.texts[-1]) == ("approved", True)
    ana.say("stop")
    site.poll()
    assert (site.state(run), "Cancelled" in ana.texts[-1]) == ("cancelled", True)


@pytest.mark.slow
def test_pending_gives_a_list_whose_numbers_decide_exactly_those_plans(site, gabriel):
    runs = [site.propose(payload={"version": str(n)}, summary=f"Job {n}") for n in range(3)]
    gabriel.say("pendientes")
    site.poll()
    listed = gabriel.wait_for("3. “Job 2”")
    later = site.propose(payload={"version": "later"})
    gabriel.react(listed)
    gabriel.say("approve 1, reject 2", quoting=listed)
    site.poll()
    assert [site.state(run) for run in (*runs, later)] == ["done", "rejected", "pending", "pending"]
    assert gabriel.wait_for("did not decide anything")
    assert [problems(site, run) for run in runs] == [[], [], []]


def test_chat_address_that_is_newer_than_a_run_can_stop_it_and_not_approve_it(site, chat, gabriel):
    site.configure(people={"gabriel": {chat.name: None}})
    site.scope(hold="1h", approvers=[GABRIEL, ANA])
    run = site.propose()
    site.configure(people={"gabriel": {chat.name: chat.addresses[0]}})
    gabriel.say("sí")
    site.poll()
    assert (site.state(run), site.approve(run)) == ("pending", "approved")
    gabriel.say("stop")
    site.poll()
    assert (site.state(run), problems(site, run)) == ("pending", [])
