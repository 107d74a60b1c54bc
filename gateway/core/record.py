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
ALREADY_RAN = "already_ran"  # The reason of an ending because another run with the same key, or another version, ran.
NEW_MACHINE = "new_machine"  # The reason of an ending because the yes may have been spent on another machine.
_STEPS = events.Frozen | events.Held | events.Claimed | events.Ended | events.LateResult


class RunStep(Event, name="run_step"):
    """A run was proposed, was objected to, was claimed, or ended."""

    run_id: str  # Which run.
    step: str  # The type of the event in the run's log.
    event: int  # That event's `seq`.
    head: str  # That event's hash.
    happened_at: str  # That event's time, also for a run that is older than the record.
    state: str  # The run's state after it.
    plan_hash: str  # Of the run's plan.
    key_sha256: str | None  # As in `frozen`, so that a key stays used when its run is gone.
    parent: str | None  # The run that it renews or revises.
    sent: Sequence[str] = ()  # At an ending: the digests that the duplicate lock holds.


class KeyChange(Event, name="key_change"):
    """An agent's API key was added, rotated or revoked."""

    change: str  # `added`, `rotated` or `revoked`.
    proposer: str  # The agent's name.
    scopes: Sequence[str]  # Where it may propose.
    requested_by: str | None = None  # On whose behalf it always asks.
    sha256: str  # Of the key.


class PolicyChange(Event, name="policy_change"):
    """A proposal or a poll found that the config's policy had changed."""

    sha256: str  # Of `policy`.
    policy: Json  # The config's people, groups and scopes.


class PauseChange(Event, name="pause_change"):
    """The gateway was paused or resumed."""

    paused: bool  # Which of the two.
    by: str
    reason: str  # Why, in their words.


class Pruned(Event, name="pruned"):
    """`gateway prune` removed a run."""

    run_id: str  # Which run.
    by: str
    head: str | None  # The last hash of its log. Null if the folder was already missing, or not whole.


class Exported(Event, name="exported"):
    """`gateway export` wrote a period's evidence. It is the last entry of the exported record."""

    by: str
    began: str | None = None  # When it chose the runs.
    since: str | None  # The period's start.
    until: str | None  # The period's end.
    ended_since: str | None = None  # Earlier runs are included if they ended between this and the period's end.
    covers: int  # The last entry that the copied folders are sure to have caught up with.
    still_open: Sequence[str]  # Runs that were left out, since they hold live tokens.
    held_back: Sequence[str] = ()  # Ended runs that were left out, since a mail of theirs holds an open run's token.
    quoted: Sequence[str] = ()  # Runs that were left out, and of which a copied mail holds some text.
    table_sha256: str  # Of `runs.csv`.


class Recovered(Event, name="recovered"):
    """An entry that a restore had lost, and that a copy outside the runs folder still had."""

    entry: str  # Its line.


Witnessed = RunStep | KeyChange | PauseChange  # To lose one of these is to have gone back in time.


def unwrapped(entry: Event) -> Event:
    line = str(entry.data.get("entry", "")) if isinstance(entry, Recovered) else ""
    found = eventlog.salvage(line.encode(errors="replace"))
    return found[0] if found else entry


def steps_of(run: Run, recorded: set[str]) -> Iterator[RunStep]:
    """The run's steps that are not among the `recorded` heads."""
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
        return event.takes_back if event.holds is not None else event.is_genuine and event.verdict != Verdict.APPROVE
    return isinstance(event, _STEPS)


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
