"""The list of runs that were about to change, in order. It is how the index learns what to read again.

A writer adds its entry while it holds the run's lock and before it writes, so whoever later takes that
lock sees the change, or the remains of a kill to clear up.
"""

import os
import secrets
from pathlib import Path

from gateway.store import durable
from gateway.store.locks import Lock


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path

    def announce(self, run_id: str) -> None:
        # The newline comes first as well, to close an entry that a full disk cut short.
        entry = f"\n{run_id}\n".encode()
        try:
            durable.append(self._path, entry)
        except FileNotFoundError:
            self._create()
            durable.append(self._path, entry)

    def since(self, position: str) -> tuple[list[str] | None, str]:
        """The runs announced after `position`, and the new position. None if it is no position in this journal."""
        if not self._path.exists():
            self._create()
        with self._path.open("rb", buffering=0) as file:
            identity = file.read(16).hex()
            size = file.seek(0, os.SEEK_END)
            known, _, offset = position.partition(":")
            if known != identity or int(offset) > size:
                return None, f"{identity}:{size}"
            file.seek(int(offset))
            whole, newline, _ = file.read().rpartition(b"\n")
        run_ids = list(dict.fromkeys(whole.decode("latin-1").split()))
        return run_ids, f"{identity}:{int(offset) + len(whole) + len(newline)}"

    def _create(self) -> None:
        with Lock(durable.make_folder(self._path.parent)):
            if not self._path.exists():
                durable.replace(self._path, secrets.token_hex(8).encode())  # Tells this journal from a later one.
