"""Sending the notices and answers that are due. None of it ever delays a start, and no channel waits for another."""

import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime

from gateway.core import agenda
from gateway.core.asks import Answer
from gateway.core.errors import GatewayError, Unavailable
from gateway.core.run import MAIL
from gateway.flow import outbox
from gateway.flow.ports import Channel, Context, Outlet
from gateway.flow.queues import Queues
from gateway.flow.review import on_its_own
from gateway.service.health import Outages
from gateway.store.index.queries import Row

log = logging.getLogger(__name__)


class Teller:
    """Sends one channel's share. Only one thread at a time may use a `Teller`."""

    def __init__(self, context: Context, outages: Outages) -> None:
        self._context, self._outages = context, outages
        # Runs in which every notice waits in a queue, and until when. A run that changes has a new row, and is read.
        self._resting: dict[Row, float] = {}

    def catch_up(self, channel: Channel, go_on: Callable[[], bool]) -> GatewayError | None:
        """Send what is due. Returns the error if the mail server cannot be reached, or puts mail off."""
        context, via, backoff = self._context, channel.name, self._context.backoff
        queues, part = Queues(backoff, via), "sending" if via == MAIL else via
        now = time.monotonic()
        self._resting = {row: until for row, until in self._resting.items() if until > now}
        owing = (row for row in context.store.to_tell_of(datetime.now(UTC)) if row not in self._resting)
        due = [row for row in owing if backoff.ready(f"{_work(via, row)} {row.run_id}")]
        has_answers = backoff.ready(f"answers {via}") and outbox.has_answers(context)
        if not (due or has_answers):
            return None
        context.store.check_room()  # A message whose sending cannot be recorded would be sent again and again.
        resting = None if backoff.ready(part) else Unavailable("The mail server was unreachable a moment ago.")
        with channel.outlet() as outlet:
            outlet.failure = resting
            if has_answers:  # An answer that is outdated goes before the news, so that the last message is true.
                self._answer(outlet, queues, lambda answer: go_on() and outbox.is_outdated(context, answer))
            for row in (row for row in due if go_on()):
                with on_its_own(context, row.run_id, _work(via, row)):
                    self._tell_of(row, outlet, queues)
            if has_answers:
                self._answer(outlet, queues, lambda _: go_on())
        if outlet.failure and not resting:
            backoff.failed(part)
            self._outages.met(part, outlet.failure)
        elif outlet.put_off:  # It may be that one mail alone, so the others are not made to wait.
            backoff.forget(part)
            self._outages.met(part, outlet.put_off)
        elif outlet.has_connected:
            backoff.forget(part)
            self._outages.ended(part)
        return None if resting else outlet.failure or outlet.put_off

    def _tell_of(self, row: Row, outlet: Outlet, queues: Queues) -> None:
        context, work = self._context, f"{_work(queues.via, row)} {row.run_id}"
        folder, now, began = context.store.folder(row.run_id), datetime.now(UTC), time.monotonic()
        queues.start_run()
        # Tending comes first, so that the chain's head in the receipt covers what it records.
        held_back = outlet.tend(folder, folder.read())
        trouble = outbox.tell(context, row.run_id, queues.via, outlet, queues=queues)
        if held_back:
            _warn(row.run_id, held_back, context.backoff.failed(work), outlet)
        else:
            context.backoff.forget(work)
        if trouble:
            _warn(row.run_id, trouble, queues.longest_wait, outlet)
        if queues.ready_at < math.inf:
            ahead = [(due.at - now).total_seconds() for due in agenda.notices(folder.read()) if due.at > now]
            self._resting[row] = min(queues.ready_at, began + min(ahead, default=math.inf))

    def _answer(self, outlet: Outlet, queues: Queues, wanted: Callable[[Answer], bool]) -> None:
        """Whatever goes wrong with the answers, the notices carry on."""
        backoff, work = self._context.backoff, f"answers {queues.via}"
        queues.start_run()
        try:
            if trouble := outbox.send_answers(self._context, outlet, queues, wanted):
                _warn("answers", trouble, queues.longest_wait, outlet)
        except Exception as error:
            if not backoff.is_failing(work):
                log.error("answers: %s", error, exc_info=not isinstance(error, GatewayError | OSError))
            backoff.failed(work)
        else:
            backoff.forget(work)


def _work(via: str, row: Row) -> str:
    """Backing off is per state, so that a receipt does not wait out an earlier trouble."""
    return f"tell {via} {row.state}"


def _warn(subject: str, trouble: str, wait: float, outlet: Outlet) -> None:
    """Log a fresh failure, unless that is reported as an outage."""
    if wait and not (outlet.failure or outlet.put_off):
        log.warning("%s: %s Trying again in %g s.", subject, trouble, wait)
