"""Markdown as HTML, still to be sanitised. A short text can be very costly to render, so its cost is judged first."""

import re

from gateway.core.errors import ProposalError
from gateway.executors.send_email.sanitise import MOST_ATTRIBUTE_CHARS

_MARK = re.compile(r"[\n!#$%&*+\-:<=>@\[\\\]^_`{}~]")  # The parser stops at each of these to try its rules.
_MOST_MARKS = 20_000


def to_html(source: str) -> str:
    from markdown_it import MarkdownIt  # noqa: PLC0415 (library)

    source = re.sub(r"\r\n?", "\n", source)
    if len(_MARK.findall(source)) + _most_cells(source) > _MOST_MARKS:
        raise ProposalError(
            f"The mail's Markdown has more than {_MOST_MARKS} lines, marks and table cells. "
            "Attach a long document instead."
        )
    # In a mail a line break is meant as one, as in a signature.
    parser = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])
    blocks = parser.parse(source)
    # A link that is defined once is written out wherever it is used.
    values = (value for block in blocks for inline in block.children or () for value in inline.attrs.values())
    if sum(len(str(value)) for value in values) > MOST_ATTRIBUTE_CHARS:
        raise ProposalError("The mail's Markdown repeats a long link too often. Shorten the link.")
    html: str = parser.renderer.render(blocks, parser.options, {})
    return html.replace("<table>", '<table border="1" cellpadding="6" style="border-collapse:collapse">')


def _most_cells(source: str) -> int:
    """A table ends at an empty line, and its short rows are filled up with empty cells."""
    passages = (passage.split("\n") for passage in source.split("\n\n"))
    return sum(len(lines) * max(line.count("|") for line in lines) for lines in passages)
