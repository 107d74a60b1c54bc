"""What a reply to a numbered list chooses: "approve 1 and 3, reject 2", or "todos".

As with any yes, every word must be accounted for. One that is not makes the whole reply unclear, since "except" or
"tomorrow" may be about any of the numbers.
"""

import re
import tomllib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, takewhile
from pathlib import Path

from gateway.core.additions import Addition, MailReading
from gateway.core.headers import Headers
from gateway.core.verdict import Reading, Verdict
from gateway.replies.mail import sender
from gateway.replies.meaning import read_words
from gateway.replies.orders import within_list
from gateway.replies.reader import read_reply, read_text
from gateway.replies.text import PAUSE, Words, words
from gateway.replies.vocabulary import Kind, Vocabulary

NOT_NAMED = "not_named"

_UNNAMED = Reading(Verdict.UNCLEAR, NOT_NAMED)
_MOST_CHARS = 1000
_MOST_LINES = 40
_NUMBER = re.compile(r"[1-9][0-9]?")
_NEXT_ROW = re.compile(r"(?<=[^\W\d])[ \t]*\n(?=(?:el |la |#)?[1-9][0-9]?\b)", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"(?m)^([1-9][0-9]?)[.)](?= +[^\W\d])")
_RANGE = re.compile(r"(?<![\w.–-])([1-9][0-9]?)[-–]([1-9][0-9]?)(?![\w–-])")
# "1.5", "9:30", "1/2" and "-2" are no lists of numbers, and "(2)" or "~2~" may be set apart for a reason.
_SIGN_AT_NUMBER = re.compile(r"\d[^\w\s,;&+]+\d|\d\s*[:/|]\s*\d|[-–—(\[/|!]\s*\d")


@dataclass(frozen=True)
class Choices:
    approve: frozenset[int] = frozenset()
    reject: frozenset[int] = frozenset()
    otherwise: Reading = _UNNAMED  # How it reads for an item that it does not name.

    @property
    def named(self) -> frozenset[int]:
        return self.approve | self.reject

    def concerns(self, number: int) -> bool:
        """Whether the reply may be about this item. A reply that names no numbers may be about any."""
        return number in self.named or not self.named

    def reading(self, number: int) -> Reading:
        """The reading for one item. A yes with the reason NOT_NAMED names no item, and must be refused."""
        if number not in self.named:
            return self.otherwise
        verdict, reason = (Verdict.APPROVE, "yes") if number in self.approve else (Verdict.REJECT, "no")
        return replace(self.otherwise, verdict=verdict, reason=reason)


def read_choices(text: str, count: int, vocabulary: Vocabulary, names: Collection[str] = ()) -> Choices:
    """Read a person's own words about a list of `count` items. `names` are the writer's. It never raises."""
    if len(text) > _MOST_CHARS:
        return Choices(otherwise=read_text(text, vocabulary).unclear("too_long"))
    whole = read_text(text, vocabulary)
    if not (groups := _groups(text, count, vocabulary, names)):
        return _without_numbers(whole, count)
    approve, reject = (
        frozenset(number for verdict, numbers in groups if verdict is wanted for number in numbers)
        for wanted in (Verdict.APPROVE, Verdict.REJECT)
    )
    if approve & reject or max(approve | reject) > count:
        return Choices(otherwise=whole.unclear("mixed" if approve & reject else "no_such_item"))
    return Choices(approve, reject, within_list(whole, vocabulary).unclear(NOT_NAMED))


