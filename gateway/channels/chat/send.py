"""Sending to a chat. Each message is logged as soon as the provider takes it, so a retry goes only to the others."""

import logging
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from gateway.channels.chat import cards, history, people, wording
from gateway.channels.chat.ports import Card, ChatProvider, Posted, Unreachable
from gateway.channels.chat.spool import Spool
from gateway.channels.digests.letter import yet_to_start
from gateway.core import acknowledgements, agenda, events, listings, states
from gateway.core.agenda import Due
from gateway.core.asks import Answer
from gateway.core.audience import Audience
from gateway.core.errors import GatewayError, Unavailable, Undeliverable
from gateway.core.jsontext import Json
from gateway.core.notice_kinds import InChat, kind_of, kinds_where
from gateway.core.plan import Approver
from gateway.core.run import Notice, Run
from gateway.flow.ports import Context, Outlet, PutOff
from gateway.flow.recipients import may_be_sent
from gateway.letters.background import doubts_of, gather
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

log = logging.getLogger(__name__)

_FOLLOW_UPS = kinds_where(lambda kind: kind.in_chat in (InChat.FOLLOW_UP, InChat.NEW_CARD))
_ONLY_WHERE_ASKED = ("help", "not_counted", "late", "not_granted")  # Answers that outdate nothing said in the chat.
_WITH_A_BUTTON = 500  # Characters. A message that has a button holds fewer than one without.
_Result = TypeVar("_Result")


