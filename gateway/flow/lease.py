"""A worker on another machine can hold no lock here. Each sign of life counts for the timeout of its scope.

A sign is no evidence, so it stays out of the log. Losing one only makes the run `unknown` until its report comes.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from gateway.core import events
from gateway.core.errors import WrongState
from gateway.core.jsontext import sha256
from gateway.core.run import Run
from gateway.core.states import State
from gateway.flow.ports import Context


def extend(context: Context, run_id: str, ticket: str) -> Run:
    with context.store.folder(run_id).edit() as change:
        run = change.run
        if not (claimed := run.latest(events.Claimed)) or claimed.ticket_sha256 != sha256(ticket.encode()):
            raise WrongState(f"Run {run_id} was not claimed with this ticket. Only its worker can extend its lease.")
        if run.state is not State.RUNNING:
            raise WrongState(f"Run {run_id} is {run.state}, so it has no lease. Report what came of it.")
        _sign(context, run_id).parent.mkdir(mode=0o700, exist_ok=True)
        _sign(context, run_id).touch(0o600)
    return run


def is_extended(context: Context, run: Run, now: datetime) -> bool:
    try:
        signed = datetime.fromtimestamp(_sign(context, run.id).stat().st_mtime, UTC)
    except FileNotFoundError:
        return False
    return now < signed + timedelta(seconds=run.terms.policy.timeout)


def forget(context: Context, run_id: str) -> None:
    _sign(context, run_id).unlink(missing_ok=True)


def _sign(context: Context, run_id: str) -> Path:
    return context.store.state / "leases" / run_id
