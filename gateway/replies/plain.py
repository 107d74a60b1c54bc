"""Plain text as lines."""

import re

from gateway.replies.text import Line, visible

_MARKS = re.compile(r"\s*>[>\s]*")
_OPEN_LINK = re.compile(r"<(?:https?|mailto):[^\s<>]* ?$")  # Thunderbird wraps inside a link, and leaves a space.


def plain_lines(text: str, delete_space: bool = False) -> list[Line]:
    """Split text, noting quotation marks.

    Nothing that follows depends on where a line was wrapped, so flowed text (RFC 3676) needs joining only
    under `DelSp=yes`, which may break inside a word.
    """
    rows: list[tuple[list[str], bool]] = []
    flowing = in_link = False
    for row in visible(text).splitlines():
        marks = _MARKS.match(row)
        row = row[marks.end() :] if marks else row
        in_link = in_link and bool(row) and " " not in row.rstrip().partition(">")[0]
        if not ((flowing or in_link) and rows[-1][1] == bool(marks)):
            rows.append(([], bool(marks)))
        flowing = delete_space and row.endswith(" ") and row != "-- "
        in_link = (in_link and ">" not in row) or ("<" in row and bool(_OPEN_LINK.search(row)))
        rows[-1][0].append(row.removesuffix(" ") if flowing or in_link else row)
    return [Line("".join(pieces).strip(), marked) for pieces, marked in rows]


def unmark(text: str) -> tuple[str, bool]:
    marks = _MARKS.match(text)
    return (text[marks.end() :], True) if marks else (text, False)
