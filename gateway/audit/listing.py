"""`list`: runs from the index, newest first."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.core.jsontext import Json

if TYPE_CHECKING:
    from gateway.store.runs import Store


@dataclass(frozen=True)
class Filter:
    states: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    approver: str | None = None
    proposer: str | None = None
    since: str | None = None  # RFC 3339, inclusive.
    until: str | None = None  # RFC 3339, exclusive.
    limit: int | None = 50


def listing(store: "Store", filter: Filter) -> list[Json]:
    sql = "SELECT run_id, state FROM runs WHERE proposer = coalesce(?, proposer) ORDER BY created_at DESC LIMIT ?"
    return [dict(row) for row in store.index.query(sql, (filter.proposer, filter.limit or -1))]
