"""The words that the reader knows: one TOML file per language, plus an operator's own."""

import tomllib
from collections.abc import Collection, Iterable, Sequence
from enum import StrEnum, auto
from functools import lru_cache
from pathlib import Path

from gateway.replies.phrases import Match, Pattern, PhraseIndex, parse
from gateway.replies.text import PAUSE, Words, fold, words

_BUILT_IN = Path(__file__).with_name("languages")
_RETIRED = ("hours", "marking", "marking_heading")  # An operator's file may still have them.
_GAP = " ... "


class Kind(StrEnum):
    """The keys of a vocabulary file. `languages/en.toml` explains each."""

    APPROVE = auto()
    YES = auto()
    YES_OR_IF = auto()
    APPROVE_BUTTON = auto()
    CHANGES_BUTTON = auto()
    NO = auto()
    COURTESY = auto()
    SMALL_TALK = auto()
    REASSURANCE = auto()
    CLOSING = auto()
    FILLER = auto()
    JOINER = auto()
    ACKNOWLEDGEMENT = auto()
    PREAMBLE = auto()
    FINDING = auto()
    NOT_A_YES = auto()

    NEGATION = auto()
    CONDITION = auto()
    PROVISO = auto()
    ASIDE = auto()
    EDIT = auto()
    LEAD_IN = auto()
    DEMAND = auto()
    PRONOUN = auto()
    REQUEST = auto()
    CORRECTION = auto()
    FAULT = auto()
    DEFERRAL = auto()
    HALT = auto()
    TIME = auto()
    DEED = auto()
    DOUBT = auto()
    POSTSCRIPT = auto()

    FOOTER = auto()
    FOOTER_WORDS = auto()
    CARD_WORDS = auto()
    CARD_PHRASE = auto()
    TOPIC_WORDS = auto()
    LINK_WORDS = auto()
    PREPOSITION_WORDS = auto()
    NOTICE = auto()
    NOTICE_STATEMENT = auto()
    NOTICE_SEQUEL = auto()
    NOTICE_PHRASE = auto()
    NOTICE_HEADING = auto()
    NOTICE_WORDS = auto()

    ATTRIBUTION_START = auto()
    WROTE = auto()
    DATE_WORDS = auto()
    ATTRIBUTION_WORDS = auto()
    FROM_LABEL = auto()
    DATE_LABEL = auto()
    SUBJECT_LABEL = auto()
    OTHER_LABEL = auto()
    ORIGINAL_MESSAGE = auto()
    FORWARDED_MESSAGE = auto()
    REPLY_PREFIX = auto()
    FORWARD_PREFIX = auto()
    REPLY_OR_FORWARD_PREFIX = auto()
    SUBJECT_TAG = auto()

    AUTO_REPLY = auto()
    ABSENCE = auto()
    RECEIPT_PREFIX = auto()
    BOUNCE = auto()
    DELAY = auto()


OBJECTIONS = frozenset(
    {Kind.NO, Kind.NEGATION, Kind.CONDITION, Kind.EDIT, Kind.FAULT, Kind.DEFERRAL, Kind.CHANGES_BUTTON}
)
PLEASANTRY = frozenset({Kind.COURTESY, Kind.CLOSING, Kind.FILLER, Kind.JOINER})
WARNINGS = OBJECTIONS | {Kind.TIME, Kind.DEED, Kind.DOUBT, Kind.POSTSCRIPT, Kind.YES_OR_IF}
"""Kinds that show a person speaking, where only a name, a date or boilerplate should stand."""

_FORMULAS = frozenset(
    {Kind.NOTICE, Kind.NOTICE_STATEMENT, Kind.NOTICE_SEQUEL, Kind.ABSENCE, Kind.AUTO_REPLY, Kind.NOT_A_YES}
)


