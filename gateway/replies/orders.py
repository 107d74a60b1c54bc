"""What a message tells the gateway to do, beside its verdict: to stop, or to carry out a command such as "ask again".

A wrong guess here runs nothing. A stop that is missed is still a possible objection, and holds by that.
"""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache, reduce
from itertools import groupby, takewhile
from operator import or_
from pathlib import Path
from typing import Any, TypeVar

from gateway.core.additions import MailReading
from gateway.core.verdict import Command, Objection, Reading, Stop, Verdict
from gateway.replies.contact_lines import Shape, shape_of
from gateway.replies.mail import sender
from gateway.replies.phrases import Match, Pattern, PhraseIndex, parse
from gateway.replies.subject import REFERENCE
from gateway.replies.text import PAUSE, Words, fold, words
from gateway.replies.vocabulary import OBJECTIONS, PLEASANTRY, Kind, Vocabulary

_MOST_CHARS = 2000
_MOST_EDITS = 10
_MOST_REPEATS = 8  # Of a command, and of the "¿" before it.
_SHORTEST_NAME = 3
# The readings that rest on the typed words alone. Any other found more, such as a forward or an edited quote.
_OF_THE_WORDS = frozenset(
    {"unknown_words", "negation", "question", "deferral", "changes_button", "edit_request", "correction", "condition"}
    | {"no", "mixed", "sounds_automatic", "yes", "yes_known_signature"}
)
_STOPS = frozenset({Kind.NO, Kind.DEFERRAL, Kind.HALT, "stop", "bare_stop", "everything"})
_ASIDES = PLEASANTRY | {Kind.YES, "urgency"}
_BESIDE_A_STOP = _ASIDES | {Kind.PRONOUN, "beside_stop", "every"}
_ARROW = re.compile(r"[-–—=]{1,2}>|[→⇒➡]\ufe0f?")
_QUOTED = re.compile(r"""["“«'‘](.+)["”»'’]""")
# After the new words of an edit, "gracias" may be one of them.
_AFTERWORD = re.compile(r"(?i)(?:,? (?:please|por favor)|[,.] (?:thanks|thank you|(?:muchas )?gracias))[.! ]*$")
_Reading = TypeVar("_Reading", bound=Reading)


def with_orders(reading: _Reading, vocabulary: Vocabulary, subject: str = "") -> _Reading:
    """The reading, with its command and its stop. `subject` is what the writer typed there."""
    if reading.verdict is Verdict.AUTOMATIC:
        return reading
    if reading.reason in _OF_THE_WORDS and len(reading.words) <= _MOST_CHARS:
        reading = _with_command(reading, vocabulary)
    if reading.objection is Objection.NONE:
        return reading
    text = _above_visiting_card(reading.words[:_MOST_CHARS].removeprefix(subject), vocabulary)
    return replace(reading, stop=_stop_in([_said(subject), _said(text)], vocabulary))


def asks_for_list(text: str, vocabulary: Vocabulary) -> bool:
    return len(text) <= _MOST_CHARS and _command_in(_said(text), vocabulary) is Command.LIST


def says_go_ahead(reading: Reading) -> bool:
    """Whether a yes tells the gateway to act. "Ok", "looks good" and 👍 may only say that a message was seen."""
    return reading.verdict is Verdict.APPROVE and _says("go_ahead", _said(reading.words[:_MOST_CHARS]))


def names_the_act(text: str, vocabulary: Vocabulary) -> bool:
    """Whether a choice from a list has a verb such as "approve" or "send", which "all" and "yes to all" have not."""
    said = _said(text[:_MOST_CHARS])
    verbs = (match for match in vocabulary.scan(said) if Kind.APPROVE in match.kinds)
    return any(Kind.YES not in kinds | vocabulary.kinds(said[start]) for start, _, kinds in verbs)


def within_list(reading: _Reading, vocabulary: Vocabulary) -> _Reading:
    """The reading of a choice from a list. There "reject all" means the listed runs, and "stop all" still means any."""
    is_wider = _says("everything", _plainly(_said(reading.words[:_MOST_CHARS]), vocabulary))
    return reading if is_wider else replace(reading, stop=reading.stop & ~Stop.EVERYTHING)


