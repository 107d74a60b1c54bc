"""The MCP server. A model can list scopes, propose, check and cancel; it cannot approve."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from gateway.client.backend import Backend
from gateway.client.intake import read_files, with_environment
from gateway.client.waiting import Waiter, silence
from gateway.core.errors import GatewayError, told_to_agents
from gateway.core.masking import mask
from gateway.core.proposal import Proposal, make_proposal
from gateway.core.states import UNCLAIMED

LONGEST_WAIT = 50  # Seconds. Many clients give a tool call one minute.

_INSTRUCTIONS = """\
Actions that need a person's approval go through here. Call list_scopes, then propose. A person gets the proposal by \
mail and may take hours. Once they approve, the gateway itself carries out exactly what was proposed: never do it \
yourself as well. Use check to learn what happened."""

_ADVICE = {
    "frozen": "The request has not been mailed yet. Check again later.",
    "pending": "A person has been asked. Do other work and check again later; do not propose it again.",
    "approved": "It has not started, and the approval can still be withdrawn. Do not carry it out yourself.",
    "running": "It is being carried out. Check again shortly.",
    "done": "It was carried out. Do not repeat it.",
    "rejected": "The person said no; see `words`. Do not try it another way.",
    "changes_requested": "Do what `words` asks, and propose the new version with `revises` set to this run_id.",
    "unknown": "It may or may not have taken effect. Do not propose it again: a person must look.",
    "failed": "It started and failed; see `detail` and `result`.",
}
_READS = ToolAnnotations(read_only_hint=True)
_RunId = Annotated[str, Field(description="The run_id that propose returned.")]


class _StrictServer(MCPServer):
    async def call_tool(self, name: str, arguments: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Refuse unknown arguments. The SDK would drop them, and a misnamed `files` or `key` would go unnoticed."""
        for known in ([*tool.input_schema["properties"]] for tool in await self.list_tools() if tool.name == name):
            for unknown in (argument for argument in arguments if argument not in known):
                raise ToolError(f"There is no argument {unknown[:60]!r}{Proposal.hint(unknown, known)}")
        return await super().call_tool(name, arguments, *args, **kwargs)


def server(backend: Backend) -> MCPServer:
    app = _StrictServer("gateway", instructions=_INSTRUCTIONS, log_level="WARNING")

    def advised(status: dict[str, Any]) -> dict[str, Any]:
        unheard = silence(backend) if status["state"] in UNCLAIMED else None
        advice = _ADVICE.get(status["state"], "It ended without running.")
        return status | {"next": advice, "warning": status.get("warning") or unheard}

    @app.tool(annotations=_READS)
    def list_scopes() -> dict[str, Any]:
        """List the kinds of action that can be proposed, each with the JSON Schema that its payload must fit."""
        with _readable_errors():
            return {"scopes": list(backend.scopes())}

    @app.tool(annotations=ToolAnnotations(destructive_hint=False))
    @_taking_a_proposal
    def propose(**fields: Any) -> dict[str, Any]:
        """Freeze an action and ask a person to approve it by mail. Returns at once, with the run_id to check."""
        with _readable_errors():
            proposal = with_environment(make_proposal(fields))
            return advised(backend.propose(proposal, read_files(proposal.files)))

    @app.tool(annotations=_READS)
    async def check(
        run_id: _RunId,
        wait_seconds: Annotated[float, Field(ge=0, description=f"Wait for its end, {LONGEST_WAIT} at most.")] = 0,
    ) -> dict[str, Any]:
        """Get a run's state, the approver's words and the result."""
        with _readable_errors():
            status = await Waiter(backend, run_id, min(wait_seconds, LONGEST_WAIT)).wait_async()
            return await asyncio.to_thread(advised, status)

    @app.tool(annotations=ToolAnnotations(destructive_hint=False))
    def cancel(run_id: _RunId, reason: str = "") -> dict[str, Any]:
        """Withdraw a proposal that has not started."""
        with _readable_errors():
            return advised(backend.cancel(run_id, reason))

    return app


def _taking_a_proposal(tool: Any) -> Any:
    """Give a tool the proposal's fields as its signature, where the SDK looks for arguments. Options are text."""
    parameters = []
    for name, field in Proposal.model_fields.items():
        if name == "binding":  # That is for a door to find out, and not for a model to say.
            continue
        kind: Any = str | None if field.default is None else field.annotation
        described: Any = Annotated[kind | None if field.default == () else kind, Field(description=field.description)]
        default = Parameter.empty if field.is_required() else field.default
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=described))
    tool.__signature__ = Signature(parameters, return_annotation=dict[str, Any])
    return tool


@contextmanager
def _readable_errors() -> Iterator[None]:
    """Raise our errors as ToolError, the only exception whose text the model is shown."""
    try:
        yield
    except (GatewayError, OSError) as error:
        raise ToolError(mask(told_to_agents(error))) from None
