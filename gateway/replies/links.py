"""Undo what mail filters and clients do to links and pictures."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from urllib.parse import unquote

from gateway.replies.html import SCREENSHOT
from gateway.replies.text import Line, key

_WRAPPER = re.compile(
    r"""https://(?: [\w.]{1,20}safelinks\.protection\.outlook\.com/\?url= | linkprotect\.cudasvc\.com/url\?a=
                  | [\w.-]{1,40}\.trendmicro\.com(?::443)?/wis/clicktime/v1/query\?url= | www\.google\.com/url\?q=
                  | secure-web\.cisco\.com/[\w-]{1,999}/ ) (?P<quoted>[^&\s<>]+) [^\s<>\])]*
      | https://urldefense\.proofpoint\.com/v2/url\?u= (?P<dashed>[^&\s<>]+) [^\s<>\])]*
      | https://urldefense\.com/v3/__ (?P<plain>[^\s<>]{1,999}?) __;[\w!-]*\$""",
    re.VERBOSE,
)
_DASHED = str.maketrans("-_", "%/")
_BRACKETED = re.compile(r"\[(?:image: )?([^\[\]]{1,300})\]")
_TARGET = re.compile(r"<(?:https?://|mailto:|tel:|[^\s<>?@]{1,64}@[^\s<>?]{1,255}\?subject=)[^\s<>]*>")


def unwrap(text: str) -> str:
    """Put back the links that a filter has routed through itself."""
    return _WRAPPER.sub(_target, text)


def _target(found: re.Match[str]) -> str:
    return found["plain"] or unquote(found["quoted"] or found["dashed"].translate(_DASHED))


def bare_key(line: Line) -> str:
    """The key of a line without the targets that a text part writes behind the labels of links."""
    return key(_TARGET.sub("", line.text)) if "<" in line.text else line.key


def without_descriptions(lines: Sequence[Line], alts: Collection[str]) -> list[Line]:
    """Turn "[A blue logo]" in a text part into a bare picture, if the HTML part shows that nobody typed it.

    A pasted screenshot keeps its name, and so stands in the way of a yes that may refer to it.
    """
    known = {key(alt) for alt in alts if not SCREENSHOT.search(alt)} - {""}

    def blank(found: re.Match[str]) -> str:
        return "[cid:picture]" if key(found[1]) in known else found[0]

    result = list(lines)
    for number, line in enumerate(result if known else ()):
        if "[" in line.text:
            # Outlook's own descriptions have a blank line in them.
            span = 1 if "]" in line.text.rpartition("[")[2] else 3
            text = " ".join(other.text for other in result[number : number + span])
            if (blanked := _BRACKETED.sub(blank, text)) != text:
                rest = [Line("") for _ in result[number + 1 : number + span]]
                result[number : number + span] = [replace(line, text=blanked), *rest]
    return result
