"""Reading the chat to its end. A message is in its run before it leaves the spool, and none stops the rest."""

import logging
from dataclasses import replace
from datetime import timedelta

from gateway.channels.chat import history, meaning
from gateway.channels.chat.meaning import Meaning, Thread
from gateway.channels.chat.ports import ChatProvider, Failure, Message
from gateway.channels.chat.spool import Spool
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import events
from gateway.core.answers import CHANGES_TO_COME
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.plan import Approver
from gateway.core.reply import Citation, Reply
from gateway.core.verdict import Reading, Verdict
from gateway.flow.ports import Context, Inbox
from gateway.store.folder import Change
from gateway.store.rows import Mark, chat_mark

log = logging.getLogger(__name__)

_MOST_OF_A_KIND = 3  # Notices that the chat alone gets, per run and person.


class _TooEarly(Exception):
    """The event may be about a message of ours whose id the provider has yet to tell us."""


class Reader:
    def __init__(self, context: Context, provider: ChatProvider, inbox: Inbox) -> None:
        self._context, self._store, self._provider, self._inbox = context, context.store, provider, inbox
        self._spool = Spool(context.store, provider)

    def read(self) -> None:
        spool, kept = self._spool, set()
        while batches := [batch for batch in spool.waiting() if batch not in kept]:  # More may come while we read.
            waiting = []
            for batch in batches:
                try:
                    waiting += [(event, batch) for event in spool.events(batch)]
                except (ValueError, TypeError):
                    log.error("A stored chat batch is unreadable; see %s.", spool.set_aside(batch.read_bytes()))
            all_logged = spool.sends_are_logged()
            # They come in any order. Within one second, the order of arrival is all that there is.
            for event, batch in sorted(waiting, key=lambda pair: pair[0].at):
                try:
                    self._take_or_park(event, all_logged)
                except (Damaged, _TooEarly):  # A damaged run is to hear what it missed, once it is restored.
                    kept.add(batch)
                except NotFound:
                    pass  # The run was archived a moment ago.
            for batch in set(batches) - kept:
                batch.unlink()

    def _take_or_park(self, event: Message | Failure, all_logged: bool) -> None:
        try:
            if isinstance(event, Message):
                self._provider.heard(event)
                self._take_message(event, all_logged)
            else:
                self._take_failure(event, all_logged)
        except (GatewayError, OSError, _TooEarly):
            raise
        except Exception:  # A fault of ours. The message might be a "stop", so no yes of its writer's stands.
            if isinstance(event, Message):
                self._take_as_doubt(event)
            log.exception("A chat event could not be read; see %s.", self._spool.set_aside(event.raw))

    def _take_message(self, message: Message, all_logged: bool) -> None:
        reading = meaning.read(message, vocabulary_of(self._context.settings))
        if message.cites and (run_id := self._run_that_sent(message.cites)):
            run = self._store.folder(run_id).read()
            sent, person = history.sent(run, message.cites), history.person_at(run, self._provider, message.person)
            if not (sent and person and sent.person == person.id):
                return
            if sent.kind != "which":  # That one is about no run in particular.
                reading = meaning.read(message, vocabulary_of(self._context.settings, run), run.terms.summary)
                on = meaning.on_card if sent.kind in history.CARD_KINDS else meaning.on_note
                self._record(message, on(message, reading, Thread(run, person, self._provider.name)))
                return

        threads, damage = self._threads(message)
        if thread := _unconfirmed_card(message, threads):
            self._record(message, meaning.on_card(message, reading, thread))
            return
        meant = meaning.on_nothing(message, reading, threads, all_known=all_logged and not damage)
        if not all_logged:  # A "stop" withdraws at once. Anything more would settle the message, so it waits.
            self._record(message, Meaning([(thread, doubt) for thread, doubt in meant.replies if thread.is_open]))
            raise _TooEarly
        self._record(message, meant)
        if damage and reading.verdict is not Verdict.APPROVE:
            raise damage

    def _take_as_doubt(self, message: Message) -> None:
        """If even this fails, so does the reading, and nothing starts."""
        threads, damage = self._threads(message)
        doubt = Reading(Verdict.UNCLEAR, "unreadable")
        self._record(message, Meaning([(thread, doubt) for thread in threads if thread.is_open]))
        if damage:
            raise damage

    def _run_that_sent(self, message_id: str) -> str | None:
        return next(iter(self._store.find(Mark.CHAT, chat_mark(self._provider.name, message_id), limit=1)), None)

    def _threads(self, message: Message) -> tuple[list[Thread], Damaged | None]:
        """The writer's runs that are open or ended lately, and the error if one of them cannot be read."""
        spellings = self._provider.spellings(message.person)
        threads, damage = [], None
        for run_id in (row.run_id for row in self._store.asked_of(spellings, message.at - meaning.FRESH_IN_MIND)):
            try:
                run = self._store.folder(run_id).read()
            except Damaged as error:
                damage = error
            except NotFound:
                continue  # It was archived. The message may still be meant for another.
            else:
                if person := history.person_at(run, self._provider, message.person):
                    threads.append(Thread(run, person, self._provider.name))
        return threads, damage

    def _record(self, message: Message, meant: Meaning) -> None:
        owed = [("which", meant.ask_which)] if meant.ask_which else []
        for thread, reading in meant.replies:
            run = self._inbox.submit(thread.run.id, self._reply(message, thread, reading), message.raw, suffix=".json")
            if reading.reason == CHANGES_TO_COME and replace(thread, run=run).owes_changes:
                owed.append(("prompt", thread))
        for kind, thread in owed:
            with self._store.folder(thread.run.id).edit() as change:
                self._owe(change, kind, thread.person, message.id)

    def _reply(self, message: Message, thread: Thread, reading: Reading) -> Reply:
        # A removal that finds no 👍 has overtaken it, so it is the later of the two even within one second.
        early = reading.reason == meaning.REACTION_REMOVED and thread.person.id not in thread.run.yeses
        return Reply(
            channel=self._provider.name,
            message_id=message.id,
            sender=self._provider.address(thread.person) or "",
            arrived_at=message.at,
            written_at=message.at + timedelta(milliseconds=999 if early else 0),
            citation=Citation(tied_by="card", answers_us=True),
            reading=reading,
            authentication=self._provider.proof,
        )

    def _take_failure(self, failure: Failure, all_logged: bool) -> None:
        if not (run_id := self._run_that_sent(failure.id)):
            if not all_logged:
                raise _TooEarly
            return
        with self._store.folder(run_id).edit() as change:
            sent = history.sent(change.run, failure.id)
            if sent is None or history.has_failed(change.run, failure.id):
                return
            person = next(person for person in change.run.asked if person.id == sent.person)
            change.record(events.ChatFailed(message_id=failure.id, person=person.id, code=failure.code))
            if self._provider.can_resend(failure, sent):
                self._owe(change, "card", person, failure.id)
                return
        log.warning("%s: %s could not deliver to %s (error %s).", run_id, self._provider.title, person.id, failure.code)

    def _owe(self, change: Change, kind: str, person: Approver, cause: str) -> None:
        """Leave a notice for the outbox that goes by chat alone: one for each cause, and only a few in all."""
        run, key = change.run, history.notice_key(kind, person, cause)
        earlier = [other for other in run.notices if other.startswith(f"{kind}:{person.id}:")]
        if key not in earlier and len(earlier) < _MOST_OF_A_KIND:
            to, via, head = [person.emails[0]], [self._provider.name], run.events[-1].hash
            notice = events.NoticeWritten(key=key, kind=kind, to=to, via=via, message_id=None, head=head, file=None)
            change.record(notice)


def _unconfirmed_card(message: Message, threads: list[Thread]) -> Thread | None:
    """A card whose id the provider never told us. Its buttons still say whose they are."""
    for thread in threads if message.kind == "button" else ():
        card = history.card_of(thread.run, thread.person)
        ours = message.content in (history.button_id(thread.run, action) for action in history.BUTTONS)
        if ours and card and card.message_id is None:
            return thread
    return None