def says_more(reading: Reading) -> bool:
    """Whether typed words say more than a run can act on: a question, a further request, a no with what is wanted."""
    is_typed = reading.reason in _OF_THE_WORDS - {"sounds_automatic"} and reading.objection is not Objection.NONE
    may_be_signature = isinstance(reading, MailReading) and reading.unknown
    return is_typed and not (may_be_signature or reading.command or reading.stop & (Stop.ALONE | Stop.EVERYTHING))


def is_errand(text: str, vocabulary: Vocabulary) -> bool:
    """Whether the text opens by asking to write to someone."""
    openings = (_opening(_said(part), vocabulary) for part in text[:_MOST_CHARS].split("\n\n")[:2])
    return any("relay" in match.kinds for said in openings for match in _at(said, 0))


def is_mere_question(text: str, vocabulary: Vocabulary) -> bool:
    """Whether the text asks for information, with no word that objects or that asks for something to be done."""
    said, warning = _said(text[:_MOST_CHARS]), OBJECTIONS | {Kind.HALT, Kind.REQUEST}
    asks = said[-1:] == ("?",)
    for start in range(len(said)):  # Elsewhere, "pending" says to wait.
        if any("what_waits" in match.kinds and match.end == len(said) - asks for match in _at(said, start)):
            said, asks = said[:start], True
            break
    return asks and not vocabulary.found(said) & warning and not _stop_in([said], vocabulary)


def names_any(text: str, titles: Iterable[str], vocabulary: Vocabulary) -> bool:
    """Whether the text shares a telling word with a title, such as a summary or an address."""
    shared = set(_said(text[:_MOST_CHARS])) & {word for title in titles for word in _said(title.replace(".", " "))}
    common = {Kind.LINK_WORDS, Kind.DATE_WORDS, Kind.TIME, Kind.PRONOUN, Kind.PREPOSITION_WORDS} | PLEASANTRY
    telling = (word for word in shared if len(word) >= _SHORTEST_NAME and not _at(_plainly((word,), vocabulary), 0))
    return any(vocabulary.kinds(word).isdisjoint(common | {Kind.NO, Kind.NEGATION}) for word in telling)


def _above_visiting_card(text: str, vocabulary: Vocabulary) -> str:
    """A signature that is too unusual to let a yes count must still not hide a stop."""
    lines = ((line, shape_of(line, sender(""), vocabulary)) for line in reversed(text.splitlines()) if line.strip())
    card = list(takewhile(lambda shaped: shaped[1], lines))
    return text[: text.rindex(card[-1][0])] if any(shape is not Shape.LOOSE for _, shape in card) else text


def _stop_in(parts: list[Words], vocabulary: Vocabulary) -> Stop:
    """How a stop is said in these parts, a subject and a text, each of which has an opening of its own."""
    # Both spellings count, since a vocabulary may have a phrase with a word that `_plainly` respells.
    plain = [_plainly(said, vocabulary) for said in parts]
    spellings = [plain, parts] if plain != parts else [plain]
    stop = reduce(or_, (_stop_as_spelt(spelt, vocabulary) for spelt in spellings))
    if Stop.EVERYTHING not in stop:
        return stop
    own = ([one for said in spelt for one in _clauses(said, vocabulary) if not _is_relayed(one)] for spelt in spellings)
    is_own = any(Stop.EVERYTHING in _stop_as_spelt(clauses, vocabulary) for clauses in own)
    return stop if is_own else stop | Stop.RELAYED


def _is_relayed(clause: Words) -> bool:
    """Whether the clause asks to write to someone, and says to stop everything only in the words to pass on."""

    def places(kind: str) -> set[int]:
        return {n for n in range(len(clause)) if any(kind in match.kinds for match in _at(clause, n))}

    stops, leads = places("everything"), places("reported")
    return 0 in places("relay") and bool(stops) and all(leads & {n - 1, n} for n in stops)


