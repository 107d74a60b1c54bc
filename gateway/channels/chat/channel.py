"""A chat as a channel: a card after the request mail, and later notices for those who answered in the chat."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime

from gateway.channels.chat import history, people
from gateway.channels.chat.message import origin_of
from gateway.channels.chat.ports import ChatProvider
from gateway.channels.chat.read import ChatReader
from gateway.channels.chat.send import ChatOutlet
from gateway.channels.chat.spool import keeper
from gateway.core.agenda import Due
from gateway.core.approval import held_until
from gateway.core.asks import Origin
from gateway.core.errors import GatewayError, Unavailable
from gateway.core.events import Judged
from gateway.core.run import Run
from gateway.core.times import LONG_AGO
from gateway.flow.ports import Channel, Context, Inbox, Outlet


class ChatChannel(Channel):
    def __init__(self, context: Context, provider: ChatProvider) -> None:
        self._context, self._provider, self.name = context, provider, provider.name
        self._keep, self._outlet = keeper(context, provider), ChatOutlet(context, provider)

    def drain(self, inbox: Inbox, *, thorough: bool) -> GatewayError | None:
        return self._read(ChatReader(self._context, self._provider, inbox), None)

    def is_clear(self, inbox: Inbox, run: Run) -> bool:
        """Whether this chat can hold no unread stop for the run. An outage matters only if the run's card is out."""
        if not any(map(self._provider.address, run.asked)):
            return True
        reader = ChatReader(self._context, self._provider, inbox)
        is_out = self._read(reader, self._free_to_start(run)) and history.was_carried(run, self.name)
        return not is_out and run.id not in reader.held

    def listen(self, wake: Callable[[], None]) -> AbstractContextManager[None]:
        return self._provider.receive(self._keep, wake)

    def carries(self, run: Run, due: Due) -> bool:
        return self._outlet.carries(run, due)

    def answers_alone(self, run: Run, due: Due) -> bool:
        reply = self._outlet.answered_here(run, due.key)
        return reply is not None and reply.reading != history.UNHEARD

    def outlet(self) -> AbstractContextManager[Outlet]:
        return nullcontext(self._outlet)

    def origin_of(self, run: Run, reply: Judged) -> Origin | None:
        """Where to answer the reply's writer in this chat. None unless that writer is a user of the assistant."""
        user = people.user_behind(self._context.settings, self._provider, reply.sender)
        return origin_of(self._context, self._provider, user) if user and reply.channel == self.name else None

    def _free_to_start(self, run: Run) -> datetime:
        """The moment up to which this chat must be read before a claim. Its own yeses come in order with its stops."""
        elsewhere = [yes.at for yes in run.yeses.values() if yes.channel != self.name]
        return max([held_until(run) if "approved" in run.last else LONG_AGO, *elsewhere])

    def _read(self, reader: ChatReader, past: datetime | None) -> GatewayError | None:
        fault = None
        try:
            self._provider.catch_up(self._keep, past=past)
        except Unavailable as error:
            fault = error
        reader.read()
        return fault
