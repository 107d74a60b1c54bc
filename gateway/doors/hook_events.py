"""What Claude Code, Codex and Gemini CLI send to a hook, and the form in which each takes its answer.

The event alone says which agent sent it, so a hook that was copied from one agent's settings to another's still holds.
"""

from dataclasses import dataclass
from typing import NamedTuple

from gateway.core import jsontext, limits
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.text import decode

CLAUDE, CODEX, GEMINI = "Claude Code", "Codex", "Gemini CLI"
PROMPT = "PermissionRequest"  # Claude Code or Codex is about to ask its user.
EVERY_CALL = "PreToolUse"  # Claude Code or Codex is about to use a tool, whether or not it would ask.
GEMINI_CALL = "BeforeTool"  # The same in Gemini CLI, where no hook can answer a prompt.
_EVENTS = (PROMPT, EVERY_CALL, GEMINI_CALL)


class Decision(NamedTuple):
    allow: bool
    reason: str
    input: Json | None = None  # What was approved.
    defer: bool = False


@dataclass(frozen=True)
class HookEvent:
    """One tool call. `fields` has at least `hook_event_name`, `tool_name`, `tool_input` and `cwd`."""

    fields: Json

    @classmethod
    def parse(cls, data: bytes) -> "HookEvent":
        if len(data) > limits.PROPOSAL_BYTES:
            raise ProposalError(f"The tool call is larger than {limits.in_words(limits.PROPOSAL_BYTES)}.")
        try:
            fields = jsontext.parse(decode(data))
        except ValueError as error:
            raise ProposalError(f"The hook's input was refused: {error}.") from None
        match fields:
            case {"hook_event_name": name, "tool_name": str(), "tool_input": dict(), "cwd": str()} if name in _EVENTS:
                return cls(dict(fields))
        known = f"{PROMPT}, {EVERY_CALL} or {GEMINI_CALL}"
        raise ProposalError(f"The hook's input is not a {known} event with tool_name, tool_input and cwd.")

    @property
    def name(self) -> str:
        return str(self.fields["hook_event_name"])

    @property
    def agent(self) -> str:
        return GEMINI if self.name == GEMINI_CALL else CODEX if "turn_id" in self.fields else CLAUDE

    def answer(self, decision: Decision) -> Json:
        """A decision in the form that this agent expects. It would take any other form as leave to go on."""
        word, reason = "allow" if decision.allow else "deny", mask(decision.reason)
        # Of the hooks that give an input, the last to end wins. Without one here, any other hook's would run.
        key = "tool_input" if self.agent == GEMINI else "updatedInput"
        approved = {} if decision.input is None else {key: decision.input}
        output: Json = {"hookEventName": self.name}
        if self.name == GEMINI_CALL:
            return {"decision": word, "reason": reason, "hookSpecificOutput": output | approved}
        if self.name == EVERY_CALL:
            output |= {"permissionDecision": "defer" if decision.defer else word, "permissionDecisionReason": reason}
            return {"hookSpecificOutput": output | approved}
        more = {"message": reason} if not decision.allow else {} if self.agent == CODEX else approved  # It refuses one.
        return {"hookSpecificOutput": output | {"decision": {"behavior": word} | more}}
