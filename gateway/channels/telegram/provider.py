"""A Telegram bot as a chat provider. No `parse_mode` is ever given, so an agent's text is never markup."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from typing import cast

from gateway.channels.chat.ports import Card, ChatProvider, Keep, Posted
from gateway.channels.telegram import inbound
from gateway.channels.telegram.api import Api, Conflict, Silent, token_of
from gateway.channels.telegram.queue import LONG_POLL, NOTE, UpdateQueue, gap
from gateway.core.errors import ConfigError, Unavailable, Undeliverable
from gateway.core.findings import Finding, failure, failure_of, ok, warning
from gateway.core.jsontext import Json, dump
from gateway.core.settings.chats import TelegramSettings
from gateway.core.verdict import Authentication
from gateway.flow.ports import Context

_CARD = 4096 - 400  # The rest is for the line that says how it stands.


class Telegram(ChatProvider):
    name, title, spool = "telegram", "Telegram", "telegram"
    proof = Authentication(True, "bot_api", "Telegram gave it to the bot, and named its writer.")
    edits_cards = keeps_order = True
    parse, gap = staticmethod(inbound.parse), staticmethod(gap)

    def __init__(self, context: Context) -> None:
        self._store, self._settings = context.store, context.settings
        self._own = cast(TelegramSettings, self._settings.telegram)
        self._queue = UpdateQueue(self._own, self._store, context.backoff)

    def send_card(self, to: str, card: Card) -> Posted:
        row = [{"text": title, "callback_data": id} for id, title in card.buttons.items()]
        keyboard = {"inline_keyboard": [buttons for buttons in (row[:1], row[1:]) if buttons]}
        return self._post(to, "buttons", {"text": card.text(_CARD, "\n"), "reply_markup": keyboard})

    def send_text(self, to: str, text: str, quoting: str | None) -> Posted:
        quote = {"message_id": _number(quoting), "allow_sending_without_reply": True} if quoting else None
        return self._post(to, "text", {"text": text} | ({"reply_parameters": quote} if quote else {}))

    def edit_card(self, raw: bytes, message_id: str, status: str, with_buttons: bool) -> None:
        card = json.loads(raw)
        card |= {"message_id": _number(message_id), "text": f"{card['text']}\n\n{status}"}
        if not with_buttons:
            card["reply_markup"] = {"inline_keyboard": []}
        try:
            with Api(self._own, self._store) as api:
                api.call("editMessageText", card)
        except Undeliverable as error:
            if "not modified" not in str(error):
                raise

    def receive(self, keep: Keep, wake: Callable[[], None]) -> AbstractContextManager[None]:
        try:
            token_of(self._own)
        except Unavailable as error:
            raise ConfigError(f"{error} Or remove [telegram] from the config.") from None
        return self._queue.listening(keep, wake)

    def catch_up(self, keep: Keep, *, past: datetime | None = None) -> None:
        self._queue.catch_up(keep, past)

    def diagnose(self) -> Iterator[Finding]:
        name = self.name
        if not any(person.telegram for person in self._settings.everyone_asked):
            yield warning(name, "No approver is paired, so no card is sent.", "Run `gateway pair PERSON`.")
        with Api(self._own, self._store) as api:
            yield ok(name, f"The token is that of @{api.call('getMe').get('username')}.")
            if api.call("getWebhookInfo").get("url"):
                remedy = "Remove it with the Bot API's deleteWebhook, or give the gateway a bot of its own."
                yield failure(name, "The bot has a webhook, which takes all its answers.", remedy)
            elif trouble := self._other_poller(api):
                yield failure_of(name, trouble)
            else:
                yield ok(name, "It has no webhook, and no other poller showed itself.")

    def _other_poller(self, api: Api) -> Unavailable | None:
        """The conflict, if another program polls this bot and ends our poll. With no offset, this deletes nothing."""
        if not (lock := self._queue.turn()):
            trouble = self._store.read_note(NOTE).get("trouble")
            return Unavailable(trouble) if trouble else None
        with lock:
            try:
                api.call("getUpdates", {"timeout": LONG_POLL, "limit": 1, "allowed_updates": inbound.KINDS})
            except Conflict as error:
                return error
        return None

    def _post(self, to: str, form: str, message: Json) -> Posted:
        # A preview would have Telegram open a link that an agent chose.
        message = {"chat_id": _number(to), **message, "link_preview_options": {"is_disabled": True}}
        with Api(self._own, self._store) as api:
            try:
                return Posted(dump(message), form, inbound.message_id(api.call("sendMessage", message)))
            except (Silent, LookupError, TypeError, ValueError):
                return Posted(dump(message), form, None)


def _number(address_or_id: str) -> int:
    return int(address_or_id.rpartition(":")[2])
