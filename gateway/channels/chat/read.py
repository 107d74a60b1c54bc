"""Reading the chat to its end. A message is in its run before it leaves the spool, and none stops the rest."""

import logging
from datetime import timedelta

from gateway.channels.chat import history, meaning
from gateway.channels.chat.meaning import Meaning, Thread
from gateway.channels.chat.spool import Spool
from gateway.channels.vocabulary import vocabulary_of
from gateway.channels.whatsapp import cloud, numbers
from gateway.channels.whatsapp.inbound import Failure, Message
from gateway.core import events
from gateway.core.agenda import CHANGES_TO_COME
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.plan import Approver
from gateway.core.reply import Citation, Reply
from gateway.core.verdict import Authentication, Reading, Verdict
from gateway.flow.ports import Context, Inbox
from gateway.store.folder import Change
from gateway.store.rows import Mark

log = logging.getLogger(__name__)

_MOST_OF_A_KIND = 3  # Notices that the chat alone gets, per run and person.


class _TooEarly(Exception):
    """The event may be about a message of ours whose id Meta has yet to tell us."""


def read_chat(context: Context, inbox: Inbox) -> None:
    spool, kept = Spool(context.store), set()
    while batches := [batch for batch in spool.waiting() if batch not in kept]:  # More may come while we read.
        waiting = []
        for batch in batches:
            try:
                waiting += [(event, batch) for event in spool.events(batch)]
            except (ValueError, TypeError):
                log.error("A stored WhatsApp batch is unreadable; see %s.", spool.set_aside(batch.read_bytes()))
        all_logged = spool.sends_are_logged()
        # Meta delivers in any order. Within one second, the order of arrival is all that there is.
        for event, batch in sorted(waiting, key=lambda pair: pair[0].at):
            try:
                _take_or_park(context, inbox, spool, event, all_logged)
            except (Damaged, _TooEarly):  # A damaged run is to hear what it missed, once it is restored.
                kept.add(batch)
            except NotFound:
                pass  # The run was archived a moment ago.
        for batch in set(batches) - kept:
            batch.unlink()


def _take_or_park(context: Context, inbox: Inbox, spool: Spool, event: Message | Failure, all_logged: bool) -> None:
    try:
        if isinstance(event, Message):
            spool.note_window(event.number, event.at)
            _take_message(context, inbox, event, all_logged)
        else:
            _take_failure(context, event, all_logged)
    except (GatewayError, OSError, _TooEarly):
        raise
    except Exception:  # A fault of ours. The message might be a "stop", so no yes of its writer's stands.
        if isinstance(event, Message):
            _take_as_doubt(context, inbox, event)
        log.exception("A WhatsApp event could not be read; see %s.", spool.set_aside(event.raw))


def _take_message(context: Context, inbox: Inbox, message: Message, all_logged: bool) -> None:
    reading = meaning.read(message, vocabulary_of(context.settings))
    if message.cites and (run_id := _run_that_sent(context, message.cites)):
        run = context.store.folder(run_id).read()
        sent, person = history.sent(run, message.cites), history.person_at(run, message.number)
        if not (sent and person and sent.person == person.id):
            return
        if sent.kind != "which":  # That one is about no run in particular.
            on = meaning.on_card if sent.kind in history.CARD_KINDS else meaning.on_note
            _record(context, inbox, message, on(message, reading, Thread(run, person)))
            return

    threads, damage = _threads(context, message)
    if thread := _unconfirmed_card(message, threads):
        _record(context, inbox, message, meaning.on_card(message, reading, thread))
        return
    meant = meaning.on_nothing(message, reading, threads, all_known=all_logged and not damage)
    if not all_logged:  # A "stop" withdraws at once. Anything more would settle the message, so it waits.
        _record(
            context, inbox, message, Meaning([(thread, doubt) for thread, doubt in meant.replies if thread.is_open])
        )
        raise _TooEarly
    _record(context, inbox, message, meant)
    if damage and reading.verdict is not Verdict.APPROVE:
        raise damage


def _take_as_doubt(context: Context, inbox: Inbox, message: Message) -> None:
    """If even this fails, so does the reading, and nothing starts."""
    threads, damage = _threads(context, message)
    doubt = Reading(Verdict.UNCLEAR, "unreadable")
    _record(context, inbox, message, Meaning([(thread, doubt) for thread in threads if thread.is_open]))
    if damage:
        raise damage