def read_mailed_choices(
    raw: bytes,
    sent: Sequence[bytes],
    count: int,
    vocabulary_with: Callable[[Sequence[str]], Vocabulary],
    known: Sequence[Addition] = (),
) -> Choices:
    """Read a mail's choices, in two goes: to find the lines that choose, and then with those as phrases for yes.

    So all that keeps a mail from being a yes, such as a forward, an edited quote or a postscript, holds here too.
    """
    vocabulary, names = vocabulary_with(()), sender(Headers(raw).text("from")).names
    first = read_reply(raw, sent, vocabulary, known)
    typed = first.words.splitlines()[:_MOST_LINES] if first.verdict is not Verdict.AUTOMATIC else []
    lines = [line for line in typed if len(line) <= _MOST_CHARS and _groups(line, count, vocabulary, names)]
    if not lines:
        return _without_numbers(first, count)
    phrases = [" ".join(clause) for line in lines for pause, clause in groupby(words(line), PAUSE.__eq__) if not pause]
    second = read_reply(raw, sent, vocabulary_with(phrases), known)
    if second.verdict is not Verdict.APPROVE:
        return Choices(otherwise=first.unclear(second.reason))
    whole, alone = (read_choices(text, count, vocabulary, names) for text in (second.words, "\n\n".join(lines)))
    if not whole.named or (whole.approve, whole.reject) != (alone.approve, alone.reject):
        reason = whole.otherwise.reason if whole.otherwise.reason == "no_such_item" else "mixed"
        return Choices(otherwise=first.unclear(reason))
    otherwise = MailReading(Verdict.UNCLEAR, NOT_NAMED, second.words, whole.otherwise.stop, ignored=second.ignored)
    return replace(whole, otherwise=otherwise)


def _without_numbers(reading: Reading, count: int) -> Choices:
    """The choices of a reply with no numbers. A plain yes or no decides a list of one, and no longer list."""
    if reading.verdict is Verdict.APPROVE:
        unnamed = replace(reading, reason=NOT_NAMED)
        return Choices(approve=frozenset({1}), otherwise=reading) if count == 1 else Choices(otherwise=unnamed)
    if reading.verdict is Verdict.REJECT and count == 1 and not re.search(r"\d", reading.words):
        return Choices(reject=frozenset({1}), otherwise=reading)
    is_decided = reading.verdict in (Verdict.REJECT, Verdict.CHANGES)
    return Choices(otherwise=reading.unclear("which_item") if is_decided else reading)


def _groups(text: str, count: int, vocabulary: Vocabulary, names: Collection[str]) -> list[tuple[Verdict, set[int]]]:
    """Each verb with its numbers. Nothing, unless that is all that the text says."""
    text = _RANGE.sub(_spelt_out, text)
    if _SIGN_AT_NUMBER.search(text):
        return []
    text = _NEXT_ROW.sub(", ", _ROW_NUMBER.sub(r"\1", text))
    said = words(text.replace(":", " ").replace("+", " + ").replace("\n\n", " , "))
    if vocabulary.found(said) & {Kind.TIME, Kind.DEFERRAL} or _counts(said):
        return []
    *leads, tail = _split(said)
    pairs = list(zip(leads[::2], leads[1::2], strict=True))
    if pairs and not pairs[0][0] and _NUMBER.fullmatch(pairs[0][1][0]):
        return _verbs_after([targets for _, targets in pairs], [*leads[2::2], tail], vocabulary, names)
    if len(pairs) == 1 and not pairs[0][0] and pairs[0][1][0] in _words()["all"]:
        targets = pairs[0][1]
        if _is_thanks(targets[0], tail, vocabulary, names):
            return [(Verdict.APPROVE, set(range(1, count + 1)))] if len(targets) == 1 else []
        pairs, tail = [(tail, targets)], ()  # "Todos ok".
    groups = []
    for place, (lead, targets) in enumerate(pairs):
        numbers = {int(word) for word in targets if _NUMBER.fullmatch(word)}
        # After a pause, the verb may belong to the number before it: "approve 1, 2 rejected, 3".
        verdict = None if place and lead[-1:] == (PAUSE,) else _verb(lead, vocabulary, of_all=not numbers)
        if verdict is None or (len(targets) > 1 and not all(map(_NUMBER.fullmatch, targets))):
            return []
        groups.append((verdict, numbers or set(range(1, count + 1))))
    return groups if _is_pleasant(tail, vocabulary, names) else []


