"""Noticing that the runs folder, or one run in it, has gone back in time, and seeing that nothing runs twice for it.

One run: the record has steps that its log lacks. The whole folder: a witness has entries that the record lacks. Those
are copied back into the record, which turns the second case into the first.
"""

import logging
from collections.abc import Iterable

from gateway.core import events, record
from gateway.core.events import ENDINGS, Event
from gateway.core.jsontext import dump, sha256
from gateway.core.record import RESTORED
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.flow.ports import Context
from gateway.flow.review import on_its_own
from gateway.store import pause
from gateway.store.index.runs_table import Mark
from gateway.store.record import entries_in

log = logging.getLogger(__name__)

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


def is_lost(context: Context, entry: Event) -> bool:
    entry = record.unwrapped(entry)
    return isinstance(entry, record.Witnessed) and not context.store.has_recorded(entry)


def recover(context: Context, witnessed: Iterable[Event]) -> None:
    lost = {(inner := record.unwrapped(entry)).hash: inner for entry in witnessed if is_lost(context, entry)}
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
    """If the run is not as far as it once was, or may not be, end it with what is known. Safe to repeat."""
    store, folder = context.store, context.store.folder(run_id)
    heads = store.heads_of(run_id)  # First: the log can then be ahead of these, and never behind by a race.
    run = folder.read()
    is_suspect = run.state in UNCLAIMED and store.predates_restore(run)
    if not is_suspect and not record.unaccounted(run, heads):
        return run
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
