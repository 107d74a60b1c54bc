"""Whose turn it is on a channel. The logs say what is owed to whom; only the waits between attempts are in memory."""

import math
import time
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field

from gateway.core.errors import GatewayError
from gateway.flow.ports import Backoff, PutOff

_NOBODY = ""  # The queue of messages that have no recipient, such as those to a program.


@dataclass
class Attempt:
    """One message's place in the queues of its recipients."""

    waiting: Set[str]  # Recipients who must be left out of this attempt.
    is_open: bool  # There is somebody to send to.
    put_off: set[str] = field(default_factory=set)  # Recipients whom the server put off in this attempt.
    has_failed: bool = False  # The attempt failed, and no recipient is to blame.

    def fail(self, error: GatewayError) -> None:
        """The message is to be tried again."""
        if isinstance(error, PutOff):
            self.put_off = set(error.recipients)
        else:
            self.has_failed = True


class Queues:
    """One channel's queues, one for each recipient, during one batch of sending.

    A recipient whom the server puts off waits in every run. Any other failure may be the fault of the message,
    so that message waits, and holds back only its own recipients, and only in its own run.
    """

    def __init__(self, backoff: Backoff, via: str, *, backs_off: bool = True) -> None:
        self._backoff, self.via, self._backs_off = backoff, via, backs_off
        self._began = time.monotonic()  # A wait that ends in mid-batch must not let a later message overtake.
        self._behind: set[str] = set()
        self.ready_at = math.inf  # On the monotonic clock, when the first of the run's waiting messages may go.
        self.longest_wait = 0.0  # Seconds. Zero unless an attempt for the run has failed in this batch.

    def start_run(self) -> None:
        """Call before each run's notices, and before the answers that belong to no run."""
        self._behind, self.ready_at, self.longest_wait = set(), math.inf, 0.0

    def is_put_off(self, recipients: Set[str]) -> bool:
        """Whether the server has lately put off all of these recipients."""
        return bool(recipients) and all(self._backoff.ready_at(self._name(one)) > self._began for one in recipients)

    @contextmanager
    def turn(self, message: str, recipients: Set[str]) -> Iterator[Attempt]:
        """Around one attempt at a message. The block notes in the `Attempt` what went wrong."""
        recipients, message = recipients or {_NOBODY}, f"send {self.via} {message}"
        waiting = {one for one in recipients if one in self._behind or self._rests(self._name(one))}
        if self._rests(message):
            waiting = set(recipients)
        turn = Attempt(waiting, is_open=waiting != recipients)
        self._behind |= waiting
        yield turn
        if turn.has_failed:
            self._behind |= recipients
            self._failed(message)
        elif turn.is_open:
            self._backoff.forget(message)
            self._behind |= turn.put_off
            for recipient in recipients - waiting - turn.put_off:
                self._backoff.forget(self._name(recipient))
            for recipient in turn.put_off:
                self._failed(self._name(recipient))

    def _failed(self, what: str) -> None:
        if self._backs_off:
            self.longest_wait = max(self.longest_wait, self._backoff.failed(what))
            self._rests(what)

    def _rests(self, what: str) -> bool:
        if is_resting := (ready_at := self._backoff.ready_at(what)) > self._began:
            self.ready_at = min(self.ready_at, ready_at)
        return is_resting

    def _name(self, recipient: str) -> str:
        return f"queue {self.via} {recipient.lower()}"