class Vocabulary:
    """Finds known phrases in folded words. Get one from `load_vocabulary`."""

    def __init__(self, files: Iterable[Path], yes_phrases: Iterable[str] = ()) -> None:
        yeses: Pattern = [[word for word in words(phrase) if word != PAUSE] for phrase in yes_phrases]
        patterns: dict[str, Pattern] = {Kind.APPROVE: yeses}
        self._formulas: dict[str, list[tuple[Kind, list[str]]]] = {}
        for number, file in enumerate(files):
            for kind, parts in _read_file(file):
                if len(parts) == 1:
                    patterns.setdefault(kind, []).extend(*parts.values())
                    continue
                # Each part of a formula is indexed as a kind of its own, so that one scan serves them all.
                named = {f"{number}:{source}": part for source, part in parts.items()}
                patterns |= named
                self._formulas.setdefault(next(iter(named)), []).append((kind, list(named)))
        self._index = PhraseIndex([(pattern, kind) for kind, pattern in patterns.items()])

    def kinds(self, *phrase: str) -> frozenset[str]:
        """The kinds of exactly this phrase."""
        if PAUSE in phrase:
            phrase = tuple(word for word in phrase if word != PAUSE)
        matches = self.at(phrase)
        return matches[-1].kinds if matches and matches[-1].end == len(phrase) else frozenset()

    def without_warnings(self, names: Iterable[str]) -> set[str]:
        """The words of a sender's name, less any warning word: a sender called "Stop" must not hide a stop."""
        return {name for name in names if not self.kinds(name) & WARNINGS}

    def kinds_of(self, written: str) -> frozenset[str]:
        """The kinds of one word as it is written. An unknown "l'avez" is looked up as "avez"."""
        return self.kinds(fold(written)) or self.kinds(fold(written.replace("’", "'").rpartition("'")[2]))

    def at(self, said: Words, start: int = 0) -> list[Match]:
        return self._index.at(said, start) if said else []

    def scan(self, said: Words) -> list[Match]:
        return [match for start in range(len(said)) for match in self._index.at(said, start)]

    def starts(self, said: Words, kind: Kind) -> bool:
        return any(kind in match.kinds for match in self.at(said))

    def found(self, said: Words) -> set[str]:
        """The kinds of all the phrases anywhere in the words, and of the formulas whose parts are all there."""
        kinds: set[str] = set().union(*(match.kinds for match in self.scan(said)))
        formulas = [formula for name in kinds for formula in self._formulas.get(name, ())]
        return kinds.union(kind for kind, parts in formulas if kinds.issuperset(parts))

    def cover(self, said: Words, allowed: Collection[str], names: Collection[str] = ()) -> list[Match] | None:
        """Spell out all the words in phrases of the allowed kinds, longest first, or return None."""
        steps: dict[int, Match] = {}
        reachable = {len(said)}
        for start in reversed(range(len(said))):
            options = [Match(start, start + 1, frozenset())] if said[start] == PAUSE or said[start] in names else []
            options += [match for match in self.at(said, start) if not match.kinds.isdisjoint(allowed)]
            if options := [match for match in options if match.end in reachable]:
                steps[start] = options[-1]
                reachable.add(start)
        if 0 not in reachable:
            return None
        path, start = [], 0
        while start < len(said):
            if said[start] != PAUSE:
                path.append(steps[start])
            start = steps[start].end
        return path


def _read_file(file: Path) -> list[tuple[Kind, dict[str, Pattern]]]:
    """The entries of a file: each a kind, and its parts by their source."""
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8"))
        definitions = table.pop("terms", {})
        if not isinstance(definitions, dict):
            raise ValueError("[terms] must be a table")
        terms: dict[str, Pattern] = {}
        for name, value in definitions.items():
            terms[name] = parse("|".join(_patterns(name, value)), terms)
        return [
            _entry(name, source, terms)
            for name, value in table.items()
            if name not in _RETIRED
            for source in _patterns(name, value)
        ]
    except OSError as error:
        raise ValueError(f"Cannot read the vocabulary file {file}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"Bad vocabulary file {file}: {error}.") from error


def _entry(name: str, source: str, terms: dict[str, Pattern]) -> tuple[Kind, dict[str, Pattern]]:
    if name not in Kind.__members__.values():
        raise ValueError(f'unknown key "{name}"; the keys are explained in {_BUILT_IN / "en.toml"}')
    parts = ["|".join(source.split())] if name.endswith("_words") else source.split(_GAP)
    try:
        if len(parts) > 1 and name not in _FORMULAS:
            raise ValueError(f'"..." is allowed only in {", ".join(sorted(_FORMULAS))}')
        return Kind(name), {part: parse(part, terms) for part in parts}
    except ValueError as error:
        raise ValueError(f'{name} = "{source[:60]}": {error}') from error


def _patterns(name: str, value: object) -> list[str]:
    patterns = [value] if isinstance(value, str) else value
    if not isinstance(patterns, list) or not all(isinstance(pattern, str) for pattern in patterns):
        raise ValueError(f"{name} must be a string or a list of strings")
    return patterns


def load_vocabulary(extra: Sequence[Path] = (), yes_phrases: Sequence[str] = ()) -> Vocabulary:
    """The built-in languages plus `extra`, loaded once. Raises ValueError, naming the file, for a bad one."""
    return _load(tuple(extra), tuple(yes_phrases))


@lru_cache(maxsize=32)
def _load(extra: tuple[Path, ...], yes_phrases: tuple[str, ...]) -> Vocabulary:
    return Vocabulary([*sorted(_BUILT_IN.glob("*.toml")), *extra], yes_phrases)
