"""All that a channel hands to the router. A channel says who wrote, and what a message answers; never what it holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from gateway.core.asks import Ask, Origin
from gateway.core.events import Event
from gateway.core.plan import Approver
from gateway.core.reply import Gesture, Place, Reply, When
from gateway.core.run import Run
from gateway.core.verdict import Reading
from gateway.replies.choices import Choices
from gateway.store.loose import Loose
from gateway.store.state import Entry


class Later(Exception):
    """The message cannot be judged just now. Its channel keeps it, and lets nothing start that it may stop."""


@dataclass(frozen=True)
class ToRuns:
    """`place` is `LOOSE` if the message names no run, and these are only the likely ones."""

    run_ids: Sequence[str]
    place: Place = Place.RUN


@dataclass(frozen=True)
class ToDigest:
    run_ids: Sequence[str]  # Those of its runs that the message may be about.
    choices: Choices


@dataclass(frozen=True)
class ToHeld:
    """The message answers the list of what a loose message has held."""

    entry: Entry[Loose]
    choices: Choices
    may_let_go: bool  # It has the proof that a yes needs.
    gesture: Gesture | None = None


@dataclass(frozen=True)
class ToAssistant:
    ask: Ask
    reading: Reading
    may_ask: bool = True  # From Trash, a message can only stop.


@dataclass(frozen=True)
class ToGateway:
    """The message answers nothing that is open."""

    place: Place = Place.LOOSE
    about: Sequence[str] = ()  # Runs that it is likely to be about.
    asks_for_list: bool = False  # It opens with "pending", and has further words.
    answers_gone: bool = False  # It answers a request of which there is no record, as after a prune or a restore.


@dataclass(frozen=True)
class ToHello:
    """The message answers the greeting that this person was sent."""

    person: str
    sender: str
    is_aside: bool  # It lies in a folder in which a yes does not count.


Target = ToRuns | ToDigest | ToHeld | ToAssistant | ToGateway | ToHello


class Inbound(Protocol):
    raw: bytes
    suffix: str  # Of the file in which a run keeps it.

    @property
    def id(self) -> str:
        """The same for every copy of the message, and for no other message."""

    @property
    def when(self) -> When: ...

    @property
    def reading(self) -> Reading:
        """How the message reads with no request in mind."""

    def target(self) -> Target | None:
        """What the message answers. None if it is not for the gateway, or has been dealt with."""

    def writer(self, *, proven: bool = True) -> Approver | None:
        """The known person who wrote to the gateway. Raises Later if the sender cannot be proven just now."""

    def origin(self, writer: Approver) -> Origin:
        """Where the writer is answered."""

    def reply_for(self, run: Run) -> tuple[Reply, Sequence[Event]]:
        """The message as a reply to one run, and what else to record with it. Raises Later."""

    def as_request(self, run: Run, reply: Reply) -> ToAssistant | None:
        """A reply under the assistant's draft, as a request to the assistant. None if it cannot be one."""

    def keep_for(self, run_id: str, cause: Exception) -> None:
        """Keep the message until that run can judge it. The run does not start before then."""

    def judged(self, run: Run, reply: Reply) -> None:
        """Called once a run has the reply."""
        return

    def set_aside(self) -> None:
        """Keep a message on which the gateway has failed for a person to look at, unless its source keeps it."""
        return
