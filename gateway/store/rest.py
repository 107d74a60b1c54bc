"""A provider's "retry after". It is kept in a file, since `poll`, `propose` and the service share one quota."""

import json
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from gateway.core.jsontext import dump
from gateway.store import durable

_LONGEST = 24 * 3600  # Seconds. A daily limit is over by then, and a later time comes from a clock that was wrong.


class Rest:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._until = 0.0

    def until(self) -> datetime | None:
        """When calls may be made again, if that is still to come."""
        until = self._until
        with suppress(OSError, ValueError, TypeError, KeyError):
            until = max(until, json.loads(self._path.read_bytes())["until"])
        return datetime.fromtimestamp(until, UTC) if 0 < until - time.time() <= _LONGEST else None

    def begin(self, seconds: float) -> None:
        self._until = time.time() + min(seconds, _LONGEST)
        with suppress(OSError):  # This process remembers the time even so.
            durable.replace(self._path, dump({"until": self._until}) + b"\n", synced=False)
