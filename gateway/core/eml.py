"""Parsing a mail that anyone may have written. Its structure is bounded while it is being parsed."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import MessageError
from email.message import Message
from email.parser import BytesParser

MAX_BYTES = 40_000_000
MAX_PARTS = 100
MAX_DEPTH = 12
MAX_HEADER = 4_000

_SHORT_LINES = 100_000  # Beyond what an attachment's lines account for. The parser keeps 100 bytes for each.
_SURROGATE = re.compile("[\ud800-\udfff]")  # UTF-7 can produce a lone one, which no file can store.
_NOT_CHARSETS = {"punycode", "idna", "unicode-escape", "raw-unicode-escape"}  # Python's own, and some are quadratic.
_CONTINUATION = "[\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore") + "]"
_MOJIBAKE = re.compile(f"[ÂÃ]{_CONTINUATION}|[âï]{_CONTINUATION}{{2}}|ð{_CONTINUATION}{{3}}")


class OverLimit(Exception):
    """The message is beyond what the gateway will work on. The argument is the reason code."""


def parse(raw: bytes) -> Message:
    lines = max(raw.count(b"\n"), raw.count(b"\r"))
    if len(raw) > MAX_BYTES or lines > _SHORT_LINES + len(raw) // 50:
        raise OverLimit("too_large")
    return BytesParser(_Part).parsebytes(raw)


def body(part: Message) -> str:
    payload = part.get_payload(decode=True)
    return decode(payload, part.get_content_charset()) if isinstance(payload, bytes) else ""


def texts(raw: bytes, limit: int = 2 * 1024 * 1024) -> Iterator[str]:
    """The text parts of a message's beginning, to search them for our ids."""
    with suppress(OverLimit, MessageError, ValueError, LookupError, TypeError):
        yield from (body(part) for part in parse(raw[:limit]).walk() if part.get_content_maintype() == "text")


def enclosed_headers(raw: bytes) -> Iterator[bytes]:
    """The headers of each mail that is attached to a message."""
    with suppress(OverLimit, MessageError, ValueError, LookupError, TypeError):
        for part in parse(raw).walk():
            for inner in part.get_payload() if part.get_content_type() == "message/rfc822" else ():
                if isinstance(inner, Message):
                    yield "".join(f"{name}: {value}\n" for name, value in inner.raw_items()).encode(errors="replace")


def decode(data: bytes, charset: str | None) -> str:
    """Text in a charset that the mail declares, and that may be wrong."""
    try:
        declared = codecs.lookup(charset or "utf-8").name
    except (LookupError, ValueError):
        declared = "utf-8"
    if declared in _NOT_CHARSETS or declared in ("ascii", "iso8859-1"):
        declared = "cp1252"
    # Eight-bit text that is valid UTF-8 is UTF-8, whatever its label says.
    seven_bit_or_wide = declared.startswith(("utf-7", "utf-16", "utf-32", "iso2022"))
    for encoding in (declared, "utf-8") if seven_bit_or_wide else ("utf-8", declared):
        with suppress(LookupError, ValueError):
            return _repair(data.decode(encoding))
    return _repair(data.decode("cp1252", "replace"))


def _repair(text: str) -> str:
    """Undo UTF-8 that was once read as Windows-1252: "SÃ­" for "Sí"."""
    return text if text.isascii() else _MOJIBAKE.sub(_reread, _SURROGATE.sub("\ufffd", text))


def _reread(found: re.Match[str]) -> str:
    data = b"".join(char.encode("latin-1" if char <= "\xff" else "cp1252") for char in found[0])
    try:
        return data.decode()
    except UnicodeDecodeError:
        return found[0]


class _Part(Message):
    """A part that stops the parser at the limits, since its cost grows with depth and with parameter length."""

    _depth = 0
    _root: "_Part | None" = None
    _parts = 0

    def attach(self, payload: Message | str) -> None:
        assert isinstance(payload, _Part)
        root = payload._root = self if self._root is None else self._root
        payload._depth = self._depth + 1
        root._parts += 1
        if payload._depth > MAX_DEPTH:
            raise OverLimit("too_deep")
        if root._parts > MAX_PARTS:
            raise OverLimit("too_many_parts")
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        if len(value) > MAX_HEADER and name.lower().startswith(("content-", "subject")):
            raise OverLimit("too_large")
        super().set_raw(name, value)
