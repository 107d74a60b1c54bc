"""Tell a message from the signature under it.

Position alone proves nothing, since people type under their names. A signature starts at the sender's name or at
"-- ", and each line of it must look like part of a visiting card. Any other line there is handed back to be read.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

from gateway.replies.mail import Sender
from gateway.replies.notices import LINK, WORD
from gateway.replies.text import PAUSE, Line, fold, words
from gateway.replies.vocabulary import OBJECTIONS, WARNINGS, Kind, Vocabulary

_DELIMITER = re.compile(r"(?:- )?--|[-_=*—–─]{2,}|—")
_PHONE = re.compile(
    r"(?<!\d)(?!\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d{2,4}(?![\d.-]))\+?\(?\d(?:[ ()./–-]{0,3}\d){6,16}"
)
# "No. 4471" and "Boston, MA 02110" hold neither a no nor an Italian but.
_CODE = re.compile(r"\b(?:[Nn][oº°]\.? ?\d{3,}|[A-Z]{2},? \d{5}\b)")
_PICTURE = re.compile(r"\[image: ([^\[\]]*)\]")
_ODD_SYMBOL = re.compile(r"[?¿!$€£%\u0370-\u1dff\u2e80-\ud7ff👎❌⛔🚫🛑✋⚠❓❗⏸⏳🤔✖✗✘🙅]|\.\.\.|…")
_MOTTO = re.compile(r"""[*_/]?["“«„][^"”»“]{12,}["”»“]|~+ .* ~+$""")
_MEANINGFUL = WARNINGS | {Kind.APPROVE, Kind.YES, Kind.FILLER, Kind.COURTESY, Kind.CLOSING}
_ABBREVIATION = re.compile(r"(?<=\b\w)\.(?=\w\b)")
_VERB_ENDING = re.compile(r"...(?:ed|ing|[ai]do|ato|iert)$", re.IGNORECASE)
_POLITE = frozenset({Kind.CLOSING, Kind.COURTESY, Kind.JOINER})


class _Shape(Enum):
    CONTACT = auto()
    """A number, an address or a link."""
    TITLE = auto()
    """A post, a company or a place, by some known word."""
    STREET = auto()
    """Capitalised words and a number."""
    NAME = auto()
    """Capitalised words, of which nothing is known."""


@dataclass
class Signed:
    message: list[Line] = field(default_factory=list)
    strays: list[Line] = field(default_factory=list)
    """Lines in or under the signature that are not part of a visiting card."""
    signature: list[Line] = field(default_factory=list)
    """All of the signature, strays included."""
    suspects: list[Line] = field(default_factory=list)
    """Lines that look like a banner or a disclaimer, but hold something that such notices do not."""

    def extend(self, other: "Signed") -> None:
        self.message += [*other.message, Line("")]
        self.strays += other.strays
        self.signature += other.signature
        self.suspects += other.suspects


def split_signature(lines: Sequence[Line], sender: Sender, vocabulary: Vocabulary) -> Signed:
    written = [number for number, line in enumerate(lines) if line.text]
    shapes = [_shape(lines[number].text, sender, vocabulary) for number in written]
    texts = [lines[number].text for number in written]
    start = next((n for n in range(len(texts)) if _opens(texts, shapes, n, sender, vocabulary)), None)
    if start is None:
        return Signed([line for line in lines if not _DELIMITER.fullmatch(line.text)])
    signed = Signed(list(lines[: written[start]]), signature=[lines[number] for number in written[start:]])
    for n in range(start, len(texts)):
        if not (n == start and shapes[n]) and not _belongs(texts, shapes, n, sender, vocabulary):
            signed.strays.append(lines[written[n]])
    return signed


