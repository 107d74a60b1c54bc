"""Walking HTML in reading order, as a browser would parse it."""

import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from gateway.core.eml import OverLimit

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "table", "ul", "ol", "dl", "hr", "figure"}
LINES = {"div", "center", "li", "dt", "dd", "tr", "caption", "section", "article", "header", "footer", "address"}
_UNSHOWN = {"head", "title", "style", "script", "template", "xml", "-comment"}
TAG_NAME = re.compile(r"<([a-zA-Z][a-zA-Z0-9:-]*)")
_VALUE = re.compile(r"""=\s*(?:"[^"]*"|'[^']*')""")
_TAG = re.compile(rf"<!--.*?(?:--!?>|\Z)|<(/?)([a-zA-Z][^\s/>]*+)((?>(?:{_VALUE.pattern}|[^>])*))", re.DOTALL)
_ATTRIBUTE_END = re.compile(r"[\s/]+")
_VOID = {"br", "hr", "img", "meta", "link", "col", "input", "wbr"}
_SELF_CLOSING = _VOID | {"p", "li", "dt", "dd", "tr", "td", "th", "thead", "tbody"}
_MOST_OPEN = 1000


def is_tangled(html: str, most_tags: int, most_attributes: int) -> bool:
    """Whether parsing this HTML would take quadratic time. Call this before parsing.

    The parser searches the open elements at each tag, and a tag's attributes at each attribute. Only the parser knows
    whether a `<!--` starts a comment, so the tags are counted both ways.
    """
    for view in {html, html.replace("<!--", "")}:
        opened: list[str] = []
        for count, tag in enumerate(_TAG.finditer(view)):
            closes, name, attributes = tag[1], (tag[2] or "p").lower(), tag[3] or ""
            if name in _SELF_CLOSING:
                pass
            elif not closes:
                opened.append(name)
            elif opened[-1:] == [name]:  # An end that is out of order may close nothing.
                opened.pop()
            if count > most_tags or len(opened) > _MOST_OPEN:
                return True
            if len(_ATTRIBUTE_END.findall(_VALUE.sub(" ", attributes))) > most_attributes:
                return True
    return False


def parse(html: str) -> "LexborHTMLParser":
    from selectolax.lexbor import LexborHTMLParser  # noqa: PLC0415 (library)

    return LexborHTMLParser(html)


class Walker(ABC):
    deepest: int

    def walk(self, node: "LexborNode | None", depth: int = 0) -> None:
        if node is None or (tag := node.tag or "") in _UNSHOWN:
            return
        if tag == "-text":
            self.text(node.text_content or "")
            return
        if depth > self.deepest:
            raise OverLimit("too_deep")
        self.enter(tag, {name: value or "" for name, value in node.attributes.items()}, node)
        for child in node.iter(include_text=True):
            self.walk(child, depth + 1)
        self.leave(tag)

    @abstractmethod
    def enter(self, tag: str, attributes: dict[str, str], node: "LexborNode") -> None: ...

    @abstractmethod
    def text(self, text: str) -> None: ...

    @abstractmethod
    def leave(self, tag: str) -> None: ...
