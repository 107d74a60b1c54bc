"""`list`: runs from the index, newest first."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from gateway.audit import places
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.filter import PAGE, Filter
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.validation import suggestion
from gateway.store.index.runs_table import DAMAGED
from gateway.store.index.snapshot import Snapshot
from gateway.store.runs import Store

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

_BLANK: Json = dict.fromkeys(FIELDS)


def listing(store: Store, filter: Filter) -> list[Json]:
    """One object a run, with the keys in `FIELDS`. A damaged run has the cause as its summary."""
    rows = store.listed(_checked(filter))
    # The index hears of every change that the gateway makes, but not of a file that was edited or restored by hand.
    # Reading every folder would be slow, so that is left to `verify --all`; the first page is worth it.
    if stale := [row["run_id"] for row in rows[:PAGE] if _state_on_disk(store, row) != row["state"]]:
        for run_id in stale:
            store.touch(run_id)
        rows = store.listed(filter)
    return [_entry(row) for row in rows]


def listing_of_copy(root: Path, filter: Filter) -> list[Json]:
    """`listing` for any folder of runs, with no config and no write."""
    with closing(Snapshot(places.runs_in(root))) as snapshot:
        return [_entry(row) for row in snapshot.listed(_checked(filter))]


def _checked(filter: Filter) -> Filter:
    for state in filter.states:
        if state not in STATES:
            raise GatewayError(f"There is no state {one_line(state, 40)!r}{suggestion(state, STATES)}")
    return filter


def _state_on_disk(store: Store, row: Mapping[str, Any]) -> str:
    with suppress(Damaged, NotFound, OSError):
        if (folder := store.folder(row["run_id"])).fingerprint() == row["fingerprint"]:
            return str(row["state"])
        if (run := folder.read()).id == row["run_id"]:
            return run.state
    return DAMAGED


def _entry(row: Mapping[str, Any]) -> Json:
    entry = _BLANK | dict(row)
    del entry["fingerprint"]
    outcome = entry.pop("outcome")
    entry |= json.loads(outcome) if outcome else {"approvers": [], "decided_by": []}
    return entry | {"summary": mask(entry["summary"])}


# A listing as CSV that is safe to open in a spreadsheet.


TABLE = "runs.csv"  # In an export.
# A cell that starts with one of these is run as a formula (CWE-1236), in some locales in full width too.
_FORMULA = tuple("=+-@＝＋－＠")


def as_csv(entries: Iterable[Json]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(FIELDS)
    writer.writerows([_cell(entry.get(field)) for field in FIELDS] for entry in entries)
    return text.getvalue()


def _cell(value: str | list[str] | None) -> str:
    text = one_line(" ".join(value) if isinstance(value, list) else value or "")
    # Where the list separator is ";", Excel starts a new cell there, whatever the quoting.
    return ";".join(
        f"'{part}" if part.replace('"', "").lstrip().startswith(_FORMULA) else part for part in text.split(";")
    )
