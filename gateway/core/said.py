"""What somebody said, as the stop rule takes it: who, where, when, and how strongly it objects. No words."""

from datetime import datetime
from enum import StrEnum, auto

from pydantic import BaseModel, ConfigDict

from gateway.core.plan import Approver
from gateway.core.reply import When
from gateway.core.verdict import Objection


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
