"""What the chat keeps under .state/: events that were acknowledged and not yet read."""

import os
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from gateway.channels.chat.ports import ChatProvider, Failure, Message
from gateway.store import durable
from gateway.store.locks import Lock
from gateway.store.runs import Store

_MOMENT = 0.3  # Seconds.


class Spool:
    def __init__(self, store: Store, provider: ChatProvider) -> None:
        self._store, self._provider = store, provider
        self._folder = store.state / provider.spool

    def put(self, events: Sequence[Message | Failure]) -> None:
        """One file for a batch, so that a reader never has its "sí" without its "esperá"."""
        name = f"{time.time_ns():020}-{secrets.token_hex(4)}.jsonl"
        durable.replace(durable.make_folder(self._folder) / name, b"".join(event.raw for event in events))

    def waiting(self) -> list[Path]:
        """The batches, in order of arrival."""
        try:
            names = os.listdir(self._folder)  # noqa: PTH208 (before every claim)
        except FileNotFoundError:
            return []
        return [self._folder / name for name in sorted(names) if name.endswith(".jsonl")]

    def events(self, batch: Path) -> list[Message | Failure]:
        """Raises ValueError if the file is not one of ours."""
        return [self._provider.parse(line) for line in batch.read_bytes().splitlines()]

    def set_aside(self, raw: bytes) -> Path:
        path = durable.make_folder(self._store.state / "parked") / f"chat-{time.time_ns()}.json"
        durable.replace(path, raw)
        return path

    def sending(self) -> Lock:
        """Held from before a message is posted until its id is in the run's log."""
        return Lock(durable.make_folder(self._folder), shared=True)

    def sends_are_logged(self) -> bool:
        """An answer can come in before the sender has heard which id its message got.

        It waits only a moment: mail is not read meanwhile, and the provider may hang.
        """
        deadline = time.monotonic() + _MOMENT
        while not (lock := Lock.if_free(self._folder)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        lock.release()
        return True
