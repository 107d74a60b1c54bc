"""HTML as lines, noting what is quoted, hidden or struck out."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from gateway.core import css, markup
from gateway.core.eml import OverLimit
from gateway.replies.plain import unmark
from gateway.replies.text import Line, visible

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

SCREENSHOT = re.compile(r"screen ?shot|^captur|bildschirmfoto|schermata|^img_\d|^image\d\.", re.IGNORECASE)
"""How devices name a picture that a person pastes in."""

_MAX_NESTING = 400
_MAX_ELEMENTS = 15_000
_MAX_ATTRIBUTES = 2000
_BLOCKS = markup.PARAGRAPHS | markup.LINES | {"td", "th"}
_ASIDES = frozenset({"href", "src", "alt", "title", "value"})
_FORMATTING = re.compile(r"(</?)(?=(?:[abisu]|big|code|em|font|nobr|small|strike|strong|tt)[\s/>])", re.IGNORECASE)
_QUOTE_CLASS = re.compile(r"\b(?:gmail_quote|yahoo_quoted|protonmail_quote)\b")
_CLASS_RULE = re.compile(r"[.#]([\w-]{1,80})\s{0,9}\{([^{}]*)\}")


class _Look(NamedTuple):
    """What an element hands down to its text."""

    pen: css.Pen
    marked: bool = False
    target: str = ""


@dataclass
class Page:
    lines: list[Line] = field(default_factory=list)
    asides: list[str] = field(default_factory=list)
    """Link targets and picture descriptions, which clients may write out when they turn HTML into text."""
    alts: list[str] = field(default_factory=list)
    """The picture descriptions alone."""


def render(html: str, *, show_hidden: bool = True, show_alts: bool = False) -> Page:
    if len(html) > 10_000:
        if len(markup.TAG_NAME.findall(html)) > _MAX_ELEMENTS:
            raise OverLimit("too_large")
        if markup.is_tangled(html, 3 * _MAX_ELEMENTS, _MAX_ATTRIBUTES):
            raise OverLimit("too_deep")
        # The parser reopens every unclosed <b> or <font> in each new paragraph, but leaves unknown elements alone.
        html = _FORMATTING.sub(r"\1x-", html)
    tree = markup.parse(html)
    sheet = " ".join(node.text() for node in tree.tags("style")) if "{" in html else ""
    writer = _Writer(dict(_CLASS_RULE.findall(sheet)), show_hidden, show_alts)
    writer.walk(tree.body)
    writer.end_line()
    return writer.page


@dataclass
class _Writer(markup.Walker):
    rules: dict[str, str]
    show_hidden: bool
    show_alts: bool
    page: Page = field(default_factory=Page)
    runs: list[tuple[str, _Look]] = field(default_factory=list)
    looks: list[_Look] = field(default_factory=lambda: [_Look(css.Pen())])
    deepest = _MAX_NESTING

    def enter(self, tag: str, attributes: dict[str, str], node: "LexborNode") -> None:
        look, tag = self.looks[-1], tag.removeprefix("x-")
        selectors = f"{attributes.get('class', '')} {attributes.get('id', '')}".split()[:10] if self.rules else []
        pen = look.pen.inside(tag, attributes, [self.rules.get(name, "")[:500] for name in selectors])
        look = _Look(pen, look.marked or tag == "blockquote", look.target)
        # Gmail's wrapper also holds interleaved answers, so it is a mark only where it has no blockquote.
        if _QUOTE_CLASS.search(attributes.get("class", "")) and node.css_first("blockquote") is None:
            look = look._replace(marked=True)
        if tag == "a" and "href" in attributes:
            look = look._replace(target=attributes["href"].strip())
        if tag in _BLOCKS:
            self.end_line()
        if tag == "img":
            self._picture(attributes.get("alt") or "", look)
        if not _ASIDES.isdisjoint(attributes):
            self.page.asides += [text for name, text in attributes.items() if text and name in _ASIDES]
        if tag == "br":
            self.end_line(keep_blank=True)
        self.looks.append(look)

    def text(self, text: str) -> None:
        self._write(text, self.looks[-1])

    def leave(self, tag: str) -> None:
        self.looks.pop()
        if tag in _BLOCKS:
            self.end_line()

    def _picture(self, alt: str, look: _Look) -> None:
        self.page.alts.append(alt)
        if self.show_alts or (0 < len(alt) <= 4 and min(alt) > "\u2000"):  # Gmail sends emoji as pictures.
            self._write(alt, look)
        elif SCREENSHOT.search(alt):
            # No part of a key, so it is nothing in our own text, and an unknown word beside a yes.
            self._write("▣", look)

    def _write(self, text: str, look: _Look) -> None:
        if not self.show_hidden and look.pen.is_hidden:
            return
        first, *others = text.split("\n") if look.pen.keeps_spaces else [text]
        if self.runs or first.strip(" \t\r\n"):
            self.runs.append((first, look))
        for other in others:
            self.end_line(keep_blank=True)
            self.runs.append((other, look))

    def end_line(self, keep_blank: bool = False) -> None:
        if not self.runs and not keep_blank:
            return
        text, marked = unmark(" ".join(visible("".join(text for text, _ in self.runs)).split()))
        hidden, struck = False, []
        for run, look in self.runs:
            if visible(run).strip():
                marked, hidden = marked or look.marked, hidden or look.pen.is_hidden
                struck += [run] if look.pen.is_struck else []
        linked = groupby(self.runs, lambda run: run[1].target)
        links = tuple(("".join(run for run, _ in runs).strip(), target) for target, runs in linked if target)
        self.page.lines.append(Line(text, marked, hidden, "".join(struck), links))
        self.runs = []
