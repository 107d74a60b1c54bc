"""The record on disk, and its two witnesses outside the runs folder, which a restore does not take back in time.

One is a copy in the user's state folder. The other is the mailbox: entries travel in a header, sealed with a key that
only this runs folder and its backups have, so that no stranger can feign a restore.
"""

import base64
import hmac
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from gateway.core import eventlog
from gateway.core.events import Event
from gateway.core.headers import RECORD_MARK
from gateway.core.jsontext import sha256
from gateway.store import durable
from gateway.store.binding_key import key_in

RECORD = "record.jsonl"


def entries_in(path: Path, offset: int = 0) -> Iterator[tuple[int, int, Event | None]]:
    """Each whole line from `offset` on: where it begins and ends, and its entry unless it is garbled."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        for line in file:
            if line.endswith(b"\n"):
                yield offset, (offset := offset + len(line)), next(iter(eventlog.salvage(line)), None)


class Record:
    """The record's file. Only the index appends, under its lock, and only once it has read the file to its end."""

    def __init__(self, state: Path) -> None:
        self.path = state / RECORD
        self._key_file = state / "record.key"

    def key_status(self) -> os.stat_result:
        """The status of the file with the seal's key, which is made if it is missing."""
        if not self._key_file.exists():
            key_in(self._key_file)
        return self._key_file.stat()

    def at(self, offset: int) -> Event | None:
        return next((entry for _, _, entry in entries_in(self.path, offset)), None)

    def append(self, last: Event | None, end: int, entries: Sequence[Event]) -> None:
        """Append entries at `end`, where the last whole line ends. What follows that was torn by a power cut."""
        now, lines = datetime.now(UTC), []
        for entry in entries:
            lines.append((last := eventlog.follow(last, now, entry)).line + b"\n")
        self.key_status()
        if not self.path.exists():
            durable.replace(self.path, b"")
        if self.path.stat().st_size > end:
            os.truncate(self.path, end)
        try:
            durable.append(self.path, b"".join(lines))
        except OSError:  # Whoever read those lines next would take them for synced.
            os.truncate(self.path, end)
            raise
        with suppress(OSError, RuntimeError):  # A service may have no home, or one that it cannot write.
            if copy := self.copy:
                copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # The newline comes first as well, to close a line that was cut short.
                durable.write(copy, b"".join([b"\n", *lines]), flags=os.O_CREAT | os.O_APPEND, synced=False)

    @property
    def copy(self) -> Path | None:
        """The path of the record's copy, named after the key so that it is found when the runs folder has moved."""
        key = self._key()
        return platformdirs.user_state_path("gateway") / "records" / f"{sha256(key)[:16]}.jsonl" if key else None

    def seal(self, entry: Event) -> str:
        return base64.b64encode(hmac.digest(self._key(), entry.line, "sha256") + entry.line).decode()

    def fingerprint(self, text: str) -> str:
        """A keyed hash that stays the same for as long as a restore can be noticed."""
        return hmac.digest(key_in(self._key_file), sha256(text.encode(errors="replace")).encode(), "sha256").hex()

    def header_for(self, entries: Iterable[Event]) -> bytes:
        """The header fields in which a mail carries these entries."""
        folded = ("\r\n ".join(re.findall(".{1,900}", self.seal(entry))) for entry in entries)
        return "".join(f"{RECORD_MARK}: {value}\r\n" for value in folded).encode()

    def unseal(self, fields: Sequence[str]) -> Iterator[tuple[Event, bool]]:
        """The entries in those header fields, each with whether its seal is ours."""
        key = self._key() if fields else b""
        for sealed in fields:
            with suppress(ValueError):
                content = base64.b64decode(sealed)
                is_ours = bool(key) and hmac.compare_digest(content[:32], hmac.digest(key, content[32:], "sha256"))
                yield from ((entry, is_ours) for entry in eventlog.salvage(content[32:])[:1])

    def _key(self) -> bytes:
        try:
            return durable.read(self._key_file)
        except FileNotFoundError:
            return b""
