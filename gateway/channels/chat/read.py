"""Reading the chat to its end. A message is in its run before it leaves the spool, and none stops the rest."""

import json
import logging
from datetime import UTC, datetime, timedelta

from gateway.channels.chat import gaps, history, lists, meaning, people, wording
from gateway.channels.chat.asking import Asking
from gateway.channels.chat.ledger import Ledger
from gateway.channels.chat.meaning import Meaning, Thread
from gateway.channels.chat.ports import ChatProvider, Failure, Gap, Incoming, Message
from gateway.channels.chat.spool import Spool
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import digest, events, states
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.jsontext import dump, sha256
from gateway.core.verdict import Reading, Verdict
from gateway.flow.ports import Context, Inbox
from gateway.letters.wording import Wording
from gateway.replies.choices import asks_for_list
from gateway.store.rows import DAMAGED

log = logging.getLogger(__name__)

_KEPT_FOR_DAMAGED = timedelta(days=7)  # A gap. Its run may never be restored, and gaps would pile up.


class _TooEarly(Exception):
    """The event may be about a message of ours whose id the provider has yet to tell us."""


class Reader:
    def __init__(self, context: Context, provider: ChatProvider, inbox: Inbox) -> None:
        self._context, self._store, self._provider = context, context.store, provider
        self._spool, self._ledger = Spool(context.store, provider), Ledger(context, provider, inbox)
        self.held: set[str] = set()  # Runs that a message may stop, once the id of their card is known.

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
            if not self._provider.keeps_order:  # Within one second, the order of arrival is all that there is.
                waiting.sort(key=lambda pair: pair[0].at)
            for event, batch in waiting:
                try:
                    self._take_or_park(event, all_logged)
                except (Damaged, _TooEarly):  # A damaged run is to hear what it missed, once it is restored.
                    kept.add(batch)
                except NotFound:
                    pass  # The run was archived a moment ago.
            for batch in set(batches) - kept:
                batch.unlink()

    def _take_or_park(self, event: Incoming, all_logged: bool) -> None:
        try:
            if isinstance(event, Message):
                self._provider.heard(event)
                self._take_message(event, all_logged)
            elif isinstance(event, Failure):
                self._take_failure(event, all_logged)
            else:
                self._take_gap(event)
        except (GatewayError, OSError, _TooEarly):
            raise
        except Exception:  # A fault of ours. The message might be a "stop", so no yes of its writer's stands.
            if isinstance(event, Gap):
                raise
            if isinstance(event, Message):
                self._take_as_doubt(event)
            log.exception("A chat event could not be read; see %s.", self._spool.set_aside(event.raw))

    def _take_message(self, message: Message, all_logged: bool) -> None:
        reading = meaning.read(message, vocabulary_of(self._context.settings))
        cited = self._ledger.sent_as(message.cites) if message.cites else []
        theirs = [
            (Thread(run, person, sent.channel), sent)
            for run, sent in cited
            if (person := history.person_at(run, self._provider, message.person)) and sent.person == person.id
        ]
        if message.cites and not cited and all_logged:
            log.info("A chat message quotes %s, which is not the id of any message of a run.", message.cites)
        if cited and not theirs and reading.verdict is Verdict.APPROVE:
            return
        if theirs and {(sent.kind, sent.key) for _, sent in theirs} == {(history.LIST, theirs[0][1].key)}:
            self._take_choices(message, *theirs[0])
            return
        if len(theirs) > 1 and message.kind == "button":  # A new bot counts from 1 again.
            theirs = [(thread, sent) for thread, sent in theirs if thread.run.id in message.content]
        # An id that a bridge gave twice names no card, and "which" is about no run in particular.
        if len(theirs) == 1 and theirs[0][1].kind != "which":
            ((thread, sent),) = theirs
            reading = meaning.read(message, vocabulary_of(self._context.settings, thread.run), thread.run.terms.summary)
            on = meaning.on_card if sent.kind in history.CARD_KINDS else meaning.on_note
            self._ledger.record(message, on(message, reading, thread))
        else:
            self._take_unattached(message, reading, all_logged)

    def _take_unattached(self, message: Message, reading: Reading, all_logged: bool) -> None:
        threads, damage = self._threads(message)
        if thread := _unconfirmed_card(message, threads):
            self._ledger.record(message, meaning.on_card(message, reading, thread))
            return
        if self._is_about_a_list(message, threads, all_logged):
            return
        meant = meaning.on_nothing(message, reading, threads, all_known=all_logged and not damage)
        asking = Asking.of(self._context, self._provider, message, reading)
        if asking and (asking.answers_a_card(meant) or any(meaning.has_settled(message, one) for one in threads)):
            asking = None
        if asking:
            meant = asking.stops(threads)
        if not all_logged:  # A "stop" withdraws at once. Anything more would settle the message, so it waits.
            doubts = [(thread, doubt) for thread, doubt in meant.replies if thread.is_open]
            self.held |= {thread.run.id for thread, _ in doubts}
            self._ledger.record(message, Meaning([pair for pair in doubts if not meaning.awaits_card(pair[0])]))
            raise _TooEarly
        self._ledger.record(message, meant)
        if asking:
            asking.hand_in()
        if damage and reading.verdict is not Verdict.APPROVE:
            raise damage

    def _is_about_a_list(self, message: Message, threads: list[Thread], all_logged: bool) -> bool:
        """It asks for one, or names numbers of the one that they have just got. If so, it has been seen to."""
        vocabulary = vocabulary_of(self._context.settings)
        person = people.behind(self._context.settings, self._provider, message.person)
        if message.kind != "text" or not person:
            return False
        if asks_for_list(message.content.removeprefix("/"), vocabulary):
            lists.owe(self._context, self._provider, person, message)
            return True
        found = lists.in_mind(message, threads) if all_logged and not message.cites else None
        if not (found and (listed := history.list_of(found[0].run, found[1].key))):
            return False
        choices = meaning.choices(message, vocabulary, len(listed.items) + 1)  # With one item, any yes names it.
        if not choices.named or self._spool.last_talk(person.id) > found[1].at:
            return False
        further = len(listed.items) + 1  # Only a choice of all reaches a number that is not in the list.
        if choices.concerns(further) and choices.reading(further).verdict is not Verdict.APPROVE:
            self._ledger.record(message, meaning.beyond_the_list(message, threads, listed))
        self._take_choices(message, *found)
        return True

    def _take_choices(self, message: Message, thread: Thread, sent: events.ChatSent) -> None:
        listed, damage = history.list_of(thread.run, sent.key), None
        assert listed is not None
        choices = meaning.choices(message, vocabulary_of(self._context.settings), len(listed.items))
        if not choices.named and choices.otherwise.verdict is Verdict.APPROVE:
            lists.remark(self._context, self._provider, thread.person, message, "card.list_unclear")
            return
        for number, item in enumerate(digest.items_of(listed), 1):
            reading = choices.reading(number)
            try:
                run = self._store.folder(item.run_id).read()
            except (Damaged, NotFound) as error:
                damage = error if isinstance(error, Damaged) else damage
                continue
            person = next((one for one in run.asked if one.id == thread.person.id), None)
            # A 👍 that is taken off the list takes back a yes. Thanks for it is no answer.
            takes_back = message.kind == "reaction" and len(listed.items) == 1
            matters = takes_back or not meaning.is_small_talk(reading)
            if person and choices.concerns(number) and matters and (choices.named or run.is_open):
                self._ledger.record(message, Meaning([(Thread(run, person, sent.channel), reading)], listed=listed))
        if damage:
            raise damage

    def _take_as_doubt(self, message: Message) -> None:
        """If even this fails, so does the reading, and nothing starts."""
        threads, damage = self._threads(message)
        doubt = Reading(Verdict.UNCLEAR, "unreadable")
        self._ledger.record(message, Meaning([(thread, doubt) for thread in threads if thread.is_open]))
        if damage:
            raise damage

    def _threads(self, message: Message) -> tuple[list[Thread], Damaged | None]:
        """The writer's runs that are open or ended lately, and the error if one of them cannot be read."""
        today = people.behind(self._context.settings, self._provider, message.person)
        emails = today.emails if today else ()  # A run that is older than their chat address can still be stopped.
        names = [*self._provider.spellings(message.person), *emails]
        threads, damage = [], None
        for run_id in (row.run_id for row in self._store.asked_of(names, message.at - meaning.FRESH_IN_MIND)):
            try:
                run = self._store.folder(run_id).read()
            except Damaged as error:
                damage = error
            except NotFound:
                continue  # It was archived. The message may still be meant for another.
            else:
                by_mail = next((one for one in run.asked if any(map(one.answers_from, emails))), None)
                if person := history.person_at(run, self._provider, message.person) or by_mail:
                    threads.append(Thread(run, person, self._provider.name))
        return threads, damage

    def _take_gap(self, gap: Gap) -> None:
        channel, damage = self._provider.name, None
        words = wording.unheard(Wording(self._context.settings), self._provider)
        for row in self._store.in_state(*states.UNCLAIMED, DAMAGED):
            try:
                run = self._store.folder(row.run_id).read()
            except Damaged as error:
                damage = error
                continue
            except NotFound:
                continue
            for person in (one for one in run.asked if gaps.may_have_lost_a_stop(gap, run, one, channel)):
                raw = dump(json.loads(gap.raw) | {"for": person.id}) + b"\n"  # The same bytes would count once.
                id, address = f"gap:{sha256(raw)[:16]}", self._provider.address(person) or ""
                doubt = Thread(run, person, channel), Reading(Verdict.UNCLEAR, gaps.UNHEARD, words)
                self._ledger.record(Message(id, address, gap.at, "other", "", None, raw), Meaning([doubt]))
        if damage and datetime.now(UTC) < gap.until + _KEPT_FOR_DAMAGED:
            raise damage

    def _take_failure(self, failure: Failure, all_logged: bool) -> None:
        if not (found := self._ledger.sent_as(failure.id)):
            if not all_logged:
                raise _TooEarly
            return
        run_id, sent = found[0][0].id, found[0][1]
        with self._store.folder(run_id).edit() as change:
            if history.has_failed(change.run, sent):
                return
            person = next(person for person in change.run.asked if person.id == sent.person)
            change.record(
                events.ChatFailed(channel=sent.channel, message_id=failure.id, person=person.id, code=failure.code)
            )
            if self._provider.can_resend(failure, sent):
                self._ledger.owe(change, "card", person, failure.id)
                return
        log.warning("%s: %s could not deliver to %s (error %s).", run_id, self._provider.title, person.id, failure.code)


def _unconfirmed_card(message: Message, threads: list[Thread]) -> Thread | None:
    """A card whose id the provider never told us. Its buttons still say whose they are."""
    for thread in threads if message.kind == "button" else ():
        card = history.card_of(thread.run, thread.person, thread.channel)
        ours = message.content in (history.button_id(thread.run, action) for action in history.BUTTONS)
        if ours and card and card.message_id is None:
            return thread
    return None
