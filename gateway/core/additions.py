"""What a person's mail system adds to their words: a signature, a footer, a tag in the subject."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from hashlib import sha256
from typing import NamedTuple

from gateway.core.verdict import Reading

LINES_CODE = re.compile(r"\blines_[0-9a-f]{10}\b")


class Where(StrEnum):
    SUBJECT = auto()
    ABOVE = auto()  # The person's own words.
    BELOW = auto()
    QUOTE = auto()
    ATTACHED = auto()
    CARD = auto()  # In a signature that passed by its looks. It is never subtracted: it shows which lines are new.
    UNPROVEN = auto()  # Confirmed by nothing but a tap. It is listed, and never subtracted.


class Addition(NamedTuple):
    where: Where
    text: str


@dataclass(frozen=True)
class MailReading(Reading):
    unknown: tuple[Addition, ...] = ()  # What stands in the way of a yes, unless the person says that it is added.
    ignored: tuple[Addition, ...] = ()  # What was subtracted because they have said so.
    signed: tuple[Addition, ...] = ()  # Those of `unknown` that stand under the writer's name or a "-- ".
    card: tuple[Addition, ...] = ()  # Lines that passed as a visiting card, and were not yet known.


def additions_in(stored: Iterable[Sequence[str]]) -> list[Addition]:
    """Additions from their stored JSON pairs. A place that this version does not know is left out."""
    return [Addition(Where(where), str(text)) for where, text in stored if where in list(Where)]


def lines_code(additions: Iterable[Addition]) -> str:
    """What a button carries to say which lines the person was shown."""
    return "lines_" + sha256("\n".join(f"{where} {text}" for where, text in additions).encode()).hexdigest()[:10]
