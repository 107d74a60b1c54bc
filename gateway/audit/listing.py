"""`list`: runs from the index, newest first."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.jsontext import Json
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.tokens import redact
from gateway.core.validation import suggestion
from gateway.store.rows import DAMAGED, Mark

if TYPE_CHECKING:
    from gateway.store.runs import Store

PAGE = 50
STATES = [*(state.value for state in State), DAMAGED]
FIELDS = (
    "run_id",
    "state",
    "decision_scope",
    "summary",
    "proposer",
    "executor",
    "approvers",
    "decided_by",
    "created_at",
    "decided_at",
    "started_at",
    "ended_at",
    "expires_at",
    "reason",
    "plan_hash",
)

_COLUMNS = "run_id, state, decision_scope, summary, proposer, created_at, expires_at, plan_hash, outcome"
_BLANK: Json = dict.fromkeys(FIELDS)


@dataclass(frozen=True)
class Filter:
    states: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    approver: str | None = None
    proposer: str | None = None
    since: str | None = None  # RFC 3339, inclusive.
    until: str | None = None  # RFC 3339, exclusive.
    limit: int | None = PAGE


def listing(store: "Store", filter: Filter) -> list[Json]:
    """One object a run, with the keys in `FIELDS`. A damaged run has the cause as its summary."""
    query = _query(filter)
    rows = store.index.query(*query)
    # The index hears of every change that the gateway makes, but not of a file that was edited or restored by hand.
    # Reading every folder would be slow, so that is left to `verify --all`; the first page is worth it.
    if stale := [row["run_id"] for row in rows[:PAGE] if _state_on_disk(store, row["run_id"]) != row["state"]]:
        for run_id in stale:
            store.touch(run_id)
        rows = store.index.query(*query)
    return [_entry(row) for row in rows]


def _query(filter: Filter) -> tuple[str, list[object]]:
    for state in filter.states:
        if state not in STATES:
            raise GatewayError(f"There is no state {one_line(state, 40)!r}{suggestion(state, STATES)}")
    # An approver's marks are dated like their runs, so their index gives the newest without a sort.
    source, age = ("marks JOIN runs USING (run_id)", "at") if filter.approver else ("runs", "created_at")
    conditions: dict[str, tuple[str | None, ...]] = {
        f"state IN ({', '.join('?' * len(filter.states))})": filter.states,
        f"decision_scope IN ({', '.join('?' * len(filter.scopes))})": filter.scopes,
        "kind = ? AND value = ?": (Mark.APPROVER, filter.approver.strip().lower()) if filter.approver else (),
        "proposer = ?": (filter.proposer,),
        "created_at >= ?": (filter.since,),
        "created_at < ?": (filter.until,),
    }
    used = {condition: values for condition, values in conditions.items() if values and None not in values}
    sql = f"SELECT {_COLUMNS} FROM {source} WHERE {' AND '.join(used) or 'true'} ORDER BY {age} DESC, run_id DESC"
    limit = -1 if filter.limit is None else filter.limit
    return f"{sql} LIMIT ?", [*(value for values in used.values() for value in values), limit]


def _state_on_disk(store: "Store", run_id: str) -> str:
    with suppress(Damaged, NotFound, OSError):
        if (run := store.folder(run_id).read()).id == run_id:
            return run.state
    return DAMAGED


def _entry(row: Mapping[str, Any]) -> Json:
    entry = _BLANK | dict(row)
    outcome = entry.pop("outcome")
    entry |= json.loads(outcome) if outcome else {"approvers": [], "decided_by": []}
    return entry | {"summary": redact(entry["summary"])}
