"""Learning a person's id from a link. Whoever reads the queue notes who opened it first, for the command that waits."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.channels.chat.ports import Message
from gateway.core.jsontext import Json, sha256
from gateway.store import durable
from gateway.store.runs import Store
from gateway.store.state import Document


@contextmanager
def invitation(store: Store) -> Iterator[tuple[str, Callable[[], Json]]]:
    """A code that is good while the block lasts, and a way to ask who has used it."""
    code = secrets.token_hex(16)
    durable.make_folder((guest := _guest(store, code)).path.parent)
    guest.write({})
    try:
        yield code, lambda: guest.read() or {}
    finally:
        guest.path.unlink(missing_ok=True)


def takes(store: Store, message: Message, update: Json) -> bool:
    """Whether the message is `/start`. If it has an unused pairing code, note its sender under that code."""
    command, _, code = message.content.partition(" ")
    if message.kind != "text" or command != "/start":
        return False
    if (guest := _guest(store, code.strip())).read_if_sound() == {}:
        guest.write(update["message"]["from"])
    return True


def _guest(store: Store, code: str) -> Document[Json]:
    """Who opened the link with this code. Empty until someone has."""
    return Document(store.state / "telegram-pairing" / sha256(code.encode()), dict)
