"""A small grammar of phrases, and the index that finds them in linear time.

`(a|b)` is a choice, `[a]` is optional, `{name}` is a term defined in the same file, and `stem*` is any one word
that starts so. The grammar has no repetition and the index never backtracks, so no pattern can make reading slow.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from gateway.replies.text import PAUSE, Words, words

_STEM = 4
_SYNTAX = re.compile(r"[()\[\]|]|\{\w+\}|[^\s()\[\]|]+")
_PLAIN = re.compile(r"(?:([a-z])(?!\1\1))+")
_CLOSER = {"(": ")", "[": "]"}
_UNACCENTED = str.maketrans("éíó", "eio")

Pattern = list[list["str | Pattern"]]
"""A choice among sequences of words and further choices."""

_Step = tuple[str, list["_Step"] | None]
"""A word and what may follow it; or a kind and None, where a phrase ends."""


class Match(NamedTuple):
    start: int
    end: int
    kinds: frozenset[str]


def parse(source: str, terms: Mapping[str, Pattern]) -> Pattern:
    """Raises ValueError for a malformed pattern."""
    return _choice(iter(_SYNTAX.findall(source)), terms, closer=None)


def _choice(tokens: Iterator[str], terms: Mapping[str, Pattern], closer: str | None) -> Pattern:
    choice: Pattern = [[]]
    for token in tokens:
        if token == closer:
            return choice
        if token == "|":
            choice.append([])
        elif token in _CLOSER:
            choice[-1].append(_choice(tokens, terms, _CLOSER[token]) + ([[]] if token == "[" else []))
        elif token in ")]":
            raise ValueError(f'"{token}" closes nothing')
        elif token[0] != "{":
            choice[-1].append(token if _PLAIN.fullmatch(token) else _spellings(token))
        elif token[1:-1] in terms:
            choice[-1].append(terms[token[1:-1]])
        else:
            raise ValueError(f"{token} is not defined under [terms] before its use")
    if closer:
        raise ValueError(f'"{closer}" is missing')
    return choice


def _spellings(token: str) -> Pattern:
    spelt = " ".join(word for word in words(token) if word != PAUSE) + ("*" if token.endswith("*") else "")
    if spelt.endswith("*") and len(spelt) <= _STEM:
        raise ValueError(f'the stem "{token}" needs at least {_STEM} letters')
    return [[*spelling.split()] for spelling in dict.fromkeys([spelt, spelt.translate(_UNACCENTED)])]


def _link(pattern: Pattern, then: list[_Step]) -> list[_Step]:
    """The first steps of a pattern that is followed by `then`."""
    first: list[_Step] = []
    for sequence in pattern:
        steps = then
        for item in reversed(sequence):
            steps = [(item, steps)] if isinstance(item, str) else _link(item, steps)
        first += steps
    return first


class _Node:
    """A node of the trie of all phrases. There are millions, so each is built when a reply first reaches it."""

    def __init__(self, steps: list[_Step]) -> None:
        self._steps = list({id(step): step for step in steps}.values())
        self.kinds = frozenset(kind for kind, then in steps if then is None)

    @cached_property
    def children(self) -> dict[str, "_Node"]:
        grouped: dict[str, list[_Step]] = {}
        for word, then in self._steps:
            if then is not None:
                grouped.setdefault(word, []).extend(then)
        return {word: _Node(steps) for word, steps in grouped.items()}


class PhraseIndex:
    """Phrases, and the kinds that each belongs to."""

    def __init__(self, patterns: list[tuple[Pattern, str]]) -> None:
        self._first = _Node([step for pattern, kind in patterns for step in _link(pattern, [(kind, None)])]).children
        self._stems: dict[str, list[tuple[str, frozenset[str]]]] = {}
        for word, node in self._first.items():
            if word.endswith("*"):
                self._stems.setdefault(word[:_STEM], []).append((word[:-1], node.kinds))

    def at(self, said: Words, start: int) -> list[Match]:
        """The phrases that start at a word, shortest first."""
        word, end = said[start], start + 1
        node = self._first.get(word)
        kinds = node.kinds if node else frozenset()
        for stem, more in self._stems.get(word[:_STEM], ()):
            if word.startswith(stem):
                kinds |= more
        found = [Match(start, end, kinds)] if kinds else []
        while node and end < len(said) and (node := node.children.get(said[end])):
            end += 1
            if node.kinds:
                found.append(Match(start, end, node.kinds))
        return found
