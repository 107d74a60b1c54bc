"""A chat message as the router takes it: who wrote it, and which card, list or conversation it answers.

A yes needs one card beyond doubt. A person's chat is one conversation with the assistant.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from gateway.channels.chat import history, meaning, people
from gateway.channels.chat.ledger import Ledger
from gateway.channels.chat.meaning import Thread
from gateway.channels.chat.ports import ChatProvider, Message
from gateway.channels.chat.spool import Spool
from gateway.channels.digests import occasions
from gateway.channels.digests.reply import cite
from gateway.channels.inbound import Inbound, Later, Target, ToAssistant, ToDigest, ToGateway, ToHeld, ToRuns
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import agenda, events, listings
from gateway.core.acknowledgements import CHANGES_TO_COME
from gateway.core.asks import WORDS_CHARS, Ask, Origin, ask_id, asker_of
from gateway.core.errors import Damaged
from gateway.core.plan import Approver
from gateway.core.reply import Citation, Gesture, Place, Reply, When
from gateway.core.run import Run
from gateway.core.verdict import Authentication, Command, Objection, Reading, Verdict
from gateway.flow.ports import Context
from gateway.letters.wording import Wording
from gateway.replies.choices import Choices
from gateway.replies.orders import asks_for_list, says_go_ahead, says_more
from gateway.store.asks import Asks
from gateway.store.loose import LooseMessages

log = logging.getLogger(__name__)

_GESTURES: dict[str, Gesture] = {"button": "tap", "reaction": "reaction"}


def origin_of(context: Context, provider: ChatProvider, person: Approver, address: str | None = None) -> Origin:
    """Where to answer a person: in this chat, or by mail if the chat has been taken out of the config."""
    conversation, place = ask_id(provider.name, person.id, "chat"), {"to": provider.address(person) or address}
    origin = Origin(channel=provider.name, person=person.id, conversation=conversation, place=place)
    return origin if getattr(context.settings, provider.name) else origin.by_mail(person.emails[0])


class ChatMessage(Inbound):
    suffix = ".json"

    def __init__(self, context: Context, provider: ChatProvider, message: Message, *, all_logged: bool) -> None:
        """`all_logged` is false while we lack the id of a message of ours, which this message may quote."""
        self._context, self._provider, self._message, self._all_logged = context, provider, message, all_logged
        self._ledger, self._spool, self.raw = Ledger(context, provider), Spool(context.store, provider), message.raw
        self._readings: dict[str, Reading] = {}  # By run, where it differs from `reading`.
        self._answers: events.ChatSent | None = None  # The card, note or list.
        self.damage: Damaged | None = None  # A run that it is meant for cannot hear it yet.

    @property
    def id(self) -> str:
        return self._message.content_id()

    @property
    def when(self) -> When:
        return When(self._provider.name, self._message.at.replace(microsecond=0), self._message.at)

    @cached_property
    def reading(self) -> Reading:
        vocabulary = vocabulary_of(self._context.settings)
        if self._message.kind == "text" and asks_for_list(self._message.content.removeprefix("/"), vocabulary):
            return Reading(Verdict.UNCLEAR, "command", command=Command.LIST)
        reading = meaning.read(self._message, vocabulary)
        if reading.words or self._message.kind not in _GESTURES:
            return reading
        say, label = Wording(self._context.settings), f"button.{self._message.content.partition(':')[0]}"
        return replace(reading, words=say(label if say.has(label) else "card.gesture"))  # No words would mean a file.

    def target(self) -> Target | None:
        message, provider, is_yes = self._message, self._provider, self.reading.verdict is Verdict.APPROVE
        provider.heard(message)
        if message.kind == "other" and (writer := self.writer()):
            self._spool.note_talk(writer.id, "file")
        if self.reading.command is Command.LIST and not message.is_unproven:
            return ToGateway()
        if self._ledger.has_decided(message):
            return None
        cited = self._ledger.sent_as(message.cites) if message.cites else []
        if message.cites and not cited and (damaged := self._ledger.damaged_senders(message.cites)):
            return ToRuns(damaged)
        if message.is_unproven:
            self._answers = next((sent for _, sent in cited), None)
            return ToRuns([run.id for run, _ in cited])
        theirs = [
            (Thread(run, person, sent.channel), sent)
            for run, sent in cited
            if (person := history.person_at(run, provider, message.person)) and sent.person == person.id
        ]
        if message.cites and not cited and self._all_logged:
            log.info("A chat message quotes %s, which is not the id of any message of a run.", message.cites)
        if cited and not theirs and is_yes:
            return None
        if theirs and {(sent.kind, sent.key) for _, sent in theirs} == {(history.LIST, theirs[0][1].key)}:
            return self._to_list(*theirs[0])
        if len(theirs) > 1 and message.kind == "button":  # A new bot counts from 1 again.
            theirs = [(thread, sent) for thread, sent in theirs if thread.run.id in message.content]
        # An id that a bridge gave twice names no card, and "which" is about no run in particular.
        if len(theirs) == 1 and theirs[0][1].kind != "which":
            return self._to_card_or_note(*theirs[0])
        return self._unattached()

    def writer(self, *, proven: bool = True) -> Approver | None:
        """The writer by today's config, or else by an open run: whoever was asked can still stop that run."""
        if proven and self._message.is_unproven:
            return None
        today = people.behind(self._context.settings, self._provider, self._message.person)
        return today or next((thread.person for thread in self._threads[0]), None)

    def origin(self, writer: Approver) -> Origin:
        return origin_of(self._context, self._provider, writer, self._message.person)

    def reply_for(self, run: Run) -> tuple[Reply, Sequence[events.Event]]:
        message, provider, sent = self._message, self._provider, self._answers
        reading, named = self._readings.get(run.id, self.reading), history.person_at(run, provider, message.person)
        writer, proof = self.writer(), provider.proof
        if message.is_unproven:
            proof = Authentication(False, "none", f"{provider.title} did not say who wrote it.")
        person = named or (writer and run.person(writer)) or writer
        # A removal or a ❤️ that finds no 👍 may have overtaken it, so it is the later of the two within its second.
        is_early = message.kind == "reaction" and reading.verdict is Verdict.UNCLEAR and not provider.keeps_order
        is_early = is_early and not (person and person.id in run.yeses)
        if sent and (listed := history.list_of(run, sent.key)):
            citation = replace(cite(run, listed), answers_us=named is not None)
        else:
            shown = [run.notices.get(key) for key in ("request", sent.key if sent else "")]
            citation = Citation(
                "card", answers_us=named is not None, saw=max((one.shows for one in shown if one), default=0)
            )
        # Of a list, each run has its own note of what was shown. A kill may have kept it from this one.
        own = [
            one
            for one in history.all_sent(run, provider.name)
            if sent and (one.key, one.person) == (sent.key, sent.person)
        ]
        if sent and (not own or own[-1].in_part):
            citation = replace(citation, in_part=True)
        reply = Reply(
            channel=provider.name,
            message_id=message.id,
            sender=(named and provider.address(named)) or (person.emails[0] if person else message.person),
            arrived_at=self.when.arrived_at,
            written_at=message.at.replace(microsecond=999_000) if is_early else message.at,
            citation=citation,
            reading=reading,
            authentication=proof,
            writer=writer,
            gesture=_GESTURES.get(message.kind),
        )
        return reply, ()

    def as_request(self, run: Run, reply: Reply) -> ToAssistant | None:
        return self._request()

    def keep_for(self, run_id: str, cause: Exception) -> None:
        """Note the damage, so that the message's batch stays in the spool. A run that is gone was just archived."""
        self.damage = cause if isinstance(cause, Damaged) else self.damage

    def judged(self, run: Run, reply: Reply) -> None:
        if person := history.person_at(run, self._provider, self._message.person):
            thread = Thread(run, person, self._provider.name)
            if self._provider.edits_cards and reply.reading.verdict is Verdict.APPROVE:
                self._owe(agenda.MARK, thread)
            if reply.reading.reason == CHANGES_TO_COME and thread.owes_changes:
                self._owe("prompt", thread)

    def set_aside(self) -> None:
        log.error("The chat message is kept as %s.", self._spool.set_aside(self.raw))

    def may_be_about(self) -> list[str]:
        """The ids of the runs that must not start while this message cannot be judged."""
        writer = self.writer(proven=False) if self.reading.objection is not Objection.NONE else None
        names = [*self._provider.spellings(self._message.person), *writer.emails] if writer else []
        return [row.run_id for row in self._context.store.asked_of(names, self._message.at)]

    def as_reply(self, run: Run, reading: Reading, place: Place = Place.RUN) -> ToRuns:
        self._readings[run.id] = reading
        return ToRuns([run.id], place)

    def _to_card_or_note(self, thread: Thread, sent: events.ChatSent) -> Target | None:
        message, run, self._answers = self._message, thread.run, sent
        reading = meaning.read(message, vocabulary_of(self._context.settings, run), run.terms.summary)
        if sent.kind in history.CARD_KINDS:
            return self.as_reply(run, meaning.on_card(message, reading, thread))
        # Only a card approves: a 👍 on "What should change?" says no more than that it was seen.
        if reading.verdict is Verdict.APPROVE and thread.is_open and thread.person.id not in run.yeses:
            self._owe("which", thread)
        is_harmless = reading.objection is Objection.NONE
        return None if is_harmless else self.as_reply(run, meaning.as_changes(message, reading, thread))

    def _to_list(self, thread: Thread, sent: events.ChatSent) -> Target | None:
        message, self._answers, listed = self._message, sent, history.list_of(thread.run, sent.key)
        assert listed is not None
        choices = meaning.choices(message, vocabulary_of(self._context.settings), len(listed.items))
        if not choices.named and choices.otherwise.verdict is Verdict.APPROVE:
            unclear = Wording(self._context.settings)("card.list_unclear")
            occasions.remark(self._context, self.origin(thread.person), self.id, unclear)
            return None
        items = dict(enumerate(listings.items_of(listed), 1))
        self._readings = {item.run_id: choices.reading(number) for number, item in items.items()}
        if not choices.named and choices.otherwise.objection is Objection.NONE:
            # A 👍 that is taken off a list of one takes back a yes. Thanks for a list is no answer.
            is_removal = message.kind == "reaction" and len(items) == 1 and thread.is_open
            return (
                self.as_reply(thread.run, meaning.on_card(message, choices.otherwise, thread)) if is_removal else None
            )
        return ToDigest([item.run_id for number, item in items.items() if choices.concerns(number)], choices)

    def _unattached(self) -> Target | None:
        """The target of a message that quotes no card of its writer's."""
        message, reading, (threads, are_all_read) = self._message, self.reading, self._threads
        if card := self._unconfirmed_card():
            return self._to_card_or_note(*card)
        if to_held := self._to_held():
            return to_held
        if not self._all_logged:
            raise Later("The id of a message of ours is not known yet.")
        if found := self._list_in_mind():
            return self._to_list(*found)
        if any(history.notice_key("which", one.person, self.id) in one.run.notices for one in threads):
            return None  # Delivered again, among other cards, it must not take on another meaning.
        above = self._card_right_above() if are_all_read else None
        only = above or (meaning.only_card(message, reading, threads) if are_all_read else None)
        meant = meaning.as_changes(message, reading, only) if only else reading
        self._answers = history.card_of(only.run, only.person, only.channel) if only else None
        request = None if above else self._request()
        if request and not (only and self._answers_the_card(only, meant, request.ask)):
            self._spool.note_talk(request.ask.origin.person)
            return request
        if meant.verdict is Verdict.APPROVE:
            if only and self._approves(only, is_right_above=bool(above)):
                return self.as_reply(only.run, meant)
            if not (in_mind := meaning.in_mind(message, threads)):
                return ToGateway(answers_gone=self._cites_a_card())
            self._owe("which", in_mind[-1])
            return None
        if (
            only
            and meant.objection is not Objection.NONE
            and (meant.command or (only.is_open and meant.verdict is not Verdict.UNCLEAR))
        ):
            is_command = meant.command and not only.is_open
            return self.as_reply(only.run, meant, Place.RUN if is_command else Place.LOOSE)
        return ToGateway(about=[only.run.id] if only else [])

    def _cites_a_card(self) -> bool:
        """Whether a message of ours that no run knows was a card. The other kind are answers, which count as talk."""
        message, writer = self._message, self.writer()
        has_talked = writer and self._spool.last_talk(writer.id) > message.at - meaning.FRESH_IN_MIND
        return message.kind == "button" or bool(
            message.cites and not (has_talked or self._ledger.sent_as(message.cites))
        )

    def _card_right_above(self) -> Thread | None:
        """The card that a plain yes or no answers by standing right under it."""
        threads, request = self._threads[0], self._request()
        is_repeated = request and Asks(self._context.store).conversation_of(request.ask.id)
        if is_repeated or not threads or self.reading.verdict not in (Verdict.APPROVE, Verdict.REJECT):
            return None
        above = meaning.card_right_above(self._message, threads, self._spool.last_talk(threads[-1].person.id))
        return None if above and request and self._wants_another(above) else above

    def _wants_another(self, thread: Thread) -> bool:
        """Whether a no to their own draft comes with more words, which the assistant can act on."""
        return asker_of(thread.run) == thread.person.id and says_more(self.reading)

    def _approves(self, only: Thread, *, is_right_above: bool) -> bool:
        """Whether a yes that quotes nothing approves the only card. After a hold, it must say to go ahead."""
        loose = (one for one in only.run.of_type(events.Held) if one.person == only.person.id and not one.about)
        was_held = any(not (is_right_above and history.is_inherited(only.run, one)) for one in loose)
        return not only.owes_changes and (not was_held or says_go_ahead(self.reading))

    def _to_held(self) -> ToHeld | None:
        """The held list that a "go on" answers: by its button, or in words unless a card has come since."""
        message, messages = self._message, LooseMessages(self._context.store)
        if self.reading.command is not Command.GO_ON or not (writer := self.writer()):
            return None
        if message.kind == "button":
            entry = messages.kept.get(message.content.partition(":")[2])
            return ToHeld(entry, Choices(otherwise=self.reading), may_let_go=True, gesture="tap") if entry else None
        if not (entry := messages.standing(writer)):
            return None
        cards = (history.card_of(one.run, one.person, one.channel) for one in self._threads[0])
        if not message.cites and any(card and card.at > entry.value.read_at for card in cards):
            return None
        is_later = self.when.follows(entry.value.said.when, read_after=True)
        return ToHeld(entry, Choices(otherwise=self.reading), may_let_go=is_later)

    def _list_in_mind(self) -> tuple[Thread, events.ChatSent] | None:
        """The list that they have just got, if the message names its numbers."""
        message = self._message
        found = (
            meaning.list_in_mind(message, self._threads[0]) if message.kind == "text" and not message.cites else None
        )
        if not (found and (listed := history.list_of(found[0].run, found[1].key))):
            return None
        count = len(listed.items) + 1  # With one item, any yes would name it.
        is_choice = meaning.choices(message, vocabulary_of(self._context.settings), count).named
        return found if is_choice and self._spool.last_talk(found[0].person.id) <= found[1].at else None

    def _request(self) -> ToAssistant | None:
        """The message as a request to the assistant. None unless a user wrote it in words, unlike a voice note."""
        message, user = self._message, people.user_behind(self._context.settings, self._provider, self._message.person)
        if not (user and message.kind == "text" and any(map(str.isalnum, message.content))):
            return None
        fits = len(message.content) <= WORDS_CHARS
        ask = Ask(
            id=ask_id(self._provider.name, user.id, self.id),
            origin=self.origin(user),
            at=message.at,
            text=message.content if fits else "",
            is_yes=self.reading.verdict is Verdict.APPROVE,
            flaw=None if fits else "too_large",
        )
        return ToAssistant(ask, self.reading)

    def _answers_the_card(self, only: Thread, reading: Reading, ask: Ask) -> bool:
        """Whether the message is a plain yes or no to the only card, or the changes that the chat asked for.

        Never while they are talking with the assistant: their "sí" may then be for its question.
        """
        talked, card = self._spool.last_talk(ask.origin.person), self._answers
        if Asks(self._context.store).conversation_of(ask.id):
            return False
        if reading.verdict is Verdict.CHANGES and only.owes_changes:
            return talked < only.run.stances[only.person.id].at
        is_plain = reading.verdict in (Verdict.APPROVE, Verdict.REJECT) and not self._wants_another(only)
        return is_plain and card is not None and talked < card.at - meaning.FRESH_IN_MIND

    def _unconfirmed_card(self) -> tuple[Thread, events.ChatSent] | None:
        """A card whose id the provider never told us. Its buttons still say whose they are."""
        for thread in self._threads[0] if self._message.kind == "button" else ():
            card = history.card_of(thread.run, thread.person, thread.channel)
            ours = self._message.content in (history.button_id(thread.run, action) for action in history.BUTTONS)
            if ours and card and card.message_id is None:
                return thread, card
        return None

    def _owe(self, kind: str, thread: Thread) -> None:
        with self._context.store.folder(thread.run.id).edit() as change:
            self._ledger.owe(change, kind, thread.person, self.id)

    @cached_property
    def _threads(self) -> tuple[list[Thread], bool]:
        return self._ledger.threads(self._message)
