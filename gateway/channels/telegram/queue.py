"""Reading the bot's queue. Asking for what follows an update deletes it, so each page is on disk first.

Telegram serves one poller. Here that is whoever holds the lock: the service for as long as it runs, else anyone for
one reading. The others learn from a note how far it has got.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from gateway.channels.chat.ports import Incoming, Keep, Message
from gateway.channels.telegram import inbound, pairing
from gateway.channels.telegram.api import PATIENCE, Api, Conflict
from gateway.core.errors import GatewayError, Unavailable, Undeliverable
from gateway.core.jsontext import Json
from gateway.core.settings.chats import TelegramSettings
from gateway.core.times import LONG_AGO
from gateway.flow.ports import FRESH_FOR, Backoff
from gateway.store import durable
from gateway.store.locks import Lock
from gateway.store.runs import Store

log = logging.getLogger(__name__)

NOTE = "telegram-queue"  # heard_at: when it was last seen empty. trouble, contested: what has gone wrong since.
LONG_POLL = 3  # Seconds. A start waits for the end of one, since only an empty answer proves an empty queue.
_TAP_LIVES, _MESSAGE_LIVES = 150 - 10, 24 * 3600 - 600  # Each less a margin.
_MOST_PAGES = 100
_ON_ITS_WAY = 1  # Seconds. A tap can be made while the answer that the queue is empty is still on its way here.


class UpdateQueue:
    def __init__(self, settings: TelegramSettings, store: Store, backoff: Backoff) -> None:
        self._settings, self._store, self._backoff = settings, store, backoff

    def turn(self) -> Lock | None:
        return Lock.if_free(durable.make_folder(self._store.state / "telegram-poller"))

    def catch_up(self, keep: Keep, past: datetime | None) -> None:
        """Read the queue, unless another reader does. Raises Unavailable if it cannot be seen empty after `past`."""
        before_claim, deadline = past is not None, time.monotonic() + 2 * LONG_POLL
        wanted = max(time.time() - FRESH_FOR, min(time.time(), (past or LONG_AGO).timestamp()))
        while True:
            lock, note = self.turn(), self._store.read_note(NOTE)
            trouble, heard_at = note.get("trouble"), note.get("heard_at", 0)
            is_fresh = not trouble and wanted <= heard_at <= time.time()
            if lock:
                with lock:
                    if trouble and not self._backoff.ready(NOTE):
                        raise Unavailable(trouble)
                    if not (before_claim and is_fresh):
                        with Api(self._settings, self._store) as api:
                            self._read(api, keep, 0)
                return
            if trouble:
                raise Unavailable(trouble)
            if is_fresh or not before_claim:
                return
            if time.monotonic() > deadline or time.time() > heard_at + 2 * LONG_POLL:
                raise Unavailable("Telegram's queue has not been read to its end.")
            time.sleep(0.02)

    @contextmanager
    def listening(self, keep: Keep, wake: Callable[[], None]) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._listen, args=(keep, wake, stop), name="telegram", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(LONG_POLL + 1)

    def _listen(self, keep: Keep, wake: Callable[[], None], stop: threading.Event) -> None:
        while not (lock := self.turn()):
            if stop.wait(0.2):
                return
        with lock, Api(self._settings, self._store) as api:
            wait, works = 0, True
            while not stop.is_set():
                began, worked, has_news, works = time.monotonic(), works, False, False
                try:
                    has_news, works = self._read(api, keep, wait), True
                except Unavailable:
                    pass  # It is in the note, from where the service reports it.
                except Exception:
                    log.exception("Telegram could not be read.")
                    self._backoff.failed(NOTE)
                if has_news or works != worked:  # On a thread of its own: the pass that it starts waits for this one.
                    threading.Thread(target=wake, name="wake", daemon=True).start()
                wait = LONG_POLL if works else 0
                stop.wait(began + 0.2 - time.monotonic())
                while not (self._backoff.ready(NOTE) or stop.wait(0.1)):
                    pass

    def _read(self, api: Api, keep: Keep, wait: int) -> bool:
        """Read the queue to its end, which only an empty page shows. Returns whether anything was kept."""
        note = self._store.read_note(NOTE)
        try:
            has_news = self._pages(api, keep, wait, note)
        except (GatewayError, OSError) as error:
            self._backoff.failed(NOTE)
            contested = note.get("contested") or isinstance(error, Conflict)
            self._store.write_note(NOTE, note | {"trouble": str(error), "contested": contested})
            raise Unavailable(str(error)) from None
        self._backoff.forget(NOTE)
        return has_news

    def _pages(self, api: Api, keep: Keep, wait: int, note: Json) -> bool:
        # No offset is kept between readings: after a quiet week, the next id may be lower than the last.
        asking, heard_at, has_news, back_at = {"timeout": wait}, note.get("heard_at", 0), False, 0.0
        for _ in range(_MOST_PAGES):
            began = time.time()
            page = api.call("getUpdates", {**asking, "limit": 100, "allowed_updates": inbound.KINDS})
            now = time.time()
            has_slept = now - began > wait + PATIENCE  # The answer may be from before the machine slept.
            back_at = now if has_slept or not back_at else back_at
            if not (isinstance(page, list) and all(isinstance(one, dict) and "update_id" in one for one in page)):
                raise Unavailable("Telegram's answer is not a list of updates.")
            if note.get("contested"):  # First: what the other poller took is older than what it left.
                has_news |= keep([gap(heard_at, now, at=heard_at)])
                note["contested"] = False
            if page:
                note["latest"] = max(note.get("latest", 0), int(heard_at - _ON_ITS_WAY), int(back_at - _TAP_LIVES))
                has_news |= keep(self._events(page, note))
                _stop_spinners(api, page)
                asking = {"timeout": 0, "offset": max(update["update_id"] for update in page) + 1}
            elif not has_slept:
                for life in (_TAP_LIVES, _MESSAGE_LIVES):
                    if (until := back_at - life) > heard_at:
                        has_news |= keep([gap(heard_at, until, only_taps=life == _TAP_LIVES)])
                self._store.write_note(NOTE, {"heard_at": now, "latest": note.get("latest", 0)})
                return has_news
        raise Unavailable("Telegram's queue has no end: someone is flooding the bot.")

    def _events(self, page: list[Json], note: Json) -> list[Incoming]:
        """A page of updates as events. A tap has no time and gets the earliest possible, so it overtakes no "wait"."""
        events: list[Incoming] = []
        for update in page:
            item = {"update": update} | ({"earliest": note["latest"]} if "callback_query" in update else {})
            try:
                event = inbound.event(item)
            except ValueError as error:
                log.warning("A Telegram update was skipped: %s.", error)
                continue
            if isinstance(event, Message) and not pairing.takes(self._store, event, update):
                note["latest"] = max(note["latest"], int(event.at.timestamp()))
                events.append(event)
        return events


def gap(since: float, until: float, *, at: float | None = None, only_taps: bool = False) -> Incoming:
    times = {"at": int(until if at is None else at), "since": int(since), "until": math.ceil(until)}
    return inbound.event({"gap": times | {"only_taps": only_taps}})


def _stop_spinners(api: Api, page: list[Json]) -> None:
    """Acknowledge each tap, with no text: whether the tap counted is not known yet, and the card will show that."""
    with suppress(Unavailable):
        for tap in (update["callback_query"] for update in page if isinstance(update.get("callback_query"), dict)):
            with suppress(Undeliverable):  # It is too old.
                api.call("answerCallbackQuery", {"callback_query_id": tap.get("id")})
