"""What a chat message says, and to which runs. No I/O.

A yes needs one card beyond doubt. Anything that might be a "wait" reaches every run that it might be meant for.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from gateway.channels.chat import history
from gateway.channels.chat.ports import Message
from gateway.core import states, wishes
from gateway.core.answers import CHANGES_TO_COME
from gateway.core.digest import items_of
from gateway.core.events import Listed
from gateway.core.plan import Approver
from gateway.core.run import Run
from gateway.core.verdict import HARMLESS, Reading, Verdict
from gateway.replies import Vocabulary, read_text
from gateway.replies.choices import Choices, read_choices

# For this long after its run ends, a card may still be the one that a person has in mind.
FRESH_IN_MIND = timedelta(hours=1)
REACTION_REMOVED = "reaction_removed"

_SECOND = timedelta(seconds=1)  # Timestamps are rounded down.
_CLOCKS_APART = timedelta(minutes=5)  # Allowed for only where it keeps something from running.
_THUMBS_UP = re.compile("👍[\U0001f3fb-\U0001f3ff]?\ufe0f?")
_PRESSED = {
    "approve": Reading(Verdict.APPROVE, "button"),
    "reject": Reading(Verdict.REJECT, "button"),
    "again": Reading(Verdict.CHANGES, "changes_button", "send it again (allow_duplicate)"),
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


@dataclass(frozen=True)
class Meaning:
    replies: list[tuple[Thread, Reading]] = field(default_factory=list)
    ask_which: Thread | None = None  # The person is to be told, on this run's account, to answer on a card.
    listed: Listed | None = None  # The digest that it answers.


def read(message: Message, vocabulary: Vocabulary, summary: str = "") -> Reading:
    if message.kind == "button":
        return _PRESSED.get(message.content.partition(":")[0], Reading(Verdict.UNCLEAR, "unknown_button"))
    if message.kind == "other":  # A voice note may well say "wait".
        return Reading(Verdict.UNCLEAR, "not_text")
    if not message.content:
        return Reading(Verdict.UNCLEAR, REACTION_REMOVED)
    reading = read_text(message.content, vocabulary, summary)
    if message.kind == "reaction" and reading.verdict is Verdict.APPROVE and not _THUMBS_UP.fullmatch(message.content):
        return replace(reading, verdict=Verdict.UNCLEAR, reason="other_reaction")
    return reading


def choices(message: Message, vocabulary: Vocabulary, count: int) -> Choices:
    """For an answer to a list. A reaction can only choose where there is one item."""
    reading = read(message, vocabulary)
    if message.kind == "text" or (message.kind == "reaction" and reading.verdict is not Verdict.UNCLEAR):
        return read_choices(message.content, count, vocabulary)
    return Choices(otherwise=replace(reading, verdict=Verdict.UNCLEAR))


def on_card(message: Message, reading: Reading, thread: Thread) -> Meaning:
    ours = {history.button_id(thread.run, action) for action in history.BUTTONS}
    if message.kind == "button" and message.content not in ours:
        reading = Reading(Verdict.UNCLEAR, "unknown_button")
    return Meaning([(thread, _as_changes(message, reading, thread))])


def on_note(message: Message, reading: Reading, thread: Thread) -> Meaning:
    """Only a card approves: a 👍 on "What should change?" says no more than that it was seen."""
    if reading.verdict is Verdict.APPROVE:
        return Meaning(ask_which=thread if thread.is_open and thread.person.id not in thread.run.yeses else None)
    if is_small_talk(reading):
        return Meaning()
    return Meaning([(thread, _as_changes(message, reading, thread))])


def on_nothing(message: Message, reading: Reading, threads: Sequence[Thread], *, all_known: bool) -> Meaning:
    """For a message that names none of ours. `threads` are the person's runs, oldest first."""
    if any(has_settled(message, thread) for thread in threads):
        return Meaning()
    carded = [thread for thread in threads if _may_mean(message, thread)]
    plain = all_known and message.kind == "text" and message.cites is None
    only = carded[0] if plain and len(carded) == 1 and _had_card(message, carded[0]) else None
    newest = carded[-1] if carded else None
    if reading.verdict is Verdict.APPROVE:
        return Meaning([(only, reading)]) if only and not only.owes_changes else Meaning(ask_which=newest)
    if is_small_talk(reading):
        return Meaning()

    # Also where no yes stands yet: one that was written earlier may still be on its way.
    concerned = [thread for thread in threads if thread.is_open and may_stop(message, thread)]
    owing = [thread for thread in concerned if thread.owes_changes]
    if plain and len(owing) == 1 and (changes := _as_changes(message, reading, owing[0])).verdict is Verdict.CHANGES:
        only, reading = owing[0], changes
    decides = reading.verdict is not Verdict.UNCLEAR
    if not concerned:  # A "no" that comes too late should hear so.
        objects = decides or reading.reason == "deferral" or (only and wishes.wish_in(reading))
        return Meaning([(newest, reading)] if objects and newest and not newest.is_open else [])
    doubt = replace(reading, verdict=Verdict.UNCLEAR, reason="which_card") if decides else reading
    if only and only.is_open:
        others = [thread for thread in concerned if thread is not only and thread.person.id in thread.run.yeses]
        return Meaning([*((thread, doubt) for thread in others), (only, reading)])  # Last, since it settles it.
    return Meaning([(thread, doubt) for thread in concerned], newest if decides else None)


