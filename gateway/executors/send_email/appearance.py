"""What a reader would see in sanitised HTML, and what they would not.

The input is nh3's output, so every element is closed, and every style is one that `styles` allows.
"""

import re
from dataclasses import dataclass, field, replace

from gateway.core import css, markup
from gateway.core.eml import OverLimit
from gateway.core.errors import ProposalError


@dataclass(frozen=True)
class Link:
    label: str
    target: str


@dataclass
class Appearance:
    text: str = ""  # The mail's text part: the visible words, with each link's target.
    words: str = ""  # The visible words alone.
    hidden: list[str] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    images: list[str] = field(default_factory=list)


@dataclass
class _Element:
    tag: str
    look: css.Pen
    href: str = ""
    first_word: int = 0
    next_number: int = 1


def read(html: str) -> Appearance:
    reader = _Reader()
    try:
        reader.walk(markup.parse(html).body)
    except OverLimit:
        raise ProposalError(f"The mail's HTML is nested more than {reader.deepest} deep. Simplify it.") from None
    return reader.finish()


class _Reader(markup.Walker):
    deepest = 200

    def __init__(self) -> None:
        self._appearance = Appearance()
        self._open = [_Element("", css.Pen())]
        self._text: list[str] = []
        self._words: list[str] = []
        self._hidden: list[list[str]] = [[]]  # Passages, each ended by visible words.
        self._breaks = 0  # Line breaks that are owed before the next word.
        self._gap = ""  # Or else what is owed on this line.
        self._marker = ""  # A bullet or a number that waits for its item's first word.

    def finish(self) -> Appearance:
        passages = (" ".join("".join(passage).split()) for passage in self._hidden)
        text = "".join(self._text)
        return replace(self._appearance, text=text, words="".join(self._words), hidden=[p for p in passages if p])

    def enter(self, tag: str, attributes: dict[str, str], node: object) -> None:
        parent = self._open[-1]
        element = _Element(tag, parent.look.inside(tag, attributes), attributes.get("href", ""), len(self._words))
        self._separate(tag)
        if tag == "br":
            self._breaks += 1
        elif tag == "img" and "src" in attributes:
            self._appearance.images.append(attributes["src"])
        elif tag == "ol" and re.fullmatch(r"[0-9]{1,9}", attributes.get("start", "")):
            element.next_number = int(attributes["start"])
        elif tag == "li":
            self._marker = f"{parent.next_number}. " if parent.tag == "ol" else "- "
            parent.next_number += 1
        elif tag in ("td", "th"):
            self._gap = " | "
        self._open.append(element)

    def leave(self, tag: str) -> None:
        element = self._open.pop()
        if element.href:
            label = " ".join("".join(self._words[element.first_word :]).split())
            self._appearance.links.append(Link(label, element.href))
            is_shown = label or not element.look.is_gone
            if is_shown and element.href.rstrip("/") not in (label.rstrip("/"), f"mailto:{label}", f"tel:{label}"):
                self._gap = self._gap or " "
                self._write(f"<{re.sub(r'[ <>]', '', ''.join(element.href.split()))}>", is_words=False)
        if tag == "li":
            self._marker = ""
        self._separate(tag)

    def text(self, data: str) -> None:
        look = self._open[-1].look
        if look.is_hidden:
            self._hidden[-1].append(data)
        elif look.keeps_spaces:
            self._write(data)
        else:
            self._gap = self._gap or (" " if data[0].isspace() else "")
            if data.strip():
                self._write(" ".join(data.split()))
                self._gap = " " if data[-1].isspace() else ""

    def _separate(self, tag: str) -> None:
        in_list = any(element.tag == "li" for element in self._open)
        breaks = 2 if tag in markup.PARAGRAPHS and not in_list else 1 if tag in markup.PARAGRAPHS | markup.LINES else 0
        self._breaks = max(self._breaks, breaks)

    def _write(self, text: str, *, is_words: bool = True) -> None:
        within = [element.tag for element in self._open]
        indent = "> " * within.count("blockquote") + "  " * (within.count("li") - bool(self._marker))
        line_start = "\n" * self._breaks + indent if self._text else indent
        lead = (line_start if self._breaks or not self._text else self._gap) + self._marker
        self._text.append(lead + text)
        if is_words:
            self._words.append(lead + text)
            self._hidden.append([])
        self._breaks, self._gap, self._marker = 0, "", ""
