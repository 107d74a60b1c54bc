"""What each person has confirmed that their mail system adds. Losing it costs them one more tap."""

from collections.abc import Sequence

from gateway.core.additions import Addition, Where, additions_in
from gateway.store.runs import Store
from gateway.store.state import Document

_MOST_LINES = 300  # For one person. Beyond that, the oldest go.


class Signatures:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._file = Document(store.state / "signatures.json", _people_in, lambda people: [*people.items()], indent=2)

    def all(self) -> dict[str, list[Addition]]:
        """The confirmed additions by person. A damaged file counts as empty, which approves less and never more."""
        return self._file.read_if_sound() or {}

    def of(self, person: str) -> list[Addition]:
        return self.all().get(person, [])

    def add(self, person: str, additions: Sequence[Addition]) -> None:
        with self._store.lock("signatures"):
            proven = {line._replace(where=Where.UNPROVEN) for line in additions}
            lines = [line for line in dict.fromkeys([*self.of(person), *additions]) if line not in proven]
            self.replace(self.all() | {person: lines[-_MOST_LINES:]})

    def forget(self, person: str) -> None:
        with self._store.lock("signatures"):
            self.replace({other: lines for other, lines in self.all().items() if other != person})

    def replace(self, people: dict[str, list[Addition]]) -> None:
        self._file.write(people)


def _people_in(stored: list[tuple[str, list[list[str]]]]) -> dict[str, list[Addition]]:
    return {person: additions_in(lines) for person, lines in stored} if isinstance(stored, list) else {}
