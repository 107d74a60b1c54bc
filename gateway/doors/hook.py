"""A PreToolUse hook for Claude Code: the tool call is mailed, and allowed only on a claim of its approval."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from gateway.client.backend import Backend
from gateway.client.intake import with_environment
from gateway.client.waiting import Claimant, silence
from gateway.core import jsontext, limits
from gateway.core.errors import ConfigError, Damaged, NotFound, ProposalError
from gateway.core.plan import CALLER
from gateway.core.proposal import Proposal, make_proposal
from gateway.core.text import decode, one_line
from gateway.doors.failsafe import RETRY, Decision

_USUAL_SCOPE = "claude_code"


def decide(event: bytes, backend: Backend, scope: str | None, *, until: float) -> Decision:
    """Ask about one tool call, and wait `until` that reading of the monotonic clock."""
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


def _obvious_scope(backend: Backend) -> str:
    names: list[str] = [scope["name"] for scope in backend.scopes() if scope["executor"] == CALLER]
    if not names:
        raise ConfigError('The hook needs a scope with executor = "caller". Add one.')
    if len(names) > 1 and _USUAL_SCOPE not in names:
        raise ConfigError(f"The hook could use any of the scopes {', '.join(names)}. Name one with --scope.")
    return _USUAL_SCOPE if _USUAL_SCOPE in names else names[0]


def _proposal(scope: str, data: bytes) -> Proposal:
    """Nothing that differs between two tries of one call, such as `tool_use_id`, is part of it."""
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


def _denial(backend: Backend, status: dict[str, Any]) -> Decision:
    run_id, state = status["run_id"], status["state"]
    if state in ("running", "done"):
        parts = [f"An identical call has used the approval of run {run_id}. To run it again takes a new approval."]
    elif status["ended_at"] is None:
        parts = [f"The call awaits approval by mail, as run {run_id}.", RETRY, silence(backend) or ""]
    else:
        said = status["words"] and f"{', '.join(status['decided_by'])} wrote: {status['words']}"
        parts = [f"The call was not approved: run {run_id} is {state}.", status["detail"], said]
    return Decision(False, " ".join(filter(None, parts)))


class _Note:
    """Which run a call last waited for, so that a no that comes between two tries is heard, and not asked again.

    A note can only lead to a denial, and losing one only costs a second request.
    """

    def __init__(self, proposal: Proposal) -> None:
        name = jsontext.digest([proposal.decision_scope, proposal.payload])
        self._path: Path = platformdirs.user_cache_path("gateway") / "hook" / name

    def declined(self, backend: Backend) -> dict[str, Any] | None:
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
