"""Whom `gateway hello` has greeted, and whether they have been heard. Losing it costs one more hello."""

from pydantic import BaseModel, ConfigDict

from gateway.core.additions import Addition
from gateway.core.jsontext import digest
from gateway.core.plan import SHORT_HASH
from gateway.store.runs import Store
from gateway.store.state import Entry, Queue


class Hello(BaseModel):
    model_config = ConfigDict(extra="ignore", defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")

    person: str
    to: str
    token: str  # It ties a reply to the greeting, and approves nothing.
    mails: list[bytes] = []  # The latest that we sent, which a reply quotes.
    message_ids: list[str] = []
    is_heard: bool = False
    doubted: list[Addition] = []  # Lines that may have been typed. They are learnt if they come again.
    doubted_in: str = ""  # The id of the message that had them.


class Hellos:
    def __init__(self, store: Store) -> None:
        self.kept = Queue(store.state / "hellos", Hello)

    def of(self, person: str) -> Entry[Hello] | None:
        return self.kept.get(key_of(person))

    def has_heard(self, person: str) -> bool:
        return bool((entry := self.of(person)) and entry.value.is_heard)


def key_of(person: str) -> str:
    return digest(["hello", person])[:SHORT_HASH]
