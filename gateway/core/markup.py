"""Walking HTML in reading order, as a browser would parse it."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from gateway.core.eml import OverLimit

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "table", "ul", "ol", "dl", "hr", "figure"}
LINES = {"div", "center", "li", "dt", "dd", "tr", "caption", "section", "article", "header", "footer", "address"}
_UNSHOWN = {"head", "title", "style", "script", "template", "xml", "-comment"}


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
