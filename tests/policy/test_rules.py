"""Groups, rules by the payload, the requester and stand-ins."""

from datetime import UTC, datetime, timedelta

import pytest

from gateway.audit.timeline import describe
from gateway.audit.verify.decisions import _quorum_faults
from gateway.config import load_settings
from gateway.core import events
from gateway.core.errors import ConfigError, ProposalError
from gateway.setup.check_scopes import check_scopes
from tests.site import ANA, CARLA, GABRIEL, GAMA, SOFI, text_of

SOON = datetime.now(UTC).date() + timedelta(days=3)


@pytest.mark.slow
def test_two_from_finance_are_not_finance_and_a_manager(team):
    run = team.refund()
    assert "sofi)\n  - Someone else: 1 of managers (gabriel, sofi)" in text_of(team.mails(run)[0])
    assert team.answer(run, ANA, CARLA) == "pending"
    assert "Still needed:\n  - 1 of: sofi, gabriel\n" in text_of(team.mails(run, CARLA)[-1])
    assert describe(team.app.store.folder(run))["waiting_for"] == ["sofi", "gabriel"]
    assert "the plan needs 1 of finance" in next(_quorum_faults(team.run(run), events.Approved(by=["ana", "carla"])))
    assert team.answer(run, GABRIEL) == "done"
    assert team.cli("verify", run).returncode == 0


def test_a_rule_that_does_not_fire_asks_nobody(team):
    run = team.refund(500)
    assert (team.plan(run)["policy"]["rule"], team.mails(run, GABRIEL)) == (None, [])


@pytest.mark.promise(2)
def test_someone_whom_only_a_rule_names_does_not_count_towards_the_quorum(team):
    team.scope(rules=[], require={"managers": 1})
    assert team.answer(team.refund(), GABRIEL) == "pending"


def test_a_rule_does_not_let_a_further_approver_count_before_the_escalation(team):
    team.scope(rules=[], require={"gabriel": 1}, escalate_to=["gabriel"], escalate_after="1h")
    assert team.answer(team.refund(), GABRIEL) == "pending"


@pytest.mark.promise(2)
def test_the_frozen_rule_and_todays_must_both_be_met(team):
    strict, lax = team.refund(), team.refund(500)
    team.scope(rules=[{"when": {"properties": {"cents": {"maximum": 1000}}}, "require": {"carla": 1}}])
    assert (team.answer(strict, ANA), team.answer(lax, ANA)) == ("pending", "pending")
    assert team.answer(lax, CARLA) == "done"


def test_a_yes_given_unaware_of_a_doubt_fills_no_place(team):
    run = team.refund()
    team.answer(run, ANA)
    team.answer(run, CARLA, text="wait, is the amount right?")
    assert team.answer(run, GABRIEL) == "pending"


NESTED = {"properties": {"order": {"properties": {"lines": {"contains": {"properties": {"cents": {"minimum": 9}}}}}}}}


@pytest.mark.parametrize(
    ("when", "payload", "problem"),
    [
        ({"properties": {"cents": {"minimum": 9}}}, {}, "payload.cents is missing"),
        ({"properties": {"cents": {"minimum": 9}}, "required": ["cents"]}, {"Cents": 10}, "payload.cents is missing"),
        ({"properties": {"cents": {"minimum": 9}}}, {"cents": "250000"}, "payload.cents is of type string, not number"),
        ({"properties": {"cents": {"minimum": 9}}}, {"cents": True}, "is of type boolean"),
        ({"properties": {"cents": {"type": "integer", "minimum": 9}}}, {"cents": 10.5}, "number, not integer"),
        ({"properties": {"live": {"const": True}}}, {"live": "true"}, "string, not boolean"),
        ({"not": {"properties": {"env": {"pattern": "^test"}}}}, {"env": None}, "null, not string"),
        ({"anyOf": [{"properties": {"env": {"enum": ["prod"]}}}]}, {"env": ["prod"]}, "array, not string"),
        (NESTED, {"order": {"lines": [{"cents": 1}, {"cents": "10"}]}}, "payload.order.lines.1.cents is of type"),
        (NESTED, {"order": "all"}, "payload.order is of type string, not object"),
    ],
)
def test_a_missing_or_mistyped_field_does_not_slip_under_a_rule(team, when, payload, problem):
    team.scope(rules=[{"when": when, "require": {"managers": 1}}])
    with pytest.raises(ProposalError, match=f"Rule 1 of the scope deploy .*{problem}"):
        team.propose(payload=payload)
    assert team.run_ids() == []


def test_a_new_rule_that_cannot_judge_an_open_plan_applies_to_it(team):
    run = team.refund(500)
    team.scope(rules=[{"when": {"properties": {"cents": {"const": "many"}}}, "require": {"carla": 1}}])
    assert team.answer(run, ANA) == "pending"


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"when": {"properties": {"cents": {"minimun": 9}}}}, "'minimun' .* did you mean 'minimum'"),
        ({"when": {"cents": {"minimum": 9}}}, "goes inside `properties`"),
        ({"when": {"minimum": 9}}, "name the field"),
        ({"when": {"properties": {"cents": {"minimum": "9"}}}}, "properties.cents.minimum: '9' is not"),
        ({"when": {"properties": {"env": {"pattern": "("}}}}, "regex"),
        ({"when": {"properties": {"day": {"const": SOON}}}}, "when"),
        ({"require": {"manager": 1}}, "did you mean 'managers'"),
        ({"require": {"managers": 0}}, "greater than or equal to 1"),
    ],
)
def test_a_mistake_in_a_rule_is_refused_with_its_cause(team, changes, problem):
    team.scope(rules=[{"when": {}, "require": {"managers": 1}} | changes])
    with pytest.raises(ConfigError, match=problem):
        load_settings(team.config_file)