def _run_that_sent(context: Context, message_id: str) -> str | None:
    return next(iter(context.store.find(Mark.CHAT, message_id, limit=1)), None)


def _threads(context: Context, message: Message) -> tuple[list[Thread], Damaged | None]:
    """The writer's runs that are open or ended lately, and the error if one of them cannot be read."""
    spellings = [f"+{digits}" for digits in numbers.forms(message.number)]
    threads, damage = [], None
    for run_id in (row.run_id for row in context.store.asked_of(spellings, message.at - meaning.FRESH_IN_MIND)):
        try:
            run = context.store.folder(run_id).read()
        except Damaged as error:
            damage = error
        except NotFound:
            continue  # It was archived. The message may still be meant for another.
        else:
            threads += [Thread(run, person)] if (person := history.person_at(run, message.number)) else []
    return threads, damage


def _unconfirmed_card(message: Message, threads: list[Thread]) -> Thread | None:
    """A card whose id Meta never told us. Its buttons still say whose they are."""
    for thread in threads if message.kind == "button" else ():
        card = history.card_of(thread.run, thread.person)
        ours = message.content in (history.button_id(thread.run, action) for action in history.BUTTONS)
        if ours and card and card.message_id is None:
            return thread
    return None


def _record(context: Context, inbox: Inbox, message: Message, meant: Meaning) -> None:
    owed = [("which", meant.ask_which)] if meant.ask_which else []
    for thread, reading in meant.replies:
        run = inbox.submit(thread.run.id, _reply(message, thread, reading), message.raw, suffix=".json")
        if reading.reason == CHANGES_TO_COME and Thread(run, thread.person).owes_changes:
            owed.append(("prompt", thread))
    for kind, thread in owed:
        with context.store.folder(thread.run.id).edit() as change:
            _owe(change, kind, thread.person, message.id)


def _reply(message: Message, thread: Thread, reading: Reading) -> Reply:
    assert thread.person.whatsapp is not None
    # A removal that finds no 👍 has overtaken it, so it is the later of the two even within one second.
    early = reading.reason == meaning.REACTION_REMOVED and thread.person.id not in thread.run.yeses
    return Reply(
        channel=history.CHANNEL,
        message_id=message.id,
        sender=thread.person.whatsapp,
        arrived_at=message.at,
        written_at=message.at + timedelta(milliseconds=999 if early else 0),
        citation=Citation(tied_by="card", answers_us=True),
        reading=reading,
        authentication=Authentication(True, "webhook_signature", "Meta signed the webhook with the app secret."),
    )


def _take_failure(context: Context, failure: Failure, all_logged: bool) -> None:
    if not (run_id := _run_that_sent(context, failure.id)):
        if not all_logged:
            raise _TooEarly
        return
    has_template = bool(context.settings.whatsapp and context.settings.whatsapp.template)
    with context.store.folder(run_id).edit() as change:
        sent = history.sent(change.run, failure.id)
        if sent is None or history.has_failed(change.run, failure.id):
            return
        person = next(person for person in change.run.asked if person.id == sent.person)
        change.record(events.ChatFailed(message_id=failure.id, person=person.id, code=failure.code))
        too_late = failure.code == cloud.OUTSIDE_WINDOW and sent.form == "interactive"
        if too_late and has_template:
            _owe(change, "card", person, failure.id)
            return
    remedy = " Set whatsapp.template to reach people who have not written for 24 hours." if too_late else ""
    log.warning("%s: WhatsApp could not deliver to %s (error %s).%s", run_id, person.id, failure.code, remedy)


def _owe(change: Change, kind: str, person: Approver, cause: str) -> None:
    """Leave a notice for the outbox that goes by chat alone: one for each cause, and only a few in all."""
    run, key = change.run, history.notice_key(kind, person, cause)
    earlier = [other for other in run.notices if other.startswith(f"{kind}:{person.id}:")]
    if key not in earlier and len(earlier) < _MOST_OF_A_KIND:
        to, via, head = [person.emails[0]], [history.CHANNEL], run.events[-1].hash
        change.record(events.NoticeWritten(key=key, kind=kind, to=to, via=via, message_id=None, head=head, file=None))
