"""What a chat message says, and which card it can only mean. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from gateway.channels.chat import history
from gateway.channels.chat.ports import Message
from gateway.channels.digests.held import GO_ON
from gateway.core import states
from gateway.core.acknowledgements import CHANGES_TO_COME
from gateway.core.asks import asker_of
from gateway.core.events import ChatSent
from gateway.core.plan import Approver
from gateway.core.run import Run
from gateway.core.times import at_the_latest
from gateway.core.verdict import Command, Objection, Reading, Stop, Verdict
from gateway.replies import Vocabulary, read_text
from gateway.replies.choices import Choices, read_choices

# For this long after its run ends, a card may still be the one that a person has in mind.
FRESH_IN_MIND = timedelta(hours=1)
REACTION_REMOVED = "reaction_removed"

_THUMBS_UP = re.compile("👍[\U0001f3fb-\U0001f3ff]?\ufe0f?")
_PRESSED = {
    "approve": Reading(Verdict.APPROVE, "button"),
    "reject": Reading(Verdict.REJECT, "button"),
    "again": Reading(Verdict.CHANGES, "changes_button", "send it again (allow_duplicate)", command=Command.DUPLICATE),
    GO_ON: Reading(Verdict.UNCLEAR, "command", command=Command.GO_ON),
    "changes": Reading(Verdict.UNCLEAR, CHANGES_TO_COME),  # Ending the run now would leave the agent no words.
}


@dataclass(frozen=True)
class Thread:
    """A run, the approver of it who wrote, and in which chat."""

    run: Run
    person: Approver
    channel: str

    @property
    def is_open(self) -> bool:
        return self.run.state in states.UNCLAIMED

    @property
    def owes_changes(self) -> bool:
        stance = self.run.stances.get(self.person.id)
        return self.is_open and stance is not None and stance.reading == CHANGES_TO_COME


def read(message: Message, vocabulary: Vocabulary, summary: str = "") -> Reading:
    if message.kind == "button":
        return _PRESSED.get(message.content.partition(":")[0], Reading(Verdict.UNCLEAR, "unknown_button"))
    if message.kind == "other":  # A voice note may well say "wait".
        return Reading(Verdict.UNCLEAR, "not_text")
    if not message.content:
        return Reading(Verdict.UNCLEAR, REACTION_REMOVED)
    reading = read_text(message.content, vocabulary, summary)
    if message.kind == "reaction" and reading.verdict is Verdict.APPROVE and not _THUMBS_UP.fullmatch(message.content):
        return reading.unclear("other_reaction")
    return reading


def choices(message: Message, vocabulary: Vocabulary, count: int) -> Choices:
    """What a message chooses from a numbered list. A reaction can only choose where there is one item."""
    reading = read(message, vocabulary)
    if message.kind == "text" or (message.kind == "reaction" and reading.verdict is not Verdict.UNCLEAR):
        return read_choices(message.content, count, vocabulary)
    return Choices(otherwise=reading.unclear(reading.reason))


def on_card(message: Message, reading: Reading, thread: Thread) -> Reading:
    ours = {history.button_id(thread.run, action) for action in history.BUTTONS}
    if message.kind == "button" and message.content not in ours:
        return Reading(Verdict.UNCLEAR, "unknown_button")
    if message.kind == "reaction" and reading.objection is Objection.NONE and reading.verdict is Verdict.UNCLEAR:
        # A person has one reaction on a card, so any other takes a 👍 away. It leaves a tap or a typed yes alone.
        yes = thread.run.last_yes(thread.person.id)
        if yes and yes.holds is not None and yes.gesture != "reaction":
            return reading.unclear("only_courtesy")
        return reading.unclear("other_reaction" if message.content else REACTION_REMOVED)
    return as_changes(message, reading, thread)


def as_changes(message: Message, reading: Reading, thread: Thread) -> Reading:
    """Read unclear words that follow the changes button as changes: "it should say Friday" needs no known verb."""
    words = message.kind == "text" and reading.verdict is Verdict.UNCLEAR and reading.words
    is_change = reading.reason not in ("deferral", "empty") and reading.objection is not Objection.NONE
    if thread.owes_changes and words and is_change and Stop.ALONE not in reading.stop:
        return replace(reading, verdict=Verdict.CHANGES, reason="changes_button")
    return reading


def in_mind(message: Message, threads: Sequence[Thread]) -> list[Thread]:
    """The writer's runs whose card they have, or may have, and may still be thinking of. Oldest first."""

    def is_carded(thread: Thread) -> bool:
        run = thread.run
        return history.card_of(run, thread.person, thread.channel) is not None or history.owes_card(run, thread.channel)

    recent = (one for one in threads if not one.run.ending or one.run.ending.at > message.at - FRESH_IN_MIND)
    return list(filter(is_carded, recent))


def only_card(message: Message, reading: Reading, threads: Sequence[Thread]) -> Thread | None:
    """The card that unquoted text must mean: the writer's only card, or the only one that awaits their changes."""
    carded = in_mind(message, threads) if message.kind == "text" and message.cites is None else []
    owing = [thread for thread in carded if thread.owes_changes]
    if len(owing) == 1 and as_changes(message, reading, owing[0]).verdict is Verdict.CHANGES:
        return owing[0]
    card = history.card_of(carded[0].run, carded[0].person, carded[0].channel) if len(carded) == 1 else None
    return carded[0] if card and card.at < at_the_latest(message.at) else None


def card_right_above(message: Message, threads: Sequence[Thread], talked: datetime) -> Thread | None:
    """The card that the writer asked for, if it is all that they have been sent since their last word.

    `talked` is when they last wrote to the assistant, or it to them.
    """
    carded = in_mind(message, threads) if message.kind == "text" and message.cites is None else []
    if not carded or not (newest := carded[-1]).is_open:
        return None
    run, person = newest.run, newest.person
    sent = [
        event for one in threads for event in history.all_sent(one.run, one.channel) if event.person == one.person.id
    ]
    card, others = history.card_of(run, person, newest.channel), carded[:-1]
    ends = (one.run.ending for one in others if one.run.id == run.terms.revises)
    is_wanted = asker_of(run) == person.id or any(end and end.by == person.id for end in ends)
    if not (card and is_wanted and card.at < at_the_latest(message.at) and talked <= run.events[0].at):
        return None
    said = max([talked, *(reply.at for one in threads for reply in one.run.replies if reply.person == one.person.id)])
    since = [one for one in sent if one.at > said and (one.kind in history.CARD_KINDS or one.at >= card.at)]
    return newest if since == [card] and not any(history.owes_card(one.run, one.channel) for one in others) else None


def list_in_mind(message: Message, threads: Sequence[Thread]) -> tuple[Thread, ChatSent] | None:
    """The digest that unquoted numbers must mean: the only digest that the writer was sent within the hour."""
    lately = {
        sent.key: (thread, sent)
        for thread in threads
        for sent in history.all_sent(thread.run, thread.channel)
        if (sent.kind, sent.person) == (history.LIST, thread.person.id) and sent.at > message.at - FRESH_IN_MIND
    }
    only = next(iter(lately.values())) if len(lately) == 1 else None
    return only if only and only[1].at.replace(microsecond=0) <= message.at else None
