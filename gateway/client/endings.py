"""A run as the Python API shows it, and an exception for each way in which it can end other than done."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from gateway.core.errors import GatewayError
from gateway.core.states import OPEN, State


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A run at one moment. Programs know it as `gateway.Run`."""

    run_id: str
    state: State
    plan_hash: str
    decision_scope: str
    summary: str
    expires_at: datetime
    decided_by: tuple[str, ...]  # Addresses.
    words: str  # What the person wrote, if they ended it.
    detail: str  # What the gateway has to say about the ending.
    result: Mapping[str, Any] | None  # The executor's.
    successor: str | None  # The run that renews or revises this one.


Run = Snapshot
Run.__name__ = Run.__qualname__ = "Run"  # What programs print and pickle is the public name.


def run_from(status: Mapping[str, Any]) -> Snapshot:
    typed: dict[str, Any] = {
        "state": State(status["state"]),
        "expires_at": datetime.fromisoformat(status["expires_at"]),
        "decided_by": tuple(status["decided_by"]),
    }
    return Snapshot(**{name: status[name] for name in Snapshot.__dataclass_fields__} | typed)


class _AboutARun(GatewayError):
    _advice = ""

    def __init__(self, run: Snapshot) -> None:
        said = run.words and f'{", ".join(run.decided_by) or "The approver"} wrote: "{run.words}"'
        super().__init__(" ".join(filter(None, [f"Run {run.run_id} is {run.state}.", run.detail, said, self._advice])))
        self.run = run
        self.words = run.words

    def __reduce__(self) -> tuple[type[Self], tuple[Snapshot]]:
        return type(self), (self.run,)  # Workflow engines pickle what a step raises.


class NotDone(_AboutARun):
    """The run has ended, and not as `done`. `run` is the run, and `words` what the person wrote."""


class Rejected(NotDone):
    """An approver said no."""

    code = "rejected"


class ChangesRequested(NotDone):
    """An approver wants something else. Propose that with `revises`, or call the function again with it."""

    code = "changes_requested"


class Expired(NotDone):
    """The run was not approved and started in time."""

    code = "expired"


class Cancelled(NotDone):
    """The run was withdrawn, stopped during its hold, or superseded by a revision."""

    code = "cancelled"


class Tampered(NotDone):
    """The plan or its script changed after the freeze, so nothing ran."""

    code = "tampered"


class Duplicate(NotDone):
    """The same mail had just been sent, so it was not sent again."""

    code = "duplicate"


class Failed(NotDone):
    """The action started and failed."""

    code = "failed"


class Unknown(NotDone):
    """The action started, and nobody can tell whether it took effect. It is never retried."""

    code = "unknown"
    _advice = "Check whether it took effect, then settle it with `gateway resolve`."


class StillOpen(_AboutARun, TimeoutError):
    """The wait's timeout passed. The run goes on, and can be waited for again."""

    code = "still_open"
    _advice = "The wait timed out; the run goes on."


class AlreadyDone(_AboutARun):
    """There is nothing to claim: the run has been carried out. `run.result` is what was reported."""

    code = "already_done"
    _advice = "It will not be carried out again."


class ResultLost(_AboutARun):
    """The function ran in another call, and what it returned is not on record."""

    code = "result_lost"
    _advice = "The function will not run again, and what it returned is not on record."


_ENDINGS: dict[State, type[NotDone]] = {
    State.REJECTED: Rejected,
    State.CHANGES_REQUESTED: ChangesRequested,
    State.EXPIRED: Expired,
    State.CANCELLED: Cancelled,
    State.SUPERSEDED: Cancelled,
    State.TAMPERED: Tampered,
    State.DUPLICATE: Duplicate,
    State.FAILED: Failed,
    State.UNKNOWN: Unknown,
}


def done(status: Mapping[str, Any]) -> Snapshot:
    """The run if it is done, or else the exception that says why not."""
    run = run_from(status)
    if run.state is not State.DONE:
        raise StillOpen(run) if run.state in OPEN else _ENDINGS[run.state](run)
    return run
