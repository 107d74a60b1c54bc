"""`serve` and `poll`: the same steps, for ever or once."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import partial

from gateway.core import limits
from gateway.core.errors import BrokenConfig, ConfigError, GatewayError
from gateway.core.jsontext import Json
from gateway.core.run import MAIL
from gateway.flow.inbox import open_inbox
from gateway.flow.ports import Channel, Chore, Context
from gateway.service import advance, health, notices
from gateway.service.listeners import Listeners
from gateway.service.workers import Workers
from gateway.store.index.runs_table import DAMAGED

log = logging.getLogger(__name__)

_TICK = 0.5  # Seconds between looks at the index for deadlines and notices.
_FOLLOW_EVERY = 1.0
_CLOCK_JUMP = 5.0
_LAST_NOTICES = 10.0


class Service:
    def __init__(self, context: Context, chores: Sequence[Chore] = ()) -> None:
        self._context = context
        self._chores = [*chores, *(chore for channel in context.channels for chore in channel.chores())]
        self._workers = Workers(context)
        self._stop = threading.Event()
        self._wanted = threading.Event()
        self._polling = threading.Lock()
        self._tell_until = math.inf
        self._outages = health.Outages(context, self._announce)
        self._listeners = Listeners(context, self.wake)
        self._tellers: dict[str, notices.Teller] = {}
        self._unread: GatewayError | None = None  # What the last pass could not get at, though it went on.
        self._lanes: dict[str, ThreadPoolExecutor] | None = None  # While serving, a thread for each channel.
        self._telling: dict[str, Future[None]] = {}
        self._complaints: dict[str, str] = {}

    def poll(self) -> None:
        """One pass, to the end of the actions and mails that it starts. An outage is raised once the rest is done."""
        context, workers = self._context, self._workers
        self._recheck_damaged()
        advance.look_for_lost_workers(context, workers)
        try:
            while not (self._pass() and self._nothing_settles()) and not self._stop.is_set():
                workers.wait(limits.RUNNING_ACTIONS // 2)
        finally:
            unsendable = self._tell_all() if workers else None  # Requests need not wait for a slow action.
            workers.wait()
            unsendable = self._tell_all() or unsendable
            for chore in self._chores:
                self._attempt(chore)
            unsendable = self._tell_all() or unsendable  # The assistant may have held or cancelled a draft.
        if trouble := self._unread or unsendable:
            raise trouble

    def listening(self) -> AbstractContextManager[None]:
        """Listen on every channel around `serve`, so that a reply is heard at once. A taken port fails here."""
        return self._listeners.listening()

    def serve(self) -> None:
        """Run until `stop`, then let running actions finish. Only a refused login at the start is fatal."""
        from apscheduler.schedulers.background import BackgroundScheduler  # noqa: PLC0415 (APScheduler)

        self._lanes = defaultdict(lambda: ThreadPoolExecutor(1))
        self._recheck_damaged()
        self._try_pass(fatal=ConfigError)
        jobs = [
            Chore("poll", self.wake, self._context.settings.mailbox.poll_every.total_seconds()),
            Chore("deadlines", self._mind_deadlines, _TICK),
            Chore("notices", self._tell_each, _TICK),
            Chore("listeners", self._follow_config, _FOLLOW_EVERY),
            *self._chores,
        ]
        logging.getLogger("apscheduler").setLevel(logging.ERROR)  # It warns whenever a job outlasts its interval.
        scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        offset = time.time() - time.monotonic()
        for job in jobs:
            scheduler.add_job(self._attempt, "interval", [job], seconds=job.every, next_run_time=datetime.now(UTC))
        scheduler.start()
        try:
            while not self._stop.wait(_TICK):
                # The scheduler goes by the wall clock: set back an hour, it would not poll for an hour.
                if abs(offset - (offset := time.time() - time.monotonic())) > _CLOCK_JUMP:
                    for scheduled in scheduler.get_jobs():
                        scheduled.modify(next_run_time=datetime.now(UTC))
        finally:
            self.stop()
            self._tell_until = 0
            scheduler.shutdown()
            with self._polling:
                if self._workers:
                    log.info("Stopping once %d running action(s) finish", len(self._workers))
                self._workers.wait()
            wait(self._telling.values())
            self._tell_until = time.monotonic() + _LAST_NOTICES  # What is left then is sent at the next start.
            self._attempt(Chore("last notices", self._tell_all, 0))
            for lane in self._lanes.values():
                lane.shutdown()

    def stop(self) -> None:
        self._stop.set()
        for chore in self._chores:
            chore.stop()

    def wake(self) -> None:
        """Read the mailbox now. If a pass is under way, another follows it, since it may already have looked."""
        self._wanted.set()
        while self._wanted.is_set() and not self._stop.is_set() and self._polling.acquire(blocking=False):
            try:
                self._wanted.clear()
                if self._context.backoff.ready("reading"):
                    self._try_pass()
            finally:
                self._polling.release()

    def _pass(self) -> bool:
        try:
            self._listeners.open_new()
            with open_inbox(self._context) as inbox:
                finished = advance.advance(inbox, self._workers, lambda: not self._stop.is_set())
            self._unread = inbox.trouble
            self._outages.good_poll(inbox.trouble)
        except Exception as error:
            self._outages.met("reading", error)
            raise
        return finished

    def _nothing_settles(self) -> bool:
        """Wait out the few seconds for which a tap must stand. Otherwise its run would wait for the next poll."""
        seconds = advance.until_gestures_settle(self._context)
        self._stop.wait(seconds)
        return not seconds

    def _try_pass(self, fatal: type[Exception] | tuple[()] = ()) -> None:
        try:
            self._pass()
        except fatal:
            raise
        except Exception as error:
            self._context.backoff.failed("reading")
            self._complain("reading", error)
        else:
            self._context.backoff.forget("reading")
            if self._unread:
                self._complain("reading", self._unread)
            else:
                self._complaints.pop("reading", None)

    def _mind_deadlines(self) -> None:
        context = self._context
        advance.look_for_lost_workers(context, self._workers)
        if context.backoff.is_failing("reading") or (self._workers.has_room and advance.due(context, self._workers)):
            self.wake()

    def _follow_config(self) -> None:
        self._listeners.close_removed()
        self._listeners.open_new()

    def _tell_all(self) -> GatewayError | None:
        """Send what is due on each channel in turn, mail first. Returns the error if mail cannot leave."""
        return next(filter(None, [self._tell(channel) for channel in self._context.channels]), None)

    def _tell_each(self) -> None:
        """Set each channel to work that is not at it already. One that hangs delays no other."""
        assert self._lanes is not None
        for channel in self._context.channels:
            if (name := channel.name) not in self._telling or self._telling[name].done():
                chore = Chore(f"notices by {name}", partial(self._tell_and_complain, channel), 0)
                self._telling[name] = self._lanes[name].submit(self._attempt, chore)

    def _tell(self, channel: Channel) -> GatewayError | None:
        teller = self._tellers.setdefault(channel.name, notices.Teller(self._context, self._outages))
        return teller.catch_up(channel, lambda: time.monotonic() < self._tell_until)

    def _tell_and_complain(self, channel: Channel) -> None:
        if unsendable := self._tell(channel):
            self._complain("sending", unsendable)
        elif channel.name == MAIL and "sending" in self._complaints and not health.outage_of(self._context, "sending"):
            self._complaints.pop("sending", None)

    def _announce(self, news: Json) -> None:
        for channel in self._context.channels:
            if self._lanes is None:
                channel.announce(news)
            else:
                self._lanes[channel.name].submit(channel.announce, news)

    def _attempt(self, chore: Chore) -> None:
        backoff = self._context.backoff
        if backoff.ready(chore.name):
            try:
                chore.work()
            except Exception as error:
                backoff.failed(chore.name)
                self._complain(chore.name, error)
            else:
                backoff.forget(chore.name)
                self._complaints.pop(chore.name, None)

    def _complain(self, work: str, error: Exception) -> None:
        """Log an error once for each cause, and not at every retry. A broken config is for `logbook.py` to tell."""
        if self._complaints.get(work) != str(error) and not isinstance(error, BrokenConfig):
            self._complaints[work] = str(error)
            log.error("%s: %s", work, error, exc_info=not isinstance(error, GatewayError | OSError))

    def _recheck_damaged(self) -> None:
        """Have the index read the damaged runs again, since someone may have restored them."""
        for row in self._context.store.in_state(DAMAGED):
            self._context.store.touch(row.run_id)
