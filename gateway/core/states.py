"""The one transition table. A pair that is missing from it is an error, in a live run and in a stored log."""

from enum import StrEnum

from gateway.core.errors import WrongState


class State(StrEnum):
    FROZEN = "frozen"  # On disk, and not yet known to be mailed.
    PENDING = "pending"  # Waiting for replies.
    APPROVED = "approved"  # Enough people have said yes. It can still be stopped.
    RUNNING = "running"  # It has started.
    DONE = "done"  # It ran, and succeeded.
    FAILED = "failed"  # It started, and failed.
    UNKNOWN = "unknown"  # It may have taken effect. It is never retried.
    DUPLICATE = "duplicate"  # Every recipient already had this mail.
    REJECTED = "rejected"  # An approver said no.
    CHANGES_REQUESTED = "changes_requested"  # An approver asked for something else.
    EXPIRED = "expired"  # It did not start in time.
    CANCELLED = "cancelled"  # It was called off.
    SUPERSEDED = "superseded"  # A revision replaced it.
    TAMPERED = "tampered"  # The plan, a file or the script changed after it was frozen.


def _into(*states: State) -> dict[str, State]:
    """Transitions by the events that are named after the state to which they lead, as most are."""
    return {state.value: state for state in states}


_CALLED_OFF = _into(State.EXPIRED, State.CANCELLED, State.SUPERSEDED, State.TAMPERED)
_CALLED_OFF["may_have_run"] = State.UNKNOWN  # Its folder is from a backup, and the record has a claim that it lacks.
_DECLINED = _into(State.REJECTED, State.CHANGES_REQUESTED)

NEXT: dict[State, dict[str, State]] = {
    State.FROZEN: {"mailed": State.PENDING, **_CALLED_OFF},
    State.PENDING: {"approved": State.APPROVED, **_DECLINED, **_CALLED_OFF},
    State.APPROVED: {"claimed": State.RUNNING, "withdrawn": State.PENDING, **_DECLINED, **_CALLED_OFF},
    # "released" hands a claim back. Only an executor that can prove that nothing happened asks for it.
    State.RUNNING: {"released": State.APPROVED, **_into(State.DONE, State.FAILED, State.UNKNOWN, State.DUPLICATE)},
    State.UNKNOWN: _into(State.DONE, State.FAILED),
}

TRANSITIONS = frozenset(event for moves in NEXT.values() for event in moves)
UNCLAIMED = frozenset({State.FROZEN, State.PENDING, State.APPROVED})
OPEN = UNCLAIMED | {State.RUNNING}
CLAIMED = frozenset({State.RUNNING, State.DONE, State.FAILED, State.UNKNOWN, State.DUPLICATE})
FELL_THROUGH = frozenset({State.EXPIRED, State.CANCELLED, State.FAILED})  # Nobody declined it, and it took no effect.
RENEWABLE = FELL_THROUGH | {State.REJECTED, State.CHANGES_REQUESTED, State.TAMPERED}


def after(state: State, event: str) -> State:
    try:
        return NEXT[state][event]
    except KeyError:
        raise WrongState(f"A run that is {state} cannot be {event}.") from None
