"""What passes between a channel and the assistant: a user's message that answers no run, and the answer to it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from gateway.core import jsontext
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.reply import Said
from gateway.core.run import MAIL, Run

PROPOSER = "assistant"
WORDS_CHARS = 20_000  # Typed in one message.
MATERIAL_CHARS = 100_000  # Forwarded or quoted in one message.

_Masked = Annotated[str, AfterValidator(mask)]


class _Kept(BaseModel):
    model_config = ConfigDict(extra="ignore", defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")


class Origin(_Kept):
    """Who wrote, and where they are answered."""

    channel: str
    person: str  # An `Approver`'s id.
    conversation: str  # From `ask_id`.
    place: Json  # Whatever the channel needs to answer there.

    def by_mail(self, address: str) -> "Origin":
        """The same conversation, carried on in a fresh mail."""
        return self.model_copy(update={"channel": MAIL, "place": {"to": address, "subject": "", "thread": []}})


class Forwarded(_Kept):
    """Somebody else's mail. The addresses are from its headers, never from its text."""

    author: str = ""  # Its From, name and all.
    reply_to: list[str] = []
    to: list[str] = []
    cc: list[str] = []
    date: str = ""
    subject: str = ""
    text: str = ""
    thread: list[str] = []  # Message-IDs, oldest first, and its own last.
    files: list[str] = []


class Ask(_Kept):
    id: str  # From `ask_id`. It is also the id of its turn.
    origin: Origin
    at: datetime  # When it arrived, by the provider's clock.
    read_at: datetime = Field(default_factory=lambda: datetime.now(UTC))  # By the gateway's.
    text: str = ""  # Typed by the person. All the rest is material.
    is_yes: bool = False  # The reader finds a yes in it, and nothing else.
    material: list[str] = []
    forwarded: Forwarded | None = None
    files: dict[str, bytes] = {}
    flaw: Literal["too_large", "unreadable"] | None = None
    under: str | None = None  # The run of the assistant's in whose thread, or on whose card, it was written.
    said: Said | None = None  # How the stop rule takes it. A request that format 2 stored has none.


class Point(_Kept):
    """What is said of one task."""

    text: _Masked
    about: _Masked = ""
    hint: str = ""


class Answer(_Kept):
    id: str  # One id is one answer, however often it is stored.
    origin: Origin
    points: list[Point]
    mail: bytes | None = None  # By mail, it leaves as these bytes if it has any.
    buttons: dict[str, str] = {}  # In a chat: their titles, by id.
    maybe_sent: int = 0
    parts_sent: int = 0  # In a chat, a long answer is several messages.
    retrying: list[str] = []  # The tasks of which it says that the model is being tried again.
    asks_back: bool = False  # A yes under it is the answer to a question.
    loose: str | None = None  # The id of the loose message that it answers.
    as_of: dict[str, str] = {}  # For each run that it tells of, the run's `standing` when it was worded.


def standing(runs: Iterable[Run]) -> dict[str, str]:
    """By run id, "held" or else the state: what an answer says of a run, and what makes it outdated if it changes."""
    return {run.id: "held" if run.is_held else str(run.state) for run in runs}


def ask_id(channel: str, person: str, name: str) -> str:
    """The id of a message or a conversation, made from the channel's name for it.

    Nothing random goes into it, so a message that is read again, even after a restore, proposes under the same keys.
    """
    return jsontext.digest([channel, person, name])[:10]


def turn_of(task_id_or_key: str) -> str:
    return task_id_or_key.partition("-")[0]


def asker_of(run: Run) -> str | None:
    """The person for whom the assistant drafted the run. None if the assistant did not propose it."""
    return run.terms.requested_by if run.terms.proposer == PROPOSER else None
