"""Noticing that the runs folder, or one run in it, has gone back in time, and seeing that nothing runs twice for it.

One run: the record has steps that its log lacks. The whole folder: a witness has entries that the record lacks. Those
are copied back into the record, which turns the second case into the first.
"""

import logging
from collections.abc import Iterable

from gateway.core import agenda, events, record
from gateway.core.errors import Damaged, NotFound
from gateway.core.events import ENDINGS, Event
from gateway.core.jsontext import dump, sha256
from gateway.core.record import ALREADY_RAN, RESTORED
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.flow import machine
from gateway.flow.ports import Context
from gateway.flow.review import cancel_if_in, on_its_own
from gateway.store import pause
from gateway.store.index.runs_table import Mark
from gateway.store.record import entries_in
from gateway.store.runs import Store

log = logging.getLogger(__name__)

_MAY_HAVE_ACTED = {State.RUNNING, State.DONE, State.UNKNOWN}
_POLICY = {"people", "groups", "scopes"}
_WHAT_IS_KNOWN = {
    None: "It had not started, as far as the record shows; the last moments may be missing from that.",
    State.UNKNOWN: "The record shows that it had started, and not how it ended.",
    State.DONE: "The record shows that it had already run.",
    State.FAILED: "The record shows that it had already run, and failed.",
}


def take_stock(context: Context) -> None:
    """Before anything is proposed or started: look for a restore, and see that the record has today's policy."""
    _compare_with_copy(context)
    policy = context.settings.model_dump(mode="json", include=_POLICY, by_alias=True, exclude_defaults=True)
    if (digest := sha256(dump(policy))) not in context.store.kept(Mark.POLICY):
        context.store.append(record.PolicyChange(sha256=digest, policy=policy))
    machine.note_arrival(context.store)


def _compare_with_copy(context: Context) -> None:
    """Read what is new in the record's copy on this machine. How far we had read goes back in time with the rest."""
    store = context.store
    try:
        status = copy.stat() if (copy := store.record.copy) else None
    except (OSError, RuntimeError):
        return
    note = store.read_note("record-copy")
    if not (copy and status) or note == {"file": status.st_ino, "read": status.st_size}:
        return
    start = note["read"] if note.get("file") == status.st_ino and note["read"] <= status.st_size else 0
    recover(context, (entry for _, _, entry in entries_in(copy, start) if entry))
    store.write_note("record-copy", {"file": status.st_ino, "read": status.st_size})


def lost_among(context: Context, witnessed: Iterable[Event]) -> list[Event]:
    """The entries that a witness has and the record lacks, if losing them means a restore."""
    entries = (entry for entry in map(record.unwrapped, witnessed) if isinstance(entry, record.Witnessed))
    with context.store.index.lagging():
        return list(context.store.unrecorded(entries))


def recover(context: Context, witnessed: Iterable[Event]) -> None:
    lost = {entry.hash: entry for entry in lost_among(context, witnessed)}
    if not lost:
        return
    is_news = not context.backoff.is_failing(RESTORED)  # The mailbox gives its entries a few at a time.
    for entry in lost.values():
        if isinstance(entry, record.PauseChange):
            pause.put_back(context.store, entry)
    context.store.append(*(record.Recovered(entry=entry.line.decode()) for entry in lost.values()))
    for row in context.store.in_state(*UNCLAIMED):
        with on_its_own(context, row.run_id, RESTORED):
            mend(context, row.run_id)
    steps = {entry.run_id: entry for entry in lost.values() if isinstance(entry, record.RunStep)}
    related = (_same_intention(context.store, step.run_id, step.parent, step.key_sha256) for step in steps.values())
    for run in context.store.readable(set().union(*related)):  # The lost run itself may have no folder.
        with on_its_own(context, run.id, RESTORED):
            note_other_start(context.store, run)
    if is_news:
        context.backoff.failed(RESTORED)
        detail = (
            "The runs folder has gone back in time, as after a restore from a backup. The runs that were open in it "
            "will not start. See `gateway verify --all` for what was lost, and check `gateway key list`."
        )
        log.error("%s", detail)
        for channel in context.channels:
            channel.announce({"event": RESTORED, "detail": detail})


