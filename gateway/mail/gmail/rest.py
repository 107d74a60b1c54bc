"""Gmail's "Retry after". A call before that time is reported to put it off further, so none is made."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests

from gateway.core.errors import Unavailable
from gateway.core.times import stamp
from gateway.store import durable

_NAMED_TIME = re.compile(r"Retry after (\d{4}-\d\d-\d\dT[\d:.]+Z)")
_LONGEST = timedelta(days=1)  # The daily sending limit.


class Resting(Unavailable):
    def __init__(self, until: datetime) -> None:
        super().__init__(f"Gmail is limiting this account, and asked for a pause until {stamp(until)}.")
        self.until = until


class Rest:
    """The time is kept in a file, since `poll`, `propose` and the service share one quota."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._until = datetime.now(UTC)

    def check(self) -> None:
        until, now = self._until, datetime.now(UTC)
        with suppress(OSError, ValueError, TypeError):
            until = max(until, datetime.fromisoformat(self._path.read_text()))
        if now < until <= now + _LONGEST:
            raise Resting(until)

    def heed(self, response: requests.Response) -> None:
        """Raises Resting if the answer names a time that is still to come."""
        if response.status_code not in (403, 429):
            return
        now, seconds = datetime.now(UTC), response.headers.get("Retry-After", "")
        with suppress(ValueError, OverflowError):
            named = _NAMED_TIME.search(response.text)
            until = datetime.fromisoformat(named[1]) if named else now + timedelta(seconds=int(seconds))
            self._until = min(until, now + _LONGEST)
            with suppress(OSError):  # This process remembers it even so.
                durable.replace(self._path, self._until.isoformat().encode(), synced=False)
        self.check()
