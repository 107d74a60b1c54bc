"""The frozen files, as a request shows them. Each is attached whole besides.

Trusted: nothing in a file. HTML in it stays text, nothing is loaded from the web, and a link can only open a web page.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from html import unescape
from pathlib import PurePath
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from markupsafe import Markup

from gateway.core import limits
from gateway.core.text import decode, visible
from gateway.letters.envelope import Picture

if TYPE_CHECKING:
    from markdown_it.token import Token

# Of all files together, and again of all bound texts. Gmail clips at about 100 kB of HTML, and the buttons come last.
SHOWN_CHARS = 16_000
SHOWN_LINES = 400
_HTML_PER_CHAR = 4
_MAIL_BYTES = 17 * limits.MB  # A picture is sent twice. In base64 this stays under the usual limit of 25 MB.
_PICTURES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}
_KINDS = {".md": "markdown", ".markdown": "markdown", ".diff": "diff", ".patch": "diff"}
_CODE = "white-space:pre-wrap;font-size:13px;background:#f6f8fa;padding:8px"
_STYLES = {
    "h1": "font-size:20px",
    "h2": "font-size:18px",
    "pre": _CODE,
    "blockquote": "margin:0;padding-left:10px;border-left:3px solid #d1d9e0",
    "table": "border-spacing:8px 2px",
}


@dataclass
class Exhibit:
    name: str
    size: str
    kind: str = "other"  # Or picture, markdown, diff, text.
    lines: list[str] = field(default_factory=list)
    is_cut: bool = False
    html: Markup | None = None
    picture: Picture | None = None


def exhibits(files: Mapping[str, bytes], room: int | None) -> list[Exhibit]:
    """How a request shows each file. `room` is the bytes for files and inline pictures, if the mailbox limits it."""
    texts = {name: text for name, content in files.items() if (text := text_of(content))}
    room, found = (room or _MAIL_BYTES) - sum(map(len, files.values())), []
    for number, (name, content) in enumerate(files.items()):
        found.append(exhibit := Exhibit(name, limits.in_words(len(content))))
        subtype = next((subtype for subtype, start in _PICTURES.items() if re.match(start, content)), None)
        if name in texts:
            _show_text(exhibit, texts[name], among=len(texts))
        elif subtype and len(content) <= room:
            room -= len(content)
            exhibit.kind, exhibit.picture = "picture", Picture(f"file{number}@gateway", subtype, content)
    return found


def text_of(content: bytes) -> str | None:
    with suppress(ValueError):
        if "\0" not in (text := decode(content)) and not text.startswith("%PDF"):
            return text
    return None


def spelled_out(html: str) -> Markup:
    """Safe HTML, with invisible characters shown by their codes, as in the rest of a request."""
    return Markup(re.sub(r"<(U\+[0-9A-F]+)>", r"&lt;\1&gt;", visible(html)))


def _show_text(exhibit: Exhibit, text: str, among: int) -> None:
    most = SHOWN_CHARS // among
    text = visible(text[: most + 1])  # Before the cut: a character that is spelled out takes eight.
    lines = text[:most].replace("\r\n", "\n").rstrip("\n").split("\n")
    exhibit.lines = lines[: SHOWN_LINES // among]
    exhibit.is_cut = len(text) > most or exhibit.lines != lines
    exhibit.kind = _KINDS.get(PurePath(exhibit.name).suffix.lower(), "text")
    if exhibit.kind == "markdown":
        html = _rendered(source := "\n".join(exhibit.lines))
        # The parser drops what is nested too deep, and the surplus cells of a row. Another parser may not.
        if len(html) <= _HTML_PER_CHAR * most and _words(source) <= _words(html):
            exhibit.html = spelled_out(html)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", unquote(unescape(unescape(text))).casefold()))


def _rendered(source: str) -> str:
    """Markdown as HTML, with all that it would hide written out: raw HTML, link definitions, titles and targets."""
    from markdown_it import MarkdownIt  # noqa: PLC0415 (library)

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("https://", "http://"))

    parser = Parser("commonmark", {"html": False, "inline_definitions": True}).enable(["table", "strikethrough"])
    blocks = parser.parse(source)
    for block in blocks:
        if block.type == "definition":
            _replace(block, Markup("<p><small>[{label}]: {url} {title}</small></p>").format(**block.meta))
        elif block.type == "fence" and " " in block.info.strip():
            block.content = f"{block.info}\n{block.content}"
        opened = []
        for token in block.children or ():
            if token.type == "link_open":
                opened.append(token)
            elif token.type == "link_close" and (link := opened.pop()).markup != "autolink":
                _replace(token, Markup("</a> <small>({})</small>").format(_target(link, "href")))
            elif token.type == "image":
                picture = Markup('[<a href="{}">🖼 {}</a> <small>({})</small>]')
                _replace(token, picture.format(token.attrs["src"], token.content, _target(token, "src")))
    html: str = parser.renderer.render(blocks, parser.options, {})
    return re.sub(f"<({'|'.join(_STYLES)})>", lambda tag: f'<{tag[1]} style="{_STYLES[tag[1]]}">', html)


def _replace(token: "Token", html: Markup) -> None:
    token.type, token.content = "html_inline", str(html)


def _target(token: "Token", attribute: str) -> str:
    host = str(token.attrs[attribute])
    with suppress(ValueError):
        host = urlsplit(host).hostname or host
    return f"{host} {token.attrs.get('title', '')}".strip()
