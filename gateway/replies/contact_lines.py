"""What one line of a signature looks like, taken alone."""

import re
from enum import Enum, auto
from functools import lru_cache

from gateway.replies.mail import Sender
from gateway.replies.text import PAUSE, fold, words
from gateway.replies.vocabulary import WARNINGS, Kind, Vocabulary

LINK = re.compile(
    r"""<?(?:https?://|mailto:|tel:|www\.)[^\s<>]+>? | <?(?<![\w.+-])[\w.+-]{1,64}@[\w-]+\.[\w.-]*\w>?
      | (?<![\w.-])(?:[a-z0-9-]{2,63}\.){0,2}[\w-]{2,63}\.(?:com|org|net|io|co|dev|ai|app|eu|example)\b
        (?:\.[a-z]{2}\b)?(?:/[^\s<>]*)?
      | (?<![\w.-])[a-z0-9-]{4,63}\.(?:ar|br|de|es|fr|it|pt|mx|cl|uy|ch|at|uk)\b(?:/[^\s<>]*)?
      | \[cid:[^\s\[\]]+\] | \[https?://[^\s\[\]]+\]""",
    re.VERBOSE,
)
WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)?")
_PHONE = re.compile(
    r"(?<!\d)(?!\d{4}-\d\d-\d\d|\d\d?[./-]\d\d?[./-]\d{2,4}(?![\d.-]))\+?\(?\d(?:[ ()./–-]{0,3}\d){6,16}"
)
# "No. 4471" and "Boston, MA 02110" hold neither a no nor an Italian but.
CODE = re.compile(r"\b(?:[Nn][oº°]\.? ?\d{3,}|[A-Z]{2},? \d{5}\b)")
# French, Italian and Portuguese companies must state their capital: the one sum of money that belongs on a card.
_CAPITAL = re.compile(
    r"\b(?:au capital(?: social)? de|cap(?:itale?|\.) soc(?:iale?|\.)):? (?:€ ?)?\d[\d .,]{2,16}(?:€|euros?)?",
    re.IGNORECASE,
)
_EXTENSION = re.compile(r"\b(?:x|ext\.?) ?-?\d{3,6}\b", re.IGNORECASE)
_LONE_PHONE = re.compile(
    rf"(?:\+\d|\(?\d{{2,4}}\)|\d{{3}}[-.]\d{{3}}[-.])[\d ()./-]{{4,20}}|{_EXTENSION.pattern}", re.IGNORECASE
)
# A footnote's number, and the target that Gmail writes behind a telephone number.
_NOISE = re.compile(r"\[\d{1,3}\](?= <)|<(?:tel:)?[%+(\d][%\dA-F()+. -]{6,60}>")
_PICTURE = re.compile(r"\[image: ([^\[\]]*)\]")
_ODD_SYMBOL = re.compile(r"[?¿!$€£%\u0370-\u1dff\u2e80-\ud7ff👎❌⛔🚫🛑✋⚠❓❗⏸⏳🤔✖✗✘🙅]|\.\.\.|…")
_ABBREVIATION = re.compile(r"(?<=\b\w)\.(?=\w\b)")
_VERB_ENDING = re.compile(r"...(?:ed|ing|[ai]do|ato|iert|ntly|lly|bly|mente)$", re.IGNORECASE)
_SET_APART = re.compile(r"[,|\d]| [-–] [A-Z]{2}$")
_TOWN = re.compile(r"\b\d{4,5},? [A-Z]\w\w|^[\w ]+, [A-Z]{2}\.?$")  # With its postcode or its state.
_SENTENCE = re.compile(r"(?:\w{5}|\d)\.$")
_SEPARATOR = re.compile(r"[,|/–·-]")
_INTRODUCED = re.compile(r"([^\W\d]{2,20}):? <?([\w.+-]{1,64})@")
# A link that is written out; the target behind a label, in angle brackets, is a signature's own business.
_DOCUMENT = re.compile(
    r"(?<![<\[])https?://[^\s<>]{0,300}?(?:docs\.google|drive\.google|sharepoint|dropbox|draft|\.(?:docx?|xlsx?|pptx?)\b)"
)


class Shape(Enum):
    CONTACT = auto()
    """A number, an address or a link."""
    TITLE = auto()
    """A post, a company or a place, by some known word."""
    LOOSE = auto()
    """A few words of which nothing is known, such as a street or a firm. It passes only within a card."""


