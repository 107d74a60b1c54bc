"""Which runs `list` is asked for."""

from dataclasses import dataclass

PAGE = 50


@dataclass(frozen=True)
class Filter:
    states: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    approver: str | None = None
    proposer: str | None = None
    since: str | None = None  # RFC 3339, inclusive.
    until: str | None = None  # RFC 3339, exclusive.
    limit: int | None = PAGE
