"""The ending that each kind of run is in the soak for. A soak in which some kind never got there has not tested it."""

from collections.abc import Callable

from experiments.cases import Case, loose_holds
from gateway.core import events
from gateway.core.run import Run
from gateway.core.states import State

Goal = Callable[[Case, Run], bool]


def done(case: Case, run: Run) -> bool:
    return run.state is State.DONE


def done_after_a_retry(case: Case, run: Run) -> bool:
    return done(case, run) and max([case.tries, *(one.tries for one in case.said)]) > 1


def done_once_let_go(case: Case, run: Run) -> bool:
    return done(case, run) and bool(case.held_until) and not case.asked_again


def held_back(case: Case, run: Run) -> bool:
    had_yes = any(one.verdict == "approve" for one in run.of_type(events.ReplyAccepted))
    return had_yes and not case.may_run and "claimed" not in run.last


def held_by_a_loose_stop(case: Case, run: Run) -> bool:
    return held_back(case, run) and bool(loose_holds(run))


def held_by_its_line(case: Case, run: Run) -> bool:
    return held_back(case, run) and any(held.about for held in run.of_type(events.Held))


def revision_waited(case: Case, run: Run) -> bool:
    return held_back(case, run) and bool(run.terms.revises)


def asked_anew(case: Case, run: Run) -> bool:
    return held_back(case, run) and bool(run.ending and run.ending.changed and run.successor)
