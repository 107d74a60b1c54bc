"""A chat as a channel: a card after the request mail, and later notices for those who answered in the chat.

Each message is logged as soon as the provider takes it, so a retry goes only to those who have not had theirs.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import partial

from gateway.channels.chat import history, wording
from gateway.channels.chat.ports import Card, ChatProvider, Failure, Message, Sent, Unreachable
from gateway.channels.chat.read import Reader
from gateway.channels.chat.spool import Spool
from gateway.core import agenda, events, states
from gateway.core.agenda import Due
from gateway.core.errors import GatewayError, Unavailable, Undeliverable
from gateway.core.plan import Approver
from gateway.core.run import Notice, Run
from gateway.flow.ports import Channel, Context, Inbox, Outlet
from gateway.letters.background import gather
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

log = logging.getLogger(__name__)

_FOLLOW_UPS = agenda.QUESTIONS - history.CARD_KINDS - {"other_address", "not_counted"} | {
    "late",
    "late_result",
    "receipt",
}


class ChatChannel(Channel, Outlet):
    def __init__(self, context: Context, provider: ChatProvider) -> None:
        self._context, self._provider, self.name = context, provider, provider.name
        self._spool = Spool(context.store, provider)

    def drain(self, inbox: Inbox, *, thorough: bool) -> None:
        self._provider.catch_up(self._keep)
        Reader(self._context, self._provider, inbox).read()

    def listen(self, wake: Callable[[], None]) -> AbstractContextManager[None]:
        return self._provider.receive(self._keep, wake)

    def outlet(self) -> AbstractContextManager[Outlet]:
        return nullcontext(self)

    def carries(self, run: Run, due: Due) -> bool:
        kind = due.kind
        if kind in history.CARD_KINDS:
            policy = run.terms.policy
            return any(map(self._provider.address, policy.escalate_to if kind == "escalation" else policy.approvers))
        return kind in _FOLLOW_UPS and any(history.has_chatted(run, person, self.name) for person in run.asked)

    def deliver(self, folder: RunFolder, run: Run, notice: Notice) -> events.NoticeSent:
        reached = [event.person for event in run.of_type(events.ChatSent) if event.key == notice.key]
        refused: dict[str, str] = {}
        put_off: Unavailable | None = None
        for person in self._audience(run, notice):
            try:
                if person.id not in reached:
                    self._tell(folder, run, notice, person)
                    reached.append(person.id)
            except Unavailable as error:
                put_off = error
            except Undeliverable as error:
                refused[person.id] = str(error)
        if put_off:
            raise put_off
        causes = "; ".join(f"{person}: {cause}" for person, cause in refused.items())
        if refused and not reached:
            raise GatewayError(causes)
        if refused:
            log.warning("%s: the %s notice was not sent by %s to %s", run.id, notice.kind, self.name, causes)
        return events.NoticeSent(key=notice.key, via=self.name, to=reached, refused=refused)

    def _listed(self) -> set[str]:
        """An address that is taken out of the config hears no more."""
        return set(filter(None, map(self._provider.address, self._context.settings.people.values())))

    def _keep(self, batch: Sequence[Message | Failure]) -> bool:
        if known := [event for event in batch if self._is_known(self._provider.spellings(event.person))]:
            self._spool.put(known)
        return bool(known)

    def _is_known(self, spellings: list[str]) -> bool:
        """Whoever was asked can stop a run, whatever today's config says."""
        return not self._listed().isdisjoint(spellings) or bool(
            self._context.store.asked_of(spellings, datetime.now(UTC))
        )

    def _audience(self, run: Run, notice: Notice) -> list[Approver]:
        if notice.kind in ("card", "prompt") and run.state not in states.UNCLAIMED:
            return []
        # `notice.to` shrinks as the mail gets through; the event has everyone.
        to = next(event.to for event in run.of_type(events.NoticeWritten) if event.key == notice.key)
        people = [one for one in run.asked if one.emails[0] in to and self._provider.address(one) in self._listed()]
        return [one for one in people if notice.kind not in _FOLLOW_UPS or history.has_chatted(run, one, self.name)]

    def _tell(self, folder: RunFolder, run: Run, notice: Notice, person: Approver) -> None:
        say, to = Wording(self._context.settings), self._provider.address(person) or ""
        if is_card := notice.kind in history.CARD_KINDS:
            titles = {history.button_id(run, action): say(f"button.{action}") for action in history.BUTTONS}
            text = partial(wording.card, say, folder, run, gather(self._context.store, run))
            send = partial(self._provider.send_card, to, Card(text, titles, is_resent=notice.kind == "card"))
        else:
            card = history.card_of(run, person) if notice.kind != "which" else None
            note = wording.note(say, run, notice.kind)
            send = partial(self._provider.send_text, to, note, card.message_id if card else None)
        with self._spool.sending():
            sent = self._attempt(send)
            with folder.edit() as change:
                file = change.store_message("card" if is_card else f"chat-{notice.kind}", sent.raw, suffix=".json")
                change.record(
                    events.ChatSent(
                        key=notice.key,
                        kind=notice.kind,
                        person=person.id,
                        form=sent.form,
                        message_id=sent.message_id,
                        file=file,
                    )
                )

    def _attempt(self, send: Callable[[], Sent]) -> Sent:
        """Without the rest, a silent server would hold up the mail of every run, one timeout after another."""
        backoff = self._context.backoff
        if not backoff.ready(self.name):
            raise Unavailable(f"{self._provider.title} was unreachable a moment ago.")
        try:
            sent = send()
        except Unreachable:
            backoff.failed(self.name)
            raise
        (backoff.forget if sent.message_id else backoff.failed)(self.name)
        return sent
