"""One kind of reply, whatever channel it came by, and the one rule for which of two messages came later."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from gateway.core.plan import Approver
from gateway.core.verdict import Authentication, Objection, Reading

# A button opens a new mail, which names no earlier one. So its subject says how much of the run's log was shown.
SEEN_CODE = re.compile(r"\bseen_[0-9a-f]{10}\b")

A_MOMENT = timedelta(milliseconds=1)

Gesture = Literal["tap", "reaction"]


class When(NamedTuple):
    """A message's place in time. The gateway's own clock has no part in it."""

    channel: str
    arrived_at: datetime  # By the provider's clock, to the second.
    written_at: datetime | None = None  # By the writer's clock. It can only ever count against a yes.

    def follows(self, stop: "When", *, read_after: bool, read_together: bool = False) -> bool:
        """Whether this yes is known to be its writer's later word.

        Within one second of one channel, the order of reading decides. Two channels have two clocks, and are read in
        turn: there the yes must also have been read in a later look than the stop.
        """
        if self.written_at and stop.written_at and self.written_at < stop.written_at:
            return False
        # A mail that was fetched late is dated `A_MOMENT` early. That too must only ever count against a yes.
        stopped_at = max(stop.arrived_at, (stop.arrived_at + A_MOMENT).replace(microsecond=0))
        if self.channel != stop.channel:
            return read_after and not read_together and self.arrived_at > stopped_at
        return self.arrived_at >= stopped_at if read_after else self.arrived_at > stopped_at


@dataclass(frozen=True)
class Citation:
    """What a reply says that it answers. None means that the reply does not say."""

    tied_by: str = "subject"  # Or "in-reply-to", "references", "body", "card".
    token: str | None = None
    plan_hash: str | None = None  # Its first digits, or all of them.
    answers_us: bool = False  # It names a message that we sent for this run, which stands in for both.
    digest: str | None = None  # That message is a digest, and this is its hash.
    in_part: bool = False  # That digest or card did not show the plan whole.
    is_closed: bool = False  # That digest can no longer approve.
    saw: int = 0  # The message that it answers showed the run's doubts, up to this event of the log.


@dataclass(frozen=True)
class Reply:
    channel: str
    message_id: str
    sender: str  # A lower-case address, or a phone number as the plan has it.
    arrived_at: datetime
    written_at: datetime | None
    citation: Citation
    reading: Reading
    authentication: Authentication
    writer: Approver | None = None  # Who has the sender's address in today's config.
    addressed: bool = True
    ours: bool = False
    aside: bool = False  # It was found outside the usual folders.
    gesture: Gesture | None = None
    signatures: tuple[str, ...] = ()  # The beginning of each DKIM signature.

    @property
    def when(self) -> When:
        return When(self.channel, self.arrived_at, self.written_at)


def seen_code(head: str) -> str:
    """What the buttons of a mail carry, if it shows the run's doubts as they stood at this hash of its log."""
    return f"seen_{head[:10]}"


# What somebody said, as the stop rule takes it: who, where, when, and how strongly it objects. No words.


class Place(StrEnum):
    RUN = auto()  # About a run: in its thread, with its token, or on its card.
    LOOSE = auto()  # Loose, to the gateway.
    ASSISTANT = auto()  # To the assistant.
    OWN_MAILBOX = auto()  # To the bare address of a mailbox that is also a person's own.
    UNHEARD = auto()  # In a chat that the gateway could not hear for a while.


class Said(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)

    writer: Approver
    place: Place
    objection: Objection
    channel: str
    arrived_at: datetime
    written_at: datetime | None = None
    sha256: str  # Of the message.
    about: tuple[str, ...] = ()  # Runs that it is known to be about, such as those of the digest that it answers.

    @property
    def when(self) -> When:
        return When(self.channel, self.arrived_at, self.written_at)
