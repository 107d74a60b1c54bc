"""The numbers behind user ids. Meta gives both whenever it reports on a message that was sent to a number."""

from gateway.channels.chat.ledger import Ledger
from gateway.channels.chat.ports import ChatProvider
from gateway.channels.chat.spool import is_known
from gateway.core.jsontext import Json, sha256
from gateway.flow.ports import Context
from gateway.store import durable
from gateway.store.state import Document


class Numbers:
    def __init__(self, context: Context, provider: ChatProvider) -> None:
        self._context, self._provider, self._folder = context, provider, context.store.state / provider.spool

    def learn(self, user_id: str, number: str) -> None:
        is_new = user_id and number and self._file(user_id).read_if_sound() != number
        if is_new and is_known(self._context, self._provider, number):
            durable.make_folder(self._folder)
            self._file(user_id).write(number)

    def identify(self, user_id: str, cites: str | None) -> Json:
        """The writer's `number`, if it is known. It is `unproven` if they only cite a message that was sent there."""
        if number := self._file(user_id).read_if_sound():
            return {"number": number}
        cited = Ledger(self._context, self._provider).sent_as(cites) if cites else []
        readers = (person for run, sent in cited for person in run.asked if person.id == sent.person)
        return next(({"number": self._provider.address(person), "unproven": True} for person in readers), {})

    def _file(self, user_id: str) -> Document[str]:
        return Document(self._folder / f"user-{sha256(user_id.encode())[:32]}", str)
