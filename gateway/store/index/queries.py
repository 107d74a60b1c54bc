"""What can be asked about the runs as a whole. Never ask while holding a run's lock: the index takes those locks."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice, takewhile
from typing import Any, NamedTuple, Protocol

from gateway.core import states
from gateway.core.events import Event
from gateway.core.filter import Filter
from gateway.core.record import RunStep, unwrapped
from gateway.core.states import State
from gateway.core.times import LONG_AGO, stamp
from gateway.store.index.record_table import HEADS_OF_A_RUN, LAST_ENTRY
from gateway.store.index.runs_table import DAMAGED, Mark
from gateway.store.record import Record

_OUTLIVE_THEIR_RUN = (Mark.KEY, Mark.PARENT, Mark.SENT)
_NEVER = "9999"
_MOST_JOINED = 20
_AT_ONCE = 500


class Row(NamedTuple):
    """Enough of a run to decide whether to read it."""

    run_id: str
    state: str
    decision_scope: str
    proposer: str
    created_at: str
    changed_at: str


class _Index(Protocol):
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]: ...


class Queries:
    """Answers come oldest first, unless they say otherwise."""

    index: _Index
    record: Record

    def find(self, kind: Mark, value: str, since: datetime = LONG_AGO, *, limit: int = 20) -> list[str]:
        """The runs with this mark, newest first. A key, a parent or a sent mail may lead to a run that is gone."""
        value = value.encode(errors="replace").decode()  # It may come from anyone, and SQLite takes only whole text.
        marked = "SELECT run_id, at FROM {} WHERE kind = ?1 AND value = ?2 AND at >= ?3"
        sql = f"SELECT run_id FROM ({marked.format('marks')}) ORDER BY at DESC LIMIT ?4"
        if kind in _OUTLIVE_THEIR_RUN:
            both = f"{marked.format('marks')} UNION ALL {marked.format('kept')}"
            sql = f"SELECT run_id FROM ({both}) GROUP BY run_id ORDER BY min(at) DESC LIMIT ?4"
        return [run_id for (run_id,) in self.index.query(sql, (kind, value, stamp(since), limit))]

    def joined(self, kind: Mark, value: str) -> list[str]:
        """The runs that a mark joins to a line: those that are open, and the latest that ended since one started."""
        sql = "SELECT run_id, state FROM marks CROSS JOIN runs USING (run_id) WHERE kind = ? AND value = ?"
        latest = self.index.query(f"{sql} ORDER BY at DESC LIMIT {_MOST_JOINED}", (kind, value))
        if kind is Mark.PARENT:
            return [run_id for run_id, _ in latest]
        unstarted = [run_id for run_id, _ in takewhile(lambda row: row[1] not in states.CLAIMED, latest)]
        is_all = len(unstarted) == len(latest) < _MOST_JOINED
        return unstarted if is_all else [*self.marked(kind, value, "", states.UNCLAIMED, limit=-1), *unstarted]

    def marked(
        self, kind: Mark, value: str, but: str, among: Collection[str], since: datetime | None = None, limit: int = 1
    ) -> list[str]:
        """The newest other runs with this mark that are in one of the states, or were marked lately."""
        sql = (
            "SELECT run_id FROM marks CROSS JOIN runs USING (run_id) WHERE kind = ? AND value = ? AND run_id != ? "
            f"AND at >= min(coalesce({_oldest(among)}, ?), ?) AND (state IN {_any(among)} OR at >= ?) "
            "ORDER BY at DESC LIMIT ?"
        )
        lately = stamp(since) if since else _NEVER
        found = self.index.query(sql, (kind, value, but, *among, lately, lately, *among, lately, limit))
        return [run_id for (run_id,) in found]

    def named(self, name: str) -> list[Row]:
        """The runs with this whole id, or with these last eight characters."""
        return self._rows("substr(run_id, -8) = ?" if len(name) == 8 else "run_id = ?", name)

    def in_state(self, *among: str) -> list[Row]:
        return self._rows(f"state IN {_any(among)}", *among)

    def newest(self, count: int) -> list[Row]:
        return self._rows("run_id IN (SELECT run_id FROM runs ORDER BY created_at DESC LIMIT ?)", count)

    def to_act_on(self, now: datetime) -> list[Row]:
        """See `agenda.act_at`."""
        return self._rows("act_at <= ?", stamp(now))

    def to_tell_of(self, now: datetime) -> list[Row]:
        """See `agenda.tell_at`."""
        return self._rows("tell_at <= ?", stamp(now))

    def changed_since(self, moment: datetime) -> list[Row]:
        return self._rows("changed_at >= ?", stamp(moment))

    def changed_after(self, position: Sequence[str], until: datetime, limit: int) -> list[Row]:
        """The runs in the order of their last change, from `position` on: a row's `changed_at` and `run_id`."""
        condition = "changed_at < ? AND (changed_at, run_id) > (?, ?) ORDER BY changed_at, run_id LIMIT ?"
        return sorted(
            self._rows(condition, stamp(until), *position, limit), key=lambda row: (row.changed_at, row.run_id)
        )

    def asked_of(self, names: Collection[str], lately: datetime) -> list[Row]:
        """The runs that someone can stop, if they are open or changed lately, or may be since they are damaged."""
        is_current = f"state IN {_any(states.OPEN)} OR changed_at > ? OR (state = ? AND expires_at > ?)"
        return self._rows(
            f"({is_current}) AND ({_has(names)} OR {_has(names)})",
            *(*states.OPEN, stamp(lately), DAMAGED, stamp(lately), Mark.APPROVER, *names, Mark.MAY_STOP, *names),
        )

    def awaiting_revision(self, proposer: str) -> list[Row]:
        sql = (
            f"SELECT run_id FROM runs INDEXED BY to_revise WHERE state = '{State.CHANGES_REQUESTED}' AND proposer = ? "
            "AND NOT EXISTS (SELECT 1 FROM marks WHERE kind = ? AND value = runs.run_id)"
        )
        return self._rows(f"run_id IN ({sql})", proposer, Mark.PARENT)

    def count_proposed(self, proposer: str, since: datetime) -> int:
        sql = "SELECT count(*) FROM runs WHERE proposer = ? AND created_at > ?"
        return int(self.index.query(sql, (proposer, stamp(since)))[0][0])

    def tally(self, proposer: str | None = None) -> list[tuple[str, str, int, str]]:
        """For each scope and state, how many runs there are and when the oldest was proposed."""
        sql = (
            "SELECT coalesce(decision_scope, ''), state, count(*), min(created_at) FROM runs "
            "WHERE ? IS NULL OR proposer = ? GROUP BY 1, 2"
        )
        return [tuple(row) for row in self.index.query(sql, (proposer, proposer))]

    def first_unclaimed_at(self) -> str | None:
        sql = f"SELECT min(created_at) FROM runs WHERE state IN {_any(states.UNCLAIMED)}"
        return self.index.query(sql, tuple(states.UNCLAIMED))[0][0] or None

    def listed(self, wanted: Filter) -> list[Any]:
        """The whole rows that `list` shows, newest first."""
        names = {Mark.DECIDER: wanted.decided_by, Mark.APPROVER: wanted.approver}
        people = [(kind, name.strip().lower()) for kind, name in names.items() if name]
        # A person's marks are dated like their runs, so their index gives the newest without a sort.
        source, age = ("marks CROSS JOIN runs USING (run_id)", "at") if people else ("runs", "created_at")
        start = f"max({_oldest(wanted.states)}, ?)" if wanted.states else "?"  # SQLite would stop at only one of two.
        conditions: dict[str, tuple[str | None, ...]] = {
            f"state IN {_any(wanted.states)}": wanted.states,
            f"decision_scope IN {_any(wanted.scopes)}": wanted.scopes,
            "kind = ? AND value = ?": people[0] if people else (),
            _has(people[1:]): people[1] if people[1:] else (),
            f"({age}, run_id) < (SELECT created_at, run_id FROM runs WHERE run_id = ?)": (wanted.before,),
            "proposer = ?": (wanted.proposer,),
            f"{age} >= {start}": (*wanted.states, wanted.since or ""),
            f"{age} < ?": (wanted.until,),
        }
        used = {condition: values for condition, values in conditions.items() if values and None not in values}
        sql = (
            "SELECT run_id, state, decision_scope, summary, proposer, created_at, expires_at, plan_hash, outcome, "
            f"fingerprint FROM {source} WHERE {' AND '.join(used) or 'true'} ORDER BY {age} DESC, run_id DESC LIMIT ?"
        )
        limit = -1 if wanted.limit is None else wanted.limit
        return self.index.query(sql, [*(value for values in used.values() for value in values), limit])

    def steps_of(self, run_id: str) -> list[RunStep]:
        """What the record has of one run, recovered steps too."""
        places = self.index.query("SELECT start FROM record WHERE run_id = ? ORDER BY start", (run_id,))
        entries = (unwrapped(entry) for (start,) in places if (entry := self.record.at(start)))
        return [entry for entry in entries if isinstance(entry, RunStep)]

    def heads_of(self, run_id: str) -> set[str]:
        """The events of one run that the record has so far."""
        return {head for (head,) in self.index.query(HEADS_OF_A_RUN, (run_id,))}

    def recorded_to(self, run_id: str, head: str) -> int | None:
        """The place in the record's file at which the entry of this event ends, if the record has the event."""
        found = self.index.query("SELECT stop FROM record WHERE run_id = ? AND head = ?", (run_id, head))
        return int(found[0][0]) if found else None

    def missing(self) -> list[str]:
        """The runs that the record has, that have no folder, and that were not pruned."""
        sql = "SELECT run_id FROM record WHERE run_id NOTNULL EXCEPT SELECT run_id FROM runs "
        return [
            run_id
            for (run_id,) in self.index.query(sql + "EXCEPT SELECT value FROM kept WHERE kind = ?", (Mark.PRUNED,))
        ]

    def last_entry(self) -> Event | None:
        places = self.index.query(LAST_ENTRY)
        return self.record.at(places[0][0]) if places else None

    def unrecorded(self, entries: Iterable[Event]) -> Iterator[Event]:
        """Those of these entries that the record lacks."""
        entries = iter(entries)
        while batch := {entry.hash: entry for entry in islice(entries, _AT_ONCE)}:
            sql = f"SELECT group_concat(hash) FROM record WHERE hash IN {_any(batch)}"
            found = set((self.index.query(sql, [*batch])[0][0] or "").split(","))
            yield from (entry for entry in batch.values() if entry.hash not in found)

    def kept(self, kind: Mark) -> dict[str, str]:
        """Each value of a mark from the record, with its time."""
        return dict(map(tuple, self.index.query("SELECT value, at FROM kept WHERE kind = ?", (kind,))))

    def lost_anything_since(self, at: datetime) -> bool:
        """Whether something happened after `at` that a restore lost."""
        return bool(
            self.index.query("SELECT 1 FROM kept WHERE kind = ? AND at >= ? LIMIT 1", (Mark.RESTORE, stamp(at)))
        )

    def _rows(self, condition: str, *values: object) -> list[Row]:
        found = self.index.query(f"SELECT {', '.join(Row._fields)} FROM runs WHERE {condition}", values)
        return sorted(map(Row._make, found), key=lambda row: (row.created_at, row.run_id))


def _oldest(among: Collection[str]) -> str:
    """When the oldest run in these states was proposed. A search from the newest back can stop there."""
    return f"(SELECT min(created_at) FROM runs WHERE state IN {_any(among)})"


def _has(values: Collection[object]) -> str:
    """The run has a mark of one kind with one of these values. It is looked up for each run, and not listed for all."""
    return f"EXISTS (SELECT 1 FROM marks WHERE run_id = runs.run_id AND kind = ? AND +value IN {_any(values)})"


def _any(values: Collection[object]) -> str:
    return f"({', '.join('?' * len(values))})"
