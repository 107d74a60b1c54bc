"""Tell a message from the signature under it.

Position alone proves nothing, since people type under their names. A signature starts at the sender's name, at "-- "
or at a block of contact details, and each line of it must look like part of a visiting card.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gateway.replies.contact_lines import Shape, is_phone, shape_of
from gateway.replies.mail import Sender
from gateway.replies.text import Line, words
from gateway.replies.vocabulary import OBJECTIONS, WARNINGS, Kind, Vocabulary

_DELIMITER = re.compile(r"(?:- )?--|[-_=*~—–─]{2,}|—")
_POLITE = frozenset({Kind.CLOSING, Kind.COURTESY, Kind.JOINER})
_SPOKEN = _POLITE | {Kind.YES, Kind.APPROVE, Kind.FILLER}


class Split(NamedTuple):
    message: list[Line]
    strays: list[Line]  # In or under the signature, and no part of a visiting card.
    card: list[Line]  # The visiting card, less the name and the farewell.


def split_signature(
    lines: Sequence[Line],
    sender: Sender,
    vocabulary: Vocabulary,
    *,
    strict: bool = False,
    was_seen: Callable[[str], bool] = lambda text: False,
) -> Split:
    """Split at the signature. A line that is new in a known one gets no benefit of the doubt, unless it is an address.

    A signature is known if some of it was confirmed (`strict`), or `was_seen` under an earlier yes.
    """
    written = [number for number, line in enumerate(lines) if line.text]
    block = _Block([lines[number].text for number in written], sender, vocabulary)
    start = next((n for n in range(len(written)) if block.opens(n, strict)), len(written))
    message = [line for line in lines[: [*written, len(lines)][start]] if not _DELIMITER.fullmatch(line.text)]
    rest = [n for n in range(start, len(written)) if not block.is_sign_off(n)]
    seen = {n for n in rest if was_seen(block.texts[n])}
    card = {n for n in rest if block.belongs(n, strict and n not in seen)}
    if seen:
        card = {n for n in card if n in seen or block.shapes[n] is Shape.CONTACT}
    return Split(message, *([lines[written[n]] for n in rest if (n in card) is kept] for kept in (False, True)))


class _Block:
    """Lines without the blank ones, each judged by its shape and its neighbours."""

    def __init__(self, texts: list[str], sender: Sender, vocabulary: Vocabulary) -> None:
        self.texts, self.sender, self.vocabulary = texts, sender, vocabulary
        self.shapes = [shape_of(text, sender, vocabulary) for text in texts]
        self.signs = [self._is_name(text) for text in texts]

    def opens(self, n: int, strict: bool) -> bool:
        """Whether the signature can start here."""
        if self.texts[n] in ("--", "- --") or self.signs[n] or self._starts_with_name(n):
            return True
        if not n or not self.shapes[n] or self._is_made_of(n, _SPOKEN):
            return False
        if is_phone(self.texts[n]):
            return True
        # Without the sender's name it takes a whole card. What stands above that name was typed.
        card = self.shapes[n : n + 6]
        card = card[: [*card, None].index(None)]
        named = any(self.signs[m] or self._starts_with_name(m) for m in range(n + 1, n + len(card))[:2])
        return len(card) > 2 and Shape.CONTACT in card[1:] and not named and self.belongs(n, strict)

    def is_sign_off(self, n: int) -> bool:
        return bool(self.signs[n] or _DELIMITER.fullmatch(self.texts[n]) or self._is_made_of(n, _POLITE))

    def belongs(self, n: int, strict: bool) -> bool:
        """Whether a line is part of the signature. Unknown words pass only above a known line."""
        if self.is_sign_off(n):
            return True
        if self.shapes[n] is Shape.LOOSE:
            enclosed = {Shape.CONTACT, Shape.TITLE} & set(self.shapes[n + 1 : n + 4])
            return bool(enclosed) and not strict
        return self.shapes[n] is not None

    def _starts_with_name(self, n: int) -> bool:
        """Whether line `n` opens with the sender's name, as in "Dr. Gabriel Ferrando | Head of Marketing"."""
        said = words(self.texts[n])
        if n and len(said) > 2 and all(len(word) > 2 and word in self.sender.names for word in said[:2]):
            return True
        named = (word for word in said if len(word) > 2 and Kind.CARD_WORDS not in self.vocabulary.kinds(word))
        if not self.shapes[n] or next(named, "") not in self.sender.names or "@" in self.texts[n].split()[0]:
            return False
        return not self._is_made_of(n, _SPOKEN)

    def _is_made_of(self, n: int, kinds: frozenset[Kind]) -> bool:
        return bool(self.vocabulary.cover(words(self.texts[n]), kinds))

    def _is_name(self, text: str) -> bool:
        """Whether the line is the sender's name, whole or short, with or without a farewell."""
        said, kinds = words(text.lstrip("~")), self.vocabulary.kinds
        # Initials can spell a word: "NO" from Nora Ortiz is still a no, and "OK" from Olga Klein a yes.
        if not 0 < len(said) <= 10 or (len(said) == 1 and kinds(*said) & (OBJECTIONS | {Kind.YES, Kind.YES_OR_IF})):
            return False
        if kinds(*said) & {Kind.APPROVE, Kind.YES} and len(said) > 1:  # "Looks good", from a Mr Lookman.
            return False
        stems = [name[:3] for name in self.sender.names if len(name) > 3]
        short = {word for word in said if len(word) < 8 and any(stem.startswith(word[:3]) for stem in stems)}
        names = {word for word in short if not kinds(word) & (WARNINGS | _SPOKEN)}
        names |= {word for word in self.sender.names.intersection(said) if not kinds(word) & {Kind.NO, Kind.YES}}
        names |= {word for word in said if len(word) == 1 and word.isalpha()} if names else set()  # A middle initial.
        path = self.vocabulary.cover(said, _POLITE - {Kind.JOINER}, names | {"and", "y"}) if names else None
        return any(not match.kinds & (_POLITE - {Kind.JOINER}) and said[match.start] in names for match in path or ())
