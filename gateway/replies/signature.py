"""Tell a message from the signature under it.

Position alone proves nothing, since people type under their names. A signature starts at the sender's name or at
"-- ", and each line of it must look like part of a visiting card. Any other line there is handed back to be read.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gateway.replies.contact_lines import Shape, may_be_remark, shape_of
from gateway.replies.mail import Sender
from gateway.replies.text import Line, words
from gateway.replies.vocabulary import OBJECTIONS, WARNINGS, Kind, Vocabulary

_DELIMITER = re.compile(r"(?:- )?--|[-_=*—–─]{2,}|—")
_MOTTO = re.compile(r"""[*_/]?["“«„][^"”»“]{12,}["”»“]|~+ .* ~+$""")
_POLITE = frozenset({Kind.CLOSING, Kind.COURTESY, Kind.JOINER})
_SPOKEN = _POLITE | {Kind.YES, Kind.APPROVE, Kind.FILLER}


@dataclass
class Signed:
    message: list[Line] = field(default_factory=list)
    strays: list[Line] = field(default_factory=list)
    """Lines in or under the signature that are not part of a visiting card."""
    signature: list[Line] = field(default_factory=list)
    """All of the signature, strays included."""
    embedded: list[Line] = field(default_factory=list)
    """The strays that are set like the rest of a full signature, and so are more likely slogans than remarks."""
    suspects: list[Line] = field(default_factory=list)
    """Lines that look like a banner or a disclaimer, but hold something that such notices do not."""

    def extend(self, other: "Signed") -> None:
        self.message += [*other.message, Line("")]
        self.strays += other.strays
        self.signature += other.signature
        self.embedded += other.embedded
        self.suspects += other.suspects


def split_signature(lines: Sequence[Line], sender: Sender, vocabulary: Vocabulary) -> Signed:
    written = [number for number, line in enumerate(lines) if line.text]
    block = _Block([lines[number].text for number in written], sender, vocabulary)
    start = next((n for n in range(len(written)) if block.opens(n)), None)
    if start is None:
        return Signed([line for line in lines if not _DELIMITER.fullmatch(line.text)])
    strays = [n for n in range(start, len(written)) if not (n == start and block.shapes[n]) and not block.belongs(n)]
    return Signed(
        message=list(lines[: written[start]]),
        strays=[lines[written[n]] for n in strays],
        signature=[lines[number] for number in written[start:]],
        embedded=[lines[written[n]] for n in strays if block.embeds(start, n, written[n] - written[n - 1] == 1)],
    )