@lru_cache(maxsize=512)
def shape_of(text: str, sender: Sender, vocabulary: Vocabulary) -> Shape | None:
    """None for a line that cannot be on a visiting card."""
    if len(text) > 300 and not LINK.search(text):
        return None
    rest, contacts = LINK.subn(" | ", _PICTURE.sub(r"\1", _NOISE.sub(" ", " ".join(text.split()))))
    rest, codes = CODE.subn(" | ", _ABBREVIATION.sub("", _CAPITAL.sub(" | ", rest)))
    rest, phones = _PHONE.subn(" | ", rest)
    rest, extensions = _EXTENSION.subn(" | ", rest)
    if _ODD_SYMBOL.search(rest) or _warns(rest, sender, vocabulary) or _points_elsewhere(text, sender, vocabulary):
        return None
    written = [(word, _kinds(word, sender, vocabulary)) for word in WORD.findall(rest)]
    if any(
        Kind.PREPOSITION_WORDS in kinds and (not n or word.istitle()) for n, (word, kinds) in enumerate(written[:-1])
    ):
        return None  # "For the Sales Team" is no post, and "Check With Legal" only wears capitals.
    strange = (word for word, kinds in written if not kinds & {Kind.CARD_WORDS, Kind.LINK_WORDS})
    unknown = [word for word in strange if len(word) > 1 and word.isalpha() and fold(word) not in sender.names]
    vouched = [len(word) > 1 and Kind.CARD_WORDS in kinds and Kind.TOPIC_WORDS not in kinds for word, kinds in written]
    is_contact = contacts or codes or phones or extensions
    if lower := sum(map(str.islower, unknown)):  # Sentences give themselves away by unknown words in lower case.
        return Shape.LOOSE if lower < 3 and any(vouched) and (is_contact or text[0].isupper()) else None
    if is_contact or not written:
        return Shape.CONTACT if is_contact else None
    if not unknown and any(Kind.CARD_WORDS in kinds for _, kinds in written):
        return Shape.TITLE
    # A post or a company has its known word first or last: "Head of Customer Delight", "Blue Harbor Studio".
    framed = vouched[0] or vouched[-1] or (any(vouched) and _SET_APART.search(text)) or _TOWN.search(rest)
    few = all(sum(word in unknown for word in WORD.findall(part)) <= 2 for part in _SEPARATOR.split(rest))
    if unknown and framed and few and not (_SENTENCE.search(rest) or _VERB_ENDING.search(unknown[-1])):
        return Shape.TITLE
    dated = any(Kind.DATE_WORDS in kinds and len(word) > 3 for word, kinds in written)
    return Shape.LOOSE if any(vouched) or (len(unknown) <= 6 and not dated) else None


def _warns(text: str, sender: Sender, vocabulary: Vocabulary) -> bool:
    said = [PAUSE if word in sender.names and len(word) > 2 else word for word in words(text)]
    for start, end, kinds in vocabulary.scan(tuple(said)):
        if Kind.CARD_PHRASE in kinds:
            said[start:end] = [PAUSE] * (end - start)
    return bool(vocabulary.found(tuple(said)) & WARNINGS)


def _points_elsewhere(text: str, sender: Sender, vocabulary: Vocabulary) -> bool:
    """Whether the line names a document, or brings in another person as "Also ana@example.com" does."""
    if _DOCUMENT.search(text):
        return True
    found = _INTRODUCED.match(text)
    if not found or not sender.names.isdisjoint(words(f"{found[1]} {found[2].replace('.', ' ')}")):
        return False
    return not _kinds(found[1], sender, vocabulary) & {Kind.CARD_WORDS, Kind.NOTICE_HEADING}


def _kinds(written: str, sender: Sender, vocabulary: Vocabulary) -> frozenset[str]:
    if fold(written) in sender.company:
        return frozenset({Kind.CARD_WORDS})
    return vocabulary.kinds_of(written)


def has_contact(text: str) -> bool:
    return bool(LINK.search(text) or _PHONE.search(text))


def is_phone(text: str) -> bool:
    """Whether the line is a number as only telephones have them, and nothing else."""
    return bool(_LONE_PHONE.fullmatch(text))
