"""A run that a change of config leaves with nobody to approve it."""

from datetime import timedelta

import pytest

from gateway.client.local import Local
from gateway.core import agenda
from gateway.flow.review import end_if_stranded
from tests.site import ANA, CARLA, GABRIEL, GAMA, text_of


@pytest.fixture
def stranded(team):
    """Ana has said yes, and then the only manager leaves."""
    team.configure(groups={"managers": ["gabriel"]})
    run = team.refund()
    team.answer(run, ANA)
    team.configure(groups={"managers": ["gama"]})
    return run


@pytest.fixture
def no_patience(monkeypatch):
    monkeypatch.setattr(agenda, "STRANDED_FOR", timedelta())


def test_it_is_asked_again_once_under_todays_policy_and_no_yes_carries_over(team, stranded, no_patience):
    team.poll()
    team.poll()
    (again,) = set(team.run_ids()) - {stranded}
    assert (team.result(stranded)["reason"], team.run(stranded).successor) == ("policy_changed", again)
    assert Local(team.app, "agent").status(stranded)["asked_again"]
    assert "Earlier approvals do not count" in text_of(team.mails(again, GAMA)[0])
    assert "sent again as a new request" in text_of(team.mails(stranded, ANA)[-1])
    assert team.answer(again, GAMA) == "pending"
    assert (team.answer(again, ANA), team.effects()) == ("done", [again])


def test_a_slip_in_the_config_that_is_put_right_ends_nothing(team, stranded):
    assert team.answer(stranded, CARLA) == "pending"
    assert "can no longer approve it" in text_of(team.mails(stranded, CARLA)[-1])
    team.configure(groups={"managers": ["gabriel"]})
    assert (team.answer(stranded, GABRIEL), team.run_ids()) == ("done", [stranded])


def test_a_doubt_is_not_left_behind_by_asking_again(team, stranded, no_patience):
    assert team.answer(stranded, GABRIEL, text="wait, that customer was already paid") == "cancelled"
    assert team.run_ids() == [stranded]
    assert "already paid" in text_of(team.mails(stranded, ANA)[-1])


@pytest.mark.parametrize("user", [GABRIEL, CARLA])
@pytest.mark.slow
def test_a_stop_under_the_old_request_holds_the_new_one(team, stranded, no_patience, user):
    team.poll()
    again = team.run(stranded).successor
    team.answer(stranded, user, text="stop")
    team.answer(again, ANA, GAMA)
    assert team.effects() == []


def test_someone_who_has_left_is_not_named_as_missing(team):
    team.scope(quorum=2)
    run = team.refund(500)
    team.configure(groups={"finance": ["ana", "sofi"]})
    team.answer(run, ANA)
    assert "Still needed:\n  - sofi\n\n" in text_of(team.mails(run, ANA)[-1])


def test_it_ends_with_the_cause_if_nobody_could_approve_it_today_either(team, stranded, no_patience):
    team.configure(groups={"managers": []})
    team.poll()
    assert (team.state(stranded), team.run_ids()) == ("cancelled", [stranded])
    assert "Nobody could approve this" in text_of(team.mails(stranded, ANA)[-1])


def test_a_stop_that_comes_between_the_ending_and_the_new_request_prevents_it(team, stranded, no_patience):
    assert end_if_stranded(team.app, stranded).state == "cancelled"  # As if the service were killed here.
    team.answer(stranded, CARLA, text="stop")
    assert team.run_ids() == [stranded]


def test_yeses_that_a_slip_kept_from_adding_up_are_not_left_waiting_in_silence(team):
    run = team.refund()
    team.answer(run, GABRIEL)
    team.configure(groups={"managers": ["gama"]})
    team.answer(run, ANA)
    team.configure(groups={"managers": ["gabriel"]})
    team.poll()
    assert "Approve once more" in text_of(team.mails(run, ANA)[-1])
    assert team.answer(run, ANA) == "done"
