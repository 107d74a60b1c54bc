"""A coding agent's hook: the tool call is mailed, and allowed only on a claim of its approval."""

import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from gateway.client.backend import Backend
from gateway.client.claim import Claimant, ask
from gateway.client.endings import AlreadyDone, NotDone, StillOpen
from gateway.client.intake import with_environment
from gateway.client.notes import Note
from gateway.client.waiting import silence
from gateway.core.binding import Binding
from gateway.core.errors import ConfigError
from gateway.core.plan import CALLER
from gateway.core.proposal import Proposal, make_proposal
from gateway.core.states import UNCLAIMED
from gateway.core.text import one_line
from gateway.doors.bound_command import of_tool_call
from gateway.doors.failsafe import RETRY
from gateway.doors.hook_events import CLAUDE, EVERY_CALL, Decision, HookEvent

_USUAL_SCOPE = "claude_code"
_DECLINED = ("rejected", "changes_requested")
# Their `description` is a caption, which the model words anew at each try. In any other tool it may be content.
_CAPTIONED = ("Bash", "PowerShell", "Monitor", "run_shell_command")


def decide(event: HookEvent, backend: Backend, scope: str | None, *, until: float, defer: bool = False) -> Decision:
    """Ask about one tool call, and wait `until` that reading of the monotonic clock."""
    call = event.fields
    tool, given = call["tool_name"], call["tool_input"]
    caption = {"description": given["description"]} if tool in _CAPTIONED and "description" in given else {}
    scope = obvious_scope(backend) if scope is None else scope
    note = Note(proposal := _proposal(scope, event, without=caption))
    noted = note.status(backend)
    heard = noted and (noted["state"] in UNCLAIMED or noted["words"] or noted["state"] in _DECLINED)
    note.keep(run := noted["run_id"] if noted and heard else ask(backend, proposal))
    # Elsewhere Claude Code ignores `defer`, and the call would go on unapproved.
    defer = defer and (event.agent, event.name) == (CLAUDE, EVERY_CALL)
    defer = defer and os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-") and "agent_id" not in call
    patience = 0 if defer else until - time.monotonic()
    claimant = Claimant(backend, run, patience, bind=lambda: _binding(event).making(proposal.payload))
    try:
        claim = claimant.take()
    except StillOpen:
        note.keep(claimant.status["run_id"])  # It may have been asked again.
        denial = _denial(backend, claimant.status)
        return denial._replace(defer=defer and claimant.status["state"] in UNCLAIMED)
    except (NotDone, AlreadyDone):
        note.forget()
        return _denial(backend, claimant.status)
    note.forget()
    ended = claim.report("done", f"{event.agent} was allowed to make the call. The gateway does not see its result.")
    approved = caption | claim.payload["input"]
    return Decision(True, f"Approved by {', '.join(ended.decided_by)} in run {claim.run_id}.", approved)


def obvious_scope(backend: Backend) -> str:
    names: list[str] = [scope["name"] for scope in backend.scopes() if scope["executor"] == CALLER]
    if not names:
        raise ConfigError('The hook needs a scope with executor = "caller". Add one.')
    if len(names) > 1 and _USUAL_SCOPE not in names:
        raise ConfigError(f"The hook could use any of the scopes {', '.join(names)}. Name one with --scope.")
    return _USUAL_SCOPE if _USUAL_SCOPE in names else names[0]


def _binding(event: HookEvent) -> Binding:
    call = event.fields
    folder = call["tool_input"].get("dir_path") if call["tool_name"] == "run_shell_command" else None  # Gemini CLI's.
    return of_tool_call(call | {"cwd": str(Path(call["cwd"], folder))} if folder else call)


def _proposal(scope: str, event: HookEvent, without: Collection[str]) -> Proposal:
    """A tool call as a proposal, without what differs between two tries of one call, such as `tool_use_id`."""
    call = event.fields
    given = {name: value for name, value in call["tool_input"].items() if name not in without}
    gist = next((given[name] for name in ("command", "file_path", "url") if name in given), "")
    summary = one_line(f"{event.agent}: {call['tool_name']} {gist}", 200)
    payload = {"tool": call["tool_name"], "input": given, "cwd": call["cwd"]}
    fields = {"decision_scope": scope, "summary": summary, "payload": payload}
    return with_environment(make_proposal(fields | {"binding": _binding(event).model_dump()}))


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
