"""A user's words that answer no card are a request to the assistant. A person's chat is one conversation."""

from collections.abc import Sequence
from datetime import timedelta

from gateway.channels.asking import needs_no_more, says_stop, stopped_by
from gateway.channels.chat import history, meaning, people
from gateway.channels.chat.meaning import Meaning, Thread
from gateway.channels.chat.ports import ChatProvider, Message
from gateway.channels.chat.spool import Spool
from gateway.channels.vocabulary import vocabulary_of
from gateway.core.asks import WORDS_CHARS, Ask, Origin, ask_id
from gateway.core.plan import Approver
from gateway.core.verdict import Reading, Verdict
from gateway.flow.ports import Context
from gateway.replies.text import words
from gateway.replies.vocabulary import Kind
from gateway.store.asks import Asks


def origin(provider: ChatProvider, person: Approver) -> Origin:
    conversation, place = ask_id(provider.name, person.id, "chat"), {"to": provider.address(person)}
    return Origin(channel=provider.name, person=person.id, conversation=conversation, place=place)


class Asking:
    def __init__(self, context: Context, provider: ChatProvider, user: Approver, message: Message, reading: Reading):
        self._context, self._user, self._message, self._reading = context, user, message, reading
        self._asks, self._spool = Asks(context.store), Spool(context.store, provider)
        fits = len(message.content) <= WORDS_CHARS
        self._ask = Ask(
            id=ask_id(provider.name, user.id, message.id),
            origin=origin(provider, user),
            at=message.at,
            text=message.content if fits else "",
            is_yes=reading.verdict is Verdict.APPROVE,
            flaw=None if fits else "too_large",
        )

    @classmethod
    def of(cls, context: Context, provider: ChatProvider, message: Message, reading: Reading) -> "Asking | None":
        """None for anyone but a user, and for what has no words: a ✋ or a voice note stays a doubt."""
        user = people.user_behind(context.settings, provider, message.person)
        has_words = message.kind == "text" and any(map(str.isalnum, message.content))
        return cls(context, provider, user, message, reading) if user and has_words else None

    def answers_a_card(self, meant: Meaning) -> bool:
        """A plain yes or no to the only card, or the changes that the chat asked for.

        Never while they are talking with the assistant: their "sí" may then be for its question.
        """
        if not meant.replies or self._asks.conversation_of(self._ask.id):
            return False
        (thread, reading), talked = meant.replies[-1], self._spool.last_talk(self._user.id)
        if reading.verdict is Verdict.CHANGES and thread.owes_changes:
            return talked < thread.run.stances[thread.person.id].at
        card = history.card_of(thread.run, thread.person, thread.channel)
        is_plain = reading.verdict in (Verdict.APPROVE, Verdict.REJECT)
        return is_plain and card is not None and talked < card.at - meaning.FRESH_IN_MIND

    def stops(self, threads: Sequence[Thread]) -> Meaning:
        """The chat holds everyone's cards, so a word such as "wait" is not just about the assistant's own drafts."""
        vocabulary, reading = vocabulary_of(self._context.settings), self._reading
        named, typed = set(stopped_by(self._context, self._user, self._ask, reading)), words(self._message.content)
        is_stop = says_stop(reading, vocabulary)
        unnegated = tuple(word for word in typed if Kind.NEGATION not in vocabulary.found((word,)))
        may_be_stop = (
            Kind.DEFERRAL in vocabulary.found(typed)
            or Kind.NO in vocabulary.found(unnegated)
            or (not named and bool(vocabulary.found(typed[:1]) & {Kind.NO, Kind.HALT}))
        )

        def is_stopped(thread: Thread) -> bool:
            is_older = thread.run.terms.created_at < self._message.at + timedelta(minutes=5)
            could_start = is_older and needs_no_more(thread.run, thread.person.id)
            if is_stop:
                return could_start or meaning.may_stop(self._message, thread)
            return thread.run.id in named or (may_be_stop and could_start)

        doubt = Reading(Verdict.UNCLEAR, "which_card", reading.words)
        stopped = [] if reading.verdict is Verdict.APPROVE else [one for one in threads if one.is_open]
        return Meaning([(thread, doubt) for thread in stopped if is_stopped(thread)])

    def hand_in(self) -> None:
        self._spool.note_talk(self._user.id)
        self._asks.hand_in(self._ask)
