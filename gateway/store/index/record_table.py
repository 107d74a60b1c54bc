"""What the index keeps of the record: where each entry lies, and the marks that outlive a run's folder."""

import sqlite3
from contextlib import suppress

from gateway.core import record
from gateway.core.events import Event
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.times import LONG_AGO, stamp
from gateway.store.index.runs_table import Mark
from gateway.store.record import Record, entries_in

SCHEMA = """
CREATE TABLE IF NOT EXISTS record (start INTEGER PRIMARY KEY, stop INTEGER, hash TEXT, run_id TEXT, head TEXT);
CREATE INDEX IF NOT EXISTS by_hash ON record (hash);
CREATE INDEX IF NOT EXISTS by_run ON record (run_id);
CREATE TABLE IF NOT EXISTS kept (
    kind TEXT, value TEXT, run_id TEXT, at TEXT, PRIMARY KEY (kind, value, run_id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS kept_by_run ON kept (run_id, kind);
"""
HEADS_OF_A_RUN = "SELECT head FROM record WHERE run_id = ?"
LAST_ENTRY = "SELECT start, hash FROM record WHERE hash NOTNULL ORDER BY start DESC LIMIT 1"


def end_of(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT coalesce((SELECT stop FROM record ORDER BY start DESC LIMIT 1), 0)").fetchone()[0])


def last_entry(db: sqlite3.Connection, file: Record) -> Event | None:
    row = db.execute(LAST_ENTRY).fetchone()
    return file.at(row[0]) if row else None


def is_continued(db: sqlite3.Connection, file: Record) -> bool:
    """False if the file is no longer the one that was read: it was restored, and the index was not."""
    row = db.execute(LAST_ENTRY).fetchone()
    return not row or ((entry := file.at(row[0])) is not None and record.unwrapped(entry).hash == row[1])


def read_on(db: sqlite3.Connection, file: Record) -> set[str]:
    """Take in the new entries. Returns the runs that they show to have got further than their logs may say."""
    recovered: set[str] = set()
    for start, stop, outer in entries_in(file.path, end_of(db)):
        entry = outer and record.unwrapped(outer)
        run_id, head = _place_of(entry)
        db.execute("INSERT INTO record VALUES (?, ?, ?, ?, ?)", (start, stop, entry and entry.hash, run_id, head))
        if run_id and entry is not outer:
            recovered.add(run_id)
        with suppress(AttributeError, TypeError, sqlite3.ProgrammingError):  # An altered entry is for `verify` to name.
            if outer and entry:
                _keep(db, outer, entry)
    return recovered


def _place_of(entry: Event | None) -> tuple[str, str] | tuple[None, None]:
    match entry:
        case record.RunStep(run_id=str(run_id), head=str(head)):
            return run_id, head
    return None, None


def _keep(db: sqlite3.Connection, outer: Event, entry: Event) -> None:
    kept: list[tuple[Mark, str | None, str, str]] = []
    match entry:
        case record.RunStep(run_id=run_id, happened_at=at):
            if entry.state == State.FAILED:  # It may have been `unknown`, and counted as sent.
                db.execute("DELETE FROM kept WHERE kind = ? AND run_id = ?", (Mark.SENT, run_id))
            kept += [(Mark.KEY, entry.key_sha256, run_id, at), (Mark.PARENT, entry.parent, run_id, at)]
            kept += [(Mark.SENT, sent, run_id, at) for sent in entry.sent]
        case record.KeyChange(change="revoked" | "rotated"):
            kept.append((Mark(entry.change), entry.sha256, "", stamp(entry.at)))
        case record.PolicyChange():
            db.execute("DELETE FROM kept WHERE kind = ?", (Mark.POLICY,))
            kept.append((Mark.POLICY, entry.sha256, "", stamp(entry.at)))
        case record.Pruned():
            kept.append((Mark.PRUNED, entry.run_id, entry.run_id, stamp(entry.at)))
    if entry is not outer:
        kept.append((Mark.RESTORE, entry.hash, "", stamp(entry.at)))
    if kept := [row for row in kept if row[1]]:
        db.executemany("INSERT OR IGNORE INTO kept VALUES (?, ?, ?, ?)", kept)


def reconcile(db: sqlite3.Connection, run: Run) -> list[record.RunStep]:
    """The run's steps that the record has yet to get. A run that is behind the record is due at once, to be mended."""
    heads = {head for (head,) in db.execute(HEADS_OF_A_RUN, (run.id,))}
    if record.unaccounted(run, heads):
        db.execute("UPDATE runs SET act_at = ?, tell_at = NULL WHERE run_id = ?", (stamp(LONG_AGO), run.id))
    return list(record.steps_of(run, heads))
