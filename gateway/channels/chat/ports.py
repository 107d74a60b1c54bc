"""What the chat's rules need from a provider."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal, Protocol

from gateway.core.errors import Unavailable
from gateway.core.events import ChatSent
from gateway.core.findings import Finding
from gateway.core.jsontext import digest
from gateway.core.plan import SHORT_HASH, Approver
from gateway.core.times import stamp
from gateway.core.verdict import Authentication
from gateway.flow.ports import Context

Kind = Literal["button", "reaction", "text", "other"]


@dataclass(frozen=True)
class Message:
    id: str
    person: str  # Their address in this chat.
    at: datetime  # By the provider's clock. It may be rounded down to the second.
    kind: Kind
    content: str  # The button's id, the emoji (empty when it is removed) or the words.
    cites: str | None  # The message that was pressed, reacted to or quoted.
    raw: bytes  # This message alone, on one line, and the same bytes however often and in whatever batch it comes.
    is_unproven: bool = False  # `person` is only the reader of the message that it cites. It can do no more than hold.

    def content_id(self, *, timed: bool = True) -> str:
        """Tells apart two messages to which a bridge gave one id."""
        return digest([self.id, self.person, self.kind, self.content, self.cites, timed and stamp(self.at)])[
            :SHORT_HASH
        ]


@dataclass(frozen=True)
class Failure:
    """A message of ours that the provider took and then could not deliver."""

    id: str
    person: str
    at: datetime
    code: int | None
    raw: bytes


@dataclass(frozen=True)
class Gap:
    """A time from which the provider may have dropped what people wrote."""

    at: datetime  # A yes from before this is not its writer's last word for sure.
    since: datetime
    until: datetime
    only_taps: bool
    raw: bytes


Incoming = Message | Failure | Gap
Keep = Callable[[Sequence[Incoming]], bool]
"""Puts a batch on disk, without what strangers wrote. Call it before acknowledging. False if nothing was left."""


@dataclass(frozen=True)
class Card:
    text: Callable[[int, str], str]  # Given the most characters, and what stands between two lines.
    buttons: Mapping[str, str]  # Titles by id.
    is_resent: bool


@dataclass(frozen=True)
class Posted:
    raw: bytes  # As it was posted, in JSON.
    form: str
    message_id: str | None  # None if it may have gone out, and the provider did not say so.
    known_as: str | None = None  # The address under which they will answer, if the provider says.


class Unreachable(Unavailable):
    """The provider cannot be connected to, so the next message would fare no better."""


class ChatProvider(Protocol):
    """A send raises Unavailable for "later" and Undeliverable for "never". `verify` uses only the static members."""

    name: ClassVar[str]  # Of its section in the config, and of the channel in the log.
    title: ClassVar[str]
    spool: ClassVar[str]  # Its folder under .state/.
    proof: ClassVar[Authentication]  # Why a sender is believed.
    has_buttons: ClassVar[bool] = True
    edits_cards: ClassVar[bool] = False
    keeps_order: ClassVar[bool] = False  # Messages come as they were written, which is surer than their times.

    def __init__(self, context: Context) -> None:
        """Without its section in the config, it serves only to read what is left in its spool."""

    @classmethod
    def address(cls, person: Approver) -> str | None:
        return person.chats.get(cls.name)

    @staticmethod
    def spellings(address: str) -> list[str]:
        """Every way in which the config may name this address."""
        return [address]

    @staticmethod
    def parse(raw: bytes) -> Incoming:
        """The inverse of an event's `raw`. Raises ValueError."""

    @staticmethod
    def gap(since: float, until: float) -> Incoming:
        """A `Gap` between these Unix times, in a form that `parse` reads."""

    def send_card(self, to: str, card: Card) -> Posted: ...

    def send_text(self, to: str, text: str, quoting: str | None) -> Posted: ...

    def edit_card(self, raw: bytes, message_id: str, status: str, with_buttons: bool) -> None:
        """Show the card that was sent as `raw`, with `status` under it. Only if `edits_cards`."""
        return

    def receive(self, keep: Keep, wake: Callable[[], None]) -> AbstractContextManager[None]:
        """While the block lasts, keep what comes in, and then call `wake`."""

    def catch_up(self, keep: Keep, *, past: datetime | None = None) -> None:
        """Keep all that waits in the provider's own queue, if it has one. Unavailable holds back its runs.

        Before a claim, `past` is given: the queue must have been seen empty after that moment, and just now.
        """
        return

    def heard(self, message: Message) -> None:
        """Called as a message is read, perhaps more than once."""
        return

    def can_resend(self, failure: Failure, sent: ChatSent) -> bool:
        """Whether a second card would get through where this one did not."""
        return False

    def diagnose(self) -> Iterator[Finding]: ...
