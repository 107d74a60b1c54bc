"""What a run's log says about its chat: who was sent what, and who answered there."""

from dataclasses import dataclass
from datetime import datetime

from gateway.channels.chat import history
from gateway.channels.chat.ports import ChatProvider, Gap
from gateway.core import events, listings, states
from gateway.core.events import Held
from gateway.core.jsontext import sha256
from gateway.core.notice_kinds import InChat, kinds_where
from gateway.core.plan import SHORT_HASH, Approver
from gateway.core.run import Run

FIRST_CARDS = kinds_where(lambda kind: kind.in_chat is InChat.FIRST_CARD)
CARD_KINDS = kinds_where(lambda kind: kind.in_chat in (InChat.FIRST_CARD, InChat.NEW_CARD))
BUTTONS = ("approve", "again", "changes", "reject")
LIST = "digest"


def button_id(run: Run, action: str) -> str:
    """The id of a card's button. The id is no secret: a press counts because of who pressed, on which message."""
    return f"{action}:{run.id}:{run.terms.plan_hash[:SHORT_HASH]}"


def person_at(run: Run, provider: type[ChatProvider] | ChatProvider, address: str) -> Approver | None:
    """The first approver of the run at this address, so that a phone listed under two spellings is one person."""
    spellings = provider.spellings(address)
    renamed = {event.person for event in all_sent(run, provider.name) if event.known_as in spellings}
    listed = next((one for one in run.asked if provider.address(one) in spellings), None)
    return listed or next((one for one in run.asked if one.id in renamed), None)


def all_sent(run: Run, channel: str) -> list[events.ChatSent]:
    return [event for event in run.of_type(events.ChatSent) if event.channel == channel]


def has_failed(run: Run, sent: events.ChatSent) -> bool:
    failures = run.of_type(events.ChatFailed)
    return any((event.channel, event.message_id) == (sent.channel, sent.message_id) for event in failures)


def card_of(run: Run, person: Approver, channel: str) -> events.ChatSent | None:
    """The card that the person has, or may have: its `message_id` is None if the provider never confirmed it."""
    for card in reversed(all_sent(run, channel)):
        if card.person == person.id and card.kind in CARD_KINDS and not has_failed(run, card):
            return card
    return None


def mark_of(run: Run, person: Approver, channel: str) -> events.ChatMarked | None:
    marks = reversed(run.of_type(events.ChatMarked))
    return next((mark for mark in marks if (mark.channel, mark.person) == (channel, person.id)), None)


def list_of(run: Run, key: str) -> events.Listed | None:
    """The run's `Listed` event for the digest whose notice has this key."""
    return next((listed for listed in run.of_type(events.Listed) if listings.key_of(listed.digest) == key), None)


def was_carried(run: Run, channel: str) -> bool:
    """Whether anyone has, or may have, a message about the run in this chat. A deferred card does not count."""
    cards = (notice for notice in run.notices.values() if notice.kind in FIRST_CARDS)
    unlogged = any(channel in notice.unsent and channel not in notice.deferred for notice in cards)
    return unlogged or any(not has_failed(run, sent) for sent in all_sent(run, channel))


def owes_card(run: Run, channel: str) -> bool:
    """Whether the run's card is unsent, by its log. After a kill between sending and logging, it may be out."""
    return any(notice.kind in FIRST_CARDS and channel in notice.unsent for notice in run.notices.values())


def notice_key(kind: str, person: Approver, cause: str) -> str:
    """The key of a notice that goes by chat alone. `cause` is the id of the message that called for the notice."""
    return f"{kind}:{person.id}:{sha256(cause.encode())[:12]}"


def is_inherited(run: Run, held: Held) -> bool:
    """Whether the run was held before anyone was asked about it, as a version is that was made in answer to a stop."""
    return "request" not in run.notices or held.seq < run.notices["request"].seq


def has_chatted(run: Run, person: Approver, channel: str) -> bool:
    return any((reply.channel, reply.person) == (channel, person.id) for reply in run.replies)


# A provider drops what nobody fetches in time. What was dropped may have been a stop, so it counts as a doubt.


UNHEARD = "unheard"  # How the gap is read, in the name of each person whom it concerns.


def may_have_lost_a_word(gap: Gap, run: Run, person: Approver, channel: str) -> bool:
    """Whether the person's card was out during the gap, so that we may not have their last word on the run."""
    card, stance = history.card_of(run, person, channel), run.stances.get(person.id)
    if not card or (stance and stance.reading == UNHEARD):
        return False
    since = max(gap.since, card.at, datetime.fromisoformat(stance.arrived_at) if stance else card.at)
    mark = history.mark_of(run, person, channel)
    return since < (min(gap.until, mark.at) if gap.only_taps and mark and not mark.has_buttons else gap.until)


# What a card should show by now, where cards can be edited. No I/O.


@dataclass(frozen=True)
class CardStatus:
    name: str  # "yes", "not_counted", "held", "unheard", or the state of a run that is past deciding.
    has_buttons: bool = False


def owed(run: Run, person: Approver, channel: str) -> CardStatus | None:
    status, shown = _status(run, person), history.mark_of(run, person, channel)
    return None if status is None or (shown and shown.status == status.name) else status


def _status(run: Run, person: Approver) -> CardStatus | None:
    """What a person's card shows now. A yes takes the buttons away: a tap can be lost, and a typed stop cannot."""
    if run.state not in states.UNCLAIMED:
        return CardStatus(run.state.value)
    if person.id in run.counted:
        return CardStatus("yes")
    if any(isinstance(one, Held) and one.person == person.id and not is_inherited(run, one) for one in run.doubts):
        return CardStatus("held", has_buttons=True)
    if not (last := next((one for one in reversed(run.replies) if one.is_genuine and one.person == person.id), None)):
        return None
    if last.reading == UNHEARD:
        return CardStatus(UNHEARD)
    return CardStatus("not_counted" if last.verdict == "approve" else "held", has_buttons=True)
