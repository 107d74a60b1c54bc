"""What each person has confirmed that their mail system adds. Losing it costs them one more tap."""

import json
from collections.abc import Iterable

from gateway.core.additions import Addition, additions_in
from gateway.core.jsontext import dump
from gateway.store import durable
from gateway.store.runs import Store

_MOST_LINES = 300  # For one person. Beyond that, the oldest go.


class Signatures:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._path = store.state / "signatures.json"

    def all(self) -> dict[str, list[Addition]]:
        """By person. A damaged file counts as an empty one, which approves less and never more."""
        try:
            return {person: additions_in(lines) for person, lines in json.loads(self._path.read_bytes()).items()}
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return {}

    def of(self, person: str) -> list[Addition]:
        return self.all().get(person, [])

    def add(self, person: str, additions: Iterable[Addition]) -> None:
        with self._store.lock("signatures"):
            lines = list(dict.fromkeys([*self.of(person), *additions]))
            self._save(self.all() | {person: lines[-_MOST_LINES:]})

    def forget(self, person: str) -> None:
        with self._store.lock("signatures"):
            self._save({other: lines for other, lines in self.all().items() if other != person})

    def _save(self, people: dict[str, list[Addition]]) -> None:
        durable.replace(self._path, dump(people, indent=2) + b"\n")
