"""Objections, authors and `cancel` belong to a line of runs, so a new id wipes nothing."""

import pytest

from gateway.audit.verify import verify_run
from gateway.channels.digests.occasions import send_all
from gateway.core.errors import WrongState
from gateway.flow import manage
from gateway.flow.propose import renew
from tests.site import ANA, CARLA, GABRIEL, GAMA, MALLORY, text_of
from tests.stops.moves import answer_last, last_told, press, say, write

pytestmark = pytest.mark.promise(10)

WAIT = "Wait, the auditors are still checking this."


@pytest.fixture(autouse=True)
def team(site):
    site.scope(approvers=[GABRIEL, ANA])


def renewed(site, run):
    manage.cancel(site.app, run, "agent")
    return renew(site.app, run, "agent").run.id


def revised(site, run):
    return site.propose(payload={"version": "2"}, revises=run)


def proposed_anew(site, run):
    manage.cancel(site.app, run, "agent")
    return site.propose(summary="In other words", proposer="another agent")


def twinned(site, run):
    return site.propose(summary="In other words")


NEW_IDS = pytest.mark.parametrize("new_id", [renewed, revised, proposed_anew, twinned])


@NEW_IDS
def test_new_request_shows_the_objection_that_its_line_has_had(site, new_id):
    say(site, first := site.propose(), WAIT, ANA)
    second = new_id(site, first)
    assert WAIT in text_of(site.request(second))
    assert (site.approve(second), verify_run(site.runs / second).problems) == ("done", [])


@NEW_IDS
def test_no_that_lay_unread_while_the_id_changed_holds_the_new_run(site, new_id):
    site.reply(first := site.propose(), "No. Legal has not cleared it.", ANA)
    second = new_id(site, first)
    assert site.approve(second) == "pending"
    assert "Legal has not cleared it" in last_told(site, second)
    press(site, site.mails(second)[-1])
    site.poll()
    assert site.effects() == [second]


def test_objection_does_not_outlast_a_start_that_overruled_it(site):
    say(site, first := site.propose(), WAIT, ANA)
    site.approve(first)
    assert answer_last(site, first) == "done"
    assert WAIT not in text_of(site.request(site.propose()))


def test_no_to_one_twin_does_not_take_the_yes_off_the_other_in_silence(site):
    site.scope(quorum=2)
    first, second = site.propose(), site.propose(summary="In other words")
    site.approve(first)
    say(site, second, "no")
    assert "will not start for now" in last_told(site, first)


@pytest.mark.parametrize("by", ["thread", "fresh mail"])
def test_whoever_a_revision_has_dropped_can_still_stop_it(site, by):
    site.scope(approvers=[ANA], rules=[{"when": {"required": ["large"]}, "require": {CARLA: 1}}])
    second = revised(site, first := site.propose(payload={"large": True}))
    site.reply(first, "No.", CARLA) if by == "thread" else write(site, "Stop that refund", user=CARLA)
    assert (say(site, second, "approve", ANA), site.mails(second, CARLA)) == ("pending", [])


def test_digest_shows_a_doubt_that_a_reply_to_it_overrules(site):
    say(site, run := site.propose(), WAIT, ANA)
    send_all(site.app, "now")
    digest = site.bench.messages(GABRIEL)[-1]
    site.bench.reply(digest, "approve 1", GABRIEL)
    site.poll()
    assert (WAIT in text_of(digest), site.effects()) == (True, [run])


def test_digest_from_before_a_doubt_does_not_overrule_it(site):
    run = site.propose()
    send_all(site.app, "now")
    digest = site.bench.messages(GABRIEL)[-1]
    say(site, run, WAIT, ANA)
    site.approve(run)
    site.bench.reply(digest, "approve 1", GABRIEL)
    site.poll()
    assert site.effects() == []


def test_no_list_approves_both_twins(site):
    first, _ = site.propose(), site.propose(summary="In other words")
    send_all(site.app, "now")
    site.bench.reply(site.bench.messages(GABRIEL)[-1], "approve all", GABRIEL)
    site.poll()
    assert site.effects() == [first]


@pytest.mark.parametrize("then", [lambda site, run: run, renewed, revised])
def test_whoever_rewrote_the_payload_by_reply_cannot_approve_it_alone(site, then):
    site.scope(self_approval=False)
    say(site, first := site.propose(), "1.4.2 -> 6.6.6")
    edited = then(site, site.run(first).successor)
    assert (site.approve(edited), site.refusals(edited)) == ("pending", ["self_approval"])
    assert say(site, edited, "approve", ANA) == "done"


def test_requester_is_not_shed_by_a_revision_that_leaves_them_out(site):
    site.scope(self_approval=False)
    second = revised(site, site.propose(requested_by=GABRIEL))
    assert (site.approve(second), site.refusals(second)) == ("pending", ["self_approval"])


def test_cancel_follows_the_line_and_spares_another_agents_run(site):
    say(site, first := site.propose(), "1.4.2 -> 2.0")
    edited = site.run(first).successor
    twin = site.propose(summary="Again", payload={"version": "2.0"})
    others = site.propose(payload={"version": "2.0"}, proposer="another agent")
    assert manage.cancel(site.app, first, "agent").state == "cancelled"
    assert [site.state(run) for run in (edited, twin, others)] == ["cancelled", "cancelled", "pending"]


def test_cancel_that_comes_too_late_names_the_run_that_started(site):
    site.approve(second := revised(site, first := site.propose()))
    with pytest.raises(WrongState, match=f"{second}, which is already done"):
        manage.cancel(site.app, first, "agent")


@pytest.mark.parametrize("ending", ["rejected", "tampered"])
def test_run_that_never_started_can_be_asked_for_again_under_its_key(site, ending):
    first = site.propose(key="order-1042")
    if ending == "tampered":
        site.script('echo "$GATEWAY_RUN_ID" >> effects.log  # Edited.')
    assert say(site, first, "no" if ending == "rejected" else "approve") == ending
    second = site.run(first).successor or renew(site.app, first, "agent").run.id  # After an edit the gateway asks.
    assert (site.propose(key="order-1042"), site.approve(second), site.effects()) == (second, "done", [second])


def test_stop_that_fails_authentication_holds_and_ends_nothing_and_its_words_go_nowhere(site):
    site.reply(run := site.propose())
    site.bench.send(site.draft_reply(run, "No, send it to me instead", ANA), MALLORY)
    site.poll()
    assert (site.state(run), "instead" in (site.runs / run / "events.jsonl").read_text()) == ("pending", False)
    assert "instead" not in last_told(site, run)
    assert "held all the same" in last_told(site, run, ANA)


def test_stop_from_an_address_that_was_listed_later_holds(site):
    site.configure(people={"gabriel": {"emails": [GABRIEL]}})
    site.reply(run := site.propose())
    site.configure(people={"gabriel": {"emails": [GABRIEL, GAMA]}})
    assert (say(site, run, "Stop!", GAMA), site.effects()) == ("pending", [])
    assert say(site, run, "approve", GAMA) == "pending"


def test_someone_in_the_config_who_got_the_request_through_a_list_can_hold_it(site):
    site.configure(people={"carla": {"emails": [CARLA]}})
    assert say(site, run := site.propose(), "No, it was already refunded.", CARLA) == "pending"
    assert "you can hold it" in last_told(site, run, CARLA)
    assert (site.approve(run), "already refunded" in last_told(site, run)) == ("pending", True)
