"""OpenAI Agents: `Agent(name="clerk", tools=[EmailApproval("refund")(refund)])`."""

import copy
from dataclasses import replace
from typing import Any, Unpack

from agents import FunctionTool, function_tool
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)

from gateway.adapters.tool_calls import Answer, Options, Terms, ToolCall, keep
from gateway.client.claim import Claim, to_its_end
from gateway.client.waiting import Waiter
from gateway.core import jsontext
from gateway.core.jsontext import Json
from gateway.core.states import State


class EmailApproval:
    """Puts a tool, or a function, behind approval. It also works as a decorator.

    With `pause=True` the run is interrupted while the person thinks. Run its saved state again as it is: there is no
    need for `state.approve`, which approves nothing at the gateway.
    """

    def __init__(self, scope: str, **options: Unpack[Options]) -> None:
        self._terms = Terms(scope, **options)

    def __call__(self, given: Any) -> Any:
        tool = given if isinstance(given, FunctionTool) else function_tool(given)
        # The SDK turns an exception or a timeout into a result, which would pass for done.
        bare = set_function_tool_failure_error_function(copy.copy(tool), None)
        bare.timeout_behavior, bare.timeout_error_function = "raise_exception", None
        terms = replace(self._terms, pause=False)  # The SDK can pause before a tool, but not from within it.

        def call_of(context: Any, arguments: Json, call_id: str) -> ToolCall:
            return ToolCall(terms, tool.qualified_name, arguments, [call_id], lambda: context.turn_input)

        async def must_wait(context: Any, arguments: Json, call_id: str) -> bool:
            call = call_of(context, arguments, call_id)
            return not call.refusal() and await to_its_end(lambda: _is_undecided(call))

        async def invoke(context: Any, text: str) -> Any:
            raised: list[Exception] = []

            async def act(claim: Claim) -> Any:
                try:
                    return keep(claim, await invoke_function_tool(function_tool=bare, context=context, arguments=text))
                except Exception as error:
                    raised.append(error)
                    raise

            try:
                call = call_of(context, {**jsontext.parse(text or "{}")}, context.tool_call_id)
            except (ValueError, TypeError) as error:
                return f"The call was not made, as its arguments are no JSON object: {error}."
            try:
                outcome: Any = call.refusal()
                outcome = outcome or await terms.gate.call_async(call, act)
            except Exception as error:
                options = {"function_tool": tool, "context": context, "error": error}
                if raised and (message := await maybe_invoke_function_tool_failure_error_function(**options)):
                    return message
                raise
            return outcome.content if isinstance(outcome, Answer) else outcome

        gated = copy.copy(tool)
        gated.on_invoke_tool, gated.timeout_seconds = invoke, None  # Its timeout is for the work, not for the person.
        if self._terms.pause:
            gated.needs_approval = must_wait
        return gated


def _is_undecided(call: ToolCall) -> bool:
    with call.terms.gate.backend() as backend:
        return Waiter(backend, call.ask(backend), 0).wait()["state"] in (State.FROZEN, State.PENDING)
