"""What the flow needs from a mailbox that has labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gateway.core.headers import Headers

_SEARCHABLE = re.compile(r"<([\w.+=$%&#/~!*-]+@[\w.-]+)>", re.ASCII)


@dataclass(frozen=True)
class Filing:
    """A mail to put under the label."""

    message_id: str
    senders: frozenset[str]  # Gmail may have put the login in place of an alias.
    mark_read: bool

    def matches(self, headers: Headers) -> bool:
        """A search only suggests. Nothing is touched before its own headers agree."""
        return headers.message_id == self.message_id and headers.sender in self.senders


class Labeller(Protocol):
    @property
    def mails_a_minute(self) -> int:
        """As many as leave the provider's quota free for reading and sending."""

    def is_allowed(self) -> bool:
        """Cheap, and contacts nobody."""

    def file(self, filings: Sequence[Filing], label: str) -> set[Filing]:
        """Returns those that were found. An empty `label` only marks mail read."""


def search_for(message_id: str) -> str | None:
    """Gmail's query for one Message-ID, unless the id would read as search syntax."""
    found = _SEARCHABLE.fullmatch(message_id)
    return f"rfc822msgid:{found[1]}" if found else None