def test_doctor_finds_a_rule_that_nobody_can_meet_or_that_tests_an_unknown_field(team):
    team.configure(groups={"finance": ["sofi"], "managers": ["sofi"]})
    team.scope(schema={"properties": {"amount": {}}})
    found = [finding.detail for finding in check_scopes(team.app.settings) if finding.status == "failure"]
    assert ["nobody can meet" in found[0], "tests payload.cents" in found[1]] == [True, True]
    with pytest.raises(ProposalError, match="Nobody could approve this"):
        team.refund()


@pytest.mark.parametrize(
    "who",
    [
        {"requested_by": "Ana"},
        {"requested_by": "Ana Ruiz <ANA+shop@example.org>"},
        {"requested_by": "+1 555 555 0142"},
        {"proposer": "ana (key 0123abcd)"},
    ],
)
def test_the_requester_is_known_by_any_of_their_names(team, who):
    team.configure(people={"ana": {"emails": [ANA, "ana@example.org"], "whatsapp": "+15555550142"}})
    team.scope(self_approval=False)
    assert team.plan(team.refund(500, **who))["policy"]["rule"]["barred"] == ["ana"]


@pytest.mark.promise(2)
@pytest.mark.slow
def test_the_requester_cannot_approve_is_told_so_and_can_still_stop(team):
    team.scope(self_approval=False)
    run = team.refund(500, requested_by="ana")
    assert "on behalf of “ana”" in text_of(team.mails(run, CARLA)[0])
    assert (team.answer(run, ANA), team.refusals(run)) == ("pending", ["self_approval"])
    assert "someone else has to approve it" in text_of(team.mails(run, ANA)[-1])
    assert team.answer(run, ANA, text="reject") == "rejected"


@pytest.mark.promise(10)
@pytest.mark.parametrize("is_read_alone", [False, True])
def test_yes_that_is_refused_just_as_others_start_the_run_is_explained_once(team, is_read_alone):
    team.scope(self_approval=False)
    team.reply(run := team.refund(500, requested_by="ana"), user=ANA)
    if is_read_alone:
        team.poll()
    assert team.answer(run, CARLA) == "done"
    receipt = " ".join(text_of(team.mails(run, ANA)[-1]).split())
    assert ("The yes of ana did not count: Whoever asks cannot approve." in receipt) != is_read_alone


def test_self_approval_turned_off_later_takes_the_requesters_yes_away(team):
    run = team.refund(requested_by="ana")
    team.answer(run, ANA)
    team.scope(self_approval=False)
    assert team.answer(run, GABRIEL) == "pending"


@pytest.mark.parametrize(("name", "problem"), [("anna", "not in .people."), ("ana", "ana cannot approve their own")])
def test_a_requester_who_is_unknown_or_the_only_approver_is_refused(team, name, problem):
    team.scope(approvers=["ana"], self_approval=False)
    with pytest.raises(ProposalError, match=problem):
        team.refund(500, requested_by=name)


def test_a_stand_in_counts_in_that_place_once_and_the_record_says_for_whom(team):
    team.configure(people={"ana": {"away_until": SOON, "stand_in": "gama"}})
    team.scope(quorum=2)
    both, alone = team.refund(500), team.refund(600)
    assert "gama in place of ana, who is away" in text_of(team.mails(both, GAMA)[0])
    assert team.answer(both, GAMA, ANA) == "pending"
    assert team.answer(both, ANA, text="reject") == "rejected"
    assert team.answer(alone, GAMA, CARLA) == "done"
    assert team.result(alone)["stood_in"] == team.run(alone).last["claimed"].stood_in == {"gama": ["ana"]}
    assert "gama stood in for: ana" in text_of(team.mails(alone, ANA)[-1])


def test_no_stand_in_is_asked_after_the_absence_or_for_the_requester(team):
    team.configure(people={"ana": {"away_until": SOON - timedelta(days=6), "stand_in": "gama"}})
    assert team.mails(team.refund(500), GAMA) == []
    team.configure(people={"ana": {"away_until": SOON}})
    team.scope(self_approval=False)
    assert team.mails(team.refund(600, requested_by="ana"), GAMA) == []


def test_the_requester_does_not_count_as_a_stand_in(team):
    team.configure(people={"ana": {"away_until": SOON, "stand_in": "gama"}})
    team.scope(self_approval=False)
    run = team.refund(500, requested_by=GAMA)
    assert (team.answer(run, GAMA), team.answer(run, SOFI)) == ("pending", "done")


def test_refusal_says_that_the_proposer_counts_as_asking(team):
    team.configure(groups={"managers": ["gabriel"]})
    team.scope(self_approval=False)
    with pytest.raises(ProposalError, match="the proposer, gabriel, counts as asking"):
        team.refund(proposer="gabriel")