class ChatOutlet(Outlet):
    def __init__(self, context: Context, provider: ChatProvider) -> None:
        self._context, self._provider, self._name = context, provider, provider.name
        self._spool = Spool(context.store, provider)

    def carries(self, run: Run, due: Due) -> bool:
        if (kind := due.kind) == history.LIST:
            return any(self._provider.address(one) for one in run.asked if one.id in {to.id for to in due.to})
        if kind in history.FIRST_CARDS:
            policy = run.terms.policy
            return any(map(self._provider.address, policy.escalate_to if kind == "escalation" else policy.approvers))
        if kind_of(kind).in_chat and self._provider.edits_cards and history.was_carried(run, self._name):
            return True
        return kind in _FOLLOW_UPS and any(history.has_chatted(run, person, self._name) for person in run.asked)

    def answered_here(self, run: Run, key: str) -> events.Judged | None:
        """The message in this chat that the notice answers, if its writer can be told here."""
        reply = acknowledgements.answered_by(run, key) if key.partition(":")[0] in _FOLLOW_UPS else None
        writer = next(
            (one for one in run.asked if reply and (one.id, self._name) == (reply.person, reply.channel)), None
        )
        return (
            reply if writer and self._address(writer) in people.listed(self._context.settings, self._provider) else None
        )

    def recipients(self, run: Run, notice: Notice) -> Set[str]:
        reached = self._reached(run, notice)
        untold = [person for person in self._audience(run, notice) if person.id not in reached]
        return {self._address(person) for person in (*untold, *(person for person, *_ in self._outdated_cards(run)))}

    def deliver(self, folder: RunFolder, run: Run, notice: Notice, waiting: Set[str]) -> events.NoticeSent:
        reached = self._reached(run, notice)
        refused: dict[str, str] = {}
        put_off: dict[str, str] = {}
        for person in self._audience(run, notice):
            if person.id not in reached and (to := self._address(person)) not in waiting:
                try:
                    with _noting(put_off, to):
                        self._tell(folder, run, notice, person)
                        reached.append(person.id)
                except Undeliverable as error:
                    refused[person.id] = str(error)
        for person, card, status in self._outdated_cards(told := folder.read()):
            if (to := self._address(person)) not in waiting and to not in put_off:
                with _noting(put_off, to):
                    self._mark_card(folder, told, card, status)
        if put_off or waiting:
            detail = next(
                iter(put_off.values()), f"It waits behind an earlier message to {', '.join(sorted(waiting))}."
            )
            raise PutOff(detail, put_off.keys())
        causes = "; ".join(f"{person}: {cause}" for person, cause in refused.items())
        if refused and not reached:
            raise GatewayError(causes)
        if refused:
            log.warning("%s: the %s notice was not sent by %s to %s", run.id, notice.kind, self._name, causes)
        return events.NoticeSent(key=notice.key, via=self._name, to=reached, refused=refused)

    def answer(self, answer: Answer) -> None:
        origin = answer.origin
        if origin.place["to"] not in people.listed(self._context.settings, self._provider):
            raise Undeliverable(f"{origin.person} is no longer listed for {self._provider.title}.")
        self._spool.note_talk(origin.person)
        parts, to = wording.answer(answer), origin.place["to"]
        has_button = bool(answer.buttons) and self._provider.has_buttons
        if has_button and (len(parts) > 1 or len(parts[0]) > _WITH_A_BUTTON):
            parts = [*wording.answer(answer.model_copy(update={"points": answer.points[:-1]})), answer.points[-1].text]
        put_off: dict[str, str] = {}
        with _noting(put_off, to):
            for part in parts[answer.parts_sent : -1 if has_button else None]:
                self.attempt(partial(self._provider.send_text, to, part, None))
                answer.parts_sent += 1
            if has_button:
                card = Card(lambda *_: parts[-1], answer.buttons, False)
                self.attempt(partial(self._provider.send_card, to, card))
        if put_off:
            raise PutOff(put_off[to], {to})

    def attempt(self, call: Callable[[], _Result]) -> _Result:
        """Call the provider, unless it was just unreachable: its timeouts would hold up the mail of every run."""
        backoff = self._context.backoff
        if not backoff.ready(self._name):
            raise Unreachable(f"{self._provider.title} was unreachable a moment ago.")
        try:
            result = call()
        except Unreachable:
            backoff.failed(self._name)
            raise
        (backoff.failed if isinstance(result, Posted) and not result.message_id else backoff.forget)(self._name)
        return result

    def _address(self, person: Approver) -> str:
        return self._provider.address(person) or ""

    def _reached(self, run: Run, notice: Notice) -> list[str]:
        return [event.person for event in history.all_sent(run, self._name) if event.key == notice.key]

    def _audience(self, run: Run, notice: Notice) -> list[Approver]:
        return [one for one in self._meant(run, notice) if may_be_sent(self._context, run, notice, one)]

    def _meant(self, run: Run, notice: Notice) -> list[Approver]:
        if notice.kind in ("card", "prompt") and run.state not in states.UNCLAIMED:
            return []
        if kind_of(notice.kind).in_chat is InChat.EDIT:
            return []
        if reply := self.answered_here(run, notice.key):
            return [one for one in run.asked if one.id == reply.person]
        if notice.kind in _ONLY_WHERE_ASKED:
            return []
        # `notice.to` shrinks as the mail gets through; the event has everyone.
        to = next(event.to for event in run.of_type(events.NoticeWritten) if event.key == notice.key)
        listed = people.listed(self._context.settings, self._provider)
        # A mail that only repeats their no is spared them. Here it is the only sign that the no was heard.
        ended_by = run.ending.by if notice.kind == "receipt" and run.ending and run.ending.words is not None else None
        meant = [
            one
            for one in run.asked
            if one.emails[0] in to or (one.id == ended_by and not agenda.is_followed_up(run, one))
        ]
        told = [one for one in meant if self._provider.address(one) in listed]
        return [one for one in told if notice.kind not in _FOLLOW_UPS or history.has_chatted(run, one, self._name)]

    def _tell(self, folder: RunFolder, run: Run, notice: Notice, person: Approver) -> None:
        say, to = Wording(self._context.settings, run, [person.id]), self._address(person)
        about, name, audience = [run], f"chat-{notice.kind}", Audience.RUN
        in_part: set[str] = set()  # The runs that the message does not show whole.
        if notice.kind in history.CARD_KINDS:
            card = self._card(say, folder, run, in_part, is_resent=notice.kind == "card")
            send, name = partial(self._provider.send_card, to, card), "card"
        elif listed := history.list_of(run, notice.key):
            items, audience = listings.items_of(listed), Audience.PERSON
            about = self._context.store.readable(item.run_id for item in items)
            _, later = yet_to_start(self._context, person, most=5, chars=50)
            text, whole = wording.numbered(say, self._context.store, items, about, "\n".join(later))
            in_part = {each.id for each in about} - whole
            send = partial(self._provider.send_text, to, text, None)
        else:
            quoted = history.card_of(run, person, self._name) if notice.kind != "which" else None
            note = wording.note(say, run, notice, person, doubts_of(self._context.store, run))
            send = partial(self._provider.send_text, to, note, quoted.message_id if quoted else None)
        with self._spool.sending():
            sent = self.attempt(send)
            if not sent.message_id:
                log.warning("%s: %s gave no id for a message, so it cannot be quoted.", run.id, self._provider.title)
            facts: Json = {"channel": self._name, "key": notice.key, "kind": notice.kind, "person": person.id}
            facts |= {"form": sent.form, "message_id": sent.message_id}
            if sent.known_as and sent.known_as not in self._provider.spellings(to):
                facts["known_as"] = sent.known_as
            for each in sorted(about, key=lambda each: each.id == run.id):  # The one that owes it last.
                with self._context.store.folder(each.id).edit() as change:
                    file = change.store_message(name, sent.raw, audience, suffix=".json")
                    change.record(events.ChatSent(**facts, file=file, in_part=each.id in in_part))

    def _card(self, say: Wording, folder: RunFolder, run: Run, in_part: set[str], *, is_resent: bool) -> Card:
        """The run's card. Only the provider knows its room, so wording the card notes in `in_part` if it is cut."""
        background = gather(self._context.store, run)
        actions = ("again" if cards.is_futile(run, background) else "approve", "changes", "reject")
        titles = {history.button_id(run, action): say(f"button.{action}") for action in actions}

        def text(room: int, joiner: str) -> str:
            words, is_whole = cards.card(
                say, folder, run, background, room, joiner, has_buttons=self._provider.has_buttons
            )
            (in_part.discard if is_whole else in_part.add)(run.id)
            return words

        return Card(text, titles, is_resent)

    def _outdated_cards(self, run: Run) -> Iterator[tuple[Approver, events.ChatSent, history.CardStatus]]:
        for person in run.asked if self._provider.edits_cards else ():
            card, status = history.card_of(run, person, self._name), history.owed(run, person, self._name)
            if card and card.message_id and status:
                yield person, card, status

    def _mark_card(self, folder: RunFolder, run: Run, card: events.ChatSent, status: history.CardStatus) -> None:
        assert card.message_id
        line, raw = wording.mark(Wording(self._context.settings, run), run, status.name), folder.stored(run, card.file)
        try:
            self.attempt(partial(self._provider.edit_card, raw, card.message_id, line, status.has_buttons))
        except Undeliverable as error:  # They may have deleted it.
            log.info("%s: the card of %s was not edited. %s", run.id, card.person, error)
            return
        with folder.edit() as change:
            change.record(
                events.ChatMarked(
                    channel=self._name, person=card.person, status=status.name, has_buttons=status.has_buttons
                )
            )


@contextmanager
def _noting(put_off: dict[str, str], address: str) -> Iterator[None]:
    """Note a failure that may concern this address alone. An outage of the whole provider is raised."""
    try:
        yield
    except Unreachable:
        raise
    except Unavailable as error:
        put_off[address] = str(error)
