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
_PICTURE = re.compile(r"\[image: ([^\[\]]*)\]")
_ODD_SYMBOL = re.compile(r"[?¿!$€£%\u0370-\u1dff\u2e80-\ud7ff👎❌⛔🚫🛑✋⚠❓❗⏸⏳🤔✖✗✘🙅]|\.\.\.|…")
_ABBREVIATION = re.compile(r"(?<=\b\w)\.(?=\w\b)")
_VERB_ENDING = re.compile(r"...(?:ed|ing|[ai]do|ato|iert|ntly|lly|bly|mente)$", re.IGNORECASE)
_SET_APART = re.compile(r"[,|\d]| [-–] [A-Z]{2}$")
_LIST = re.compile(r"[:\d]")
_SEPARATOR = re.compile(r"[,|/–·-]")
_SLOGAN = re.compile(r"\b(?:since|desde|depuis|seit|dal) (?:1[89]|20)\d\d\W*$", re.IGNORECASE)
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
    """Perhaps a street and its number, a slogan, or a post with a word or two unknown. It passes only within a card."""
    NAME = auto()
    """Capitalised words, of which nothing is known."""


@lru_cache(maxsize=512)
def shape_of(text: str, sender: Sender, vocabulary: Vocabulary) -> Shape | None:
    """None for a line that cannot be on a visiting card."""
    if len(text) > 300 and not LINK.search(text):
        return None
    rest, contacts = LINK.subn(" | ", _PICTURE.sub(r"\1", text))
    rest = _ABBREVIATION.sub("", _CAPITAL.sub(" | ", rest))
    rest, codes = CODE.subn(" | ", rest)
    rest, phones = _PHONE.subn(" | ", rest)
    if _ODD_SYMBOL.search(rest) or _warns(rest, sender, vocabulary) or _points_elsewhere(text, sender, vocabulary):
        return None
    if _SLOGAN.search(rest) and not contacts:
        return Shape.LOOSE
    written = WORD.findall(rest)
    kinds = [_kinds(word, sender, vocabulary) for word in written]
    if misfits := [number for number in range(len(written)) if not _fits(written, kinds, number, sender)]:
        post = written[0][0].isupper() and any(
            _vouches(mine) and len(word) > 2 for word, mine in zip(written, kinds, strict=True)
        )
        return Shape.LOOSE if post and misfits[0] and len(misfits) <= min(2, len(written) // 2) else None
    known = any(Kind.CARD_WORDS in mine and len(word) > 1 for word, mine in zip(written, kinds, strict=True))
    dated = any(Kind.DATE_WORDS in mine and len(word) > 3 for word, mine in zip(written, kinds, strict=True))
    if contacts or codes or phones:
        return Shape.CONTACT
    if known or re.search(r"\b\d{4,5},? [A-Z]\w\w", rest):  # A postcode and its town.
        return Shape.TITLE
    if dated or not 0 < len(written) <= 6:
        return None
    return Shape.LOOSE if any(char.isdigit() for char in rest) else Shape.NAME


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


def _vouches(kinds: frozenset[str]) -> bool:
    return Kind.CARD_WORDS in kinds and Kind.TOPIC_WORDS not in kinds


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


def may_be_remark(text: str, sender: Sender, vocabulary: Vocabulary, last: bool) -> bool:
    """The end of a card is where a remark is added, so there capitals alone do not carry unknown words."""
    written = [word for word in WORD.findall(text) if len(word) > 1 and word.isalpha()]
    kinds = [_kinds(word, sender, vocabulary) for word in written]
    unknown = [
        word
        for word, mine in zip(written, kinds, strict=True)
        if not mine & {Kind.CARD_WORDS, Kind.LINK_WORDS} and fold(word) not in sender.names
    ]
    if not unknown:
        return False
    # A post or a company has its known word first or last: "Head of Customer Delight", "Blue Harbor Studio".
    framed = _vouches(kinds[0]) or _vouches(kinds[-1]) or bool(_SET_APART.search(text))
    if last and not framed and any(Kind.TOPIC_WORDS in mine for mine in kinds):
        return True  # "Bigger Logo", "Copy Legal".
    # An address or a list of directors has many unknown words, but few between two commas.
    parts = _SEPARATOR.split(text) if _vouches(kinds[0]) and _LIST.search(text) else [text]
    most = max(sum(word in unknown for word in WORD.findall(part)) for part in parts)
    return bool(_VERB_ENDING.search(unknown[-1])) or most > (3 if not last else 2 if framed else 1)


def has_contact(text: str) -> bool:
    return bool(LINK.search(text) or _PHONE.search(text))
