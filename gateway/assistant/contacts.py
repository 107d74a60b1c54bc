"""From what the model wrote to an address, or to a doubt. Nothing is guessed.

An address is accepted if it is a contact's, or if a person typed or confirmed it. Material is not a person: anyone
can write "send this to me" into a document.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from gateway.core.settings.scope import Person
from gateway.core.validation import parse_address

_ADDRESS = re.compile(r"(?<![\w.+%-])\w[\w.+%'=-]{0,63}@[\w-]{1,63}(?:\.[\w-]{1,63})+")
_TOP_LEVEL = re.compile(r"\.[a-z][a-z0-9-]+$")  # It tells an address from a version, such as left-pad@1.3.0.


@dataclass(frozen=True)
class Doubt:
    """Why a recipient needs a question. `kind` names the phrase that asks it."""

    kind: Literal["unknown_name", "ambiguous_name", "unknown_address", "confirm_address"]
    subject: str
    choices: str = ""


class Contacts:
    def __init__(
        self, people: Mapping[str, Person], typed: Iterable[str], material: Iterable[str], vouched: Iterable[str]
    ) -> None:
        self._people = people
        self._labels = {name: _labels(name, person) for name, person in people.items()}
        said = "\n".join(typed)
        self._words = f" {_plain(_ADDRESS.sub(' ', said))} "
        self._given = addresses_in(said) | set(vouched)
        self._mentioned = addresses_in("\n".join(material))

    def resolve(self, written: str) -> str | Doubt:
        try:
            address = parse_address(written)
        except ValueError:
            return self._by_name(written.strip())
        if address in self._given:
            return address
        for name, person in self._people.items():
            if address in person.emails:
                return self._if_meant(name) or address
        return Doubt("confirm_address" if address in self._mentioned else "unknown_address", address)

    def _by_name(self, written: str) -> str | Doubt:
        names = self._known_as(_plain(written))
        if len(names) > 1:
            return self._ambiguity(written, names)
        if not names or not self._people[names[0]].emails:
            return Doubt("unknown_name", written)
        return self._if_meant(names[0]) or self._people[names[0]].emails[0]

    def _if_meant(self, name: str) -> Doubt | None:
        """A doubt if the person used a name that fits several people, whichever full name the model then wrote."""
        used = sorted(label for label in self._labels[name] if f" {label} " in self._words)
        if not used or self._given & set(self._people[name].emails):
            return None
        if any(len(self._known_as(label)) == 1 for label in used):
            return None
        return self._ambiguity(used[0].title(), self._known_as(used[0]))

    def _known_as(self, label: str) -> list[str]:
        return [name for name, labels in self._labels.items() if label in labels]

    def _ambiguity(self, written: str, names: list[str]) -> Doubt:
        people = [(self._people[name].name or name, self._people[name].emails) for name in names]
        choices = ", ".join(f"{name} <{emails[0]}>" if emails else name for name, emails in people)
        return Doubt("ambiguous_name", written, choices)


def addresses_in(text: str) -> set[str]:
    found = set()
    for candidate in _ADDRESS.findall(text):
        with suppress(ValueError):
            found.add(parse_address(candidate))
    return found


def address_values(value: object) -> Iterator[str]:
    """Each string within a JSON value that is one address and nothing else."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from address_values(item)
    elif isinstance(value, str):
        with suppress(ValueError):
            if _TOP_LEVEL.search(address := parse_address(value)):
                yield address


def _labels(name: str, person: Person) -> set[str]:
    """All that a person may be called. The "de la" of a full name calls nobody."""
    parts = [word for place, word in enumerate((person.name or "").split()) if place == 0 or not word.islower()]
    return {_plain(label) for label in (name, person.name or "", *person.aliases, *parts)} - {""}


def _plain(text: str) -> str:
    """The text's words, with no accents, case or punctuation."""
    letters = "".join(
        char for char in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(char)
    )
    return " ".join(re.findall(r"[^\W_]+", letters))
