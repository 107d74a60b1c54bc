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
class NoticeKind:
    title: str  # What `gateway show` calls the notice.
    asks: bool = False  # It asks for an answer, so it is pointless once the run is claimed or over.
    shows_doubts: bool = False  # A yes to the notice overrules the doubts that it showed.
    discloses: bool = False  # It shows a plan or a result, so it is not for someone who has left the config.
    in_chat: InChat | None = None
    waits_for_digest: bool = False  # It waits for the answer to a reply to a digest, which may say the same.
    of_digest: bool = False  # It may be about several runs.
    event: str | None = None  # Its name for `notify_command`, which hears of no kind without such a name.
    most: int = 0  # Where a message earns the notice: how many one person can earn, for one run or one digest.


KINDS = {
    # About the run.
    "request": NoticeKind("request", asks=True, shows_doubts=True, in_chat=InChat.FIRST_CARD, event="request"),
    "escalation": NoticeKind("request to further approvers", asks=True, shows_doubts=True, in_chat=InChat.FIRST_CARD),
    "reminder": NoticeKind("reminder", asks=True, in_chat=InChat.FOLLOW_UP),
    "doubt": NoticeKind("note on a colleague's doubt", asks=True, shows_doubts=True, in_chat=InChat.NEW_CARD),
    "recount": NoticeKind("note that too few approvals still count", asks=True, in_chat=InChat.FOLLOW_UP),
    "on_hold": NoticeKind(
        "note that it will not start for now", asks=True, shows_doubts=True, in_chat=InChat.FOLLOW_UP
    ),
    "hold": NoticeKind("note on the hold", asks=True, in_chat=InChat.FOLLOW_UP),
    "scheduled": NoticeKind("note on when it will run", asks=True, in_chat=InChat.FOLLOW_UP, waits_for_digest=True),
    "paused": NoticeKind("note on the pause", asks=True, in_chat=InChat.FOLLOW_UP),
    "approved": NoticeKind("news of the approval", event="approved"),
    "unclaimed": NoticeKind(
        "note that the agent has not started it", asks=True, in_chat=InChat.FOLLOW_UP, event="unclaimed"
    ),
    "receipt": NoticeKind("receipt", in_chat=InChat.FOLLOW_UP, waits_for_digest=True, event="ending"),
    "late_result": NoticeKind("news of the late result", discloses=True, in_chat=InChat.FOLLOW_UP),
    "bounce": NoticeKind("news of the bounce", event="bounce"),
    # Answers to a reply. Anyone can forge a mail, so a forged mail earns only one.
    "help": NoticeKind("help on how to answer", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "progress": NoticeKind("note on who is still missing", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "withdrawn": NoticeKind("note that a yes no longer counts", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "goes_ahead": NoticeKind("note that the run goes ahead", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "not_counted": NoticeKind("note on why a reply did not count", asks=True, in_chat=InChat.FOLLOW_UP, most=5),
    "other_address": NoticeKind("note on a reply from an unlisted address", asks=True, in_chat=InChat.EDIT, most=5),
    "late": NoticeKind("answer to a late reply", in_chat=InChat.FOLLOW_UP, most=5),
    "not_granted": NoticeKind("note on why the gateway could not do as asked", in_chat=InChat.FOLLOW_UP, most=5),
    "unauthenticated": NoticeKind("warning about an unauthenticated reply", most=1),
    # A digest, and the answers to a reply to it.
    "digest": NoticeKind("digest", discloses=True, of_digest=True),
    "digest_receipt": NoticeKind("receipt for the reply to a digest", of_digest=True, most=2 * MOST_DIGEST_ITEMS),
    "digest_help": NoticeKind("help on how to answer a digest", of_digest=True, most=5),
    "digest_warning": NoticeKind("warning about a reply to a digest", of_digest=True, most=1),
    # By chat alone. A "card" follows a card that failed, and a "mark" says nothing.
    "card": NoticeKind("card (as a template)", discloses=True, in_chat=InChat.FIRST_CARD, most=3),
    "prompt": NoticeKind("question what should change", most=3),
    "which": NoticeKind("question which card was meant", most=3),
    "mark": NoticeKind("update of the cards", in_chat=InChat.EDIT, most=3),
}


def kinds_where(test: Callable[[NoticeKind], object]) -> frozenset[str]:
    return frozenset(name for name, kind in KINDS.items() if test(kind))


def kind_of(name: str) -> NoticeKind:
    """A log from another version may name a kind that is not in the table. Such a kind has no special treatment."""
    return KINDS.get(name) or NoticeKind(name)
