"""The few headers that we read from a mail that anyone may have written.

`email.policy.default` raises on many malformed headers, and is slow. Here a bad header reads as an empty one.
"""

import codecs
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email.errors import MessageError
from email.header import decode_header
from email.utils import parsedate_to_datetime
from functools import cached_property

from gateway.core import eml
from gateway.core.validation import parse_address

# On every mail that the gateway sends. A provider may replace our Message-ID, but it keeps this.
OWN_MARK = "X-Approval-Gateway"

_LONGEST = 256 * 1024
_END = re.compile(rb"(?:\A|\n)\r?\n")
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,500}>")
_ASIDE = re.compile(r'"(?:[^"\\]|\\.)*"|\([^()]*\)')
# Python has these codecs, but they are quadratic, or give text that cannot be encoded again.
_NOT_CHARSETS = ("punycode", "idna", "utf-7", "unicode-escape", "raw-unicode-escape")
_SIGNATURE = re.compile(r"(?:^|;)\s*b\s*=([^;]*)")
_DAEMONS = ("mailer-daemon@", "postmaster@")


class Headers:
    def __init__(self, raw: bytes) -> None:
        end = _END.search(raw, 0, _LONGEST)
        block = raw[: end.start() if end else _LONGEST].decode(errors="replace")
        self._values: dict[str, list[str]] = {}
        for line in re.sub(r"\r?\n(?=[ \t])", "", block).split("\n"):
            name, _, value = line.partition(":")
            self._values.setdefault(name.strip().lower(), []).append(value.strip()[:16_000])

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._values

    def get(self, name: str) -> str:
        return self._values.get(name, [""])[0]

    @cached_property
    def subject(self) -> str:
        try:
            parts = decode_header(self.get("subject"))
        except (MessageError, ValueError):
            return self.get("subject")
        return "".join(part if isinstance(part, str) else _decode(part, charset) for part, charset in parts)

    @cached_property
    def sender(self) -> str:
        """Empty unless there is one From with one address: parsers disagree about the rest."""
        entries = self._entries("from")
        return _address(entries[0]) if len(entries) == 1 and len(self._values["from"]) == 1 else ""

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
        found = (_SIGNATURE.search(value) for value in self._values.get("dkim-signature", ()))
        return tuple(re.sub(r"[^A-Za-z0-9+/]", "", match[1])[:24] for match in found if match)[:50]

    @property
    def is_report(self) -> bool:
        return "multipart/report" in self.get("content-type").lower() or self.sender.startswith(_DAEMONS)

    def _entries(self, name: str) -> list[str]:
        """Split an address list, without its quoted names and comments. "Pérez, Ana <…>" stays one entry."""
        text = _ASIDE.sub(" ", ",".join(self._values.get(name, ()))[:16_000])
        return [entry for entry in re.split("[,;]", text) if "@" in entry]


def message_ids(text: str) -> list[str]:
    return _MESSAGE_ID.findall(text)


def texts(raw: bytes, limit: int = 2 * 1024 * 1024) -> Iterator[str]:
    """The message's text parts, decoded just well enough to search them for our ids."""
    try:
        for part in eml.parse(raw[:limit]).walk():
            if part.get_content_maintype() == "text" and isinstance(content := part.get_payload(decode=True), bytes):
                yield _decode(content, part.get_content_charset())
    except (eml.OverLimit, MessageError, ValueError, LookupError, TypeError):
        return


def _address(entry: str) -> str:
    bracketed = re.fullmatch(r"[^<>]*<([^<>]*)>\s*", entry)
    try:
        return parse_address(bracketed[1] if bracketed else entry.rpartition(":")[2])
    except ValueError:
        return ""


def _decode(content: bytes, charset: str | None) -> str:
    try:
        name = codecs.lookup(charset or "utf-8").name
        return content.decode("latin-1" if name in _NOT_CHARSETS else name, errors="replace")
    except (LookupError, ValueError):
        return content.decode("latin-1")
