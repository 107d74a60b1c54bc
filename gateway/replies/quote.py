"""Subtract our own mails from a reply, and say where everything else stood."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from gateway.core.eml import OverLimit
from gateway.replies.alignment import ANCHOR, Alignment, align, only_decoration
from gateway.replies.attribution import Attributions
from gateway.replies.mail import Sent
from gateway.replies.text import Line, key
from gateway.replies.vocabulary import Kind

_MAX_QUOTES = 6
_MAX_LINES = 400
_MAX_CHARACTERS = 20_000


class Position(Enum):
    TYPED = auto()
    """Above or below the quote."""
    BETWEEN = auto()
    """Unmarked, between marked lines of ours: an interleaved answer."""
    INSIDE = auto()
    """Within our text, and made to look like it: an edit."""
    FOREIGN = auto()
    """Quoted, but not ours. It can stand in the way of a yes, and never is one."""


@dataclass
class Block:
    place: Position
    lines: list[Line]
    context: str = ""
    """The line of ours above it."""


@dataclass
class Remainder:
    blocks: list[Block] = field(default_factory=list)
    struck: list[str] = field(default_factory=list)
    """Text of ours that came back struck out."""
    relinked: list[str] = field(default_factory=list)
    """Targets that links of ours came back with."""
    ours: bool = False
    """Whether any mail of ours is quoted."""
    whole: bool = False
    """Whether one is quoted from its first line to its last."""
    excerpt: list[Line] = field(default_factory=list)
    """The lines of ours that the person picked out, if they did not quote from the start."""
    deletion: bool = False
    forward: bool = False


def subtract(lines: Sequence[Line], attributions: Attributions) -> Remainder:
    remainder = Remainder()
    unused = list(attributions.sent)
    place = Position.TYPED
    for _ in range(min(len(unused), _MAX_QUOTES)):
        top, first = _find_quote(lines, attributions)
        quote = _pasted(lines, top, first, unused) or _best(lines, first, unused)
        if quote is None:
            break
        top, first = min(top, quote.quoted[0]), min(first, quote.quoted[0])
        _keep(remainder, attributions.without_subject(lines[:top]), place, attributions)
        gap = [line for line in lines[first : quote.quoted[0]] if not only_decoration(line, quote.mail) or not line.key]
        _keep(remainder, gap, Position.TYPED if quote.marked else Position.FOREIGN, attributions)
        _keep_inner(remainder, lines, quote)
        lines, place = _below(lines[quote.quoted[-1] + 1 :], quote)
        unused.remove(quote.mail)
    _keep(remainder, lines, place, attributions)
    kept = [line.text for block in remainder.blocks for line in block.lines if line.text]
    _check_size(len(kept), sum(map(len, kept)))
    return remainder


def _check_size(lines: int, characters: int) -> None:
    if lines > _MAX_LINES or characters > _MAX_CHARACTERS:
        raise OverLimit("too_long")


def _find_quote(lines: Sequence[Line], attributions: Attributions) -> tuple[int, int]:
    """Where the first attribution starts and ends, or else the first marked line."""
    for number, line in enumerate(lines[: 5 * _MAX_LINES]):
        if length := attributions.length(lines, number):
            # "Original Message" has a header block or an attribution of its own under it.
            below = next((n for n in range(number + length, len(lines)) if lines[n].key), None)
            if below is not None and attributions.is_rule(line, Kind.ORIGINAL_MESSAGE):
                return number, below + attributions.length(lines, below)
            return number, number + length
        if line.marked and line.key:
            return number, number
    return len(lines), len(lines)


def _best(lines: Sequence[Line], first: int, mails: Sequence[Sent]) -> Alignment | None:
    """The one rendering of one mail that is quoted from here. Mixing them would let one excuse an edit to another."""
    opening = next((number for number in range(first, len(lines)) if lines[number].key), None)
    if opening is None:
        return None
    found = []
    for mail in mails:
        for stream in mail.streams:
            quote = align(lines, opening, mail, stream)
            if quote.quoted:
                found.append(quote)
                last = not any(line.key for line in lines[quote.quoted[-1] + 1 :])
                if quote.quoted[0] == opening and quote.matched == len(stream) and not quote.added and last:
                    return quote
    return max(
        found,
        key=lambda quote: (quote.start == 0 and quote.quoted[0] == opening, quote.matched - quote.added),
        default=None,
    )


def _pasted(lines: Sequence[Line], top: int, first: int, mails: Sequence[Sent]) -> Alignment | None:
    """A quote with neither attribution nor marks, which is believed only if most of the mail is there."""
    if sum(len(line.key) for line in (*lines[:top], *lines[first:]) if not line.marked) < ANCHOR:
        return None
    openings = {stream[:ANCHOR] for mail in mails for stream in mail.streams}
    starts = [
        n for n, line in enumerate(lines[:top]) if line.key and any(o.startswith(line.key[:ANCHOR]) for o in openings)
    ]
    for start in starts[:3]:
        quote = _best(lines, start, mails)
        if quote and quote.quoted[0] == start and not (quote.marked or quote.added) and quote.most:
            return quote
    return None


def _below(lines: Sequence[Line], quote: Alignment) -> tuple[list[Line], Position]:
    """What follows a quote, and whether a yes in it can be believed."""
    kept = [line for line in lines if line.text in ("", "--") or not only_decoration(line, quote.mail)]
    # Without marks, only the end of our text shows where the quote ends and the person starts.
    sure = quote.marked or (quote.complete and not any(line.key in quote.mail.html.asides for line in kept if line.key))
    return kept, Position.TYPED if sure else Position.FOREIGN


def _keep_inner(remainder: Remainder, lines: Sequence[Line], quote: Alignment) -> None:
    remainder.ours = True
    remainder.whole |= quote.complete and not quote.start
    remainder.deletion |= quote.has_deletion
    if quote.start and not quote.most:
        remainder.excerpt += [lines[number] for number in quote.quoted[:_MAX_LINES]]
    for above, below in zip(quote.quoted, [*quote.quoted[1:], 0], strict=True):
        line = lines[above]
        if line.struck and len(remainder.struck) < _MAX_LINES and key(line.struck) not in quote.mail.html.struck:
            remainder.struck.append(line.struck.strip())
        if len(remainder.relinked) < _MAX_LINES:
            remainder.relinked += quote.mail.foreign_links(line)
        added = lines[above + 1 : below]
        if any(other.key for other in added):
            interleaved = quote.marked and not any(other.marked for other in added if other.key)
            remainder.blocks.append(Block(Position.BETWEEN if interleaved else Position.INSIDE, list(added), line.text))


def _keep(remainder: Remainder, lines: Sequence[Line], place: Position, attributions: Attributions) -> None:
    """Keep what is not an attribution. Unmarked text under one is someone's quote, unless marks show otherwise."""
    if not lines:
        return
    _check_size(sum(1 for line in lines if line.text), sum(len(line.text) for line in lines))
    block, number, introduced = None, 0, False
    while number < len(lines):
        line = lines[number]
        if length := attributions.length(lines, number):
            block, number, introduced = None, number + length, True
            continue
        remainder.forward |= attributions.is_rule(line, Kind.FORWARDED_MESSAGE)
        if line.text:
            here = Position.FOREIGN if line.marked or introduced else place
            if block is None or block.place is not here:
                remainder.blocks.append(block := Block(here, []))
        if block:
            block.lines.append(line)
        number += 1
