"""What the flow needs from a mail provider. IMAP with SMTP is one implementation, the Gmail API another."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from threading import Event
from typing import Protocol

from gateway.core import limits
from gateway.core.errors import Unavailable
from gateway.core.headers import Headers
from gateway.core.jsontext import Json

SYSTEM_LABELS = frozenset({"SENT", "DRAFT", "SPAM", "TRASH", "INBOX"})
ASIDE = "ASIDE"  # Our own label, for mail in a folder where replies do not usually lie.
NOTES = "NOTES"  # And for the folder in which the gateway leaves notes of its record.
RECORD_FOLDER = "Approval gateway record"  # The folder or label for the record's notes.
KEPT_OF_OVERSIZED = 256 * limits.KB
# In a cursor, by place: each mail or folder that the server would not give. It may hold a stop, so no request from
# before its `arrived_at` starts. Its `detail` names it, and a `remedy` may say what to do.
UNFETCHED = "unfetched"
SHUT = "shut"  # In a cursor: the folders that are listed, and that the account was never allowed to open.


@dataclass(frozen=True)
class Incoming:
    raw: bytes
    arrived_at: datetime
    labels: frozenset[str] = frozenset()  # From the server, never from a header.
    cut_short: bool = False  # It is over the size limit, and `raw` is only its beginning.

    @property
    def is_filed_away(self) -> bool:
        """Whether the mail lies in Trash or a personal folder, from where it can only stop a run."""
        return not self.labels.isdisjoint({ASIDE, "TRASH"})


@dataclass(frozen=True)
class News:
    mail: Iterable[Incoming]  # In order of arrival, fetched as it is consumed.
    cursor: Json  # To be stored only once all of `mail` is.


class Interrupted(Unavailable):
    """An outage in the middle of a reading. `cursor` is past the folders that had nothing for us."""

    def __init__(self, cause: Unavailable, cursor: Json) -> None:
        super().__init__(str(cause))
        self.cursor = cursor


class Mailbox(Protocol):
    """Methods raise Unavailable for an outage and ConfigError for a refused login. None changes a flag."""

    @property
    def search_cost(self) -> int:
        """About how many requests it takes to read `everywhere`, as far as is known."""

    def news(
        self,
        cursor: Json,
        since: Callable[[], datetime],
        wanted: Callable[[Headers], bool],
        *,
        everywhere: bool = False,
    ) -> News:
        """Mail after `cursor`, or from `since()` where the cursor is empty or stale. Only wanted bodies are fetched.

        With `everywhere`, Trash and the owner's own folders are read too.
        """

    def watch(self, wake: Callable[[], None], stop: Event) -> None:
        """Call `wake` whenever mail may have come, until `stop`. Returns at once if the server cannot tell us."""

    def file_sent(self, raw: bytes, message_id: str) -> None:
        """See that Sent holds this mail, once."""

    def deposit(self, raw: bytes) -> None:
        """Keep a note of ours where `news` finds it, and its owner is not bothered by it.

        Raises Undeliverable if the account takes no notes.
        """

    def close(self) -> None: ...


@dataclass(frozen=True)
class Rebuff:
    """A server's refusal of one recipient."""

    temporary: bool
    text: str


@dataclass(frozen=True)
class Delivery:
    accepted: list[str]
    refused: dict[str, Rebuff] = field(default_factory=dict)
    message_id: str | None = None  # If the provider replaced ours.


class Session(Protocol):
    def send(self, raw: bytes, recipients: Sequence[str]) -> Delivery:
        """Try once to send a mail. Unavailable, ConfigError and Undeliverable all mean that nothing was sent."""


class Transport(Protocol):
    def open(self) -> AbstractContextManager[Session]:
        """Connect and log in. Raises Unavailable for an outage and ConfigError for a refused login."""


class Credentials(Protocol):
    @property
    def username(self) -> str: ...

    @property
    def is_oauth(self) -> bool:
        """Whether `secret` is an access token for XOAUTH2, rather than a password."""

    def secret(self) -> str: ...

    def refused(self) -> str:
        """Forget any cached secret, and say what the operator should do."""


# What the flow needs from a mailbox that has labels.


_SEARCHABLE = re.compile(r"<([\w.+=$%&#/~!*-]+@[\w.-]+)>", re.ASCII)


@dataclass(frozen=True)
class Filing:
    """A mail to put under the label."""

    message_id: str
    senders: frozenset[str]  # Gmail may have put the login in place of an alias.
    mark_read: bool

    def matches(self, headers: Headers) -> bool:
        """Whether these are the headers of the mail to file. A search only suggests, so each hit is checked."""
        return headers.message_id == self.message_id and headers.sender in self.senders


class Labeller(Protocol):
    @property
    def mails_a_minute(self) -> int:
        """How many mails may be filed a minute, with the provider's quota left free for reading and sending."""

    def is_allowed(self) -> bool:
        """Whether the account lets us label mail. Asking is cheap, and contacts nobody."""

    def file(self, filings: Sequence[Filing], label: str) -> set[Filing]:
        """Label the mails, and return the filings that were found. An empty `label` only marks mail read."""


def search_for(message_id: str) -> str | None:
    """Gmail's query for one Message-ID, unless the id would read as search syntax."""
    found = _SEARCHABLE.fullmatch(message_id)
    return f"rfc822msgid:{found[1]}" if found else None
