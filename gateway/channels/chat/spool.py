"""What the chat keeps under .state/: events that were acknowledged and not yet read, and who wrote lately."""

import json
import os
import secrets
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from gateway.channels.whatsapp.inbound import Failure, Message, parse
from gateway.channels.whatsapp.numbers import identity
from gateway.store import durable
from gateway.store.locks import Lock
from gateway.store.runs import Store

_WINDOWS = "chat-windows"
_WINDOW = 24 * 3600 - 600  # Meta's 24 hours, less a margin for the two clocks.
_MOMENT = 0.3  # Seconds.


class Spool:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.state / "chat"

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
        return [parse(dict(json.loads(line))) for line in batch.read_bytes().splitlines()]

    def set_aside(self, raw: bytes) -> Path:
        path = durable.make_folder(self._store.state / "parked") / f"chat-{time.time_ns()}.json"
        durable.replace(path, raw)
        return path

    def sending(self) -> Lock:
        """Held from before a message is posted until its id is in the run's log."""
        return Lock(durable.make_folder(self._folder), shared=True)

    def sends_are_logged(self) -> bool:
        """An answer can reach the webhook before the sender has heard which id its message got.

        It waits only a moment: mail is not read meanwhile, and Meta may hang.
        """
        deadline = time.monotonic() + _MOMENT
        while not (lock := Lock.if_free(self._folder)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        lock.release()
        return True

    def note_window(self, number: str, opened_at: datetime) -> None:
        windows = self._store.recall(_WINDOWS)
        if opened_at.timestamp() > windows.get(identity(number), 0):
            self._store.remember(_WINDOWS, windows | {identity(number): opened_at.timestamp()})

    def is_window_open(self, number: str) -> bool:
        """Outside 24 hours from a person's last message, only a template reaches them."""
        return bool(time.time() - self._store.recall(_WINDOWS).get(identity(number), 0) < _WINDOW)
