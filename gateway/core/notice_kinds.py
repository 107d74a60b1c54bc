"""Every kind of notice, and how each is treated. The names are stored in runs' logs, and cannot change."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

MOST_DIGEST_ITEMS = 20


class InChat(Enum):
    """What a chat makes of a notice that is written for every channel."""

    FIRST_CARD = auto()  # A card, for everyone who has the chat.
    NEW_CARD = auto()  # A follow-up that comes on a card, since only a card approves.
    FOLLOW_UP = auto()  # A text for those who have answered in the chat. Cards are brought up to date too.
    EDIT = auto()  # Cards are brought up to date, and that is all.


@dataclass(frozen=True)
class Kind:
    title: str  # What `gateway show` calls the notice.
    asks: bool = False  # It asks for an answer, so it is pointless once the run is claimed or over.
    shows_doubts: bool = False  # A yes to the notice overrules the doubts that it showed.
    in_chat: InChat | None = None
    waits_for_digest: bool = False  # It waits for the answer to a reply to a digest, which may say the same.
    of_digest: bool = False  # It may be about several runs.
    event: str | None = None  # Its name for `notify_command`, which hears of no kind without such a name.
    most: int = 0  # Where a message earns the notice: how many one person can earn, for one run or one digest.


KINDS = {
    # About the run.
    "request": Kind("request", asks=True, shows_doubts=True, in_chat=InChat.FIRST_CARD, event="request"),
    "escalation": Kind("request to further approvers", asks=True, shows_doubts=True, in_chat=InChat.FIRST_CARD),
    "reminder": Kind("reminder", asks=True, in_chat=InChat.FOLLOW_UP),
    "doubt": Kind("note on a colleague's doubt", asks=True, shows_doubts=True, in_chat=InChat.NEW_CARD),
    "recount": Kind("note that too few approvals still count", asks=True, in_chat=InChat.FOLLOW_UP),
    "on_hold": Kind("note that it will not start for now", asks=True, shows_doubts=True, in_chat=InChat.FOLLOW_UP),
    "hold": Kind("note on the hold", asks=True, in_chat=InChat.FOLLOW_UP),
    "scheduled": Kind("note on when it will run", asks=True, in_chat=InChat.FOLLOW_UP, waits_for_digest=True),
    "paused": Kind("note on the pause", asks=True, in_chat=InChat.FOLLOW_UP),
    "approved": Kind("news of the approval", event="approved"),
    "unclaimed": Kind("note that the agent has not started it", asks=True, in_chat=InChat.FOLLOW_UP, event="unclaimed"),
    "receipt": Kind("receipt", in_chat=InChat.FOLLOW_UP, waits_for_digest=True, event="ending"),
    "late_result": Kind("news of the late result", in_chat=InChat.FOLLOW_UP),
    "bounce": Kind("news of the bounce", event="bounce"),
    # Answers to a reply. Anyone can forge a mail, so a forged mail earns only one.
    "help": Kind("help on how to answer", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "progress": Kind("note on who is still missing", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "withdrawn": Kind("note that a yes no longer counts", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "goes_ahead": Kind("note that the run goes ahead", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "not_counted": Kind("note on why a reply did not count", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "other_address": Kind("note on a reply from an unlisted address", asks=True, in_chat=InChat.EDIT, most=5),
    "late": Kind("answer to a late reply", in_chat=InChat.FOLLOW_UP, most=5),
    "not_granted": Kind("note on why the gateway could not do as asked", in_chat=InChat.FOLLOW_UP, most=5),
    "unauthenticated": Kind("warning about an unauthenticated reply", most=1),
    # A digest, and the answers to a reply to it.
    "digest": Kind("digest", of_digest=True),
    "digest_receipt": Kind("receipt for the reply to a digest", of_digest=True, most=2 * MOST_DIGEST_ITEMS),
    "digest_help": Kind("help on how to answer a digest", of_digest=True, most=5),
    "digest_warning": Kind("warning about a reply to a digest", of_digest=True, most=1),
    # By chat alone. A "card" follows a card that failed, and a "mark" says nothing.
    "card": Kind("card (as a template)", in_chat=InChat.FIRST_CARD, most=3),
    "prompt": Kind("question what should change", most=3),
    "which": Kind("question which card was meant", most=3),
    "mark": Kind("update of the cards", in_chat=InChat.EDIT, most=3),
}


def kinds_where(test: Callable[[Kind], object]) -> frozenset[str]:
    return frozenset(name for name, kind in KINDS.items() if test(kind))


def kind_of(name: str) -> Kind:
    """A log from another version may name a kind that is not in the table. Such a kind has no special treatment."""
    return KINDS.get(name) or Kind(name)
