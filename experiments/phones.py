"""A person's side of a chat. Whatever they write comes back as a `Said`, once it has been acknowledged."""

import json
import threading
import time
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import Any, Protocol

from experiments.cases import Said
from experiments.clients import Clients
from gateway.channels.bridge import inbound as bridge
from gateway.channels.telegram import inbound as telegram
from tests.chat import bridge as bridge_stand_in
from tests.chat.telegram import Sent, Telegram

YESES = ("approve button", "approve", "👍")
NO_THUMB = "no 👍"  # Takes the reaction away.
# Two services may send at once, so each message is a file that appears whole, and is named by its id.
SEND = """read -r message || exit 1
id=out-$(date +%s%N)-$$
printf %s "$message" > "sending-$id" && mv "sending-$id" "sent/$id" && echo "$id"
"""
_TAP_LIVES = 150  # Seconds.
_RECENT = 1000  # Messages, among which a person looks for a card.


class Phone(Protocol):
    channel: str
    yeses: tuple[str, ...]

    def received(self) -> list[Any]:
        """The recent messages, oldest first. Each has `id`, `text` and `is_card`."""

    def write(self, words: str, quoting: Any) -> Said:
        """Press "ACTION button", react with an emoji, or type."""


class TelegramPhone:
    channel, yeses = "telegram", YESES
    _typing = threading.Lock()  # Telegram's updates are queued in the order of their numbers.

    def __init__(self, server: Telegram, number: int) -> None:
        self._phone = server.phone(number)

    def received(self) -> list[Sent]:
        return self._phone.received[-_RECENT:]

    def write(self, words: str, quoting: Sent | None) -> Said:
        with self._typing:
            if quoting and words.endswith(" button"):
                shown = Sent(quoting.message | {"reply_markup": quoting.request["reply_markup"]}, quoting.request)
                update = self._phone.press(shown, words.removesuffix(" button"))
            elif words.isascii():
                update = self._phone.say(words, quoting)
            else:
                update = self._phone.react(quoting, None if words == NO_THUMB else words)
        # A tap has no time, and the gateway gives it the earliest at which it can have been made.
        now = int(time.time())
        times = range(now - _TAP_LIVES, now + _TAP_LIVES) if "callback_query" in update else [0]
        forms = [telegram.event({"update": update, "earliest": earliest}) for earliest in times]
        card, content_ids = quoting and telegram.message_id(quoting.message), (form.content_id() for form in forms)
        return Said(forms[0].id, words, words in YESES, self.channel, card, tuple(content_ids))


class Bridge:
    """The user's own bridge: what `SEND` has left in a folder, and a client for the way back."""

    def __init__(self, folder: Path, clients: Clients) -> None:
        self.clients, self.ids, self._folder, self._lock = clients, count(), folder / "sent", threading.Lock()
        self._sent = defaultdict[str, list[bridge_stand_in.Sent]](list)
        self._folder.mkdir()

    def sent_to(self, address: str) -> list[bridge_stand_in.Sent]:
        with self._lock:
            for path in sorted(self._folder.iterdir()):
                request = json.loads(path.read_bytes())
                self._sent[request["to"]].append(bridge_stand_in.Sent(path.name, request))
                path.unlink()
            return self._sent[address][-_RECENT:]


class BridgePhone:
    channel, yeses = "bridge", YESES[1:]

    def __init__(self, server: Bridge, address: str) -> None:
        self._bridge, self._address, self._posted = server, address, {}

    def received(self) -> list[bridge_stand_in.Sent]:
        return self._bridge.sent_to(self._address)

    def write(self, words: str, quoting: bridge_stand_in.Sent | None) -> Said:
        id, card = f"in-{next(self._bridge.ids)}", quoting and quoting.id
        content = {"text": words} if words.isascii() else {"reaction": "" if words == NO_THUMB else words}
        message = self._posted[id] = {"id": id, "from": self._address, "at": time.time(), "quoting": card, **content}
        content_id = bridge.parse(json.dumps(message).encode()).content_id()
        return Said(
            id, words, words in YESES, self.channel, card, (content_id,), tries=self._bridge.clients.post(message)
        )

    def deliver_again(self, said: Said) -> None:
        self._bridge.clients.post(self._posted[said.id])
