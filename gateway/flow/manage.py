"""What a person or an agent can do to a run from outside: look at it, withdraw it, or settle it. Never approve."""

from datetime import UTC, datetime

from gateway.core import agenda, events, reply_commands, states
from gateway.core.errors import WrongState
from gateway.core.events import ENDINGS
from gateway.core.masking import mask
from gateway.core.run import Run
from gateway.core.states import State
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
    """Withdraw whatever is open in the run's line, unless another agent proposed it. Returns the latest of those."""
    store, cancelled = context.store, []
    with store.lock("propose"):  # No new version comes between.
        named = store.folder(run_id).read()
        for run in (line := _own_versions(named, store.line_of(named))):
            with store.folder(run.id).edit() as change:
                if change.run.state in states.UNCLAIMED:
                    change.record(ENDINGS[State.CANCELLED](by=by, reason="withdrawn", detail=mask(reason)))
                    cancelled.append(change.run)
                elif agenda.goes_on(change.run):
                    change.record(events.NotRenewed(detail=f"It was cancelled by {by}."))
                    while wished := reply_commands.waiting(change.run):
                        change.record(events.NotGranted(file=wished.file, detail=f"It was cancelled by {by}."))
                    cancelled.append(change.run)
    if not cancelled:
        last = store.folder(line[-1].id if named.successor else run_id).read()
        asked_again = f"was asked for again as run {last.id}, which " if last.id != run_id else ""
        raise WrongState(f"Run {run_id} {asked_again}is already {last.state}, so it cannot be cancelled.")
    return next((run for run in cancelled if run.id == run_id), cancelled[-1])


def _own_versions(named: Run, line: list[Run]) -> list[Run]:
    own = {named.id} | {run.id for run in line if run.terms.proposer == named.terms.proposer}
    for run in line:
        own |= {run.id} if run.terms.parent in own else set()
    return [run for run in line if run.id in own]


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
            change.record(ENDINGS[outcome](by=by, reason="resolved", detail=mask(reason), result=result))
    finally:
        if vacancy:
            vacancy.release()
    return run
