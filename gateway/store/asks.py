"""Messages to the assistant, and the answers that belong to no run, under runs/.state/asks/.

waiting/   a queue of the messages that have yet to be understood
known/ID   the conversation of a message, theirs or ours
unsent/    a queue of answers
sent/ID
"""

from collections.abc import Iterator, Set
from datetime import datetime

from gateway.core.asks import Answer, Ask
from gateway.store import durable
from gateway.store.runs import Store
from gateway.store.state import Queue


class Asks:
    def __init__(self, store: Store) -> None:
        self._root = store.state / "asks"
        self._waiting, self._unsent = Queue(self._root / "waiting", Ask), Queue(self._root / "unsent", Answer)

    def hand_in(self, ask: Ask) -> None:
        """Store a message for the assistant, once for each id. When this returns, the message may be acknowledged."""
        if self.conversation_of(ask.id) is None:
            if ask.id not in self._waiting:
                self._waiting.put(ask.id, ask)
            self.link(ask.id, ask.origin.conversation)

    def link(self, message: str, conversation: str) -> None:
        self._write("known", message, conversation)

    def conversation_of(self, message: str) -> str | None:
        path = self._root / "known" / message
        return path.read_text() if message.isalnum() and path.is_file() else None

    def waiting(self) -> list[str]:
        """Ids, oldest first."""
        return self._waiting.keys()

    def in_hand(self) -> Iterator[Ask]:
        return (entry.value for entry in self._waiting.entries())

    def read(self, ask_id: str) -> Ask | None:
        return entry.value if (entry := self._waiting.get(ask_id)) else None

    def understood(self, ask_id: str) -> None:
        self._waiting.remove(ask_id)

    def post(self, answer: Answer) -> None:
        """Store an answer, for the service to send."""
        if not self.has_answer(answer.id):
            self._unsent.put(answer.id, answer)

    def withdraw(self, id: str) -> None:
        """Take back an answer that has not left."""
        self._unsent.remove(id)

    def has_answer(self, id: str) -> bool:
        return id in self._unsent or self._is_sent(id)

    def has_unsent(self) -> bool:
        return bool(self._unsent.keys())

    def unsent(self) -> Iterator[Answer]:
        for answer in (entry.value for entry in self._unsent.entries()):
            if self._is_sent(answer.id):
                self.sent(answer)
            else:
                yield answer

    def update(self, answer: Answer) -> None:
        if entry := self._unsent.get(answer.id):
            entry.update(**dict(answer))

    def sent(self, answer: Answer) -> None:
        self._write("sent", answer.id, "")
        self._unsent.remove(answer.id)

    def forget(self, before: datetime, but: Set[str]) -> None:
        """What is known of older messages and answers, outside the conversations in `but`."""
        for path in (*self._root.glob("known/*"), *self._root.glob("sent/*"), *self._root.glob("unsent/damaged.*")):
            is_old = path.name[0] != "." and path.stat().st_mtime < before.timestamp()
            is_under_way = path.name in self._waiting or path.name in self._unsent
            if is_old and not is_under_way and self.conversation_of(path.name) not in but:
                path.unlink()

    def _is_sent(self, answer_id: str) -> bool:
        return (self._root / "sent" / answer_id).exists()

    def _write(self, kind: str, name: str, text: str) -> None:
        durable.replace(durable.make_folder(durable.make_folder(self._root) / kind) / name, text.encode())
