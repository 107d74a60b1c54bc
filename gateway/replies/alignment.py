"""Lay the lines of a reply over the text that we sent.

Our text is one stream of characters without spaces or markup, so that no rewrapping matters. Each character is used
at most once, in order. A line that the person adds to a whole quote is therefore always left over, even when the
agent has put the same words in the payload.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.replies.links import unwrap
from gateway.replies.mail import Sent
from gateway.replies.text import Line, key

ANCHOR = 24
"""How many characters of unmarked text must be ours before it is taken for a quote."""
_SHORTEST = 8  # For marked text. Anything shorter, such as "no", is found in any mail.
_MAX_SEARCHES = 100  # Each search reads the whole stream; the cap keeps the total linear.

# What clients add when they turn HTML into text: link targets, picture names and list markers.
_DECORATION = re.compile(
    r"""( <(?:https?|mailto|tel|cid):[^\s<>]*> | <mailto:[^\s<>?]*\?subject=[^<>]*> | \[[^\[\]]{1,2000}\]
        | <[^\s<>?@]{1,64}@[^\s<>?]{1,255}\?subject=[^\s<>]*>  # Gmail drops the "mailto:".
        | (?:https?://|mailto:)[^\s<>\[\]()]+ | ^(?:\d{1,3}[.)]|[a-z][.)]|o)(?=\s) )""",
    re.VERBOSE,
)
_ALWAYS_ADDED = re.compile(r"<.*|\[(?:cid:\S+|image|\d{1,2}|snip)\]|\w{1,3}[.)]?", re.IGNORECASE)


@dataclass
class Alignment:
    mail: Sent
    stream: str
    quoted: list[int] = field(default_factory=list)
    """The numbers of the lines that are ours."""
    marked: bool = False
    start: int = 0
    end: int = 0
    """Where in the stream the quote starts and ends."""
    skipped: int = 0
    """How much of the stream is missing between the two."""
    added: int = 0
    """How much that is not ours stands between the two."""

    @property
    def matched(self) -> int:
        return self.end - self.start - self.skipped

    @property
    def complete(self) -> bool:
        return self.end == len(self.stream)

    @property
    def most(self) -> bool:
        return self.matched > 0.6 * len(self.stream)

    @property
    def has_deletion(self) -> bool:
        """Whether text was taken out as an edit would take it, and not as trimming a quote would."""
        if not self.marked:
            return bool(self.skipped or (self.start and not self.most))
        return bool(self.skipped) and (self.most or (self.complete and not self.start))


def align(lines: Sequence[Line], first: int, mail: Sent, stream: str) -> Alignment:
    result = Alignment(mail, stream)
    searches = pending = 0
    for number in range(first, len(lines)):
        line = lines[number]
        if not line.key:
            continue
        start, end = result.end, None
        if result.quoted and (line.marked or not result.marked or _is_spill(lines, number, result)):
            end = _follow(line, mail, stream, start)
        if end is None and (line.marked or not result.marked) and searches < _MAX_SEARCHES:
            searches += 1
            start = _search(lines, number, stream, start)
            end = _follow(line, mail, stream, start) if start >= 0 else None
        if end is None:
            pending += len(line.key)
            continue
        if result.quoted:
            result.skipped += start - result.end
            result.added += pending
        else:
            result.start, result.marked = start, line.marked
        result.quoted.append(number)
        result.end, pending = end, 0
        if result.complete:
            break
    return result


def _is_spill(lines: Sequence[Line], number: int, so_far: Alignment) -> bool:
    """Whether an unmarked line is the tail of a quoted one that was wrapped again on its way."""
    return so_far.quoted[-1] == number - 1 and number + 1 < len(lines) and lines[number + 1].marked


def _follow(line: Line, mail: Sent, stream: str, at: int) -> int | None:
    """Where the line ends in the stream, if it is what stands at `at`."""
    if stream.startswith(line.key, at):
        return at + len(line.key)
    for number, piece in enumerate(_DECORATION.split(unwrap(line.text))):
        if stream.startswith(wanted := key(piece), at):
            at += len(wanted)
        elif not (number % 2 and is_decoration(piece, mail)):
            return None
    return at


def is_decoration(text: str, mail: Sent) -> bool:
    return bool(_ALWAYS_ADDED.fullmatch(text)) or key(text.removeprefix("[image:")) in mail.html.asides


def only_decoration(line: Line, mail: Sent) -> bool:
    pieces = _DECORATION.split(line.text)
    decorations = all(is_decoration(piece, mail) for piece in pieces[1::2])
    return decorations and not key("".join(pieces[::2])) and not mail.foreign_links(line)


def _search(lines: Sequence[Line], number: int, stream: str, at: int) -> int:
    """Find a line further on. A short one is looked for together with those that follow it."""
    line = lines[number]
    run = [other for other in lines[number : number + 20] if other.marked == line.marked]
    for keys in ((other.key for other in run), (key(_DECORATION.sub("", other.text)) for other in run)):
        probe = next(keys)
        while 0 < len(probe) < ANCHOR and (more := next(keys, None)) is not None:
            probe += more
        if len(probe) >= min(ANCHOR, len(stream)) and (found := stream.find(probe, at)) >= 0:
            return found
    return stream.find(line.key, at) if line.marked and len(line.key) >= _SHORTEST else -1
