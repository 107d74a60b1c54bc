"""Making an agent's HTML safe to stand under the review block. The recipients get this same HTML.

Trusted: nothing in the input. What comes out is balanced, runs nothing, has no style sheet, class or id with which
to reach outside itself, and has no link that writes an answer to the gateway.
"""

import re
from itertools import accumulate
from urllib.parse import unquote

import nh3

from gateway.core import css, markup
from gateway.core.duplicates import mailbox_of
from gateway.core.errors import ProposalError
from gateway.executors.send_email import styles

_INLINE = {"a", "span", "b", "strong", "i", "em", "u", "s", "del", "ins", "sub", "sup", "small", "code", "font"}
_TAGS = _INLINE | {
    *("p", "div", "img", "br", "hr", "center", "blockquote", "pre", "h1", "h2", "h3", "h4", "h5", "h6"),
    *("ul", "ol", "li", "dl", "dt", "dd", "table", "caption", "thead", "tbody", "tfoot", "tr", "th", "td"),
    *("section", "article", "header", "footer", "figure", "figcaption", "address"),
}
_WITH_CONTENT = {"script", "style", "title", "noscript", "template", "iframe", "svg", "math", "textarea", "select"}
_UNREMARKABLE = {"html", "head", "body", "meta", "title"}
_CELL = {"bgcolor", "valign", "width", "height", "colspan", "rowspan"}
_ATTRIBUTES = {
    "*": {"style", "align", "dir", "lang"},
    "a": {"href"},
    "img": {"src", "alt", "width", "height", "border"},
    "font": {"color", "face", "size"},
    "ol": {"start"},
    "table": {"bgcolor", "width", "border", "cellpadding", "cellspacing", "role"},
    "tr": {"bgcolor", "valign"},
    "th": _CELL,
    "td": _CELL,
}
_SCHEMES = {"href": ("https://", "http://", "mailto:", "tel:"), "src": ("https://", "http://")}
_BARRED_URL = re.compile(r"""\b(href|src)=["']?((?:javascript|data|cid|file):)""")  # nh3 drops these without a word.
_FORMATTING = re.compile(r"<(/?)(?:b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)(?=[\s/>])", re.IGNORECASE)
_ATTRIBUTE_COLOUR = re.compile(r"#[0-9a-f]{3}|#[0-9a-f]{6}|[a-z]+")  # Browsers read any other by older rules.
_MOST_ATTRIBUTES = 200
_MOST_TAGS = 10_000
_MOST_UNCLOSED = 50
_MOST_PASSES = 6
MOST_ATTRIBUTE_CHARS = 1_000_000


def sanitise(html: str, gateway: str) -> tuple[str, list[str]]:
    """The safe fragment, and the names of what was taken out."""
    names = map(str.lower, markup.TAG_NAME.findall(html))
    removed = [f"<{name}>" for name in names if name not in _TAGS | _UNREMARKABLE]
    removed += [f"{attribute}={scheme}" for attribute, scheme in _BARRED_URL.findall(html)]
    room = 0

    def check(tag: str, attribute: str, value: str) -> str | None:
        nonlocal room
        room -= len(value)
        if room < 0:  # An unclosed <a> is copied, link and all, into every later paragraph. nh3 lets no error out.
            return None
        if attribute == "style":
            value, properties = styles.clean(value, is_inline=tag in _INLINE)
            removed.extend(properties)
            return value or None
        if _is_allowed(attribute, value.strip().lower(), gateway):
            return value.strip()
        removed.append(f"{attribute}={value.partition('?')[0]}")
        return None

    # Taking an element out can leave a nesting that parses differently the next time, and then closes our frame.
    for _ in range(_MOST_PASSES):
        _refuse_costly(before := html)
        room = MOST_ATTRIBUTE_CHARS
        html = nh3.clean(
            html,
            tags=_TAGS,
            clean_content_tags=_WITH_CONTENT,
            attributes=_ATTRIBUTES,
            attribute_filter=check,
            link_rel=None,
        ).strip()
        if room < 0:
            raise ProposalError("The mail's HTML repeats a long link or style too often. Close each element in order.")
        if html == before:
            return html, list(dict.fromkeys(removed))
    raise ProposalError("The mail's HTML is too tangled to show safely. Close each element in order.")


def _refuse_costly(html: str) -> None:
    """Refuse HTML that is slow to parse: deep nesting is quadratic, and an unclosed <b> is copied again and again."""
    if len(markup.TAG_NAME.findall(html)) > _MOST_TAGS:
        raise ProposalError(f"The mail has more than {_MOST_TAGS} HTML elements. Attach a long document instead.")
    unclosed = max(accumulate(-1 if closes else 1 for closes in _FORMATTING.findall(html)), default=0)
    if unclosed > _MOST_UNCLOSED or markup.is_tangled(html, 3 * _MOST_TAGS, _MOST_ATTRIBUTES):
        raise ProposalError("The mail's HTML has too many elements open, stray ends or attributes. Simplify it.")


def _writes_to(link: str, address: str) -> bool:
    """Whether a link opens a mail to `address`, under any +suffix, as its To or its Cc."""

    def plain(spelling: str) -> str:
        return mailbox_of(re.sub(r"\+[^@]*", "", spelling))

    link = re.sub(r"[\t\r\n]", "", unquote(link)).lower()
    return link.startswith("mailto:") and plain(address) in map(plain, re.split(r"""[\s:?&=,;<>"']""", link))


def _is_allowed(attribute: str, value: str, gateway: str) -> bool:
    if attribute in _SCHEMES:
        # A bare mailto: may stay, as in a signature: the gateway's address is often its owner's.
        return value.startswith(_SCHEMES[attribute]) and not ("?" in value and _writes_to(value, gateway))
    if attribute in ("color", "bgcolor"):
        return _ATTRIBUTE_COLOUR.fullmatch(value) is not None and css.colour(value) is not None
    return True
