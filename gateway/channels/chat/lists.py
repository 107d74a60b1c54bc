"""The digest in a chat: the mail's list in short, with the same numbers and the same hash."""

import time
from collections.abc import Sequence

from gateway.channels.chat import asking, history, meaning
from gateway.channels.chat.meaning import Thread
from gateway.channels.chat.ports import ChatProvider, Message
from gateway.channels.mail import digests
from gateway.core.asks import Answer, Point, ask_id
from gateway.core.events import ChatSent
from gateway.core.plan import Approver
from gateway.flow.digest import waiting
from gateway.flow.ports import Context
from gateway.letters.wording import Wording
from gateway.store.asks import Asks

_ASKED = "digests-asked-in-chat"  # A note in .state/, written under the inbox lock.
_MOST_AN_HOUR = 6


def owe(context: Context, provider: ChatProvider, person: Approver, message: Message) -> None:
    """For someone who wrote "pending"."""
    if not (left := _count(context, person, f"{provider.name} {message.id}")):
        return
    theirs = next((one for one in waiting(context) if one[0].id == person.id), None)
    with context.store.lock(digests.LOCK):
        sender = theirs and digests.write(context, *theirs, f"{provider.name} {message.id}")
    if not sender:
        remark(context, provider, person, message, "digest.none")
    elif not history.person_at(context.store.folder(sender).read(), provider, message.person):
        remark(context, provider, person, message, "card.see_mail")  # All of it is older than their chat address.
    if left == 1:
        remark(context, provider, person, message, "digest.enough")


def _count(context: Context, person: Approver, id: str) -> int:
    """How many more they may have this hour, this one included. Each is also a mail, and a robot may be asking."""
    now = time.time()
    asked = {key: one for key, one in context.store.recall(_ASKED).items() if key != id and 0 <= now - one["at"] < 3600}
    if left := max(0, _MOST_AN_HOUR - sum(one["person"] == person.id for one in asked.values())):
        context.store.remember(_ASKED, asked | {id: {"person": person.id, "at": now}})
    return left


def remark(context: Context, provider: ChatProvider, person: Approver, message: Message, phrase: str) -> None:
    """An answer that belongs to no run. It leaves as the assistant's do."""
    id = ask_id(provider.name, person.id, f"{phrase} {message.id}")
    points = [Point(text=Wording(context.settings)(phrase))]
    Asks(context.store).post(Answer(id=id, origin=asking.origin(provider, person), points=points))


def in_mind(message: Message, threads: Sequence[Thread]) -> tuple[Thread, ChatSent] | None:
    """The list that numbers which quote nothing can only be about: the one, if they got just one within the hour."""
    lately = {
        sent.key: (thread, sent)
        for thread in threads
        for sent in history.all_sent(thread.run, thread.channel)
        if (sent.kind, sent.person) == (history.LIST, thread.person.id) and sent.at > message.at - meaning.FRESH_IN_MIND
    }
    only = next(iter(lately.values())) if len(lately) == 1 else None
    return only if only and only[1].at.replace(microsecond=0) <= message.at else None
