"""What the runs know of a chat: which of them sent a message, which have heard one, and what they owe the chat."""

from contextlib import suppress

from gateway.channels.chat import history, people
from gateway.channels.chat.meaning import FRESH_IN_MIND, Thread
from gateway.channels.chat.ports import ChatProvider, Message
from gateway.core import events
from gateway.core.errors import Damaged, NotFound
from gateway.core.notice_kinds import KINDS
from gateway.core.plan import Approver
from gateway.core.run import Run
from gateway.flow.ports import Context
from gateway.store.folder import Change
from gateway.store.index.runs_table import Mark, chat_mark


class Ledger:
    def __init__(self, context: Context, provider: ChatProvider) -> None:
        self._context, self._store, self._provider = context, context.store, provider

    def sent_as(self, message_id: str) -> list[tuple[Run, events.ChatSent]]:
        runs, channel = self._runs_marked(Mark.CHAT, message_id), self._provider.name
        return [(run, sent) for run in runs for sent in history.all_sent(run, channel) if sent.message_id == message_id]

    def damaged_senders(self, message_id: str) -> list[str]:
        """The runs that sent this message of ours, if none of them can be read."""
        found = self._store.find(Mark.CHAT, chat_mark(self._provider.name, message_id))
        return [] if self._store.readable(found) else found

    def has_decided(self, message: Message) -> bool:
        """Whether a run has taken this very message for a yes or a no. Its id is no proof: bridges reuse ids."""
        for run in self._runs_marked(Mark.HEARD, message.id):
            decisive = (one for one in run.replies if one.message_id == message.id and one.verdict != "unclear")
            for reply in (one for one in decisive if one.channel == self._provider.name):
                with suppress(ValueError):
                    earlier = self._provider.parse(self._store.folder(run.id).stored(run, reply.file))
                    is_yes = reply.verdict == "approve"  # A stop is heard again, unless even its time is the same.
                    if isinstance(earlier, Message) and earlier.content_id(timed=not is_yes) == message.content_id(
                        timed=not is_yes
                    ):
                        return True
        return False

    def threads(self, message: Message) -> tuple[list[Thread], bool]:
        """The writer's runs that are open or ended lately, and whether all of those could be read."""
        today = people.behind(self._context.settings, self._provider, message.person)
        names = [*self._provider.spellings(message.person), *(today.emails if today else ())]
        threads, are_all = [], True
        for row in self._store.asked_of(names, message.at - FRESH_IN_MIND):
            try:
                run = self._store.folder(row.run_id).read()
            except (Damaged, NotFound) as error:
                are_all &= isinstance(error, NotFound)
                continue
            if person := history.person_at(run, self._provider, message.person) or (today and run.person(today)):
                threads.append(Thread(run, person, self._provider.name))
        return threads, are_all

    def owe(self, change: Change, kind: str, person: Approver, cause: str) -> None:
        """Leave a notice for the outbox that goes by chat alone: one for each cause, and only a few in all."""
        run, key = change.run, history.notice_key(kind, person, cause)
        earlier = [other for other in run.notices if other.startswith(f"{kind}:{person.id}:")]
        if key not in earlier and len(earlier) < KINDS[kind].most:
            to, via, head = [person.emails[0]], [self._provider.name], run.events[-1].hash
            notice = events.NoticeWritten(key=key, kind=kind, to=to, via=via, message_id=None, head=head, file=None)
            change.record(notice)

    def _runs_marked(self, mark: Mark, message_id: str) -> list[Run]:
        found = self._store.find(mark, chat_mark(self._provider.name, message_id))
        return self._store.readable(dict.fromkeys(found))
