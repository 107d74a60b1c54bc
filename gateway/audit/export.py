"""`export`: a period's evidence, in a folder that can be listed, verified and shown to be complete anywhere."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from gateway.audit import contents, places
from gateway.audit.listing import listing_of_copy
from gateway.audit.table import TABLE, as_csv
from gateway.core import listings
from gateway.core.audience import APART
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.events import ListClosed, Listed
from gateway.core.filter import Filter
from gateway.core.jsontext import sha256
from gateway.core.record import Exported
from gateway.core.run import Run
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
    held_back: list[str]  # Left out, since a mail of theirs holds the token of a run that is open.
    quoted: list[str]  # Left out, though a copied mail holds some of their text.
    with_secrets: list[str]  # Their plan, a file or a reply holds one, and must stay whole to verify.


def export(store: Store, target: Path, since: str | None, until: str | None, by: str) -> Export:
    """Copy the runs that were proposed or ended in a period to `target`.

    The period is the copied record's last entry, so narrowing it shows.
    """
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise GatewayError(f"{target} is not an empty folder. Name a new one.")
    if target.resolve().is_relative_to(store.root.resolve()):
        raise GatewayError(f"{target} is inside the runs folder. Name a place outside it.")
    began = stamp(datetime.now(UTC))
    last, done = store.last_entry(), Export([], [], [], [], [])
    durable.make_folder(target)
    ended_since = since and _where_the_last_left_off(store, since)
    for run_id in (path.name for path in places.runs_in(store.root)):
        is_earlier = since and places.is_within(run_id, None, since)
        is_carried = is_earlier and places.ended_within(store.steps_of(run_id), ended_since, until)
        if is_carried or places.is_within(run_id, since, until):
            is_open = any(run.is_open for run in store.readable([run_id]))
            (done.still_open if is_open else done.runs).append(run_id)
    _copy(store, done, target)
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
        held_back=done.held_back,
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
    """From when this export takes in the runs that ended: `since`, or when the previous one was made, if sooner."""
    entries = (entry for _, _, entry in entries_in(store.record.path) if isinstance(entry, Exported))
    taken = [entry.began or stamp(entry.at) for entry in entries if entry.until == since]
    return min([since, *taken[-1:]])


def _copy(store: Store, done: Export, target: Path) -> None:
    """Copy the runs, apart from any that would hand on an open run's token, and note what else they hold."""
    quoted: set[str] = set()
    for run_id in [*done.runs]:
        with Lock(store.root / run_id, shared=True):
            shutil.copytree(store.root / run_id, target / run_id, symlinks=True)
        enclosed = contents.requests_in(store, (target / run_id).glob("mail/*"))
        if any(run.is_open for run in enclosed):
            shutil.rmtree(target / run_id)
            done.runs.remove(run_id)
            done.held_back.append(run_id)
        else:
            quoted |= {run.id for run in enclosed}
    exported, old = set(done.runs), list[Run]()
    for run in filter(None, (RunFolder(target / run_id).remains() for run_id in done.runs)):
        quoted |= _copy_digests(store, run, exported, target)
        quoted.update(*(contents.quoted_in(store.folder(run.id), file) for file in listings.own_mails(run)))
        if run.terms.format < contents.MARKS_ITS_QUOTES:
            old.append(run)
        if contents.holds_a_secret(RunFolder(target / run.id)):
            done.with_secrets.append(run.id)
    others = (path.name for path in places.runs_in(store.root) if old and path.name not in exported)
    done.quoted.extend(sorted((quoted | contents.quoted_unmarked(store, old, others)) - exported))
    for run, token in contents.tokens_in(store, [*target.glob("*/mail/*"), *target.glob(f"{SHARED}/*")]):
        if run.is_open:
            _close_digest(store.folder(run.id), token)


def _copy_digests(store: Store, run: Run, exported: set[str], target: Path) -> set[str]:
    """Copy each of a run's digests that lists only exported runs. Returns the runs that its own folder quotes."""
    folder, quoted = store.folder(run.id), set[str]()
    for listed in run.of_type(Listed):
        shown, files = {item.run_id for item in listings.items_of(listed)}, listings.files_of(run, listed)
        if any(not file.startswith(APART) for file in files):  # Format 2 kept the whole digest in each run.
            quoted |= shown
        shared = [store.root / SHARED / Path(file).name for file in files if file.startswith(APART)]
        shown |= contents.quoted_in(folder, listings.mails_of(run, listed)[0].file or "")
        if shown <= exported and {one.id for one in contents.requests_in(store, shared)} <= exported:
            for file in filter(Path.is_file, shared):
                durable.write(durable.make_folder(target / SHARED) / file.name, file.read_bytes(), synced=False)
    return quoted


def _close_digest(folder: RunFolder, token_sha256: str) -> None:
    """Have a digest approve this run no more, since the export holds its token."""
    with suppress(NotFound, Damaged), folder.edit() as change:
        closed = {one.digest for one in change.run.of_type(ListClosed)}
        for listed in change.run.of_type(Listed):
            if listed.token_sha256 == token_sha256 and listed.digest not in closed and change.run.is_open:
                change.record(ListClosed(digest=listed.digest))
