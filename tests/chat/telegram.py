"""A stand-in for Telegram's Bot API. It keeps the queue's rules: the offset deletes, and the older poller gets 409.

Its long polls are short, so that tests are quick. `faults[method]` lists the error codes that the next calls meet.
"""

import itertools
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from tests.chat.parts import JsonServer, Screen
from tests.site import GABRIEL

TOKEN = "7000000001:AAtest-token_of-the-stand-in"
BOT = {"id": 7000000001, "is_bot": True, "first_name": "Approvals", "username": "approvals_test_bot"}


@dataclass
class Sent:
    message: dict
    request: dict

    @property
    def id(self):
        return self.message["message_id"]

    @property
    def text(self):
        return self.message["text"]

    @property
    def is_card(self):
        return "reply_markup" in self.request

    @property
    def buttons(self):
        """Those that it has now."""
        rows = self.message.get("reply_markup", {}).get("inline_keyboard", [])
        return [button["callback_data"] for row in rows for button in row]


class Phone(Screen):
    def __init__(self, telegram, id):
        self.telegram, self.received, self.ids = telegram, [], itertools.count(1)
        self.user, self.chat = {"id": id, "is_bot": False, "first_name": "Gabi"}, {"id": id, "type": "private"}

    def press(self, card, action="approve", **options):
        data = next(id for id in card.buttons if id.startswith(action))
        tap = {"id": str(time.time_ns()), "from": self.user, "chat_instance": "1", "data": data}
        return self._write("callback_query", tap | {"message": dict(card.message)}, **options)

    def react(self, sent, emoji="👍", at=None, **options):
        new = [{"type": "emoji", "emoji": emoji}] if emoji else []
        where = {"chat": self.chat, "message_id": sent.id, "user": self.user, "date": int(at or time.time())}
        return self._write("message_reaction", where | {"old_reaction": [], "new_reaction": new}, **options)

    def say(self, text, quoting=None, at=None, kind="message", send=True, **more):
        message = {"message_id": next(self.ids), "from": self.user, "chat": self.chat, "date": int(at or time.time())}
        quote = {"reply_to_message": dict(quoting.message)} if quoting else {}
        return self._write(kind, message | {"text": text} | quote | more, send=send)

    def _write(self, kind, content, send=True):
        update = {"update_id": next(self.telegram.update_ids), kind: content}
        if send:
            self.telegram.deliver(update)
        return update


class Telegram(JsonServer):
    name, addresses = "telegram", (123456789, 123456790, 987654321)

    def __init__(self):
        self.phones, self.queue, self.calls, self.faults = {}, [], [], defaultdict(list)
        self.update_ids, self.webhook_url, self.conflicts, self.page = itertools.count(500), "", 0, 100
        self._changed, self._poller, self._is_down, self._answering = (
            threading.Condition(),
            None,
            False,
            threading.Event(),
        )
        self._answering.set()

    def connect(self, site, monkeypatch):
        monkeypatch.setenv("TELEGRAM_TOKEN", TOKEN)
        site.configure(
            telegram={"api_url": self.url}, people={"gabriel": {"emails": [GABRIEL], "telegram": self.addresses[0]}}
        )
        return self.phone(self.addresses[0])

    def webhook(self, site):
        return nullcontext()  # `poll` reads the queue itself.

    def phone(self, id):
        return self.phones.setdefault(id, Phone(self, id))

    def deliver(self, update):
        with self._changed:
            self.queue.append(update)
            self._changed.notify_all()

    @contextmanager
    def outage(self):
        self._is_down = True
        yield
        self._is_down = False

    @contextmanager
    def hanging(self):
        self._answering.clear()
        try:
            yield
        finally:
            self._answering.set()

    def respond(self, path, headers, request):
        token, method = path.removeprefix("/bot").split("/")
        self.calls.append((method, request))
        if token != TOKEN or self._is_down or self.faults[method]:
            result = 401 if token != TOKEN else 502 if self._is_down else self.faults[method].pop(0)
        else:
            result = getattr(self, f"_{method}")(**request)
        if type(result) is not int:
            return 200, {"ok": True, "result": result}
        rest = {"parameters": {"retry_after": 60}} if result == 429 else {}
        return result, {"ok": False, "error_code": result, "description": f"Error at {path}", **rest}

    def _getMe(self):
        return BOT

    def _getWebhookInfo(self):
        return {"url": self.webhook_url, "has_custom_certificate": False, "pending_update_count": len(self.queue)}

    def _getUpdates(self, timeout, limit, allowed_updates, offset=0):
        with self._changed:
            self._poller = me = object()
            self._changed.notify_all()
            self.queue = [update for update in self.queue if update["update_id"] >= offset]
            self._changed.wait_for(lambda: self.queue or self._poller is not me, min(timeout, 0.3))
            if self._poller is not me or self.webhook_url:
                self.conflicts += 1
                return 409
            return [update for update in self.queue if update.keys() & allowed_updates][: min(limit, self.page)]

    def _answerCallbackQuery(self, callback_query_id):
        return True

    def _sendMessage(self, **request):
        if not (phone := self.phones.get(request["chat_id"])):
            return 403
        message = {"message_id": next(phone.ids), "from": BOT, "chat": phone.chat, "date": int(time.time())}
        sent = Sent(message | {key: request[key] for key in ("text", "reply_markup") if key in request}, request)
        if len(sent.text.encode("utf-16-le")) > 2 * 4096 or any(len(id.encode()) > 64 for id in sent.buttons):
            return 400
        phone.received.append(sent)
        self._answering.wait()
        return sent.message

    def _editMessageText(self, chat_id, message_id, text, reply_markup, link_preview_options):
        sent = next(sent for sent in self.phones[chat_id].received if sent.id == message_id)
        sent.message |= {"text": text, "reply_markup": reply_markup}
        return sent.message
