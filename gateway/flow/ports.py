"""What the flow needs from outside. `gateway.app` builds it from the config."""

import math
import time
from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from gateway.core.agenda import Due
from gateway.core.asks import Answer, Origin
from gateway.core.errors import GatewayError, Unavailable
from gateway.core.events import Event, Judged, NoticeSent
from gateway.core.jsontext import Json
from gateway.core.plan import ExecutorKind
from gateway.core.reply import Reply
from gateway.core.run import Notice, Run
from gateway.core.settings import Settings
from gateway.executors.ports import Executor
from gateway.store.folder import RunFolder
from gateway.store.runs import Store

FRESH_FOR = 1.0  # Seconds for which a reading of every channel counts as current.
WITNESS_LOCK = "witness"  # Held around `Channel.witness`.
FIRST_WAIT = 1.0
LONGEST_WAIT = 30.0


class Backoff:
    """Backing off without spinning. It runs on the monotonic clock, and a new process starts out willing."""

    def __init__(self) -> None:
        self._waits: dict[str, tuple[float, float]] = {}  # What failed → when to try again, and after how long.

    def ready(self, what: str) -> bool:
        return time.monotonic() >= self.ready_at(what)

    def ready_at(self, what: str) -> float:
        return self._waits.get(what, (-math.inf, 0))[0]

    def is_failing(self, what: str) -> bool:
        return what in self._waits

    def failed(self, what: str) -> float:
        """Note a failure, and return the seconds to wait."""
        wait = min(LONGEST_WAIT, 2 * self._waits.get(what, (0, FIRST_WAIT / 2))[1])
        self._waits[what] = time.monotonic() + wait, wait
        return wait

    def forget(self, what: str) -> None:
        self._waits.pop(what, None)


@dataclass(frozen=True)
class Chore:
    """Further work for the service, such as labelling mail. It has a thread to itself, and may fail."""

    name: str
    work: Callable[[], object]
    every: float  # Seconds.
    stop: Callable[[], None] = lambda: None  # Tells long work to end early. A signal handler may call it.


@dataclass(frozen=True)
class Composed:
    """A notice in its final bytes, to be stored before it is sent."""

    raw: bytes
    message_id: str
    to: Sequence[str]


class PutOff(Unavailable):
    """The server works, and some recipients of a message are still owed it. The others have been seen to."""

    def __init__(self, detail: str, recipients: Set[str]) -> None:
        super().__init__(detail)
        self.recipients = recipients  # Those whom the server put off just now.


class Inbox(Protocol):
    """Where the router hands in replies. A channel is given one only while the inbox lock is held."""

    @property
    def context(self) -> "Context": ...

    def submit(
        self, run_id: str, reply: Reply, raw: bytes, *evidence: Event, suffix: str = ".eml", is_loose: bool = False
    ) -> Run:
        """Store `raw`, judge the reply and move the run. The same bytes count once.

        Each event in `evidence` is recorded with the reply, and is given its `file`.
        """


class Outlet(Protocol):
    """A channel, open for one batch of messages. The three fields are for a channel whose outage is reported."""

    failure: GatewayError | None = None  # It could not connect, and fails the rest of the batch without trying.
    put_off: GatewayError | None = None  # It connected, and a notice was not taken yet.
    has_connected: bool = False

    def recipients(self, run: Run, notice: Notice) -> Set[str]:
        """The addresses on this channel that are still owed the notice. Each address has a queue of its own."""
        return frozenset()

    def deliver(self, folder: RunFolder, run: Run, notice: Notice, waiting: Set[str]) -> NoticeSent:
        """Send to the recipients who are not `waiting`. If any is still owed it, set `retry` or raise PutOff.

        Unavailable and OutcomeUnknown mean "try again later". Any other GatewayError drops the notice here.
        """

    def answer(self, answer: Answer) -> None:
        """Send a message that belongs to no run, to an `Origin` of this channel's making. Undeliverable drops it."""
        return

    def connect(self) -> object:
        """Find out early whether the login works."""
        return None

    def tend(self, folder: RunFolder, run: Run) -> str | None:
        """Whatever else the channel owes a run. Returns what held that back, if anything did."""
        return None


class Channel(Protocol):
    """A way to tell people, and perhaps to hear them. One that only tells needs just the first three members."""

    name: str

    def carries(self, run: Run, due: Due) -> bool: ...

    def outlet(self) -> AbstractContextManager[Outlet]: ...

    def answers_alone(self, run: Run, due: Due) -> bool:
        """Whether the notice answers something that was written on this channel, so that it needs no mail."""
        return False

    def compose(self, folder: RunFolder, run: Run, due: Due) -> Composed | None:
        return None

    def announce(self, news: Json) -> None:
        """News that belongs to no run, such as an outage. It never raises."""
        return

    def drain(self, inbox: Inbox, *, thorough: bool) -> GatewayError | None:
        """Submit every reply that waits; before a claim, also from unlikely places. If it raises, nothing starts.

        A fault that concerns only some runs is returned instead, and `is_clear` holds those back.
        """
        return None

    def is_clear(self, inbox: Inbox, run: Run) -> bool:
        """Submit what waits for this one run, and was left by `drain`. False keeps the run from starting."""
        return True

    def witness(self, up_to: int) -> None:
        """Keep the record outside this machine, up to a place in its file. If this raises, nothing starts."""
        return

    def refuses_notes(self) -> str | None:
        """Find out whether the account lets `witness` keep anything. If it does not, say why."""
        return None

    def origin_of(self, run: Run, reply: Judged) -> Origin | None:
        """Where the writer of a reply can be sent an `Answer`. Mail serves if no other channel does."""
        return None

    def listen(self, wake: Callable[[], None]) -> AbstractContextManager[None]:
        """While the block lasts, call `wake` whenever a reply may have come."""
        return nullcontext()

    def chores(self) -> Sequence[Chore]:
        return ()


class Context(Protocol):
    @property
    def settings(self) -> Settings: ...

    @property
    def store(self) -> Store: ...

    @property
    def channels(self) -> Sequence[Channel]:
        """Mail is the first."""

    @property
    def backoff(self) -> Backoff: ...

    def executor(self, kind: ExecutorKind) -> Executor: ...
