"""The record: one chain across all runs, in the format of a run's log. A run that was removed or rolled back shows.

A run's folder stays the truth about it. The record only says how far each had got, and keeps what must outlive it.
"""

from collections.abc import Iterable, Iterator, Sequence

from gateway.core import duplicates, eventlog, events, states
from gateway.core.events import Event
from gateway.core.jsontext import Json
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.core.verdict import Verdict

RESTORED = "restored"  # The reason of an ending that a restore brought about.


class RunStep(Event, name="run_step"):
    """A run was proposed, was objected to, was claimed, or ended."""

    run_id: str
    step: str  # The type of the event in the run's log.
    event: int  # Its `seq`,
    head: str  # its hash,
    happened_at: str  # and its time. A run from before the record is adopted with its own times.
    state: str  # The run's, after it.
    plan_hash: str
    key_sha256: str | None
    parent: str | None
    sent: Sequence[str] = ()  # At an ending: what the duplicate lock holds.


class KeyChange(Event, name="key_change"):
    change: str  # "added" or "revoked".
    proposer: str
    scopes: Sequence[str]
    requested_by: str | None = None
    sha256: str


class PolicyChange(Event, name="policy_change"):
    sha256: str
    policy: Json  # The config's people, groups and scopes.


class PauseChange(Event, name="pause_change"):
    paused: bool
    by: str
    reason: str


class Pruned(Event, name="pruned"):
    run_id: str
    by: str
    head: str | None  # The last of its log. None if the folder was already missing, or not whole.


class Exported(Event, name="exported"):
    by: str
    since: str | None
    until: str | None
    covers: int  # The last entry that the copied folders are sure to have caught up with.
    still_open: Sequence[str]  # Left out, since they hold live tokens.
    table_sha256: str


class Recovered(Event, name="recovered"):
    """An entry that a restore had lost, and that a witness outside the runs folder still had."""

    entry: str


Witnessed = RunStep | KeyChange | PauseChange  # To lose one of these is to have gone back in time.


def unwrapped(entry: Event) -> Event:
    found = eventlog.salvage(entry.entry.encode()) if isinstance(entry, Recovered) else []
    return found[0] if found else entry


def steps_of(run: Run, recorded: set[str]) -> Iterator[RunStep]:
    """Those that are not among the `recorded` heads."""
    if not any(_is_step(event) and event.hash not in recorded for event in run.events):
        return
    state = State.FROZEN
    for event in run.events:
        state = states.after(state, event.type) if event.type in states.TRANSITIONS else state
        if _is_step(event) and event.hash not in recorded:
            held = duplicates.held(run) if event is run.ending else ()
            sent = [duplicates.fingerprint(recipient, body) for recipient, body, _ in held]
            yield RunStep(
                run_id=run.id,
                step=event.type,
                event=event.seq,
                head=event.hash,
                happened_at=stamp(event.at),
                state=state,
                plan_hash=run.terms.plan_hash,
                key_sha256=run.frozen.key_sha256,
                parent=run.terms.parent,
                sent=sent,
            )


def _is_step(event: Event) -> bool:
    if isinstance(event, events.Judged):  # Or a folder from just before a "wait" could be put back unnoticed.
        return event.is_genuine and event.verdict != Verdict.APPROVE
    return isinstance(event, events.Frozen | events.Claimed | events.Ended | events.LateResult)


def unaccounted(run: Run, heads: Iterable[str]) -> set[str]:
    """The recorded heads that the run's log lacks, and has not yet owned up to."""
    owned = (head for rollback in run.of_type(events.RolledBack) for head in rollback.heads)
    return set(heads).difference((event.hash for event in run.events), owned)


def fate(lost: Iterable[RunStep]) -> State | None:
    """How the action turned out, by steps that a run's log has lost. None if it never started."""
    started = [step for step in sorted(lost, key=lambda step: step.happened_at) if step.state in states.CLAIMED]
    if not started or started[-1].state == State.DUPLICATE:
        return None
    last = started[-1]
    return State.UNKNOWN if last.state == State.RUNNING or last.step == events.LateResult.type else State(last.state)
