"""The headers of a mail that anyone may have written.

`email.policy.default` raises on many malformed headers, and is slow. Here a bad header reads as an empty one.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.errors import MessageError
from email.header import decode_header
from email.utils import parsedate_to_datetime
from functools import cached_property
from urllib.parse import unquote

from gateway.core import eml
from gateway.core.validation import parse_address

# On every mail that the gateway sends. A provider may replace our Message-ID, but it keeps this.
OWN_MARK = "X-Approval-Gateway"
RECORD_MARK = "X-Approval-Record"  # Sealed entries of the record.
PROOF_MARK = "X-Approval-Gateway-Proof"  # See core/proof.py.
QUOTES_MARK = "X-Approval-Gateway-Quotes"  # The other runs of which a mail shows some text.

_LONGEST = 250_000
_NO_HEADERS = re.compile(rb"\r?\n")
_END = re.compile(rb"\n\r?\n")
_NEXT_FIELD = re.compile(rb"\n(?![ \t])")
_NAME = re.compile(rb"[!-9;-~]+")  # RFC 5322 section 3.6.8
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,500}>")
_ASIDE = re.compile(r'"(?>(?:[^"\\]|\\.)*)(?:"|(?P<open>))|\([^()]*\)')  # An open quote is read only once.
_SIGNATURE = re.compile(r"(?:^|;)\s*b\s*=([^;]*)")
_STILL_ENCODED = re.compile(r"approve_[a-z0-9]+%20[0-9a-f]+%5D", re.IGNORECASE)
_DAEMONS = ("mailer-daemon@", "postmaster@")


def head_and_body(raw: bytes) -> tuple[bytes, bytes]:
    """A mail's bytes before and after its first empty line."""
    head, *body = re.split(rb"\r?\n\r?\n", raw, maxsplit=1)
    return head, b"".join(body)


class Headers:
    def __init__(self, raw: bytes) -> None:
        end = _NO_HEADERS.match(raw) or _END.search(raw, 0, _LONGEST)
        head = raw[: end.start() if end else _LONGEST].replace(b"\r\n", b"\n").removesuffix(b"\r").removesuffix(b"\n")
        lines = [line.partition(b":") for line in _NEXT_FIELD.split(head)]
        self.fields = [(name.strip().lower().decode("latin-1"), _unfolded(value)) for name, _, value in lines]
        """Each name in lower case with its value, from the top down."""
        self.flaw = ""
        """Why another parser might see other fields."""
        if end is None and len(raw) > _LONGEST:
            self.flaw = "too long"
        # A bare CR ends a line for Python's email package, and not for a mail server.
        elif b"\r" in head or not all(colon and _NAME.fullmatch(name) for name, colon, _ in lines):
            self.flaw = "malformed"

    def __contains__(self, name: str) -> bool:
        return bool(self.all(name.lower()))

    def all(self, name: str) -> list[str]:
        return [value for field, value in self.fields if field == name]

    def get(self, name: str) -> str:
        return next(iter(self.all(name)), "")[:16_000]

    def text(self, name: str) -> str:
        """Every header of this name as a person sees it: decoded, and on one line."""
        return decoded(" ".join(" ".join(self.all(name))[: eml.MAX_HEADER].split()))

    @cached_property
    def subject(self) -> str:
        return decoded(self.get("subject"))

    @cached_property
    def sender(self) -> str:
        """The sender's address. Empty unless there is one From with one address: parsers disagree about the rest."""
        entries = self._entries("from")
        return _address(entries[0]) if len(entries) == 1 and len(self.all("from")) == 1 else ""

    def addresses(self, name: str) -> set[str]:
        return set(filter(None, map(_address, self._entries(name))))

    @property
    def message_id(self) -> str:
        return next(iter(message_ids(self.get("message-id"))), "")

    @property
    def references(self) -> list[tuple[str, str]]:
        """Header and id for each message that this one follows, nearest first."""
        found = [(name, id) for name in ("in-reply-to", "references") for id in reversed(message_ids(self.get(name)))]
        return found[:50]

    @property
    def date(self) -> datetime | None:
        try:
            moment = parsedate_to_datetime(self.get("date"))
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
        except (ValueError, OverflowError, IndexError):
            return None

    @property
    def signatures(self) -> tuple[str, ...]:
        """How each DKIM signature begins, without the folding that anyone may change. It tells mails apart."""
        found = (_SIGNATURE.search(value) for value in self.all("dkim-signature"))
        return tuple(re.sub(r"[^A-Za-z0-9+/]", "", match[1])[:24] for match in found if match)[:50]

    @property
    def is_report(self) -> bool:
        return "multipart/report" in self.get("content-type").lower() or self.sender.startswith(_DAEMONS)

    def _entries(self, name: str) -> list[str]:
        """Split an address list, without its quoted names and comments. "Pérez, Ana <…>" stays one entry."""
        text = _ASIDE.sub(lambda aside: " " if aside["open"] is None else aside[0], ",".join(self.all(name))[:16_000])
        return [entry for entry in re.split("[,;]", text) if "@" in entry]


def message_ids(text: str) -> list[str]:
    return _MESSAGE_ID.findall(text)


def _address(entry: str) -> str:
    bracketed = re.fullmatch(r"[^<>]*<([^<>]*)>\s*", entry)
    try:
        return parse_address(bracketed[1] if bracketed else entry.rpartition(":")[2])
    except ValueError:
        return ""


def _unfolded(value: bytes) -> str:
    value = value.replace(b"\n", b"").strip()
    return value.decode() if value.isascii() else eml.decode(value, None)


def decoded(value: str) -> str:
    """Undo RFC 2047's encoded words, and the percent signs that some mail apps leave in a button's subject."""
    if _STILL_ENCODED.search(value):
        value = unquote(value)
    if value.isascii() and "=?" in value:
        with suppress(MessageError, ValueError):
            parts = decode_header(value)
            return "".join(part if isinstance(part, str) else eml.decode(part, charset) for part, charset in parts)
    return value


def quoting(run_ids: Sequence[str]) -> bytes:
    """The header by which a mail says of which other runs it shows some text."""
    return f"{QUOTES_MARK}: {' '.join(run_ids)}\r\n".encode() if run_ids else b""
