"""Pydantic AI: `Agent(model, tools=tools, capabilities=[EmailApproval("refund")])`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Unpack

from pydantic_ai import ApprovalRequired
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.toolsets import WrapperToolset

from gateway.adapters.tool_calls import Options, Terms, ToolAnswer, ToolCall, Waiting, keep
from gateway.client.claim import Claim
from gateway.doors import values


class EmailApproval(AbstractCapability):
    """Puts every tool but those named in `exempt` behind approval.

    With `pause=True` the run ends with `DeferredToolRequests` while the person thinks. Resume it with
    `build_results(approve_all=True)`, which lets the call go on to the gateway and approves nothing there.
    """

    def __init__(self, scope: str, *, exempt: Collection[str] = (), **options: Unpack[Options]) -> None:
        super().__init__()
        self._terms, self._exempt = Terms(scope, **options), {exempt} if isinstance(exempt, str) else {*exempt}

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        """A toolset stands inside every hook: none can alter the arguments after it, or hide an exception from it."""
        return _Gated(toolset, self._terms, self._exempt)


@dataclass
class _Gated(WrapperToolset):
    wrapped: Any
    terms: Terms
    exempt: Collection[str]

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
        if name in self.exempt:
            return await self.wrapped.call_tool(name, tool_args, ctx, tool)

        async def act(claim: Claim) -> Any:
            return keep(claim, await self.wrapped.call_tool(name, tool_args, ctx, tool))

        try:
            arguments = values.whole(tool_args, "arguments")
        except ValueError as error:
            return f"The call was not made: {error}."
        call = ToolCall(
            self.terms,
            name,
            arguments,
            [ctx.conversation_id, ctx.tool_call_id],
            lambda: ctx.messages,
            _function_of(tool),
        )
        outcome: Any = call.refusal()
        outcome = outcome or await self.terms.gate.call_async(call, act)
        if isinstance(outcome, Waiting):
            raise ApprovalRequired(outcome.about)
        return outcome.content if isinstance(outcome, ToolAnswer) else outcome


def _function_of(tool: Any) -> object:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)
