"""Recording a reply, from any channel, together with all that follows from it."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from gateway.core import agenda, decide, limits, wishes
from gateway.core.asks import asker_of
from gateway.core.errors import GatewayError, NotFound
from gateway.core.events import Event
from gateway.core.reply import Citation, Reply
from gateway.core.run import Run
from gateway.core.text import one_line
from gateway.core.verdict import HARMLESS, Verdict
from gateway.flow.ports import Context, Inbox
from gateway.flow.recount import stop_in_its_place
from gateway.flow.restore import take_stock
from gateway.flow.review import case_of
from gateway.store.asks import Asks
from gateway.store.locks import Lock

log = logging.getLogger(__name__)

FRESH_FOR = 1.0  # Seconds.


class LockedInbox(Inbox):
    """It works only while its lock is held, and a reply or a claim needs one.

    So nothing is claimed between two replies that wait together, such as a yes and its "wait, no".
    """

    def __init__(self, context: Context, lock: Lock) -> None:
        self._context, self._lock = context, lock
        self.trouble: GatewayError | None = None  # What the last reading could not get at.
        self._read_at = {False: -math.inf, True: -math.inf}  # By whether the reading was thorough.

    @property
    def context(self) -> Context:
        assert self._lock.descriptor >= 0, "the inbox is used outside its block"
        return self._context

    def read(self, *, thorough: bool = False) -> None:
        """Read every channel to its end, unless that was done a moment ago. A claim needs a thorough reading."""
        if self._read_at[False] == -math.inf:
            take_stock(self.context)
        for depth in (False, True) if thorough else (False,):
            if time.monotonic() - self._read_at[depth] > FRESH_FOR:
                troubles = [channel.drain(self, thorough=depth) for channel in self.context.channels]
                self.trouble = next(filter(None, troubles), None)
                self._read_at[False] = self._read_at[depth] = time.monotonic()

    def settle(self, run: Run) -> bool:
        """Whether no channel is left with a reply to this run that it could not submit.

        A message that the assistant has yet to understand may be about any draft of its writer's, so those wait too.
        """
        settled, asker = [channel.settle(self, run) for channel in self.context.channels], asker_of(run)
        return all(settled) and not (asker and Asks(self.context.store).is_waiting(asker))

    def submit(self, run_id: str, reply: Reply, raw: bytes, *evidence: Event, suffix: str = ".eml") -> Run:
        context = self.context
        folder = context.store.folder(run_id)
        with folder.edit() as change:
            run, file = change.run, change.run.reply_file(raw)
            if (file and file not in run.unjudged) or (not file and _is_flooded(run, reply)):
                return run
            if run.successor:
                self._pass_on(run, run.successor, reply, raw, suffix)
            case = case_of(context, folder, change)
            file = file or change.store_message("reply", raw, suffix=suffix)
            for event in decide.decide(case, reply, file):
                change.record(event)
            for event in evidence:
                change.record(type(event)(**event.data | {"file": file}))
        judged = run.replies[-1]
        outcome = f"refused ({judged.reason})" if judged.reason else f"{judged.verdict} ({judged.reading})"
        sender = one_line(reply.sender, 80) or "nobody"
        log.info("%s: reply from %s: %s; the run is %s", run_id, sender, outcome, run.state)
        context.backoff.forget(f"act {run_id}")
        return run

    def _pass_on(self, run: Run, successor: str, reply: Reply, raw: bytes, suffix: str) -> None:
        """A "stop" under an earlier mail of the thread is a doubt about the run that has taken its place.

        It comes first, since a reply that is stored in its own run is not looked at again.
        """
        objects = (
            reply.reading.verdict not in (Verdict.APPROVE, Verdict.AUTOMATIC) and reply.reading.reason not in HARMLESS
        )
        wished = wishes.wish_in(reply.reading)  # A second press of the button that made the successor is no stop.
        objects = objects and not (wished and wished[0] in (wishes.Wish.RENEW, wishes.Wish.DUPLICATE))
        is_new = all(not judged.is_genuine or judged.message_id != reply.message_id for judged in run.replies)
        if objects and is_new and reply.authentication.passed:
            stop_in_its_place(self.context, run, reply)
            with suppress(NotFound):
                later = self.context.store.folder(successor).read()
                in_time = reply.arrived_at + timedelta(seconds=1) > later.terms.created_at
                in_time = in_time or agenda.was_stranded(run)  # No person saw it before asking again.
                if in_time and (later.is_open or later.successor):
                    self.submit(
                        successor, replace(reply, citation=Citation(reply.citation.tied_by)), raw, suffix=suffix
                    )


@contextmanager
def open_inbox(context: Context) -> Iterator[LockedInbox]:
    with context.store.lock("inbox") as lock:
        yield LockedInbox(context, lock)


def _is_flooded(run: Run, reply: Reply) -> bool:
    """Whoever learns a token must not be able to fill the disk with it. An approver is always heard."""
    refused = sum(not judged.verified for judged in run.replies)
    heard = (
        reply.authentication.passed and run.terms.policy.person(reply.sender) and reply.reading.verdict != "automatic"
    )
    return refused >= limits.REFUSED_REPLIES_PER_RUN and not heard
