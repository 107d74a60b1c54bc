"""Messages to the assistant and its answers, under runs/.state/asks/. Channels and the assistant meet only here.

waiting/N.ID.PERSON   a message that has yet to be understood
known/ID              the conversation of a message, theirs or ours
unsent/N.ID           an answer
sent/ID
"""

import logging
import time
from collections.abc import Iterator, Set
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from gateway.core.asks import Answer, Ask
from gateway.core.jsontext import sha256
from gateway.store import durable
from gateway.store.runs import Store

log = logging.getLogger(__name__)

_Kept = TypeVar("_Kept", Ask, Answer)


class Asks:
    def __init__(self, store: Store) -> None:
        self._root = store.state / "asks"

    def hand_in(self, ask: Ask) -> None:
        """Once this returns, the message may be acknowledged. The same id counts once."""
        if self.conversation_of(ask.id) is None:
            if not self._paths("waiting", ask.id):
                self._write("waiting", f"{time.time_ns()}.{ask.id}.{_tag(ask.origin.person)}", ask.model_dump_json())
            self.link(ask.id, ask.origin.conversation)

    def link(self, message: str, conversation: str) -> None:
        self._write("known", message, conversation)

    def conversation_of(self, message: str) -> str | None:
        path = self._root / "known" / message
        return path.read_text() if message.isalnum() and path.is_file() else None

    def waiting(self) -> list[str]:
        """Ids, oldest first."""
        return [path.name.split(".")[1] for path in self._paths("waiting")]

    def in_hand(self) -> Iterator[Ask]:
        return _load(Ask, self._paths("waiting"))

    def read(self, ask_id: str) -> Ask | None:
        return next(_load(Ask, self._paths("waiting", ask_id)), None)

    def understood(self, ask_id: str) -> None:
        for path in self._paths("waiting", ask_id):
            path.unlink(missing_ok=True)

    def post(self, answer: Answer) -> None:
        """Store an answer, for the service to send."""
        if not self.has_answer(answer.id):
            self._write("unsent", f"{time.time_ns()}.{answer.id}", answer.model_dump_json())

    def has_answer(self, id: str) -> bool:
        return bool(self._paths("unsent", id)) or self._is_sent(id)

    def has_unsent(self) -> bool:
        return bool(self._paths("unsent"))

    def unsent(self) -> Iterator[Answer]:
        for answer in _load(Answer, self._paths("unsent")):
            if self._is_sent(answer.id):
                self.sent(answer)
            else:
                yield answer

    def update(self, answer: Answer) -> None:
        for path in self._paths("unsent", answer.id):
            durable.replace(path, answer.model_dump_json().encode())

    def sent(self, answer: Answer) -> None:
        self._write("sent", answer.id, "")
        for path in self._paths("unsent", answer.id):
            path.unlink(missing_ok=True)

    def forget(self, before: datetime, but: Set[str]) -> None:
        """What is known of older messages and answers, outside the conversations in `but`."""
        for path in (*self._root.glob("known/*"), *self._root.glob("sent/*"), *self._root.glob("*/damaged.*")):
            is_old = path.name[0] != "." and path.stat().st_mtime < before.timestamp()
            is_under_way = self._paths("waiting", path.name) or self._paths("unsent", path.name)
            if is_old and not is_under_way and self.conversation_of(path.name) not in but:
                path.unlink()

    def _is_sent(self, answer_id: str) -> bool:
        return (self._root / "sent" / answer_id).exists()

    def _paths(self, kind: str, id: str = "") -> list[Path]:
        return sorted((self._root / kind).glob(f"[0-9]*.{id}*"))

    def _write(self, kind: str, name: str, text: str) -> None:
        durable.replace(durable.make_folder(durable.make_folder(self._root) / kind) / name, text.encode())


def _load(kind: type[_Kept], paths: list[Path]) -> Iterator[_Kept]:
    for path in paths:
        try:
            yield kind.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            continue  # Another process has seen to it.
        except ValidationError:
            log.error("%s is damaged, and was set aside.", path)
            path.replace(path.with_name(f"damaged.{path.name}"))


def _tag(person: str) -> str:
    return sha256(person.encode())[:16]