def _opens(texts: list[str], shapes: list[_Shape | None], n: int, sender: Sender, vocabulary: Vocabulary) -> bool:
    if texts[n] in ("--", "- --") or _signs(texts[n], sender, vocabulary):
        return True
    said = words(texts[n])
    if n and len(said) > 2 and all(len(word) > 2 and word in sender.names for word in said[:2]):
        return True
    if not shapes[n] or vocabulary.cover(said, _POLITE | {Kind.YES, Kind.APPROVE, Kind.FILLER}) is not None:
        return False
    named = (word for word in said if len(word) > 2 and Kind.CARD_WORDS not in vocabulary.kinds(word))
    if next(named, "") in sender.names and "@" not in texts[n].split()[0]:
        return True  # "Dr. Gabriel Ferrando | Head of Marketing"
    if not n:
        return False
    # A name that the From header does not bear out needs a farewell above it or a card below it.
    farewell = _DELIMITER.fullmatch(texts[n - 1]) or _is_farewell(texts[n - 1], vocabulary)
    card = shapes[n + 1 : n + 4]
    if (
        shapes[n] is _Shape.NAME
        and len(said) > 1
        and card[:1] == [_Shape.TITLE]
        and (farewell or _Shape.CONTACT in card)
    ):
        return True
    return bool(farewell) and _may_be_name(texts[n], shapes[n], sender)


def _belongs(texts: list[str], shapes: list[_Shape | None], n: int, sender: Sender, vocabulary: Vocabulary) -> bool:
    text = texts[n]
    if _DELIMITER.fullmatch(text) or _signs(text, sender, vocabulary) or _is_farewell(text, vocabulary):
        return True
    within = bool({_Shape.CONTACT, _Shape.TITLE} & set(shapes[n + 1 : n + 3]))
    if shapes[n] is _Shape.STREET:
        return within
    # The end of a card is where a remark is added, so capitals alone do not carry a long line there.
    if _Shape.CONTACT not in shapes[n:]:
        unknown = _unknown_words(text, sender, vocabulary)
        if unknown and (_VERB_ENDING.search(unknown[-1]) or len(unknown) > (3 if within else 2)):
            return False
    if shapes[n] is not _Shape.NAME:
        return shapes[n] is not None
    # Unknown capitalised words pass within a card, as the company under a post, or as the name under a farewell.
    if within or shapes[n - 1] is _Shape.TITLE:
        return True
    above = texts[n - 1]
    if shapes[n - 1] is _Shape.CONTACT and "," in text:
        return True  # A town and its country.
    if " " not in text and " " in above and _signs(above, sender, vocabulary):
        return True  # A company under a full name.
    return bool(_DELIMITER.fullmatch(above) or _is_farewell(above, vocabulary)) and _may_be_name(
        text, shapes[n], sender
    )


def _unknown_words(text: str, sender: Sender, vocabulary: Vocabulary) -> list[str]:
    return [
        word
        for word in WORD.findall(text)
        if len(word) > 2 and word.isalpha() and fold(word) not in sender.names
        if not _kinds(word, sender, vocabulary) & {Kind.CARD_WORDS, Kind.LINK_WORDS}
    ]


def _may_be_name(text: str, shape: _Shape | None, sender: Sender) -> bool:
    return shape is _Shape.NAME and len(text.split()) <= (1 if sender.has_display_name else 3)


def _is_farewell(text: str, vocabulary: Vocabulary) -> bool:
    return bool(vocabulary.cover(words(text), _POLITE))


def _signs(text: str, sender: Sender, vocabulary: Vocabulary) -> bool:
    """Whether the line is the sender's name, whole or short, with or without a farewell."""
    said = words(text.lstrip("~"))
    if not said or len(said) > 10:
        return False
    stems = {name[:3] for name in sender.names if len(name) > 3}
    short = {word for word in said if len(word) < 8 and any(stem.startswith(word[:3]) for stem in stems)}
    names = sender.names.intersection(said) | {word for word in short if not vocabulary.kinds(word) & _MEANINGFUL}
    # Initials can spell a word: "NO" from Nora Ortiz is still a no, and "OK" from Olga Klein a yes.
    if len(said) == 1 and vocabulary.kinds(*said) & (OBJECTIONS | {Kind.YES, Kind.YES_OR_IF}):
        return False
    plain = {name for name in names if not vocabulary.kinds(name) & {Kind.NO, Kind.NEGATION, Kind.YES}}
    # A name, and not a word of the farewell that happens to be an initial too.
    return any(not match.kinds & _POLITE for match in (plain and vocabulary.cover(said, _POLITE, plain)) or ())


