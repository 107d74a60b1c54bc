"""Backing off without spinning. It runs on the monotonic clock, and a new process starts out willing."""

import time

FIRST_WAIT = 1.0
LONGEST_WAIT = 30.0


class Backoff:
    def __init__(self) -> None:
        self._waits: dict[str, tuple[float, float]] = {}  # What failed → when to try again, and after how long.

    def ready(self, what: str) -> bool:
        return time.monotonic() >= self._waits.get(what, (0, 0))[0]

    def is_failing(self, what: str) -> bool:
        return what in self._waits

    def failed(self, what: str) -> float:
        """Note a failure, and return the seconds to wait."""
        wait = min(LONGEST_WAIT, 2 * self._waits.get(what, (0, FIRST_WAIT / 2))[1])
        self._waits[what] = time.monotonic() + wait, wait
        return wait

    def forget(self, what: str) -> None:
        self._waits.pop(what, None)
