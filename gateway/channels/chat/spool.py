"""What the chat keeps under .state/: events that were acknowledged and not yet read."""

import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from gateway.channels.chat import people
from gateway.channels.chat.ports import ChatProvider, Gap, Incoming, Keep
from gateway.core.errors import ConfigError
from gateway.core.jsontext import sha256
from gateway.core.times import LONG_AGO, stamp
from gateway.flow.ports import Context
from gateway.store import durable
from gateway.store.locks import Lock
from gateway.store.runs import Store
from gateway.store.state import Entry, Queue

_MOMENT = 0.3  # Seconds.


def is_known(context: Context, provider: ChatProvider, address: str) -> bool:
    """Whether someone at this address was asked, or is in today's config."""
    if context.store.asked_of(provider.spellings(address), datetime.now(UTC)):
        return True
    try:
        return people.behind(context.settings, provider, address) is not None
    except ConfigError:  # Nobody is known to be a stranger until the file loads again.
        return True


def keeper(context: Context, provider: ChatProvider) -> Keep:
    def keep(batch: Sequence[Incoming]) -> bool:
        if known := [one for one in batch if isinstance(one, Gap) or is_known(context, provider, one.person)]:
            Spool(context.store, provider).put(known)
        return bool(known)

    return keep


class Batch(BaseModel, defer_build=True):
    """Events that came together. They are the entry's body, one to a line."""


class Spool:
    def __init__(self, store: Store, provider: ChatProvider) -> None:
        self._store, self._provider = store, provider
        self._folder = store.state / provider.spool
        self._batches, self._closed = Queue(self._folder, Batch), self._folder / "closed"

    def put(self, events: Sequence[Incoming]) -> None:
        """One entry for a batch, so that a reader never has its "sí" without its "esperá".

        The key is random, since a webhook and a poller may take the same number.
        """
        self._batches.put(secrets.token_hex(4), Batch(), b"".join(event.raw for event in events))

    def close(self) -> None:
        """End a chat that is no longer heard with a gap: once, unless it has been in use since."""
        if not self._closed.exists():
            self.put([self._provider.gap(0, time.time())])
            self._closed.touch()

    def reopen(self) -> None:
        self._closed.unlink(missing_ok=True)

    def waiting(self) -> list[Entry[Batch]]:
        """The batches, in order of arrival."""
        return list(self._batches.entries())

    def events(self, batch: Entry[Batch]) -> list[Incoming]:
        """The events of a stored batch. Raises ValueError if the file is not one of ours."""
        return [self._provider.parse(line) for line in batch.body().splitlines()]

    def set_aside(self, raw: bytes) -> Path:
        path = durable.make_folder(self._store.state / "parked") / f"chat-{time.time_ns()}.json"
        durable.replace(path, raw)
        return path

    def note_talk(self, person: str, kind: str = "talk") -> None:
        """Note the time of the person's latest exchange with the assistant or, for `kind="file"`, of their file."""
        durable.make_folder(self._folder)
        durable.replace(self._talk(person, kind), stamp(datetime.now(UTC)).encode())

    def last_talk(self, person: str, kind: str = "talk") -> datetime:
        """The time that `note_talk` noted. If its file is damaged, the time at which that was last written."""
        try:
            return datetime.fromisoformat((path := self._talk(person, kind)).read_text())
        except FileNotFoundError:
            return LONG_AGO
        except ValueError:
            return datetime.fromtimestamp(path.stat().st_mtime, UTC)

    def _talk(self, person: str, kind: str) -> Path:
        return self._folder / f"{kind}-{sha256(person.encode())[:16]}"

    def sending(self) -> Lock:
        """Held from before a message is posted until its id is in the run's log."""
        self.reopen()
        return Lock(durable.make_folder(self._folder), shared=True)

    def sends_are_logged(self) -> bool:
        """Whether the id of every message that we sent is logged. An answer can come in before the sender has that id.

        It waits only a moment: mail is not read meanwhile, and the provider may hang.
        """
        deadline = time.monotonic() + _MOMENT
        while not (lock := Lock.if_free(self._folder)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        lock.release()
        return True
