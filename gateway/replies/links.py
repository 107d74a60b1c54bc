"""Undo what mail filters and clients do to links and pictures."""

import re
from collections.abc import Callable, Collection, Sequence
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
_HIDING = re.compile(r"https://[\w.-]{1,60}\.(?:mimecast(?:protect)?|sophos)\.com/[^\s?]*\?(?:domain|d)=([\w.-]+)")
_SCHEME = re.compile(r"^(?:https?://|mailto:)?(?:www\.)?", re.IGNORECASE)
_FOOTNOTE_MARK = re.compile(r"\[\d{1,3}\]")
_FOOTNOTE = re.compile(r"(\[\d{1,3}\]):? ((?:https?|mailto|tel):[^\s<>]+)")
_MAX_FOOTNOTES = 500
_DASHED = str.maketrans("-_", "%/")
_BRACKETED = re.compile(r"\[(?:image: )?([^\[\]]{1,300})\]")
_TARGET = re.compile(r"(?:\[\d{1,3}\] )?<(?:https?://|mailto:|tel:|[^\s<>?@]{1,64}@[^\s<>?]{1,255}\?subject=)[^\s<>]*>")


def unwrap(text: str) -> str:
    """Put back the links that a filter has routed through itself."""
    return _WRAPPER.sub(_target, text)


def _target(found: re.Match[str]) -> str:
    return found["plain"] or unquote(found["quoted"] or found["dashed"].translate(_DASHED))


def destination(link: str) -> str:
    """Where a link leads, without what clients vary: the scheme, a last slash, escapes, and a prefilled mail."""
    link = unquote(unwrap(link).replace("&amp;", "&")).strip(" <>()[],;:!?\"'*_")
    link = link.partition("?")[0] if link.lower().startswith("mailto:") else link
    return _SCHEME.sub("", link).rstrip("/.").lower()


def leads_to(link: str, ours: Collection[str]) -> bool:
    """Whether a link has one of these destinations. Mimecast and Sophos hide the target, and name only its domain."""
    if found := _HIDING.match(link):
        return any(f".{other.partition('/')[0]}".endswith(f".{found[1]}") for other in ours)
    return destination(link) in ours


def inline_footnotes(lines: Sequence[Line], is_ours: Callable[[Line], bool]) -> list[Line]:
    """Roundcube and text browsers write "label [1]", and list the targets at the end. Put each behind its label."""
    notes = {n: found for n, line in enumerate(lines) if (found := _FOOTNOTE.fullmatch(line.text))}
    if not 0 < len(notes) <= _MAX_FOOTNOTES:
        return list(lines)
    targets = {found[1]: found[2] for n, found in notes.items() if not is_ours(lines[n])}
    used: set[str] = set()

    def inline(found: re.Match[str]) -> str:
        used.add(found[0])
        return f"{found[0]} <{targets[found[0]]}>" if found[0] in targets else found[0]

    result = [
        replace(line, text=_FOOTNOTE_MARK.sub(inline, line.text)) if "[" in line.text and n not in notes else line
        for n, line in enumerate(lines)
    ]
    for n in (n for n, found in notes.items() if found[1] in used and found[1] in targets):
        headed = n > 1 and lines[n - 2].key == "links" and not lines[n - 1].key
        result[n - 2 * headed : n + 1] = [Line("")] * (1 + 2 * headed)
    return result


def without_targets(text: str) -> str:
    """The text without the link targets that a text part writes behind their labels."""
    return _TARGET.sub("", text)


def bare_key(line: Line) -> str:
    return key(without_targets(line.text)) if "<" in line.text else line.key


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
