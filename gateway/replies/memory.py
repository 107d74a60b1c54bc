"""Subtract what a person has confirmed that their mail system adds: a signature, a footer, a tag, an attribution.

SECURITY: a remembered line is subtracted only in the place where it was confirmed, and only as a whole. It is never
a yes, and a bare "no" or "wait" is never subtracted, whoever confirmed it. A longer refusal, which a disclaimer may
end in, is subtracted only under another remembered line.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

from gateway.core.additions import Addition, MailReading, Where
from gateway.core.verdict import Verdict
from gateway.replies.links import without_targets
from gateway.replies.meaning import read_words
from gateway.replies.text import Line, key, words
from gateway.replies.vocabulary import OBJECTIONS, WARNINGS, Kind, Vocabulary

# What differs from mail to mail: a link's query, ids and dates. An id or a date leaves a mark, so none can be added.
_MARK = " 0 "
_QUERY = re.compile(r"(?<=[\w/])\?\w{1,99}=\S*")
_SERIAL = re.compile(r"\b(?=[a-z]{0,99}\d)[a-z\d]{6,}\b", re.IGNORECASE)
_NUMBER = re.compile(r"\d[\d.,]*")
_TIME = re.compile(r"\d[:.h]\d\d")
_DATE = re.compile(r"(?<![\d.-])(?:\d{4}|\d\d?)([/.-])\d\d?\1(?:\d{4}|\d\d?)(?![.-]?\d)")
_YEARS = range(1400, 2600)  # From the Persian calendar's to the Thai.
_LABEL = re.compile(r"[^\d:]{0,30}:|")
_SPACE = re.compile(r"[\s,;()<>\[\]]+")
_MOST_PIECES = 100


class KnownAdditions:
    def __init__(self, known: Iterable[Addition], vocabulary: Vocabulary) -> None:
        self.used: dict[Addition, None] = {}
        self.unknown: list[Addition] = []
        """What the last rendering with any such lines could not account for."""
        self.card: dict[Addition, None] = {}
        self.strays: set[str] = set()
        self._vocabulary = vocabulary
        self._known: dict[Where, dict[str, Addition]] = {where: {} for where in Where}
        for addition in sorted(known, key=lambda addition: -len(addition.text)):
            if addition.text and not _is_stop(addition.text, vocabulary):
                self._known[addition.where][self._fingerprint(addition.text, addition.where)] = addition

    def knows(self, text: str, where: Where) -> bool:
        return not self.subtract([Line(text)], where)[0].text

    def has_seen(self, text: str, *, relies: bool = False) -> bool:
        """Whether an earlier visiting card had this line. With `relies`, the reading cannot be repeated without it."""
        line = self._known[Where.CARD].get(self._fingerprint(text, Where.CARD))
        if line and relies:
            self.used[line] = None
        return line is not None

    def note_signature(self, card: Iterable[Line], strays: Iterable[Line]) -> None:
        self.card |= {Addition(Where.CARD, line.text): None for line in card if not self.has_seen(line.text)}
        self.strays |= {line.text for line in strays}

    def subtract(self, lines: Sequence[Line], where: Where) -> list[Line]:
        """The lines, with blank ones for those that are known. They may have been wrapped otherwise this time."""
        result, known = list(lines), self._known[where]
        prints = [self._fingerprint(line.text, where) for line in lines] if known else []
        text, starts = "".join(prints), [0, *accumulate(map(len, prints))]
        for number, mine in enumerate(prints):
            at, used = starts[number], list[Addition]()
            continues = number and lines[number - 1].text and not result[number - 1].text
            if mine in known and not continues and _refuses(lines[number].text, self._vocabulary):
                continue
            while mine and result[number].text and len(used) < _MOST_PIECES:
                piece = mine if mine in known and not used else next((k for k in known if text.startswith(k, at)), "")
                if not piece:
                    break
                at, used = at + len(piece), [*used, known[piece]]
                if at in starts:
                    end = starts.index(at)
                    result[number:end] = [Line("")] * (end - number)
                    self.used |= dict.fromkeys(used)
        return result

    def _fingerprint(self, text: str, where: Where) -> str:
        if where is Where.ATTACHED:
            return text
        if where is Where.SUBJECT:
            steady = _NUMBER.sub(_MARK, text)
        else:
            steady = _SERIAL.sub(_MARK, _QUERY.sub(" ", without_targets(text)))
        if _is_stamped(steady) and (label := _LABEL.match(steady)):
            steady = label[0] + self._without_date(steady[label.end() :])
        return key(steady) if any(map(str.isalpha, steady)) else key(text) or text

    def _without_date(self, text: str) -> str:
        """The text with a mark for its date. In an unknown language, day and month are the words beside the numbers."""
        said = [word for word in _SPACE.split(text) if words(word)]
        numbered = [number for number, word in enumerate(said) if _NUMBER.search(word)]
        near = {number + step for number in numbered for step in (-1, 0, 1)}
        for number, word in enumerate(said):
            kinds = self._vocabulary.found(words(word))
            if (number in near and not kinds & OBJECTIONS) or kinds & {Kind.DATE_WORDS, Kind.ATTRIBUTION_WORDS}:
                said[number] = _MARK if [number] == numbered[:1] else ""
        return " ".join(said)


def shown_to_be_added(
    asked: MailReading, confirming: MailReading, known: Iterable[Addition], vocabulary: Vocabulary
) -> list[Addition]:
    """Which of the lines that a person has confirmed may be remembered. A tap alone may be a habit.

    The button writes a new mail of one word, so a line that comes with that too is the mail system's. Some lines come
    only with replies. Those must hold no objection, and stand where a program puts them: in the subject, in the quote,
    or under the name of someone who has no other signature.
    """
    has_signature = any(line.where in (Where.BELOW, Where.CARD) for line in known)

    def is_added(line: Addition) -> bool:
        is_placed = line.where in (Where.SUBJECT, Where.QUOTE) or (line in asked.signed and not has_signature)
        is_programs = line.where is Where.ATTACHED or (line.where is Where.QUOTE and _is_stamped(line.text))
        return line in confirming.ignored or is_programs or (is_placed and not may_object(line.text, vocabulary))

    return list(filter(is_added, asked.unknown))


def may_object(text: str, vocabulary: Vocabulary) -> bool:
    """Whether the line has a word with which people refuse, put off, or set a condition."""
    return "?" in _QUERY.sub(" ", text) or bool(vocabulary.found(words(text)) & (WARNINGS - {Kind.DOUBT}))


def _is_stamped(text: str) -> bool:
    """Whether the line has a date as programs write it. Office hours and "Monday at 10:00" are a person's words."""
    has_year = any(int(number) in _YEARS for number in re.findall(r"(?<!\d)\d{4}(?!\d)", text))
    return bool(_DATE.search(text) or (_TIME.search(text) and (has_year or text.endswith(":"))))


def _refuses(text: str, vocabulary: Vocabulary) -> bool:
    """Whether the line is a refusal and nothing else, which "No. 5 High Street" is not."""
    path = vocabulary.cover(words(text), {Kind.NO, Kind.COURTESY, Kind.FILLER, Kind.JOINER})
    return any(Kind.NO in match.kinds for match in path or ())


def _is_stop(text: str, vocabulary: Vocabulary) -> bool:
    """Whether the line says no, or wait, and little else."""
    if len(text) > 40 or len(words(text)) > 3:
        return False
    reading = read_words(text, vocabulary)
    return reading.verdict is Verdict.REJECT or reading.reason == "deferral"
