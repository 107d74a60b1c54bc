"""How one text differs from an earlier one, word by word."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

Outline = Sequence[tuple[str, str]]  # Lines, each with a label that says where it belongs.

COMPARABLE_LINES = 5000  # difflib is quadratic at worst.
_COMPARABLE_WORDS = 20_000  # In all the changed passages together.
_CONTEXT = 8  # Words on each side of a change.
_WORD = re.compile(r"\s*\S+|\s+")


@dataclass(frozen=True)
class Side:
    """One side of a changed passage."""

    sign: str
    label: str
    pieces: list[tuple[str, bool]]  # Text, and whether it is what changed.

    @property
    def lines(self) -> list[str]:
        return [f"{self.sign} {self.label}: {line}" for line in "".join(text for text, _ in self.pieces).split("\n")]


def compare(before: Outline, after: Outline) -> list[Side]:
    changes, room = [], _COMPARABLE_WORDS
    for label, old, new in _passages(before, after):
        old_words, new_words = _WORD.findall(old or ""), _WORD.findall(new or "")
        room -= len(old_words) + len(new_words)
        if old is None or new is None or room < 0:
            sides = (("-", old), ("+", new))
            changes += [Side(sign, label, [(text, False)]) for sign, text in sides if text is not None]
            continue
        steps = SequenceMatcher(None, old_words, new_words).get_opcodes()
        changes.append(Side("-", label, _pieces([(old_words[a:b], step) for step, a, b, _, _ in steps])))
        changes.append(Side("+", label, _pieces([(new_words[a:b], step) for step, _, _, a, b in steps])))
    return changes


def _passages(before: Outline, after: Outline) -> Iterator[tuple[str, str | None, str | None]]:
    for step, old_start, old_end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        if step != "equal":
            old, new = _by_label(before[old_start:old_end]), _by_label(after[new_start:new_end])
            yield from ((label, old.get(label), new.get(label)) for label in old | new)


def _by_label(outline: Outline) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for label, line in outline:
        found.setdefault(label, []).append(line)
    return {label: "\n".join(lines) for label, lines in found.items()}


def _pieces(runs: list[tuple[list[str], str]]) -> list[tuple[str, bool]]:
    pieces = []
    for number, (words, step) in enumerate(runs):
        head, tail = words[:_CONTEXT] if number else [], words[-_CONTEXT:] if number < len(runs) - 1 else []
        if step == "equal" and len(words) > len(head + tail) + 2:
            words = [*head, " …" if head else "…", *tail]
        pieces.append(("".join(words), step != "equal"))
    return pieces
