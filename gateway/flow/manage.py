"""What a person or an agent can do to a run from outside: look at it, withdraw it, or settle it. Never approve."""

from datetime import UTC, datetime

from gateway.core import states
from gateway.core.errors import WrongState
from gateway.core.events import ENDINGS
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.tokens import redact
from gateway.flow import execute
from gateway.flow.ports import Context
from gateway.flow.review import review


def look(context: Context, run_id: str) -> Run:
    """The run, after the two endings that need no service: an expiry and a lost worker."""
    run = context.store.folder(run_id).read()
    if run.state is State.RUNNING:
        return execute.notice_lost_worker(context, run_id)
    if run.is_open and datetime.now(UTC) >= run.terms.expires_at:
        return review(context, run_id)
    return run


def cancel(context: Context, run_id: str, by: str, reason: str = "") -> Run:
    with context.store.folder(run_id).edit() as change:
        if change.run.state not in states.UNCLAIMED:
            raise WrongState(f"Run {run_id} is already {change.run.state}, so it cannot be cancelled.")
        change.record(ENDINGS[State.CANCELLED](by=by, reason="withdrawn", detail=redact(reason)))
    return change.run


def resolve(context: Context, run_id: str, outcome: State, by: str, reason: str = "") -> Run:
    """Record what a person found out about an `unknown` run. It runs nothing."""
    look(context, run_id)
    folder = context.store.folder(run_id)
    vacancy = folder.worker_lock()
    try:
        with folder.edit() as change:
            run = change.run
            if run.state is not State.UNKNOWN:
                raise WrongState(f"Run {run_id} is {run.state}. Only an unknown run needs resolving.")
            if vacancy is None and outcome is State.FAILED:
                # A failed run can be renewed, and then the action might happen twice.
                raise WrongState(f"The script of run {run_id} is still running. End it before you call it failed.")
            result = run.ending.result if run.ending else None
            change.record(ENDINGS[outcome](by=by, reason="resolved", detail=redact(reason), result=result))
    finally:
        if vacancy:
            vacancy.release()
    return run
