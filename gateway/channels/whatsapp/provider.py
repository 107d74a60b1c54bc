"""The Cloud API as a chat provider. Outside 24 hours from a person's last message, only a template reaches them."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import cast

from gateway.channels.chat.ports import Card, ChatProvider, Failure, Keep, Message, Posted
from gateway.channels.whatsapp import cloud, inbound
from gateway.channels.whatsapp.numbers import Numbers
from gateway.config import is_set
from gateway.core.events import ChatSent
from gateway.core.findings import Finding, failure, ok, warning
from gateway.core.jsontext import Json
from gateway.core.settings.chats import WhatsAppSettings
from gateway.core.settings.types import is_loopback
from gateway.core.verdict import Authentication
from gateway.flow.ports import Context

log = logging.getLogger(__name__)

_WINDOWS = "chat-windows"
_WINDOW = 24 * 3600 - 600  # Less a margin for the two clocks.
_BODY = 1024
_PARAMETER = 900  # A template's own words count towards the same 1,024.


# One phone, two spellings.
# Argentine mobiles write to us as 549…, and Mexican ones often as 521…, while a send may need 54… or 52…. Older
# Brazilian accounts lack the 9 that every mobile there has since been given, after its area code.


# What stands before the digit that comes and goes, that digit, and what stands after it.
_TWO_FORMS = (("54", "9", "[0-9]{10}"), ("52", "1", "[0-9]{10}"), ("55[1-9]{2}", "9", "[6-9][0-9]{7}"))


def forms(number: str) -> list[str]:
    """The digits as they were given, then the other spelling if there is one."""
    digits = number.removeprefix("+")
    for before, extra, after in _TWO_FORMS:
        if found := re.fullmatch(f"({before}){extra}?({after})", digits):
            return list(dict.fromkeys([digits, found[1] + found[2], found[1] + extra + found[2]]))
    return [digits]


def spellings(address: str) -> list[str]:
    return [f"+{digits}" for digits in forms(address)]


def identity(number: str) -> str:
    """One form for both spellings of a number, for comparing and never for sending."""
    return min(forms(number), key=len)


class WhatsApp(ChatProvider):
    name, title, spool = "whatsapp", "WhatsApp", "chat"
    proof = Authentication(True, "webhook_signature", "Meta signed the webhook with the app secret.")
    parse, gap = staticmethod(inbound.parse), staticmethod(inbound.gap)
    spellings = staticmethod(spellings)

    def __init__(self, context: Context) -> None:
        self._context, self._store, self._settings = context, context.store, context.settings
        self._own = cast(WhatsAppSettings, self._settings.whatsapp)

    def send_card(self, to: str, card: Card) -> Posted:
        template, last_heard = self._own.template, self._store.read_note(_WINDOWS).get(identity(to), 0)
        if not template or (not card.is_resent and time.time() - last_heard < _WINDOW):
            try:
                return self._post(cloud.buttons(card.text(_BODY, "\n"), card.buttons), forms(to))
            except cloud.Refused as error:
                if not template or error.number != cloud.OUTSIDE_WINDOW:
                    raise
        parameter = card.text(_PARAMETER, " | ")  # It may hold no line break (error 132018).
        language = self._own.template_language or self._settings.language
        # A template's labels are fixed, and its first says "Approve".
        ids = [id.replace("again:", "approve:") for id in card.buttons]
        return self._post(cloud.template(template, language, parameter, ids), forms(to))

    def send_text(self, to: str, text: str, quoting: str | None) -> Posted:
        return self._post(cloud.text(text, quoting), forms(to))

    def receive(self, keep: Keep, wake: Callable[[], None]) -> AbstractContextManager[None]:
        from gateway.channels.whatsapp.webhook import serve_webhook  # noqa: PLC0415 (starlette)

        return serve_webhook(self._own, Numbers(self._context, self), keep, wake)

    def heard(self, message: Message) -> None:
        windows, number = self._store.read_note(_WINDOWS), identity(message.person)
        if message.at.timestamp() > windows.get(number, 0):
            self._store.write_note(_WINDOWS, windows | {number: message.at.timestamp()})

    def can_resend(self, failure: Failure, sent: ChatSent) -> bool:
        too_late = failure.code == cloud.OUTSIDE_WINDOW and sent.form == "interactive"
        if too_late and not self._own.template:
            log.warning("Set whatsapp.template to reach people who have not written for 24 hours.")
        return too_late and bool(self._own.template)

    def diagnose(self) -> Iterator[Finding]:
        own, name = self._own, self.name
        needed = {own.token_env: "the access token", own.app_secret_env: "the Meta app's secret"}
        missing = [variable for variable in needed if not is_set(variable)]
        for variable in missing:
            yield failure(name, f"{variable} is not set.", f"Put {needed[variable]} in it, or remove [whatsapp].")
        if not missing:
            yield ok(name, f"Its secrets are set. The webhook's address is {own.listen}.")
            yield self._subscription()
        if not is_set(own.verify_token_env):
            detail = f"{own.verify_token_env} is not set, so Meta cannot register the webhook."
            yield warning(name, detail, "Put a random text in it, and give Meta the same.")
        if not any(person.whatsapp for person in self._settings.everyone_asked):
            yield warning(name, "No approver has a number, so no card is sent.", "Set `whatsapp` in [people.NAME].")
        if not is_loopback(own.endpoint[0]):
            detail = f"The webhook's address, {own.listen}, is open to other machines, in clear text."
            yield warning(name, detail, "Listen on 127.0.0.1, behind a proxy or tunnel that adds TLS.")

    def _subscription(self) -> Finding:
        if not (account := self._own.business_account_id):
            needs = "Answers come only if the app is Live, and subscribed to the business account"
            return ok(self.name, f"{needs}. Set business_account_id to have the subscription checked.")
        if cloud.is_subscribed(self._own):
            return ok(self.name, "The business account has a subscribed app. Answers come only if that app is Live.")
        remedy = f"POST to {self._own.api_url}/{account}/subscribed_apps, with the access token."
        return failure(self.name, "No app is subscribed to the business account, so no answer will come.", remedy)

    def _post(self, message: Json, addresses: list[str]) -> Posted:
        body = cloud.addressed(message, addresses[0])
        try:
            return Posted(body, message["type"], *cloud.post(self._own, body))
        except cloud.Refused as error:
            if error.number == cloud.RECIPIENT_NOT_ALLOWED and addresses[1:]:
                return self._post(message, addresses[1:])
            raise