def _verbs_after(
    targets: Sequence[Words], verbs: Sequence[Words], vocabulary: Vocabulary, names: Collection[str]
) -> list[tuple[Verdict, set[int]]]:
    """Read numbers before verbs: "el 1 sí, el 2 no". A pause must end each verb but the last, unlike "1 si 2 ok"."""
    groups = []
    for place, (numbers, verb) in enumerate(zip(targets, verbs, strict=True), 1):
        is_last = place == len(verbs)
        if not is_last and (PAUSE not in verb[-2:] or PAUSE in verb[:1]):
            return []
        clause = tuple(takewhile(PAUSE.__ne__, verb))
        rest = tuple(word for word in verb[len(clause) :] if is_last or word not in _words()["and"])
        is_denied = Kind.NEGATION in vocabulary.found(clause)
        verdict = _particle(clause) or (None if is_denied else _verb(clause, vocabulary, of_all=False))
        if len(verbs) == 1 and not verdict:
            verdict, rest = _verb(verb, vocabulary, of_all=False), ()  # "1, 3, ok".
        if not (verdict and all(map(_NUMBER.fullmatch, numbers)) and _is_pleasant(rest, vocabulary, names)):
            return []
        groups.append((verdict, set(map(int, numbers))))
    return groups


def _particle(said: Words) -> Verdict | None:
    """The verdict of a bare yes or no. The caller has ruled out that "si" is "if", or that "no" is "number"."""
    is_one = len(said) == 1
    return Verdict.APPROVE if is_one and said[0] in _words()["yes"] else Verdict.REJECT if said == ("no",) else None


def _counts(said: Words) -> bool:
    """Whether a number may say how many, as in "los 3", and not which."""
    following = (said[at + 1 : at + 4] for at, word in enumerate(said) if word in _words()["plural"])
    return any(rest and _NUMBER.fullmatch(rest[0]) and not any(map(_NUMBER.fullmatch, rest[1:])) for rest in following)


def _spelt_out(span: re.Match[str]) -> str:
    return ",".join(map(str, range(int(span[1]), int(span[2]) + 1))) or span[0]


def _split(said: Words) -> list[Words]:
    """Other words and targets by turns, beginning and ending with the former. What only joins targets is dropped."""
    table = _words()
    parts: list[Words] = []
    other: list[str] = []
    for word in said:
        if not (_NUMBER.fullmatch(word) or word in table["all"] | table["everything"]):
            other.append(word)
            continue
        while other and other[-1] in table["article"]:
            other.pop()
        if parts and set(other) <= {PAUSE, *table["and"]}:
            parts[-1] += (word,)
        else:
            parts += [tuple(other), (word,)]
        other = []
    return [*parts, tuple(other)]


def _verb(lead: Words, vocabulary: Vocabulary, *, of_all: bool) -> Verdict | None:
    """The verdict of the words before the numbers. The verb must stand last, or "ok, thanks all" would approve all."""
    while lead and lead[0] in (PAUSE, *_words()["and"]):
        lead = lead[1:]
    lead = lead[:-1] if lead[-1:] == (PAUSE,) else lead
    if len(lead) == 2 and lead[1] in _words()["to_all" if of_all else "to_one"]:  # "Sí a todos", "no al 2".
        return _particle(lead[:1])
    last = {kind for match in vocabulary.scan(lead) if match.end == len(lead) for kind in match.kinds}
    reading = read_words(" ".join(lead), vocabulary)
    if reading.verdict is Verdict.APPROVE and last & {Kind.APPROVE, Kind.YES} and Kind.YES_OR_IF not in last:
        return Verdict.APPROVE
    # "No 2" may be "number 2", "no todos" is "not all", and "don't reject" is two noes.
    noes = sum(Kind.NO in match.kinds for match in vocabulary.cover(lead, {Kind.NO, Kind.COURTESY, Kind.FILLER}) or ())
    is_unsure = noes != 1 or lead[-1:] == ("no",) or (of_all and Kind.NEGATION in vocabulary.found(lead))
    return Verdict.REJECT if reading.verdict is Verdict.REJECT and Kind.NO in last and not is_unsure else None


def _is_thanks(word: str, tail: Words, vocabulary: Vocabulary, names: Collection[str]) -> bool:
    """Whether only thanks follow a bare "todos". "All," opens an English mail, so that word must stand alone."""
    return not tail or (word != "all" and _is_pleasant(tail, vocabulary, names))


def _is_pleasant(said: Words, vocabulary: Vocabulary, names: Collection[str]) -> bool:
    return read_words(" ".join(said), vocabulary, names).reason in ("empty", "only_courtesy")


@cache
def _words() -> dict[str, frozenset[str]]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {name: frozenset(listed.split()) for name, listed in table.items()}
