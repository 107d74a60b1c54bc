"""The WhatsApp channel: a card after the request mail, and later notices for those who answered in the chat.

Each message is logged as soon as Meta takes it, so a retry goes only to those who have not had theirs.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from gateway.channels.chat import history, wording
from gateway.channels.chat.read import read_chat
from gateway.channels.chat.spool import Spool
from gateway.channels.whatsapp import cloud, numbers
from gateway.channels.whatsapp.cloud import Refused, Unreachable
from gateway.core import events, states
from gateway.core.agenda import Due
from gateway.core.errors import GatewayError, Unavailable
from gateway.core.jsontext import Json
from gateway.core.plan import Approver
from gateway.core.run import Notice, Run
from gateway.flow.ports import Channel, Context, Inbox, Outlet
from gateway.letters.background import gather
from gateway.letters.wording import Wording
from gateway.store.folder import RunFolder

log = logging.getLogger(__name__)

_FOLLOW_UPS = frozenset({"help", "withdrawn", "progress", "hold", "reminder", "late", "receipt"})


class ChatChannel(Channel, Outlet):
    name = history.CHANNEL

    def __init__(self, context: Context) -> None:
        assert context.settings.whatsapp is not None
        self._context, self._settings, self._whatsapp = context, context.settings, context.settings.whatsapp
        self._spool, self._backoff = Spool(context.store), context.backoff

    def drain(self, inbox: Inbox) -> None:
        read_chat(self._context, inbox)

    def listen(self, wake: Callable[[], None]) -> AbstractContextManager[None]:
        from gateway.channels.whatsapp.webhook import serve_webhook

        return serve_webhook(self._context, wake)

    def outlet(self) -> AbstractContextManager[Outlet]:
        return nullcontext(self)

    def carries(self, run: Run, due: Due) -> bool:
        kind = due.kind
        if kind in history.CARD_KINDS:
            policy = run.terms.policy
            return any(person.whatsapp for person in (policy.escalate_to if kind == "escalation" else policy.approvers))
        return kind in _FOLLOW_UPS and any(history.has_chatted(run, person) for person in run.asked)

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
            except Refused as error:
                refused[person.id] = str(error)
        if put_off:
            raise put_off
        causes = "; ".join(f"{person}: {cause}" for person, cause in refused.items())
        if refused and not reached:
            raise GatewayError(causes)
        if refused:
            log.warning("%s: the %s notice was not sent by whatsapp to %s", run.id, notice.kind, causes)
        return events.NoticeSent(key=notice.key, via=self.name, to=reached, refused=refused)

    def _audience(self, run: Run, notice: Notice) -> list[Approver]:
        if notice.kind in ("card", "prompt") and run.state not in states.UNCLAIMED:
            return []
        # `notice.to` shrinks as the mail gets through; the event has everyone.
        to = next(event.to for event in run.of_type(events.NoticeWritten) if event.key == notice.key)
        listed = {person.whatsapp for person in self._settings.people.values()}  # A number taken out hears no more.
        people = [one for one in run.asked if one.emails[0] in to and one.whatsapp and one.whatsapp in listed]
        return [one for one in people if notice.kind not in _FOLLOW_UPS or history.has_chatted(run, one)]

    def _tell(self, folder: RunFolder, run: Run, notice: Notice, person: Approver) -> None:
        say, template = Wording(self._settings), self._whatsapp.template
        if notice.kind not in history.CARD_KINDS:
            card = history.card_of(run, person) if notice.kind != "which" else None
            text = cloud.text(wording.note(say, run, notice.kind), card.message_id if card else None)
            self._send(folder, notice, person, text)
            return
        titles = {history.button_id(run, action): say(f"button.{action}") for action in history.BUTTONS}
        background = gather(self._context.store, run)
        if not template or (notice.kind != "card" and self._spool.is_window_open(person.whatsapp or "")):
            try:
                body = wording.card(say, folder, run, background, as_parameter=False)
                self._send(folder, notice, person, cloud.buttons(body, titles))
                return
            except Refused as error:
                if not template or error.number != cloud.OUTSIDE_WINDOW:
                    raise
        parameter = wording.card(say, folder, run, background, as_parameter=True)
        language = self._whatsapp.template_language or self._settings.language
        self._send(folder, notice, person, cloud.template(template, language, parameter, list(titles)))

    def _send(self, folder: RunFolder, notice: Notice, person: Approver, message: Json) -> None:
        with self._spool.sending():
            body, message_id = self._post(message, numbers.forms(person.whatsapp or ""))
            with folder.edit() as change:
                label = "card" if notice.kind in history.CARD_KINDS else f"chat-{notice.kind}"
                file = change.store_message(label, body, suffix=".json")
                change.record(
                    events.ChatSent(
                        key=notice.key,
                        kind=notice.kind,
                        person=person.id,
                        form=message["type"],
                        message_id=message_id,
                        file=file,
                    )
                )

    def _post(self, message: Json, addresses: list[str]) -> tuple[bytes, str | None]:
        # Without the rest, a silent server would hold up the mail of every run, one timeout after another.
        if not self._backoff.ready(self.name):
            raise Unavailable("WhatsApp was unreachable a moment ago.")
        body = cloud.addressed(message, addresses[0])
        try:
            message_id = cloud.post(self._whatsapp, body)
        except Unreachable:
            self._backoff.failed(self.name)
            raise
        except Refused as error:
            if error.number == cloud.RECIPIENT_NOT_ALLOWED and addresses[1:]:
                return self._post(message, addresses[1:])
            raise
        (self._backoff.forget if message_id else self._backoff.failed)(self.name)
        return body, message_id
