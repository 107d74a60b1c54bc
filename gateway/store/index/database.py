"""A SQLite index of the run folders. It is brought up to date before each question, and rebuilt if it is broken."""

import logging
import os
import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import islice
from pathlib import Path
from typing import Any

from gateway.core.errors import Damaged, Unavailable
from gateway.core.events import Event
from gateway.core.record import RunStep
from gateway.store import durable
from gateway.store.folder import RunFolder
from gateway.store.index import record_table, runs_table
from gateway.store.index.journal import Journal
from gateway.store.locks import Lock
from gateway.store.record import Record

log = logging.getLogger(__name__)

RUN_ID = re.compile(r"\d{8}T\d{6}Z-[a-z0-9]{8}")
_STEPS_AT_ONCE = 5000
_FILE = f"index-{runs_table.VERSION}.sqlite"
_MAY_LAG = ContextVar("may_lag", default=False)


class Index:
    def __init__(self, root: Path, journal: Journal, record: Record) -> None:
        self._root = root
        self._journal, self._record = journal, record
        self._cache = root / ".cache"
        self._path = self._cache / _FILE
        self._guard = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """Catch up, and run a query. Never call this while holding a run's lock: catching up takes those locks."""
        with self._held():
            return self._query(sql, values)

    @contextmanager
    def lagging(self) -> Iterator[None]:
        """In this block, answers have all that is in the record, and may lack what runs have done since.

        The steps of a backlog then reach the record together, with one sync.
        """
        before = _MAY_LAG.set(True)
        try:
            yield
        finally:
            _MAY_LAG.reset(before)

    def append(self, entries: Sequence[Event]) -> None:
        """Add to the record, after the steps that runs have taken. With no entries, just see that those are in it."""
        with self._held():
            self._query("SELECT 1", ())
            self._append(self._connect(), entries)

    @contextmanager
    def adding(self, run_id: str) -> Iterator[None]:
        """Hold questions back while the block moves a new run in. One asked meanwhile would list every folder."""
        with self._held():
            before = self._listing_stamp()
            yield
            with suppress(OSError, ValueError, sqlite3.DatabaseError):  # The next question then finds it by listing.
                self._journal.announce(run_id)
                stamps = self._listing_stamp(), before
                self._connect().execute("UPDATE progress SET listing = ? WHERE listing = ?", stamps)

    def close(self) -> None:
        with self._guard:
            if self._db is not None:
                self._db.close()
                self._db = None

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self._guard, Lock(durable.make_folder(self._cache)):
            yield

    def _listing_stamp(self) -> int:
        """A number that changes whenever a run folder is added or removed."""
        return self._root.stat().st_mtime_ns

    def _query(self, sql: str, values: Sequence[Any]) -> list[Any]:
        try:
            return self._ask(sql, values)
        except (sqlite3.DatabaseError, LookupError, ValueError) as error:
            self.close()
            if getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
                raise Unavailable(f"The disk that holds {self._root} is full. Free some space.") from error
            log.warning("The index cannot be used (%s); rebuilding it from the run folders.", error)
        for suffix in ("-wal", "-shm", ""):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        try:
            return self._ask(sql, values)
        except sqlite3.DatabaseError as error:
            self.close()
            raise Unavailable(f"Cannot write the index in {self._cache}: {error}. Check the disk.") from error

    def _ask(self, sql: str, values: Sequence[Any]) -> list[Any]:
        db = self._connect()
        self._catch_up(db)
        return db.execute(sql, values).fetchall()

    def _connect(self) -> sqlite3.Connection:
        with suppress(FileNotFoundError):
            if self._path.stat().st_ino == self._inode and self._db is not None:
                return self._db
        self.close()
        if not self._path.exists():
            for suffix in ("-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            durable.write(self._path, b"", synced=False)
        self._inode = self._path.stat().st_ino
        self._db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        # A power cut may lose the last transactions. Each holds its journal position, so they are redone.
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        self._db.executescript(runs_table.SCHEMA + record_table.SCHEMA)
        return self._db

    def _catch_up(self, db: sqlite3.Connection) -> None:
        position, listing, record = db.execute("SELECT journal, listing, record FROM progress").fetchall()[0]
        is_record_read = record == self._record_stamp()
        if is_record_read and _MAY_LAG.get():
            return
        now_listing = self._listing_stamp()
        changed, now_position = self._journal.since(position)
        if is_record_read and (now_position, now_listing) == (position, listing):
            return
        db.execute("BEGIN")
        with db:
            if not record_table.is_continued(db, self._record):
                db.execute("DELETE FROM record")
                db.execute("DELETE FROM kept")
                changed = None
            recovered = record_table.read_on(db, self._record)
            if changed is None or now_listing != listing:  # Folders were restored, archived or removed by hand.
                present = {name for name in os.listdir(self._root) if RUN_ID.fullmatch(name)}  # noqa: PTH208 (50,000)
                known = {run_id for (run_id,) in db.execute("SELECT run_id FROM runs")}
                changed = sorted(present | known if changed is None else (present ^ known).union(changed))
            steps = self._read_again(db, dict.fromkeys([*changed, *recovered]))
            while batch := list(islice(steps, _STEPS_AT_ONCE)):
                self._append(db, batch)
                record_table.read_on(db, self._record)
            progress = now_position, now_listing, self._record_stamp()
            db.execute("UPDATE progress SET journal = ?, listing = ?, record = ?", progress)

    def _record_stamp(self) -> str:
        with suppress(FileNotFoundError):
            status = self._record.path.stat()
            return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
        return "none"

    def _append(self, db: sqlite3.Connection, entries: Sequence[Event]) -> None:
        if entries:
            self._record.append(record_table.last_entry(db, self._record), record_table.end_of(db), entries)

    def _read_again(self, db: sqlite3.Connection, run_ids: Iterable[str]) -> Iterator[RunStep]:
        """Index runs afresh, and yield their steps that the record lacks. The record gets every step this way."""
        for run_id in filter(RUN_ID.fullmatch, run_ids):
            folder = RunFolder(self._root / run_id)
            try:
                with folder.edit() as change:  # Editing also clears up after a kill.
                    runs_table.put(db, runs_table.summary(change.run))
                yield from record_table.reconcile(db, change.run)
            except FileNotFoundError:
                if folder.path.is_dir():
                    raise
                runs_table.forget(db, run_id)
            except Damaged as error:
                log.error("%s", error)
                runs_table.put_damaged(db, run_id, str(error), folder.remains(), folder.token())
            except (LookupError, TypeError, ValueError, AttributeError):
                log.error("%s", cause := f"Run {run_id} is damaged: an event lacks what its type needs.")
                runs_table.put_damaged(db, run_id, cause, None, folder.token())
