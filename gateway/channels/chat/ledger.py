"""A chat message and the runs: which of them sent what it quotes, and putting what it means into each."""

from dataclasses import replace

from gateway.channels.chat import history
from gateway.channels.chat.meaning import Meaning, Thread
from gateway.channels.chat.ports import ChatProvider, Message
from gateway.core import digest, events
from gateway.core.answers import CHANGES_TO_COME
from gateway.core.jsontext import sha256
from gateway.core.plan import Approver
from gateway.core.reply import Citation, Reply
from gateway.core.run import Run
from gateway.core.verdict import Reading, Verdict
from gateway.flow.digest import readable
from gateway.flow.ports import Context, Inbox
from gateway.store.folder import Change
from gateway.store.rows import Mark, chat_mark

_MOST_OF_A_KIND = 3  # Notices that the chat alone gets, per run and person.


class Ledger:
    def __init__(self, context: Context, provider: ChatProvider, inbox: Inbox) -> None:
        self._context, self._store, self._provider, self._inbox = context, context.store, provider, inbox

    def _runs_marked(self, mark: Mark, message_id: str) -> list[Run]:
        found = self._store.find(mark, chat_mark(self._provider.name, message_id))
        # A list is in several runs, and one that is damaged must not keep its answer from the others.
        runs = readable(self._context, dict.fromkeys(found))
        return runs or [self._store.folder(run_id).read() for run_id in found]

    def sent_as(self, message_id: str) -> list[tuple[Run, events.ChatSent]]:
        runs, channel = self._runs_marked(Mark.CHAT, message_id), self._provider.name
        return [(run, sent) for run in runs for sent in history.all_sent(run, channel) if sent.message_id == message_id]

    def _is_reused(self, message: Message) -> bool:
        """Its id was heard from this writer before, in other bytes."""
        digest = sha256(message.raw)
        return any(
            reply.message_id == message.id and reply.person == person.id and run.files[reply.file] != digest
            for run in self._runs_marked(Mark.HEARD, message.id)
            if (person := history.person_at(run, self._provider, message.person))
            for reply in run.replies
        )

    def record(self, message: Message, meant: Meaning) -> None:
        owed = [("which", meant.ask_which)] if meant.ask_which else []
        for thread, reading in meant.replies:
            if reading.verdict is Verdict.APPROVE and self._is_reused(message):
                continue  # A message counts once by its id. Only a stop is heard again: it may be an edit.
            reply = self._reply(message, thread, reading)
            if listed := meant.listed:
                item = digest.items_of(listed)[digest.number_of(thread.run, listed) - 1]
                cited = replace(reply.citation, plan_hash=item.plan_hash, digest=listed.digest)
                reply = replace(reply, citation=replace(cited, in_part=not item.is_whole))
            run = self._inbox.submit(thread.run.id, reply, message.raw, suffix=".json")
            if self._provider.edits_cards and reading.verdict is Verdict.APPROVE:
                owed.append((history.MARK, thread))
            if reading.reason == CHANGES_TO_COME and replace(thread, run=run).owes_changes:
                owed.append(("prompt", thread))
        for kind, thread in owed:
            with self._store.folder(thread.run.id).edit() as change:
                self.owe(change, kind, thread.person, message.id)

    def _reply(self, message: Message, thread: Thread, reading: Reading) -> Reply:
        # A removal or a ❤️ that finds no 👍 may have overtaken it, so it is the later of the two within its second.
        early = message.kind == "reaction" and reading.verdict is Verdict.UNCLEAR and not self._provider.keeps_order
        early = early and thread.person.id not in thread.run.yeses
        address = self._provider.address(thread.person) or ""
        is_named = history.person_at(thread.run, self._provider, message.person) == thread.person
        return Reply(
            channel=self._provider.name,
            message_id=message.id,
            sender=address if is_named else thread.person.emails[0],
            arrived_at=message.at.replace(microsecond=0),
            written_at=message.at.replace(microsecond=999_000) if early else message.at,
            citation=Citation(tied_by="card", answers_us=is_named),
            reading=reading,
            authentication=self._provider.proof,
        )

    def owe(self, change: Change, kind: str, person: Approver, cause: str) -> None:
        """Leave a notice for the outbox that goes by chat alone: one for each cause, and only a few in all."""
        run, key = change.run, history.notice_key(kind, person, cause)
        earlier = [other for other in run.notices if other.startswith(f"{kind}:{person.id}:")]
        if key not in earlier and len(earlier) < _MOST_OF_A_KIND:
            to, via, head = [person.emails[0]], [self._provider.name], run.events[-1].hash
            notice = events.NoticeWritten(key=key, kind=kind, to=to, via=via, message_id=None, head=head, file=None)
            change.record(notice)
