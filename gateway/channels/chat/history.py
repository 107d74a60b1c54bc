"""What a run's log says about its chat: who was sent what, and who answered there."""

from gateway.channels.chat.ports import ChatProvider
from gateway.core import events
from gateway.core.jsontext import sha256
from gateway.core.plan import SHORT_HASH, Approver
from gateway.core.run import Run

CARD_KINDS = frozenset({"request", "escalation", "card"})  # "card" is the one that follows a failed one.
BUTTONS = ("approve", "changes", "reject")


def button_id(run: Run, action: str) -> str:
    """No secret: a press counts because of who pressed, on which message."""
    return f"{action}:{run.id}:{run.terms.plan_hash[:SHORT_HASH]}"


def person_at(run: Run, provider: ChatProvider, address: str) -> Approver | None:
    """The first, so that a phone that is listed under two spellings is still one person."""
    return next((one for one in run.asked if provider.address(one) in provider.spellings(address)), None)


def sent(run: Run, message_id: str) -> events.ChatSent | None:
    return next((event for event in run.of_type(events.ChatSent) if event.message_id == message_id), None)


def has_failed(run: Run, message_id: str | None) -> bool:
    return any(event.message_id == message_id for event in run.of_type(events.ChatFailed))


def card_of(run: Run, person: Approver) -> events.ChatSent | None:
    """The card that they have, or may have: its `message_id` is None if the provider never confirmed it."""
    for card in reversed(run.of_type(events.ChatSent)):
        if card.person == person.id and card.kind in CARD_KINDS and not has_failed(run, card.message_id):
            return card
    return None


def owes_card(run: Run, channel: str) -> bool:
    """One may be out even so, if we were killed between sending it and logging it."""
    return any(notice.kind in CARD_KINDS and channel in notice.unsent for notice in run.notices.values())


def notice_key(kind: str, person: Approver, cause: str) -> str:
    """For a notice that goes by chat alone. `cause` is the id of the message that called for it."""
    return f"{kind}:{person.id}:{sha256(cause.encode())[:12]}"


def has_chatted(run: Run, person: Approver, channel: str) -> bool:
    return any((reply.channel, reply.person) == (channel, person.id) for reply in run.replies)
