"""`export`: a period's evidence, in a folder that can be listed, verified and shown to be complete anywhere."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from gateway.audit import places
from gateway.audit.listing import listing_of_copy
from gateway.audit.table import TABLE, as_csv
from gateway.core import listings
from gateway.core.audience import APART
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.events import ListClosed, Listed
from gateway.core.filter import Filter
from gateway.core.headers import QUOTES_MARK, Headers
from gateway.core.jsontext import sha256
from gateway.core.masking import file_for_readers, for_readers
from gateway.core.record import Exported
from gateway.core.times import stamp
from gateway.store import durable
from gateway.store.folder import SHARED, RunFolder
from gateway.store.locks import Lock
from gateway.store.record import RECORD, entries_in
from gateway.store.runs import Store


@dataclass(frozen=True)
class Export:
    runs: list[str]
    still_open: list[str]  # Left out, since their tokens still approve.
    quoted: list[str]  # Left out, though a copied mail holds some of their text.
    with_secrets: list[str]  # Their plan or files hold one, and must stay whole to verify.


def export(store: Store, target: Path, since: str | None, until: str | None, by: str) -> Export:
    """Copy the runs that were proposed or ended in a period to `target`.

    The period is the copied record's last entry, so narrowing it shows.
    """
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise GatewayError(f"{target} is not an empty folder. Name a new one.")
    if target.resolve().is_relative_to(store.root.resolve()):
        raise GatewayError(f"{target} is inside the runs folder. Name a place outside it.")
    began = stamp(datetime.now(UTC))
    last, done = store.last_entry(), Export([], [], [], [])
    durable.make_folder(target)
    ended_since = since and _where_the_last_left_off(store, since)
    for path in places.runs_in(store.root):
        is_carried = (
            places.is_within(path.name, None, since)
            and places.ended_within(store.steps_of(path.name), ended_since, until)
            if since
            else False
        )
        if is_carried or places.is_within(path.name, since, until):
            (done.still_open if any(run.is_open for run in store.readable([path.name])) else done.runs).append(
                path.name
            )
    exported, quoted = set(done.runs), set[str]()
    for run_id in done.runs:
        quoted |= _copy(store, run_id, exported, target)
    done.with_secrets.extend(run_id for run_id in done.runs if _holds_a_secret(RunFolder(target / run_id)))
    done.quoted.extend(sorted(quoted - exported))
    # With the mark, Excel reads accents rightly.
    table = as_csv(listing_of_copy(target, Filter(details=True, limit=None))).encode("utf-8-sig", errors="replace")
    durable.write(target / TABLE, table)
    covers = last.seq if last else 0
    entry = Exported(
        by=by,
        began=began,
        since=since,
        until=until,
        ended_since=ended_since,
        covers=covers,
        still_open=done.still_open,
        quoted=done.quoted,
        table_sha256=sha256(table),
    )
    store.append(entry)
    end = max(stop for _, stop, found in entries_in(store.record.path) if found and found.data == entry.data)
    shutil.copyfile(store.record.path, target / RECORD)
    with (target / RECORD).open("r+b") as copy:
        copy.truncate(end)
    return done


def _where_the_last_left_off(store: Store, since: str) -> str:
    """From when an earlier run's ending is this export's to hold: `since`, or sooner if the last was taken early."""
    entries = (entry for _, _, entry in entries_in(store.record.path) if isinstance(entry, Exported))
    taken = [entry.began or stamp(entry.at) for entry in entries if entry.until == since]
    return min([since, *taken[-1:]])


def _copy(store: Store, run_id: str, exported: set[str], target: Path) -> set[str]:
    """Copy a run, with each digest that shows exported runs alone. Returns the runs of which its mails hold text."""
    folder = store.folder(run_id)
    with Lock(folder.path, shared=True):
        shutil.copytree(folder.path, target / run_id, symlinks=True)
    if not (run := RunFolder(target / run_id).remains()):
        return set()
    quoted: set[str] = set()
    for listed in run.of_type(Listed):
        others, files = {item.run_id for item in listings.items_of(listed)} - exported, listings.files_of(run, listed)
        if any(not file.startswith(APART) for file in files):  # Format 2 kept the whole digest in each run.
            quoted |= others
        _close(store, listed, others)
        others |= _quoted_in(folder, listings.mails_of(run, listed)[0].file or "") - exported
        for file in (file for file in files if file.startswith(APART) and not others):
            if (content := folder.content(file)) is not None:
                durable.write(durable.make_folder(target / SHARED) / Path(file).name, content, synced=False)
    for file in listings.own_mails(run):
        quoted |= _quoted_in(folder, file)
    return quoted


def _quoted_in(folder: RunFolder, file: str) -> set[str]:
    return set(Headers(folder.content(file) or b"").get(QUOTES_MARK.lower()).split())


def _holds_a_secret(folder: RunFolder) -> bool:
    with suppress(NotFound, Damaged):
        plan = folder.exact_plan(run := folder.read())
        files = (folder.stored(run, f"files/{file.name}") for file in plan.files)
        return for_readers(plan).payload != plan.payload or any(file_for_readers(one) != one for one in files)
    return False


def _close(store: Store, listed: Listed, run_ids: set[str]) -> None:
    """Have a digest approve nothing more. Its token is in the signed subject of each reply, and so in the export."""
    for run_id in run_ids:
        with suppress(NotFound, Damaged), store.folder(run_id).edit() as change:
            is_closed = any(one.digest == listed.digest for one in change.run.of_type(ListClosed))
            if change.run.is_open and not is_closed:
                change.record(ListClosed(digest=listed.digest))
