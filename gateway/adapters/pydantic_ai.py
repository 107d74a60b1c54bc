"""Pydantic AI: `Agent(model, tools=tools, capabilities=[EmailApproval("refund")])`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Unpack

from pydantic_ai import ApprovalRequired
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.toolsets import WrapperToolset

from gateway.adapters.tool_calls import ToolAnswer, ToolCall, ToolOptions, ToolTerms, Waiting, keep
from gateway.client.claim import Claim
from gateway.core.errors import ConfigError
from gateway.doors import values
from gateway.doors.arguments import misfit


class EmailApproval(AbstractCapability):
    """Puts every tool but those named in `exempt` behind approval.

    With `pause=True` the run ends with `DeferredToolRequests` while the person thinks. Resume it with
    `build_results(approve_all=True)`, which lets the call go on to the gateway and approves nothing there.
    """

    def __init__(self, scope: str, *, exempt: Collection[str] = (), **options: Unpack[ToolOptions]) -> None:
        super().__init__()
        self._terms, self._exempt = ToolTerms(scope, **options), {exempt} if isinstance(exempt, str) else {*exempt}

    def get_wrapper_toolset(self, toolset: Any) -> Any:
        """A toolset stands inside every hook: none can alter the arguments after it, or hide an exception from it."""
        return _Gated(toolset, self._terms, self._exempt)

    async def before_output_process(self, ctx: Any, *, output_context: Any, output: Any) -> Any:
        """Refuse an output function. It is in no toolset, and could neither pause nor hand a refusal to the model."""
        if output_context.has_function and (name := output_context.function_name) not in self._exempt:
            raise ConfigError(
                f"The output function {name or 'in output_type'} would run without approval. Make it a tool. "
                "If it is harmless, name it in `exempt`, and give it a ToolOutput if there are several."
            )
        return output


@dataclass
class _Gated(WrapperToolset):
    wrapped: Any
    terms: ToolTerms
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
        # The framework validates against a function's signature, but not against a JSON Schema, as of an MCP tool.
        schema = _schema_of(tool)
        is_validated = getattr(getattr(schema, "validator", None), "title", "any") != "any"
        call = ToolCall(
            self.terms,
            name,
            arguments,
            [ctx.conversation_id, ctx.tool_call_id],
            lambda: ctx.messages,
            getattr(schema, "function", None),
            None if is_validated else misfit(tool.tool_def.parameters_json_schema, arguments),
        )
        outcome: Any = call.refusal()
        outcome = outcome or await self.terms.gate.call_async(call, act)
        if isinstance(outcome, Waiting):
            raise ApprovalRequired(outcome.about)
        return outcome.content if isinstance(outcome, ToolAnswer) else outcome


def _schema_of(tool: Any) -> Any:
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return getattr(getattr(tool, "call_func", None), "__self__", None)