def _stop_as_spelt(parts: Collection[Words], vocabulary: Vocabulary) -> Stop:
    stop, clauses = Stop.ABSENT, [clause for said in parts for clause in _clauses(said, vocabulary)]
    for said in parts:
        first = next(_clauses(said, vocabulary), ())  # In "ahora no quiero", two phrases share a word.
        if any(_opens_with_stop(clause, vocabulary) for clause in (first, _opening(first, vocabulary)) if clause):
            stop |= Stop.OPENS
        if _says("everything", said):
            stop |= Stop.EVERYTHING
    if not (stop or any(_opens_with_stop(clause, vocabulary) or _has_stop(clause, vocabulary) for clause in clauses)):
        return stop
    bare = [clause for clause in clauses if _spelling(clause, vocabulary) is not None]
    if any(_widens(clause, vocabulary) for clause in bare):
        stop |= Stop.EVERYTHING
    if len(bare) == len(clauses) or any(_says("everything", clause) for clause in bare):
        stop |= Stop.ALONE
    return stop | Stop.SAID


def _plainly(said: Words, vocabulary: Vocabulary) -> Words:
    """The words as the table of stops spells them: "páralo" as "parar", "xfa" as "porfa", and "noo" as "no"."""

    def spelt(word: str) -> str | None:
        forms = (name for name, form in _forms().items() if form.fullmatch(word))
        return next(forms, None) or (word if _at((word,), 0) or vocabulary.kinds(word) & _STOPS else None)

    return tuple(spelt(word) or (word[-2:] == word[-1] * 2 and spelt(word[:-1])) or word for word in said)


def _says(order: str, said: Words) -> bool:
    return any(order in match.kinds for start in range(len(said)) for match in _at(said, start))


def _clauses(said: Words, vocabulary: Vocabulary) -> Iterator[Words]:
    """The clauses, each without the pleasantries and the "ok" that open it. One that has no more is left out."""
    for is_pause, clause in groupby(said, (PAUSE, "?", "¿").__contains__):
        rest = () if is_pause else tuple(clause)
        while rest and (ends := [match for match in _phrases(rest, 0, vocabulary) if match.kinds & (_ASIDES | _STOPS)]):
            longest = max(ends, key=lambda match: (match.end, bool(match.kinds & _STOPS)))
            if longest.kinds & (_STOPS | {Kind.YES_OR_IF}):  # "Absolutely not" and "si cancela, avisá" stay whole.
                break
            rest = rest[longest.end :]
        if rest:
            yield rest


def _phrases(said: Words, start: int, vocabulary: Vocabulary) -> list[Match]:
    return [*vocabulary.at(said, start), *_at(said, start)]


def _opening(said: Words, vocabulary: Vocabulary) -> Words:
    while said:
        ends = [match.end for match in vocabulary.at(said) if match.kinds & PLEASANTRY]
        ends += [match.end for match in _at(said, 0) if "urgency" in match.kinds] + [1] * (said[0] == PAUSE)
        if not ends:
            break
        said = said[max(ends) :]
    return said


def _opens_with_stop(clause: Words, vocabulary: Vocabulary) -> bool:
    """Whether the clause opens with a stop, as "stop the deploy" and "one moment" do, and "no sugar" does not."""
    orders = {kind for match in _at(clause, 0) for kind in match.kinds}
    refuses = any(Kind.NO in match.kinds and clause[: match.end] != ("no",) for match in vocabulary.at(clause))
    is_stop = refuses or bool(orders & {"stop", "everything"}) or bool(_spelling(clause, vocabulary))
    return is_stop and "not_a_stop" not in orders


def _has_stop(clause: Words, vocabulary: Vocabulary) -> bool:
    orders = {kind for start in range(len(clause)) for match in _at(clause, start) for kind in match.kinds}
    refuses = any(Kind.NO in match.kinds and match.end - match.start > 1 for match in vocabulary.scan(clause))
    return (refuses or "stop" in orders) and "not_a_stop" not in orders


def _spelling(clause: Words, vocabulary: Vocabulary) -> bool | None:
    """Whether there is a stop in a clause that has only stops and what may stand beside one. None for any other."""
    reached = {0: False}  # How far known phrases spell the clause, and whether a stop is among them.
    for start in (start for start in range(len(clause)) if start in reached):
        for _, end, kinds in _phrases(clause, start, vocabulary):
            if kinds & (_STOPS | _BESIDE_A_STOP):
                reached[end] = reached.get(end, False) or reached[start] or bool(kinds & _STOPS)
    return reached.get(len(clause))