def mend(context: Context, run_id: str) -> Run:
    """End a run that a restore has, or may have, rolled back, or whose action has already run. Safe to repeat."""
    store, folder = context.store, context.store.folder(run_id)
    heads = store.heads_of(run_id)  # First: the log can then be ahead of these, and never behind by a race.
    run = note_other_start(store, folder.read())
    is_suspect = run.state in UNCLAIMED and store.lost_anything_since(run.terms.created_at)
    if not is_suspect and not record.unaccounted(run, heads):
        return _end_if_repeat(context, run)
    steps = store.steps_of(run_id)
    with folder.edit() as change:
        run, heads = change.run, record.unaccounted(change.run, (step.head for step in steps))
        fate = record.fate(step for step in steps if step.head in heads)
        detail = f"The run's folder was put back from an earlier copy. {_WHAT_IS_KNOWN[fate]}"
        if heads:
            change.record(events.RolledBack(heads=sorted(heads)))
        if run.state in UNCLAIMED:
            ending = events.MayHaveRun if fate else ENDINGS[State.CANCELLED]
            change.record(ending(reason=RESTORED, detail=detail))
        elif fate and run.state is State.RUNNING:
            change.record(ENDINGS[State.UNKNOWN](reason=RESTORED, detail=detail))
        if run.state is State.UNKNOWN and fate in (State.DONE, State.FAILED):
            change.record(ENDINGS[fate](reason=RESTORED, detail=detail))
        elif fate and fate is not run.state:  # It expired or was cancelled before we knew.
            change.record(events.LateResult(state=fate, detail=detail, result={}))
    log.warning("%s is %s. %s", run_id, run.state, detail)
    return run


def already_ran(store: Store, run: Run) -> str | None:
    """Say why the run's action must not start again, if it may have taken effect in a way that its state does not show.

    Proposing refuses such a repeat, but only by what is known then. A restore or a late report may come to light later.
    """
    other = _other_start(store, run)
    for each in (run, *store.readable(filter(None, [other]))):
        if late := agenda.contradiction(each):
            return (
                f"Run {each.id} was settled as {each.state}, but was then reported {late.state}, so it may have "
                "taken effect. To do it a second time all the same, make a new proposal."
            )
    return f"The same action was already started as run {other}. It does not run again." if other else None


def note_other_start(store: Store, run: Run) -> Run:
    """Bring up to date what the run's log says of another run of the same action. Hold no run's lock.

    Notices are worded from the log alone. Without this they would say that nothing ran, and offer to ask again.
    """
    other = None if run.state in _MAY_HAVE_ACTED else _other_start(store, run)
    if other == run.other_started:
        return run
    with store.folder(run.id).edit() as change:
        if other != change.run.other_started:
            change.record(events.OtherStarted(run_id=other))
    return change.run


def _end_if_repeat(context: Context, run: Run) -> Run:
    if run.state not in UNCLAIMED or not run.other_started or not (detail := already_ran(context.store, run)):
        return run
    return cancel_if_in(context, run.id, UNCLAIMED, ALREADY_RAN, detail)


def _other_start(store: Store, run: Run) -> str | None:
    """Another version of the run, or another run with its key, that may have taken effect."""
    others = _same_intention(store, run.id, run.terms.parent, run.frozen.key_sha256)
    return next((other for other in sorted(others) if _may_have_acted(store, other)), None)


def _same_intention(store: Store, run_id: str, parent: str | None, key_sha256: str | None) -> set[str]:
    """The other runs with a run's key, and its earlier and later versions, whether or not they still have a folder."""
    found = set(store.find(Mark.KEY, key_sha256, limit=-1) if key_sha256 else ())
    seen, waiting = {run_id}, {*store.find(Mark.PARENT, run_id), *filter(None, [parent])}
    while waiting := waiting - seen:
        seen.add(version := waiting.pop())
        waiting |= {
            *store.find(Mark.PARENT, version),
            *(step.parent for step in store.steps_of(version) if step.parent),
        }
    return (found | seen) - {run_id}


def _may_have_acted(store: Store, run_id: str) -> bool:
    """Whether a run may have taken effect, by the record where that knows more than the run's folder."""
    steps = store.steps_of(run_id)
    try:
        run = store.folder(run_id).read()
    except (Damaged, NotFound):
        return record.fate(steps) in _MAY_HAVE_ACTED
    lost = record.unaccounted(run, (step.head for step in steps))
    state = record.fate(step for step in steps if step.head in lost) or run.state
    return state in _MAY_HAVE_ACTED or agenda.contradiction(run) is not None