class _Block:
    """Lines without the blank ones, each judged by its shape and its neighbours."""

    def __init__(self, texts: list[str], sender: Sender, vocabulary: Vocabulary) -> None:
        self.texts, self.sender, self.vocabulary = texts, sender, vocabulary
        self.shapes = [shape_of(text, sender, vocabulary) for text in texts]
        self.signs = [self._is_name(text) for text in texts]

    def opens(self, n: int) -> bool:
        """Whether the signature can start here."""
        if self.texts[n] in ("--", "- --") or self.signs[n] or self._starts_with_name(n):
            return True
        if not n or self.shapes[n] is not Shape.NAME or self._is_made_of(n, _SPOKEN):
            return False
        # A name that the From header does not bear out needs a farewell above it or a card below it.
        card = self.shapes[n + 1 : n + 4]
        heads_card = " " in self.texts[n] and card[:1] == [Shape.TITLE] and not self._starts_with_name(n + 1)
        return self._follows_farewell(n) or (heads_card and (Shape.CONTACT in card or self._is_farewell(n - 1)))

    def belongs(self, n: int) -> bool:
        """Whether a line below the start is part of the signature."""
        text, shape = self.texts[n], self.shapes[n]
        if self.signs[n] or self._is_farewell(n):
            return True
        within = bool({Shape.CONTACT, Shape.TITLE} & set(self.shapes[n + 1 : n + 3]))
        if shape is None or shape is Shape.LOOSE:
            return shape is not None and within
        if Shape.CONTACT not in self.shapes[n:] and may_be_remark(text, self.sender, self.vocabulary, last=not within):
            return False
        if shape is not Shape.NAME or within or self._follows_farewell(n):
            return True
        town = self.shapes[n - 1] is Shape.CONTACT and "," in text
        company = self.shapes[n - 1] is Shape.TITLE
        return town or company

    def embeds(self, start: int, n: int, adjoins: bool) -> bool:
        """Whether a line is under "-- " or a full name, and either adjoins the line above or has contacts below."""
        text = self.texts[n]
        full = any(map(is_full, self.texts[start:n]))
        if not full or text[0].islower() or self.vocabulary.starts(words(text), Kind.POSTSCRIPT):
            return False
        return adjoins or Shape.CONTACT in self.shapes[n:]

    def _starts_with_name(self, n: int) -> bool:
        """As in "Dr. Gabriel Ferrando | Head of Marketing"."""
        said = words(self.texts[n])
        if n and len(said) > 2 and all(len(word) > 2 and word in self.sender.names for word in said[:2]):
            return True
        named = (word for word in said if len(word) > 2 and Kind.CARD_WORDS not in self.vocabulary.kinds(word))
        if not self.shapes[n] or next(named, "") not in self.sender.names or "@" in self.texts[n].split()[0]:
            return False
        return not self._is_made_of(n, _SPOKEN)

    def _follows_farewell(self, n: int) -> bool:
        """Whether the line is short enough for a nickname, and stands where one does."""
        if any(self.signs[n + 1 : n + 2]) and self.texts[n][:3].lower() not in self.texts[n + 1].lower():
            return False  # The name is still to come: "Thanks, / Grudgingly / Ana".
        return self._is_farewell(n - 1) and len(self.texts[n].split()) <= (1 if self.sender.has_display_name else 3)

    def _is_farewell(self, n: int) -> bool:
        return bool(_DELIMITER.fullmatch(self.texts[n])) or self._is_made_of(n, _POLITE)

    def _is_made_of(self, n: int, kinds: frozenset[Kind]) -> bool:
        return bool(self.vocabulary.cover(words(self.texts[n]), kinds))

    def _is_name(self, text: str) -> bool:
        """Whether the line is the sender's name, whole or short, with or without a farewell."""
        said, kinds = words(text.lstrip("~")), self.vocabulary.kinds
        # Initials can spell a word: "NO" from Nora Ortiz is still a no, and "OK" from Olga Klein a yes.
        if not 0 < len(said) <= 10 or (len(said) == 1 and kinds(*said) & (OBJECTIONS | {Kind.YES, Kind.YES_OR_IF})):
            return False
        stems = [name[:3] for name in self.sender.names if len(name) > 3]
        short = {word for word in said if len(word) < 8 and any(stem.startswith(word[:3]) for stem in stems)}
        names = {word for word in short if not kinds(word) & (WARNINGS | _SPOKEN)}
        names |= {word for word in self.sender.names.intersection(said) if not kinds(word) & {Kind.NO, Kind.YES}}
        path = self.vocabulary.cover(said, _POLITE, names) if names else None
        return any(not match.kinds & _POLITE for match in path or ())


def is_full(opening: str) -> bool:
    """Whether a signature that opens so is one that a client adds: people sign by hand with one word."""
    return " " in opening or bool(_DELIMITER.fullmatch(opening))


def is_motto(line: Line) -> bool:
    return bool(_MOTTO.match(line.text))


def is_remark(line: Line, vocabulary: Vocabulary) -> bool:
    """Whether a stray line is plainly addressed to us, as a postscript or an objection is."""
    said = words(line.text)
    if vocabulary.starts(said, Kind.POSTSCRIPT):
        return True
    objects = any(match.kinds & OBJECTIONS for match in vocabulary.scan(said[:4]))
    return objects and len(said) < 20 and not is_motto(line)