def _as_changes(message: Message, reading: Reading, thread: Thread) -> Reading:
    """After the changes button, "the subject should say Friday" needs no verb that we know."""
    words = message.kind == "text" and reading.verdict is Verdict.UNCLEAR and reading.words
    if thread.owes_changes and words and reading.reason not in ("deferral", "empty") and not is_small_talk(reading):
        return replace(reading, verdict=Verdict.CHANGES, reason="changes_button")
    return reading


def is_small_talk(reading: Reading) -> bool:
    """Only what is known to be harmless: a ✋, or a word that we do not know, may mean "stop"."""
    return reading.reason in HARMLESS


def has_settled(message: Message, thread: Thread) -> bool:
    """Delivered again, among other cards than the first time, a message must not take on another meaning."""
    run = thread.run
    decided = any(one.message_id == message.id and one.verdict != "unclear" for one in run.replies)
    return decided or history.notice_key("which", thread.person, message.id) in run.notices


def _may_mean(message: Message, thread: Thread) -> bool:
    run = thread.run
    if run.ending and run.ending.at <= message.at - FRESH_IN_MIND:
        return False
    return history.card_of(run, thread.person, thread.channel) is not None or history.owes_card(run, thread.channel)


def _had_card(message: Message, thread: Thread) -> bool:
    card = history.card_of(thread.run, thread.person, thread.channel)
    return card is not None and card.at < message.at + _SECOND


def may_stop(message: Message, thread: Thread) -> bool:
    """A card may be out long before one is logged. A yes by mail is withdrawn too, even if its card never arrived."""
    created_at = thread.run.terms.created_at
    stands = thread.person.id in thread.run.yeses and created_at < message.at + _CLOCKS_APART
    return stands or (created_at < message.at + _SECOND and _may_mean(message, thread))


def awaits_card(thread: Thread) -> bool:
    """They have no yes to withdraw, and what they write may be on a card that is still to be logged."""
    run, person = thread.run, thread.person
    return person.id not in run.yeses and history.card_of(run, person, thread.channel) is None


def beyond_the_list(message: Message, threads: Sequence[Thread], listed: Listed) -> Meaning:
    """A "cancel all" that quotes nothing may also mean what they have approved, which no list shows."""
    shown, doubt = {item.run_id for item in items_of(listed)}, Reading(Verdict.UNCLEAR, "which_card", message.content)
    others = [thread for thread in threads if thread.is_open and thread.run.id not in shown]
    return Meaning([(thread, doubt) for thread in others if may_stop(message, thread)])
