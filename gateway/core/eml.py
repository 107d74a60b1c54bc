"""Parsing a mail that anyone may have written. Its structure is bounded while it is being parsed."""

import re
from email.message import Message
from email.parser import BytesParser

MAX_BYTES = 40_000_000
MAX_PARTS = 100
MAX_DEPTH = 12
MAX_HEADER = 4_000

_SHORT_LINES = 100_000  # Beyond what an attachment's lines account for. The parser keeps 100 bytes for each.
_BLANK_LINE = re.compile(rb"\n\r?\n")


class OverLimit(Exception):
    """The message is beyond what the gateway will work on. The argument is the reason code."""


def parse(raw: bytes) -> Message:
    lines = max(raw.count(b"\n"), raw.count(b"\r"))
    if len(raw) > MAX_BYTES or lines > _SHORT_LINES + len(raw) // 50:
        raise OverLimit("too_large")
    return BytesParser(_Part).parsebytes(raw)


def parse_headers(raw: bytes) -> Message:
    return BytesParser().parsebytes(_BLANK_LINE.split(raw[:100_000], maxsplit=1)[0], headersonly=True)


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
