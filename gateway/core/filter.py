"""Which runs `list` is asked for."""

from dataclasses import dataclass

PAGE = 50


@dataclass(frozen=True)
class Filter:
    states: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    approver: str | None = None
    decided_by: str | None = None
    proposer: str | None = None
    since: str | None = None  # RFC 3339, inclusive.
    until: str | None = None  # RFC 3339, exclusive.
    before: str | None = None  # The last run of the page before.
    search: str | None = None  # In the summary, the key or the payload, in any case.
    details: bool = False  # Add what only the run's folder has.
    limit: int | None = PAGE