@lru_cache(maxsize=512)
def _shape(text: str, sender: Sender, vocabulary: Vocabulary) -> _Shape | None:
    if len(text) > 300 and not LINK.search(text):
        return None
    rest, contacts = LINK.subn(" | ", _PICTURE.sub(r"\1", text))
    rest = _ABBREVIATION.sub("", rest)
    rest, codes = _CODE.subn(" | ", rest)
    rest, phones = _PHONE.subn(" | ", rest)
    said = tuple(PAUSE if word in sender.names and len(word) > 2 else word for word in words(rest))
    if _ODD_SYMBOL.search(rest) or vocabulary.found(said) & WARNINGS:
        return None
    written = WORD.findall(rest)
    kinds = [_kinds(word, sender, vocabulary) for word in written]
    if not all(_fits(written, kinds, number, sender) for number in range(len(written))):
        return None
    known = any(Kind.CARD_WORDS in mine and len(word) > 1 for word, mine in zip(written, kinds, strict=True))
    dated = any(Kind.DATE_WORDS in mine and len(word) > 3 for word, mine in zip(written, kinds, strict=True))
    if contacts or codes or phones:
        return _Shape.CONTACT
    if known or re.search(r"\b\d{4,5},? [A-Z]\w\w", rest):  # A postcode and its town.
        return _Shape.TITLE
    if dated or not 0 < len(written) <= 6:
        return None
    return _Shape.STREET if any(char.isdigit() for char in rest) else _Shape.NAME


def _kinds(written: str, sender: Sender, vocabulary: Vocabulary) -> frozenset[str]:
    if fold(written) in sender.company:
        return frozenset({Kind.CARD_WORDS})
    return vocabulary.kinds_of(written)


def _fits(written: list[str], kinds: list[frozenset[str]], number: int, sender: Sender) -> bool:
    """Whether a word may stand on a card: sentences give themselves away by unknown words in lower case."""
    word = written[number]
    if Kind.PREPOSITION_WORDS in kinds[number] and (not number or word[0].isupper()) and len(written) > number + 1:
        return False  # "For the Sales Team" is no post, and "Check With Legal" only wears capitals.
    if Kind.CARD_WORDS in kinds[number] or len(word) == 1 or word[0].isdigit() or fold(word) in sender.names:
        return True
    if Kind.LINK_WORDS in kinds[number]:
        return True
    field_of_work = number > 1 and Kind.CARD_WORDS in kinds[0] and Kind.LINK_WORDS in kinds[number - 1]
    return not word.islower() or (field_of_work and written[0].istitle() and number == len(written) - 1)


def has_contact(line: Line) -> bool:
    return bool(LINK.search(line.text) or _PHONE.search(line.text))


def looks_like_card(line: Line, sender: Sender, vocabulary: Vocabulary) -> bool:
    return _shape(line.text, sender, vocabulary) is not None


def is_motto(line: Line) -> bool:
    return bool(_MOTTO.match(line.text))


def is_remark(line: Line, vocabulary: Vocabulary) -> bool:
    """Whether a stray line is plainly addressed to us, as a postscript or an objection is."""
    said = words(line.text)
    if vocabulary.starts(said, Kind.POSTSCRIPT):
        return True
    objects = any(match.kinds & OBJECTIONS for match in vocabulary.scan(said[:4]))
    return objects and len(said) < 20 and not is_motto(line)
