"""OpenAI Agents: `Agent(name="clerk", tools=[EmailApproval("refund")(refund)])`."""

import copy
import weakref
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, Unpack

from agents import FunctionTool, function_tool
from agents.function_schema import function_schema
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)

from gateway.adapters.tool_calls import ToolAnswer, ToolCall, ToolOptions, ToolTerms, keep
from gateway.client.claim import Claim, to_its_end
from gateway.client.waiting import Waiter
from gateway.core import jsontext
from gateway.core.jsontext import Json
from gateway.core.states import State
from gateway.doors.arguments import misfit

_State = TypeVar("_State")


class EmailApproval:
    """Puts a tool, or a function, behind approval. It also works as a decorator.

    With `pause=True` the run is interrupted while the person thinks. Pass its saved state through `ready`.
    """

    def __init__(self, scope: str, **options: Unpack[ToolOptions]) -> None:
        self._terms = ToolTerms(scope, **options)
        self._tools: dict[str, tuple[object, object]] = {}  # By name, the function behind each, and its schema.
        # The SDK shows a tool only what its run began with. Refusals since then are kept here, by the run's `usage`.
        self._told: dict[int, list[Any]] = {}

    async def ready(self, state: _State) -> _State:
        """Let each paused call that has its answer go on to the gateway. The others will pause the run again."""
        saved: Any = state
        for item in saved.get_interruptions():
            if item.qualified_name in self._tools:
                with suppress(ValueError, TypeError):  # The tool itself tells the model of such arguments.
                    (function, schema), arguments = self._tools[item.qualified_name], _parse(item.arguments)
                    problem = misfit(schema, arguments)
                    call = ToolCall(
                        self._terms, item.qualified_name, arguments, [item.call_id], list, function, problem
                    )
                    if await _is_undecided(call):
                        continue
                saved.approve(item)
        return state

    def __call__(self, given: Any) -> Any:
        tool = given if isinstance(given, FunctionTool) else function_tool(given)
        function = getattr(tool, "__wrapped__", tool.on_invoke_tool)
        schema: object = tool.params_json_schema
        if hasattr(tool, "__wrapped__"):  # Its JSON Schema may require even what has a default.
            schema = None
            with suppress(Exception):
                schema = function_schema(function, strict_json_schema=False).params_pydantic_model
        # The SDK turns an exception or a timeout into a result, which would pass for done.
        bare = set_function_tool_failure_error_function(copy.copy(tool), None)
        bare.timeout_behavior, bare.timeout_error_function = "raise_exception", None
        terms = replace(self._terms, pause=False)  # The SDK can pause before a tool, but not from within it.

        def call_of(context: Any, arguments: Json, call_id: str) -> ToolCall:
            told, problem = self._told.get(id(context.usage)), misfit(schema, arguments)
            return ToolCall(
                terms, tool.qualified_name, arguments, [call_id], lambda: [context.turn_input, told], function, problem
            )

        async def must_wait(context: Any, arguments: Json, call_id: str) -> bool:
            return await _is_undecided(call_of(context, arguments, call_id))

        async def invoke(context: Any, text: str) -> Any:
            raised: list[Exception] = []

            async def act(claim: Claim) -> Any:
                try:
                    return keep(claim, await invoke_function_tool(function_tool=bare, context=context, arguments=text))
                except Exception as error:
                    raised.append(error)
                    raise

            try:
                call = call_of(context, _parse(text), context.tool_call_id)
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
            return self._tell(context, outcome) if isinstance(outcome, ToolAnswer) else outcome

        self._tools[tool.qualified_name] = function, schema
        gated = copy.copy(tool)
        gated.on_invoke_tool, gated.timeout_seconds = invoke, None  # Its timeout is for the work, not for the person.
        if self._terms.pause:
            gated.needs_approval = must_wait
        return gated

    def _tell(self, context: Any, answer: ToolAnswer) -> Any:
        self._told.setdefault(id(context.usage), []).append(answer.content)
        weakref.finalize(context.usage, self._told.pop, id(context.usage), None)
        return answer.content


def _parse(text: str | None) -> Json:
    return {**jsontext.parse(text or "{}")}


async def _is_undecided(call: ToolCall) -> bool:
    def look() -> bool:
        with call.terms.gate.backend() as backend:
            return Waiter(backend, call.ask(backend), 0).wait()["state"] in (State.FROZEN, State.PENDING)

    return not call.refusal() and await to_its_end(look)
