"""`prune`: removing ended runs. The record keeps proof that they were there, their keys, and what they sent."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from gateway.audit.verify import verify_run
from gateway.core import agenda, record
from gateway.core.errors import Damaged, NotFound
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.flow import withheld
from gateway.store.folder import SHARED
from gateway.store.index.runs_table import Mark
from gateway.store.loose import LooseMessages
from gateway.store.runs import Store


def prunable(store: Store, before: datetime) -> Iterator[str]:
    """Runs that have not changed since, and owe nothing; then those whose folders had gone by some other way."""
    for row in store.changed_after(("", ""), before, limit=-1):
        with suppress(Damaged, NotFound):
            run = store.folder(row.run_id).read()
            if run.ending and run.state is not State.UNKNOWN and not (agenda.act_at(run) or agenda.tell_at(run)):
                yield run.id
    yield from (run_id for run_id in store.missing() if store.steps_of(run_id)[-1].happened_at < stamp(before))


def prune(store: Store, run_id: str, by: str) -> None:
    """Remove a run, and note that in the record. A run that does not verify is recorded as not whole."""
    heads = [step.head for step in store.steps_of(run_id)]
    report = verify_run(store.root / run_id, heads)
    store.append(record.Pruned(run_id=run_id, by=by, head=report.head if report.ok else None))
    withheld.forget(store, run_id)
    store.remove(run_id)


def prune_messages(store: Store, before: datetime) -> None:
    """Remove the digests and loose messages that no run names any more, once they are too old to hold an open run."""
    if oldest := store.first_unclaimed_at():
        before = min(before, datetime.fromisoformat(oldest))
    messages = LooseMessages(store)
    for entry in messages.kept.entries():
        loose = entry.value
        if loose.read_at < before and loose.id not in messages.owed and not store.find(Mark.APART, loose.said.sha256):
            entry.remove()
    for file in (store.root / SHARED).glob("[0-9a-f]*"):
        if not store.find(Mark.APART, file.name.partition("-")[0]):  # This waits for a change that is writing it.
            file.unlink()
