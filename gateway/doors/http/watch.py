"""Waiting for a run to change, for the price of a `stat`. A look at the run itself costs far more."""

import asyncio
import os
import threading
import time
from contextlib import suppress

from gateway.store.folder import LOG
from gateway.store.index.database import RUN_ID
from gateway.store.runs import Store

_TICK = 0.25  # Seconds.
_LOOK_ANYWAY = 30.0  # A look also notices what writes no file, such as an agent that has hung up.


class Watch:
    """Watches a run's log for a change, and the API keys too, so that revoking a key ends its wait."""

    def __init__(self, store: Store, run: str) -> None:
        """Call before reading the run, so as to miss no change. Given a short id, `changed` first returns at once."""
        self._store = store
        self._seen = self._stamps(run) if RUN_ID.fullmatch(run) else None

    async def changed(self, run_id: str, deadline: float, stopping: threading.Event) -> None:
        """Return once something may have changed since the last return, or at the deadline, by the monotonic clock."""
        deadline = min(deadline, time.monotonic() + _LOOK_ANYWAY)
        while (stamps := self._stamps(run_id)) == self._seen and (now := time.monotonic()) < deadline:
            if stopping.is_set():
                break
            await asyncio.sleep(min(deadline - now, _TICK - now % _TICK))  # All waiters wake together, at less cost.
        self._seen = stamps

    def _stamps(self, run_id: str) -> list[tuple[int, int, int]]:
        paths = f"{self._store.root}/{run_id}/{LOG}", f"{self._store.state}/keys.json"
        with suppress(OSError):
            return [(one.st_ino, one.st_size, one.st_mtime_ns) for one in map(os.stat, paths)]
        return []
