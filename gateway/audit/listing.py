"""`list`: runs from the index, newest first."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gateway.audit import places
from gateway.audit.conceal import conceal
from gateway.core import limits
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.filter import PAGE, Filter
from gateway.core.jsontext import Json
from gateway.core.masking import mask, masked
from gateway.core.result import stood_in
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.validation import suggestion
from gateway.store.folder import PLAN, RunFolder
from gateway.store.index.runs_table import DAMAGED
from gateway.store.index.snapshot import CopyIndex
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

_PLAIN_KEY = r"[\w-]+"
_BLANK: Json = dict.fromkeys(FIELDS)


def listing(store: Store, filter: Filter) -> list[Json]:
    """One object a run, with the keys in `FIELDS`. A damaged run has the cause as its summary."""
    rows = store.listed(_checked(filter))
    # The index hears of every change that the gateway makes, but not of a file that was edited or restored by hand.
    # Reading every folder would be slow, so that is left to `verify --all`; the first page is worth it.
    if stale := [row["run_id"] for row in rows[:PAGE] if _state_on_disk(store, row) != row["state"]]:
        for run_id in stale:
            store.touch(run_id)
        rows = store.listed(_checked(filter))
    return _completed(rows, store.root, filter)


def listing_of_copy(root: Path, filter: Filter) -> list[Json]:
    """`listing` for any folder of runs, with no config and no write."""
    with closing(CopyIndex(places.runs_in(root))) as snapshot:
        return _completed(snapshot.listed(_checked(filter)), root, filter)


def _checked(filter: Filter) -> Filter:
    """Validate a filter for the index. With a search the limit is dropped, since the rows are sifted afterwards."""
    if len(filter.search or "") > limits.SEARCH_CHARS:
        raise GatewayError(f"A search takes up to {limits.SEARCH_CHARS} characters.")
    for state in filter.states:
        if state not in STATES:
            raise GatewayError(f"There is no state {one_line(state, 40)!r}{suggestion(state, STATES)}")
    return replace(filter, limit=None) if filter.search else filter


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


def _completed(rows: Iterable[Mapping[str, Any]], root: Path, filter: Filter) -> list[Json]:
    """The rows as entries, less those that the search does not find. Payloads are in the folders, and not the index."""
    found: list[Json] = []
    for row in rows:
        entry, folder = _entry(row), RunFolder(root / row["run_id"])
        if filter.search and not (_holds([entry["summary"]], filter.search) or _plan_holds(folder, filter.search)):
            continue
        found.append(entry | _details(folder) if filter.details else entry)
        if len(found) == filter.limit:
            break
    return found


def _plan_holds(folder: RunFolder, text: str) -> bool:
    """Whether the key or payload has the text. No secret is found, or a search could spell one out."""
    with suppress(Damaged, NotFound, OSError, ValueError, AttributeError):
        stored = json.loads((folder.path / PLAN).read_bytes())  # Quick, and it rules out most runs.
        if _holds([stored.get("key"), stored.get("payload")], text):
            plan = folder.plan(folder.read())
            return _holds([mask(plan.key or ""), masked(plan.payload, guess=False)], text)
    return False


def _holds(value: object, text: str) -> bool:
    if isinstance(value, dict | list):
        return any(_holds(item, text) for item in ([*value, *value.values()] if isinstance(value, dict) else value))
    return value is not None and _folded(text) in _folded(str(value))


def _folded(text: str) -> str:
    """A text without case, accents or line breaks."""
    bare = text if text.isascii() else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return " ".join(bare.casefold().split())


def _details(folder: RunFolder) -> Json:
    with suppress(Damaged, NotFound, OSError, ValueError):
        plan = folder.plan(run := folder.read())
        asked = {"key": plan.key and mask(plan.key), "requested_by": plan.requested_by and mask(plan.requested_by)}
        return asked | {
            "stood_in": stood_in(run),
            "payload": dict(_plain_fields(conceal(run, plan.payload), "payload")),
        }
    return {}


def _plain_fields(value: Any, name: str) -> Iterator[tuple[str, str]]:
    """Each value, or list of values, as text, under its path. A key that could pass for a path is quoted."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _plain_fields(item, f"{name}.{key if re.fullmatch(_PLAIN_KEY, key) else json.dumps(key)}")
        return
    items = value if isinstance(value, list) else [value]
    if not any(isinstance(item, dict | list) for item in items):
        texts = (item if isinstance(item, str) else json.dumps(item) for item in items)
        yield name, one_line(", ".join(texts), limits.CELL_CHARS)
