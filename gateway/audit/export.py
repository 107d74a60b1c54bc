"""`export`: a period's evidence, in a folder that can be listed, verified and shown to be complete anywhere."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from gateway.audit import places
from gateway.audit.listing import TABLE, as_csv, listing_of_copy
from gateway.core.errors import Damaged, GatewayError
from gateway.core.filter import Filter
from gateway.core.jsontext import sha256
from gateway.core.record import Exported
from gateway.store import durable
from gateway.store.folder import RunFolder
from gateway.store.locks import Lock
from gateway.store.record import RECORD, entries_in
from gateway.store.runs import Store


@dataclass(frozen=True)
class Export:
    runs: list[str]
    still_open: list[str]


def export(store: Store, target: Path, since: str | None, until: str | None, by: str) -> Export:
    """Copy a period's runs to `target`. The period is the copied record's last entry, so narrowing it shows."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise GatewayError(f"{target} is not an empty folder. Name a new one.")
    if target.resolve().is_relative_to(store.root.resolve()):
        raise GatewayError(f"{target} is inside the runs folder. Name a place outside it.")
    last, done = store.last_entry(), Export([], [])
    durable.make_folder(target)
    for path in places.runs_in(store.root):
        if places.is_within(path.name, since, until):
            is_open = _is_open(path)
            (done.still_open if is_open else done.runs).append(path.name)
            if not is_open:
                with Lock(path, shared=True):
                    shutil.copytree(path, target / path.name, symlinks=True)
    # With the mark, Excel reads accents rightly.
    table = as_csv(listing_of_copy(target, Filter(limit=None))).encode("utf-8-sig", errors="replace")
    durable.write(target / TABLE, table)
    covers = last.seq if last else 0
    entry = Exported(
        by=by, since=since, until=until, covers=covers, still_open=done.still_open, table_sha256=sha256(table)
    )
    store.append(entry)
    end = max(stop for _, stop, found in entries_in(store.record.path) if found and found.data == entry.data)
    shutil.copyfile(store.record.path, target / RECORD)
    with (target / RECORD).open("r+b") as copy:
        copy.truncate(end)
    return done


def _is_open(path: Path) -> bool:
    """Whether the run is open, so that its token still approves. A damaged run never starts, and counts as ended."""
    try:
        return RunFolder(path).read().is_open
    except Damaged:
        return False
