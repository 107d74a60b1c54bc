"""The hook's answer, whatever happens.

A coding agent may let a call through when its hook crashes, times out or prints nonsense. So the work is done in a
thread that may hang or fail, while the main thread only waits, and always answers.
"""

import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from gateway.core import limits
from gateway.core.errors import GatewayError, told_to_agents
from gateway.core.masking import mask
from gateway.doors.hook_events import Decision, HookEvent

_MARGIN = 5.0  # Seconds. The wait ends this early, so that the deadline seldom falls between a claim and its "allow".
RETRY = "Repeat exactly the same call later to pick up the answer; do not try it another way."


def answer_within(seconds: float, decide: Callable[[HookEvent, float], Decision | None]) -> NoReturn:
    """Answer the event on standard input within `seconds`, and end the process. None leaves the call to the agent."""
    deadline = time.monotonic() + seconds
    decisions: queue.SimpleQueue[Decision | None] = queue.SimpleQueue()  # Its `put` is safe in a signal handler.
    event: HookEvent | None = None

    def work() -> None:
        nonlocal event
        try:
            event = HookEvent.parse(sys.stdin.buffer.read(limits.PROPOSAL_BYTES + 1))
            decisions.put(decide(event, deadline - min(_MARGIN, seconds / 5)))
        except BaseException as error:
            cause = told_to_agents(error) if isinstance(error, GatewayError | OSError) else repr(error)
            decisions.put(Decision(False, f"The approval gateway failed, so the call is denied: {cause}"))

    decision: Decision | None = Decision(False, f"The approval gateway did not answer in time. {RETRY}")
    try:
        for number in (signal.SIGTERM, signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGTERM)):
            signal.signal(number, lambda *_: decisions.put(Decision(False, f"The wait was interrupted. {RETRY}")))
        threading.Thread(target=work, daemon=True).start()
        decision = decisions.get(timeout=seconds)
    finally:
        _answer(event, decision)


def _answer(event: HookEvent | None, decision: Decision | None) -> NoReturn:
    """Exits at once, whatever other threads are doing. Short of an answer, status 2 with a reason blocks the call."""
    status, reason = 2, "The approval gateway could not give its answer, so the call is denied."
    try:
        if decision and event:
            print(json.dumps(event.answer(decision)), flush=True)
        if decision and not event:
            reason = mask(decision.reason)
        else:
            status = 0
    finally:
        with suppress(BaseException):
            if status:
                print(reason, file=sys.stderr, flush=True)
        os._exit(status)
