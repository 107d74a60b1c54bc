"""A provider's "retry after". It is kept in a file, since `poll`, `propose` and the service share one quota."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from gateway.store.state import Document

_LONGEST = 24 * 3600  # Seconds. A daily limit is over by then, and a later time comes from a clock that was wrong.


class Rest:
    def __init__(self, path: Path) -> None:
        self.file = Document(path, lambda kept: float(kept["until"]), lambda until: {"until": until}, synced=False)
        self._until = 0.0

    def until(self) -> datetime | None:
        """When calls may be made again, if that is still to come."""
        until = self._until
        with suppress(OSError):
            until = max(until, self.file.read_if_sound() or 0)
        return datetime.fromtimestamp(until, UTC) if 0 < until - time.time() <= _LONGEST else None

    def begin(self, seconds: float) -> None:
        self._until = time.time() + min(seconds, _LONGEST)
        with suppress(OSError):  # This process remembers the time even so.
            self.file.write(self._until)
