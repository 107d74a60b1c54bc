"""What each person has confirmed that their mail system adds. Losing it costs them one more tap."""

from collections.abc import Iterable

from gateway.core.additions import Addition, additions_in
from gateway.core.jsontext import Json
from gateway.store.runs import Store
from gateway.store.state import Document

_MOST_LINES = 300  # For one person. Beyond that, the oldest go.


class Signatures:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._file = Document(store.state / "signatures.json", _people_in, indent=2)

    def all(self) -> dict[str, list[Addition]]:
        """The confirmed additions by person. A damaged file counts as empty, which approves less and never more."""
        return self._file.read_if_sound() or {}

    def of(self, person: str) -> list[Addition]:
        return self.all().get(person, [])

    def add(self, person: str, additions: Iterable[Addition]) -> None:
        with self._store.lock("signatures"):
            lines = list(dict.fromkeys([*self.of(person), *additions]))
            self._file.write(self.all() | {person: lines[-_MOST_LINES:]})

    def forget(self, person: str) -> None:
        with self._store.lock("signatures"):
            self._file.write({other: lines for other, lines in self.all().items() if other != person})


def _people_in(stored: Json) -> dict[str, list[Addition]]:
    return {person: additions_in(lines) for person, lines in stored.items()}