def _widens(clause: Words, vocabulary: Vocabulary) -> bool:
    """Whether the clause has a word such as "all" or "both" that is no part of a courtesy, as in "thanks all"."""
    polite = {n for start, end, kinds in vocabulary.scan(clause) if kinds & _ASIDES for n in range(start, end)}
    words = (match for n in range(len(clause)) if n not in polite for match in _at(clause, n))
    return any("every" in match.kinds for match in words) and not _says("not_every", clause)


def _with_command(reading: _Reading, vocabulary: Vocabulary) -> _Reading:
    text = _without_button(unicodedata.normalize("NFC", reading.words), vocabulary)
    command = _command_in(_said(text), vocabulary)
    if command in (Command.LIST, Command.GO_ON) and reading.verdict is not Verdict.APPROVE:
        reading = replace(reading, verdict=Verdict.UNCLEAR, reason="command")
    if command and (reading.verdict is not Verdict.APPROVE or command in (Command.GO_ON, Command.NOW)):
        return replace(reading, command=command)
    edits = [_edit_in(line) for line in text.splitlines() if _opening(_said(line), vocabulary)]
    if 0 < len(edits) <= _MOST_EDITS and all(edits):
        return replace(reading, command=Command.EDIT, edits=tuple(filter(None, edits)))
    return reading


def _without_button(text: str, vocabulary: Vocabulary) -> str:
    """The text without the opening words that the changes button writes."""
    opening = re.match(r"\s*\w+ \w+\b:?", text)
    return text[opening.end() :] if opening and Kind.CHANGES_BUTTON in vocabulary.kinds(*words(opening[0])) else text


def _command_in(said: Words, vocabulary: Vocabulary, times: int = _MOST_REPEATS) -> Command | None:
    """A command may come twice, in the subject and in the text."""
    if not times:
        return None
    rest = _opening(tuple(word for word in said if word != PAUSE), vocabulary)
    for _, end, kinds in reversed(_at(rest, 0)):
        for command in (Command(kind) for kind in kinds if kind in list(Command)):
            tail = tuple(word for word in rest[end:] if word != "?" or command is not Command.LIST)
            if not _opening(tail, vocabulary) or _command_in(tail, vocabulary, times - 1) is command:
                return command
    return _command_in(rest[1:], vocabulary, times - 1) if rest[:1] == ("¿",) else None


def _edit_in(line: str) -> tuple[str, str] | None:
    """The old and the new words. How the line ends is not part of them, unless it is in quotes."""
    if len(sides := [side.strip() for side in _ARROW.split(line)]) != 2:
        return None
    old, new = sides[0], _AFTERWORD.sub("", sides[1])
    if new.endswith("?") and "?" not in old and not new.startswith("¿"):
        return None  # They only wonder.
    new = new.removesuffix(".") if "." not in old[-1:] + new[:-1] else new
    old, new = (found[1] if (found := _QUOTED.fullmatch(side)) else side for side in (old, new))
    return (old, new) if old.strip() and new.strip() else None


def _said(text: str) -> Words:
    text = unicodedata.normalize("NFC", REFERENCE.sub(" ", text)).lower().replace("\n\n", " , ")
    return words(re.sub(r"\w+", lambda word: _table()["respelt"].get(word[0], word[0]), text))


def _at(said: Words, start: int) -> list[Match]:
    return _index().at(said, start) if said else []


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def _forms() -> dict[str, re.Pattern[str]]:
    forms = dict(_table()["forms"])
    clitics = forms.pop("clitics")
    return {fold(name): re.compile(form.replace("{clitics}", clitics)) for name, form in forms.items()}


@cache
def _index() -> PhraseIndex:
    table = {kind: value for kind, value in _table().items() if kind not in ("respelt", "forms")}
    terms: dict[str, Pattern] = {}
    for name, source in table.pop("terms").items():
        terms[name] = parse(source, terms)
    sources = {kind: [value] if isinstance(value, str) else value for kind, value in table.items()}
    return PhraseIndex([(parse("|".join(patterns), terms), kind) for kind, patterns in sources.items()])
