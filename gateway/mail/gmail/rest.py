"""Gmail's "Retry after". A call before that time is reported to put it off further, so none is made."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import requests

from gateway.core.errors import Unavailable
from gateway.core.times import stamp
from gateway.store.rest import Rest

_NAMED_TIME = re.compile(r"Retry after (\d{4}-\d\d-\d\dT[\d:.]+Z)")


class Resting(Unavailable):
    def __init__(self, until: datetime) -> None:
        super().__init__(f"Gmail is limiting this account, and asked for a pause until {stamp(until)}.")
        self.until = until


class GmailRest(Rest):
    def check(self) -> None:
        if until := self.until():
            raise Resting(until)

    def heed(self, response: requests.Response) -> None:
        """Raises Resting if the answer names a time that is still to come."""
        if response.status_code not in (403, 429):
            return
        with suppress(ValueError, OverflowError):
            if named := _NAMED_TIME.search(response.text):
                self.begin((datetime.fromisoformat(named[1]) - datetime.now(UTC)).total_seconds())
            else:
                self.begin(int(response.headers.get("Retry-After", "")))
        self.check()
