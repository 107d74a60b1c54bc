"""Learning a person's id from a link. Whoever reads the queue notes who opened it first, for the command that waits."""

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway.channels.chat.ports import Message
from gateway.core.jsontext import Json, dump, sha256
from gateway.store import durable
from gateway.store.runs import Store


@contextmanager
def invitation(store: Store) -> Iterator[tuple[str, Callable[[], Json]]]:
    """A code that is good while the block lasts, and a way to ask who has used it."""
    code = secrets.token_hex(16)
    durable.make_folder((path := _place(store, code)).parent)
    durable.replace(path, b"{}")
    try:
        yield code, lambda: json.loads(path.read_bytes())
    finally:
        path.unlink(missing_ok=True)


def takes(store: Store, message: Message, update: Json) -> bool:
    """Whether it is a press of Start, which says nothing about any run."""
    command, _, code = message.content.partition(" ")
    if message.kind != "text" or command != "/start":
        return False
    if (path := _place(store, code.strip())).exists() and path.read_bytes() == b"{}":
        durable.replace(path, dump(update["message"]["from"]))
    return True


def _place(store: Store, code: str) -> Path:
    return store.state / "telegram-pairing" / sha256(code.encode())
