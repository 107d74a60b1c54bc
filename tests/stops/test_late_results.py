"""A worker reports after a person has settled its run."""

import pytest

from gateway.audit.verify import verify_run
from gateway.core.approval import Outcome
from gateway.core.errors import WrongState
from gateway.core.states import State
from gateway.flow import execute, manage
from gateway.flow.propose import renew
from tests.stops.moves import last_told

pytestmark = pytest.mark.promise(10)


@pytest.fixture
def settled(site):
    """A run that was called failed, and how its worker reports."""
    site.scope(executor="caller", command=None)
    run = site.propose()
    site.approve(run)
    claim = site.claim(run)
    claim.worker.release()
    manage.resolve(site.app, run, State.FAILED, "gabriel")
    return run, lambda state: execute.record(site.app, run, claim.ticket, Outcome(state, "PAID-77"))


def test_late_done_is_recorded_once_is_told_and_bars_a_renewal(site, settled):
    run, report = settled
    report(State.DONE)
    assert [event.type for event in report(State.DONE).events].count("late_result") == 1
    site.poll()
    assert "PAID-77" in last_told(site, run)
    with pytest.raises(WrongState, match="reported done"):
        renew(site.app, run, "agent")
    assert verify_run(site.runs / run).ok


def test_late_done_cancels_a_renewal_that_has_not_started(site, settled):
    run, report = settled
    again = renew(site.app, run, "agent").run.id
    report(State.DONE)
    assert site.approve(again) == "cancelled"
    with pytest.raises(WrongState, match="reported done"):
        renew(site.app, again, "agent")


def test_late_report_that_agrees_bars_nothing(site, settled):
    run, report = settled
    report(State.FAILED)
    assert renew(site.app, run, "agent").is_new
