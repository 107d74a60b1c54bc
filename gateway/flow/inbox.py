"""Recording a reply, from any channel, together with all that follows from it."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from gateway.core import decide, limits, stops
from gateway.core.audience import headers_file, of_reply
from gateway.core.checks import has_token
from gateway.core.errors import GatewayError, Unavailable
from gateway.core.events import Event
from gateway.core.headers import head_and_body
from gateway.core.reply import Reply
from gateway.core.run import MAIL, Run
from gateway.core.states import UNCLAIMED
from gateway.core.text import one_line
from gateway.core.verdict import Objection, Verdict
from gateway.flow import holds, machine
from gateway.flow.ports import FRESH_FOR, Context, Inbox
from gateway.flow.restore import note_other_start, take_stock
from gateway.flow.review import case_of
from gateway.store.locks import Lock
from gateway.store.state import damaged_messages

log = logging.getLogger(__name__)


class LockedInbox(Inbox):
    """An inbox that works only while its lock is held. Recording a reply and making a claim both need one.

    So nothing is claimed between two replies that wait together, such as a yes and its "wait, no".
    """

    def __init__(self, context: Context, lock: Lock) -> None:
        self._context, self._lock = context, lock
        self._began = datetime.now(UTC) - timedelta(milliseconds=1)  # The log's times are rounded down to that.
        self.trouble: GatewayError | None = None  # What the last reading could not get at.
        self._read_at = {False: -math.inf, True: -math.inf}  # By whether the reading was thorough.

    @property
    def context(self) -> Context:
        assert self._lock.descriptor >= 0, "the inbox is used outside its block"
        return self._context

    def read(self, *, thorough: bool = False) -> None:
        """Read every channel to its end, unless that was done a moment ago. A claim needs a thorough reading."""
        if is_first := self._read_at[False] == -math.inf:
            take_stock(self.context)
        for depth in (False, True) if thorough else (False,):
            if time.monotonic() - self._read_at[depth] > FRESH_FOR:
                troubles = [channel.drain(self, thorough=depth) for channel in self.context.channels]
                self.trouble = next(filter(None, troubles), None) or self._damage()
                self._read_at[False] = self._read_at[depth] = time.monotonic()
        if is_first:
            machine.note_first_reading(self.context.store)

    def is_clear(self, run: Run) -> bool:
        """Whether the run has heard every stop: no channel is left with a message that may be about it."""
        settled = [channel.is_clear(self, run) for channel in self.context.channels]
        with self.context.store.index.lagging():  # It only finds the run's line, and then reads those folders.
            return holds.is_clear(self.context, run) and all(settled) and not self._damage()

    def _damage(self) -> Unavailable | None:
        for path in damaged_messages(self.context.store.state):
            return Unavailable(f"{path} is a damaged message. It may be a stop: nothing starts until it is removed.")
        return None

    def submit(
        self, run_id: str, reply: Reply, raw: bytes, *evidence: Event, suffix: str = ".eml", is_loose: bool = False
    ) -> Run:
        context = self.context
        folder = context.store.folder(run_id)
        if (run := folder.read()).ending:  # The answer to a late reply says whether anything ran.
            note_other_start(context.store, run)
        is_yes = reply.reading.verdict is Verdict.APPROVE and reply.authentication.passed
        is_overtaken = is_yes and holds.note_overtaking(context, run_id, reply, self._began)
        with folder.edit() as change:
            run, file = change.run, change.run.reply_file(raw)
            if (file and file not in run.unjudged) or (not file and _is_flooded(run, reply)):
                return run
            case = replace(case_of(context, folder, change), look_began=self._began, is_overtaken=is_overtaken)
            file = file or change.store_message("reply", raw, of_reply(reply, is_loose=is_loose), suffix=suffix)
            for event in decide.decide(case, reply, file, is_loose=is_loose):
                change.record(event)
            if is_yes and reply.citation.digest and reply.channel == MAIL and not run.replies[-1].reason:
                change.store(headers_file(file), head_and_body(raw)[0] + b"\r\n\r\n")
            for event in evidence:
                change.record(type(event)(**event.data | {"file": file}))
        judged = run.replies[-1]
        outcome = f"refused ({judged.reason})" if judged.reason else f"{judged.verdict} ({judged.reading})"
        sender = one_line(reply.sender, 80) or "nobody"
        log.info("%s: reply from %s: %s; the run is %s", run_id, sender, outcome, run.state)
        context.backoff.forget(f"act {run_id}")
        return run


@contextmanager
def open_inbox(context: Context) -> Iterator[LockedInbox]:
    with context.store.lock("inbox") as lock:
        yield LockedInbox(context, lock)


def _is_flooded(run: Run, reply: Reply) -> bool:
    """Whether to drop a reply, so that a leaked token cannot fill the disk. Approvers and first stops are heard."""
    if sum(not judged.verified for judged in run.replies) < limits.REFUSED_REPLIES_PER_RUN:
        return False
    person = run.terms.policy.person(reply.sender) or reply.writer
    if person is None or reply.reading.verdict is Verdict.AUTOMATIC:
        return True
    is_first = all(doubt.person != stops.writer_in(run, person) for doubt in run.doubts)
    may_hold = is_first and run.state in UNCLAIMED and reply.reading.objection is not Objection.NONE
    return not (reply.authentication.passed or (may_hold and has_token(run, reply)))
