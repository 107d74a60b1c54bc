"""Loose messages, each kept once as a fact about its writer, under `.state/loose/`. No run has their words."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict

from gateway.core.asks import Answer, Origin
from gateway.core.plan import Approver
from gateway.core.reply import Said
from gateway.store.runs import Store
from gateway.store.state import Entry, Queue


class Loose(BaseModel):
    """The message itself follows in the entry's body."""

    model_config = ConfigDict(extra="ignore", defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

    id: str  # The same for every copy of the message.
    said: Said
    origin: Origin  # Where its writer is answered.
    quote: str  # The beginning of its words, for that answer.
    read_at: datetime  # By the gateway's clock.
    token: str  # Of the answer. A mail that lets the runs go on must have it.
    is_answer: bool = False  # It is no stop: it answers the list of what was held.
    listed: list[str] = []  # The runs that its own answer numbers.
    mails: list[bytes] = []  # That answer, which a reply quotes.
    assistants: Answer | None = None  # What the assistant said to it, which goes out with that answer.
    is_let_go: bool = False
    is_answered: bool = False


class Unanswered(BaseModel):
    """A loose message that has yet to be answered."""

    id: str
    is_needed: bool = True  # False if a run's own notice answers it, unless it holds something.


class LooseMessages:
    def __init__(self, store: Store) -> None:
        self.kept = Queue(store.state / "loose", Loose)
        self.owed = Queue(store.state / "loose-owed", Unanswered)

    def stops(self, after: int = 0) -> list[Entry[Loose]]:
        return [entry for entry in self.kept.entries(after) if not entry.value.is_answer]

    def standing(self, writer: Approver) -> Entry[Loose] | None:
        """The writer's latest stop that held something, unless the writer has let that go on."""
        theirs = (one for one in reversed(self.stops()) if one.value.said.writer.is_same(writer) and one.value.listed)
        return next((one for one in theirs if not one.value.is_let_go), None)

    def owe(self, id: str, *, is_needed: bool = True) -> None:
        if not self.owed.get(id):
            self.owed.put(id, Unanswered(id=id, is_needed=is_needed))
