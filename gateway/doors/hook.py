"""A PreToolUse hook for Claude Code: the tool call is mailed, and allowed only on a claim of its approval.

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
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from gateway.core import limits
from gateway.core.errors import ConfigError, Damaged, GatewayError, NotFound, ProposalError
from gateway.core.text import decode, one_line
from gateway.core.tokens import redact

if TYPE_CHECKING:
    from gateway.client.backend import Backend
    from gateway.core.proposal import Proposal

_USUAL_SCOPE = "claude_code"
_MARGIN = 5.0  # Seconds. The wait ends this early, so that the deadline seldom falls between a claim and its "allow".
_RETRY = "Repeat exactly the same call later to pick up the answer; do not try it another way."


class Decision(NamedTuple):
    allow: bool
    reason: str


def run(scope: str | None, seconds: float, connect: Callable[[], "Backend"]) -> NoReturn:
    """Answer the event on standard input within `seconds`, and end the process."""
    deadline = time.monotonic() + seconds
    decisions: queue.SimpleQueue[Decision] = queue.SimpleQueue()  # Its `put` is safe in a signal handler.

    def work() -> None:
        try:
            event = sys.stdin.buffer.read(limits.PROPOSAL_BYTES + 1)
            decisions.put(decide(event, connect(), scope, until=deadline - min(_MARGIN, seconds / 5)))
        except BaseException as error:
            cause = str(error) if isinstance(error, GatewayError | OSError) else repr(error)
            decisions.put(Decision(False, f"The approval gateway failed, so the call is denied: {cause}"))

    decision = Decision(False, f"The approval gateway did not answer in time. {_RETRY}")
    try:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: decisions.put(Decision(False, f"The wait was interrupted. {_RETRY}")))
        threading.Thread(target=work, daemon=True).start()
        decision = decisions.get(timeout=seconds)
    finally:
        answer(decision)


def answer(decision: Decision) -> NoReturn:
    """Exits at once, whatever other threads are doing. If the decision cannot be printed, status 2 blocks the call."""
    status = 2
    try:
        output = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "allow" if decision.allow else "deny",
            "permissionDecisionReason": redact(decision.reason),
        }
        sys.stdout.write(json.dumps({"hookSpecificOutput": output}) + "\n")
        sys.stdout.flush()
        status = 0
    finally:
        os._exit(status)


def decide(event: bytes, backend: "Backend", scope: str | None, *, until: float) -> Decision:
    """Ask about one tool call, and wait `until` that reading of the monotonic clock."""
    from gateway.client.waiting import Claimant

    proposal = _proposal(_obvious_scope(backend) if scope is None else scope, event)
    note = _Note(proposal)
    if declined := note.declined(backend):
        note.forget()
        return _denial(backend, declined)
    claimant = Claimant.propose(backend, proposal, until - time.monotonic())
    note.keep(claimant.status["run_id"])
    status = claimant.wait()
    if claimant.claim or status["ended_at"]:
        note.forget()
    if claimant.claim is None:
        return _denial(backend, status)
    claimant.report("done", "Claude Code was allowed to make the call. The gateway does not see its result.")
    return Decision(True, f"Approved by {', '.join(claimant.status['decided_by'])} in run {status['run_id']}.")


def _obvious_scope(backend: "Backend") -> str:
    names: list[str] = [scope["name"] for scope in backend.scopes() if scope["executor"] == "caller"]
    if not names:
        raise ConfigError('The hook needs a scope with executor = "caller". Add one.')
    if len(names) > 1 and _USUAL_SCOPE not in names:
        raise ConfigError(f"The hook could use any of the scopes {', '.join(names)}. Name one with --scope.")
    return _USUAL_SCOPE if _USUAL_SCOPE in names else names[0]


def _proposal(scope: str, data: bytes) -> "Proposal":
    """Nothing that differs between two tries of one call, such as `tool_use_id`, is part of it."""
    from gateway.client.intake import with_environment
    from gateway.core import jsontext
    from gateway.core.proposal import make_proposal

    if len(data) > limits.PROPOSAL_BYTES:
        raise ProposalError(f"The tool call is larger than {limits.in_words(limits.PROPOSAL_BYTES)}.")
    try:
        event = jsontext.parse(decode(data))
    except ValueError as error:
        raise ProposalError(f"The hook's input was refused: {error}.") from None
    match event:
        case {"hook_event_name": "PreToolUse", "tool_name": str(tool), "tool_input": dict(given), "cwd": str(cwd)}:
            gist = next((given[name] for name in ("command", "file_path", "url") if name in given), "")
            summary = one_line(f"Claude Code: {tool} {gist}", 200)
            payload = {"tool": tool, "input": given, "cwd": cwd}
            return with_environment(make_proposal({"decision_scope": scope, "summary": summary, "payload": payload}))
    raise ProposalError("The hook's input is not a PreToolUse event with tool_name, tool_input and cwd.")


def _denial(backend: "Backend", status: dict[str, Any]) -> Decision:
    from gateway.client.waiting import silence

    run_id, state = status["run_id"], status["state"]
    if state in ("running", "done"):
        parts = [f"An identical call has used the approval of run {run_id}. To run it again takes a new approval."]
    elif status["ended_at"] is None:
        parts = [f"The call awaits approval by mail, as run {run_id}.", _RETRY, silence(backend) or ""]
    else:
        said = status["words"] and f"{', '.join(status['decided_by'])} wrote: {status['words']}"
        parts = [f"The call was not approved: run {run_id} is {state}.", status["detail"], said]
    return Decision(False, " ".join(filter(None, parts)))


class _Note:
    """Which run a call last waited for, so that a no that comes between two tries is heard, and not asked again.

    A note can only lead to a denial, and losing one only costs a second request.
    """

    def __init__(self, proposal: "Proposal") -> None:
        import platformdirs

        from gateway.core.jsontext import digest

        name = digest([proposal.decision_scope, proposal.payload])
        self._path: Path = platformdirs.user_cache_path("gateway") / "hook" / name

    def declined(self, backend: "Backend") -> dict[str, Any] | None:
        with suppress(OSError, UnicodeError, NotFound, Damaged):
            status = backend.status(self._path.read_text())
            if status["words"] or status["state"] in ("rejected", "changes_requested"):
                return status
        return None

    def keep(self, run_id: str) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.write_text(run_id)

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()
