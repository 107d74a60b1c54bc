"""The hook's answer, whatever happens.

Claude Code lets a call through when its hook crashes, times out or prints nonsense. So the work is done in a thread
that may hang or fail, while the main thread only waits, and always prints a decision.
"""

import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from gateway.core import limits
from gateway.core.errors import GatewayError
from gateway.core.tokens import redact

_MARGIN = 5.0  # Seconds. The wait ends this early, so that the deadline seldom falls between a claim and its "allow".
RETRY = "Repeat exactly the same call later to pick up the answer; do not try it another way."


class Decision(NamedTuple):
    allow: bool
    reason: str
    input: dict[str, Any] | None = None  # What was approved.
    defer: bool = False


def answer_within(seconds: float, decide: Callable[[bytes, float], Decision]) -> NoReturn:
    """Answer the event on standard input within `seconds`, and end the process."""
    deadline = time.monotonic() + seconds
    decisions: queue.SimpleQueue[Decision] = queue.SimpleQueue()  # Its `put` is safe in a signal handler.

    def work() -> None:
        try:
            event = sys.stdin.buffer.read(limits.PROPOSAL_BYTES + 1)
            decisions.put(decide(event, deadline - min(_MARGIN, seconds / 5)))
        except BaseException as error:
            cause = str(error) if isinstance(error, GatewayError | OSError) else repr(error)
            decisions.put(Decision(False, f"The approval gateway failed, so the call is denied: {cause}"))

    decision = Decision(False, f"The approval gateway did not answer in time. {RETRY}")
    try:
        for number in (signal.SIGTERM, signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGTERM)):
            signal.signal(number, lambda *_: decisions.put(Decision(False, f"The wait was interrupted. {RETRY}")))
        threading.Thread(target=work, daemon=True).start()
        decision = decisions.get(timeout=seconds)
    finally:
        answer(decision)


def answer(decision: Decision) -> NoReturn:
    """Exits at once, whatever other threads are doing. If the decision cannot be printed, status 2 blocks the call."""
    status = 2
    try:
        output: dict[str, Any] = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "allow" if decision.allow else "defer" if decision.defer else "deny",
            "permissionDecisionReason": redact(decision.reason),
        }
        if decision.input is not None:
            output["updatedInput"] = decision.input
        sys.stdout.write(json.dumps({"hookSpecificOutput": output}) + "\n")
        sys.stdout.flush()
        status = 0
    finally:
        os._exit(status)
