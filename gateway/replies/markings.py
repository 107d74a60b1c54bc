"""Recognise the classification that a company stamps on its mail, such as "Internal Use Only".

The same words typed after a yes would restrict it, so a marking needs a heading, or a place where stamps stand.
"""

from collections.abc import Sequence
from itertools import takewhile

from gateway.replies.mail import Sender
from gateway.replies.signature import is_full, split_signature
from gateway.replies.text import Line, words
from gateway.replies.vocabulary import Kind, Vocabulary

_KINDS = frozenset({Kind.MARKING, Kind.MARKING_HEADING})
_MAX_LENGTH = 80


def without_markings(lines: list[Line], sender: Sender, vocabulary: Vocabulary) -> tuple[list[Line], list[Line]]:
    """The lines, with a blank one in the place of each marking; and apart, the markings that may have been typed."""
    found = {number: kinds for number, line in enumerate(lines) if (kinds := _kinds(line.text, sender, vocabulary))}
    if not found:
        return lines, []
    kept = [Line("") if number in found else line for number, line in enumerate(lines)]
    stamped = _places_of_stamps(kept, sender, vocabulary)
    stamped.update(number for number, kinds in found.items() if Kind.MARKING_HEADING in kinds)
    return kept, [lines[number] for number in found if number not in stamped or _is_sentence(lines[number].text)]


def _kinds(text: str, sender: Sender, vocabulary: Vocabulary) -> set[str]:
    """Empty unless the whole line is a marking."""
    if not 0 < len(text) <= _MAX_LENGTH:
        return set()
    company = vocabulary.without_warnings(sender.company)
    kinds = {kind for match in vocabulary.cover(words(text), _KINDS, company) or () for kind in match.kinds}
    return kinds if Kind.MARKING in kinds else set()


def _places_of_stamps(lines: Sequence[Line], sender: Sender, vocabulary: Vocabulary) -> set[int]:
    """Above all the text, and from a full signature down."""
    places = set(range(len(list(takewhile(lambda line: not line.text, lines)))))
    signed = split_signature(lines, sender, vocabulary)
    if any(is_full(line.text) for line in signed.signature):
        places.update(range(len(signed.message), len(lines)))
    return places


def _is_sentence(text: str) -> bool:
    return text[0].islower() or text.endswith((".", "!"))
