"""The two forms in which `.state/` keeps what belongs to no run: a document, and a queue of documents."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from gateway.core.jsontext import dump
from gateway.store import durable

log = logging.getLogger(__name__)

_Model = TypeVar("_Model", bound=BaseModel)
_Value = TypeVar("_Value")
_ENTRY = re.compile(r"\d{20}\.")
_BODY_BYTES = "body_bytes"  # In an entry's first line, so that a cut shows. An entry that was migrated has none.


@dataclass(frozen=True)
class Document(Generic[_Value]):
    """A JSON file that holds one value, is replaced whole, and can be read only by its owner."""

    path: Path
    from_json: Callable[[Any], _Value]
    to_json: Callable[[_Value], object] = lambda value: value
    indent: int | None = None
    synced: bool = True

    def read(self) -> _Value | None:
        """None if there is no file. Raises ValueError if the file is damaged."""
        try:
            return self.from_json(json.loads(durable.read(self.path)))
        except FileNotFoundError:
            return None
        except (TypeError, KeyError, AttributeError) as error:
            raise ValueError(f"{self.path} is damaged.") from error

    def read_if_sound(self) -> _Value | None:
        """None for a damaged file too, so only for a value whose loss lets nothing start."""
        with suppress(ValueError):
            return self.read()
        return None

    def write(self, value: _Value) -> None:
        durable.replace(self.path, dump(self.to_json(value), indent=self.indent) + b"\n", synced=self.synced)


@dataclass(frozen=True)
class Entry(Generic[_Model]):
    """A file of a queue: one line of JSON, and then any bytes that came with it, such as a mail."""

    path: Path
    value: _Model

    @property
    def number(self) -> int:
        return int(self.path.name[:20])

    @property
    def key(self) -> str:
        return self.path.name[21:]

    def body(self) -> bytes:
        return self.path.read_bytes().partition(b"\n")[2]

    def update(self, **changes: object) -> "Entry[_Model]":
        value = self.value.model_copy(update=changes)
        durable.replace(self.path, _content(value, self.body()))
        return Entry(self.path, value)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def set_aside(self) -> None:
        """Take the entry out of its queue as damaged. See `damaged_messages`."""
        _set_aside(self.path)


class Queue(Generic[_Model]):
    """A folder of entries, in the order in which they came. Each is named NANOSECONDS.KEY, and is synced."""

    def __init__(self, folder: Path, model: type[_Model]) -> None:
        self._folder, self._model = folder, model

    def put(self, key: str, value: _Model, body: bytes = b"") -> Entry[_Model]:
        """Add an entry after all that wait, even if the clock was set back."""
        durable.make_folder(self._folder.parent)
        number = max(time.time_ns(), self.last() + 1)
        durable.replace(path := durable.make_folder(self._folder) / f"{number:020}.{key}", _content(value, body))
        return Entry(path, value)

    def last(self) -> int:
        """The number of the latest entry, or 0."""
        return max((int(name[:20]) for name in self._names()[-1:]), default=0)

    def keys(self) -> list[str]:
        return [name.partition(".")[2] for name in self._names()]

    def __contains__(self, key: str) -> bool:
        return bool(self._names_of(key))

    def get(self, key: str) -> Entry[_Model] | None:
        return next(self._load(self._names_of(key)), None)

    def remove(self, key: str) -> None:
        for name in self._names_of(key):
            (self._folder / name).unlink(missing_ok=True)

    def entries(self, after: int = 0) -> Iterator[Entry[_Model]]:
        """Oldest first, from the one that follows the entry with this number."""
        return self._load([name for name in self._names() if int(name[:20]) > after])

    def _names_of(self, key: str) -> list[str]:
        return [name for name in self._names() if name[21:] == key]

    def _names(self) -> list[str]:
        return sorted(filter(_ENTRY.match, _listed(self._folder)))

    def _load(self, names: list[str]) -> Iterator[Entry[_Model]]:
        for path in (self._folder / name for name in names):
            try:
                with path.open("rb") as file:
                    value = self._model.model_validate_json(line := file.readline())
                    size = os.fstat(file.fileno()).st_size - len(line)
                if json.loads(line).get(_BODY_BYTES, size) != size:
                    raise ValueError("Its body was cut.")
            except FileNotFoundError:
                continue  # Another process has seen to it.
            except ValueError:
                _set_aside(path)
            else:
                yield Entry(path, value)


def damaged_messages(state: Path) -> list[Path]:
    """The entries that were set aside in the queues of what people have written. Each may be a stop."""
    queues = ("parked", "loose", "asks/waiting", "chat", "telegram", "bridge")
    return [
        state / queue / name for queue in queues for name in _listed(f"{state}/{queue}") if name.startswith("damaged.")
    ]


def _listed(folder: Path | str) -> list[str]:
    with suppress(FileNotFoundError):
        return os.listdir(folder)  # noqa: PTH208 (quicker)
    return []


def _set_aside(path: Path) -> None:
    log.error("%s is damaged, and was set aside.", path)
    path.replace(path.with_name(f"damaged.{path.name}"))


def _content(value: BaseModel, body: bytes) -> bytes:
    return dump(json.loads(value.model_dump_json()) | {_BODY_BYTES: len(body)}) + b"\n" + body
