"""A mail as the reader needs it: who is named in it, and its text in every rendering."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import NamedTuple

from gateway.core import eml
from gateway.core.headers import Headers
from gateway.replies import mime
from gateway.replies.html import render
from gateway.replies.links import destination, leads_to
from gateway.replies.plain import plain_lines
from gateway.replies.text import PAUSE, Line, key, words

_MAX_LINES = 50_000
_MAX_PREPARED = 256
_WRITTEN_TARGET = re.compile(r"<(https?://[^\s<>]+)>")
_MAPS = ("https://www.google.com/maps/search/", "https://maps.google.com/?q=")  # Gmail links a street address.
_ADDRESS = re.compile(r"<?([^\s<>@,;]{1,64})@([^\s<>@,;]{1,255})>?")


@dataclass(frozen=True)
class Sender:
    names: frozenset[str] = frozenset()
    """The words of the display name and of the address, and the initials."""
    company: frozenset[str] = frozenset()
    """The labels of the address's domain."""


@lru_cache(maxsize=64)
def sender(header: str) -> Sender:
    address = _ADDRESS.search(header)
    display = _name_words(_ADDRESS.sub(" ", header))
    local, domain = (_name_words(part) for part in address.groups()) if address else ([], [])
    parts = display or local
    initials = [part[0] for part in parts]
    monograms = ["".join(initials), "".join(initials[:2]), "".join(initials[1::-1])]  # Also for "Ferrando, Gabriel".
    return Sender(frozenset([*display, *local, *initials, *monograms]) - {""}, frozenset(domain[:-1]))


def _name_words(text: str) -> list[str]:
    return [word for word in words(text) if word != PAUSE and word.isalnum()]


def view_lines(parts: Iterable[Message], limit: int, alts: set[str] | None = None) -> list[Line]:
    """The lines of one rendering, if its source is within `limit` characters. `alts` collects picture descriptions."""
    lines = []
    for part in parts:
        text = eml.body(part)
        if (limit := limit - len(text)) < 0:
            raise eml.OverLimit("too_large")
        if part.get_content_subtype().endswith("html"):
            page = render(text)
            lines += page.lines
            if alts is not None:
                alts.update(page.alts)
        elif text.count("\n") > _MAX_LINES:
            raise eml.OverLimit("too_large")
        else:
            lines += plain_lines(
                text, delete_space="delsp=yes" in str(part.get("Content-Type")).lower().replace('"', "")
            )
    return lines


class Rendered(NamedTuple):
    streams: tuple[str, ...]
    asides: frozenset[str]
    struck: str
    links: frozenset[tuple[str, str]]


class Sent:
    """A mail of ours, prepared for subtraction. Its HTML is rendered on demand, since many replies do not quote it."""

    def __init__(self, raw: bytes, charset: str | None) -> None:
        self._charset = charset
        self._sources: list[str] = []
        headers, texts = Headers(raw), []
        # A payload beyond the limits cannot be subtracted, but must not stop a reply that does not quote it.
        with suppress(eml.OverLimit):
            for view in mime.contents(eml.parse(_without_files(raw))).views:
                if len(view) == 1 and view[0].get_content_type() == "text/html":
                    self._sources.append(eml.body(view[0]))
                else:
                    texts.append(view_lines(view, eml.MAX_BYTES))
        self._written = [line.text for lines in texts for line in lines if "." in line.text]
        self._text_streams = self._streams_of(texts)
        subject = headers.text("subject")
        self.subjects = tuple(dict.fromkeys([subject, _narrow(subject, "cp1252"), _narrow(subject, "ascii")]))
        """As it was sent, and as a legacy charset would have it."""
        self.names = frozenset(_name_words(f"{headers.text('from')} {headers.text('to')}"))
        self.names |= set(words(headers.text("from").partition("<")[0])) - {PAUSE}
        """The words of its From and To, and the marks that a receipt puts before the sender's name."""

    @property
    def streams(self) -> Iterator[str]:
        """The key of its whole text, for each way in which a client may have rendered it."""
        yield from self._text_streams
        yield from self.html.streams

    @cached_property
    def _destinations(self) -> frozenset[str]:
        """Where the mail's links lead, and those of its words that a client may make links of."""
        written = {destination(word) for text in self._written for word in re.split(r"[\s<>]", text) if "." in word}
        return frozenset(written | {to for _, to in self.html.links})

    def foreign_links(self, line: Line) -> list[str]:
        """The targets in a quoted line of this mail that are neither ours, nor made of our words by a client."""
        found = [to for to in _WRITTEN_TARGET.findall(line.text) if not leads_to(to, self._destinations)]
        for label, to in line.links:
            ours = {destination(label), *(mine for text, mine in self.html.links if key(label) in text)}
            found += (
                [to] if key(label) and to.lower().startswith(("http", "mailto:")) and not leads_to(to, ours) else []
            )
        return [to for to in found if not to.startswith(_MAPS)]

    @cached_property
    def html(self) -> Rendered:
        renderings: list[list[Line]] = []
        asides: set[str] = set()
        with suppress(eml.OverLimit):
            for html in self._sources:
                page = render(html)
                asides.update(map(key, page.asides))
                renderings.append(page.lines)
                if any(line.hidden for line in page.lines):
                    renderings.append(render(html, show_hidden=False).lines)
                if "<img" in html.lower():
                    renderings += [render(html, show_hidden=shown, show_alts=True).lines for shown in (True, False)]
        struck = "".join(key(line.struck) for lines in renderings for line in lines if line.struck)
        links = {(key(label), destination(to)) for lines in renderings for line in lines for label, to in line.links}
        return Rendered(self._streams_of(renderings), frozenset(asides), struck, frozenset(links))

    def _streams_of(self, renderings: list[list[Line]]) -> tuple[str, ...]:
        streams = ["".join(line.key for line in lines) for lines in renderings]
        if charset := self._charset:
            streams += ["".join(key(_narrow(line.text, charset)) for line in lines) for lines in renderings]
        return tuple(dict.fromkeys(filter(None, streams)))


def _without_files(raw: bytes) -> bytes:
    """Our mail without its files, which come last and are costly to parse. No encoded body matches the pattern."""
    found = re.search(
        rb"\n--=[_=].*\n(?:Content-Type: image/|(?:[^\r\n]+\r\n){1,5}Content-Disposition: attachment)", raw
    )
    return raw[: found.start()] if found else raw


_prepared: dict[tuple[bytes, str | None], Sent] = {}


def prepare(raw: bytes, charset: str | None = None) -> Sent:
    """Parse a mail of ours. With `charset`, also expect its text with "?" for what that charset lacks."""
    # Cached by digest, since a cache by value would keep every attachment in memory.
    identity = (sha256(raw).digest(), charset)
    if (mail := _prepared.get(identity)) is None:
        if len(_prepared) >= _MAX_PREPARED:
            _prepared.clear()
        mail = _prepared[identity] = Sent(raw, charset)
    return mail


def _narrow(text: str, charset: str) -> str:
    return text.encode(charset, "replace").decode(charset)


def legacy_charset(part: Message) -> str | None:
    """The part's charset, if it is one of those into which clients squeeze a quote."""
    charset = part.get_content_charset()
    return charset if charset in ("us-ascii", "iso-8859-1", "iso-8859-15", "windows-1252") else None
