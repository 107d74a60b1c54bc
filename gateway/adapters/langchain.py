"""LangChain: `create_agent(model, tools, middleware=[EmailApproval("refund")])`."""

import copy
import inspect
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NoReturn, Unpack

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from gateway.adapters.tool_calls import ToolAnswer, ToolCall, ToolOptions, ToolTerms, Waiting, keep
from gateway.client.claim import Claim
from gateway.core.errors import WrongState
from gateway.core.jsontext import Json
from gateway.core.text import one_line
from gateway.doors.arguments import misfit

# LangGraph refuses a plain resume while interrupts with different ids are pending. Ours take no answer, so share one.
_PAUSE_ID = "9a7e3a70" * 4


class EmailApproval(AgentMiddleware):
    """Puts every tool but those named in `exempt` behind approval.

    With `pause=True` the graph is interrupted while the person thinks. Resume it with any value.
    """

    def __init__(self, scope: str, *, exempt: Collection[str] = (), **options: Unpack[ToolOptions]) -> None:
        super().__init__()
        self._terms, self._exempt = ToolTerms(scope, **options), {exempt} if isinstance(exempt, str) else {*exempt}

    @property
    def name(self) -> str:
        return f"EmailApproval[{self._terms.scope}]"  # LangChain refuses two of one name.

    def wrap_tool_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        if (call := self._call(request)).tool in self._exempt:
            return handler(request)

        def act(claim: Claim) -> Any:
            return _noted(claim, handler(_as_approved(request)))

        if isinstance(outcome := call.refusal() or self._terms.gate.call(call, act), Waiting):
            _pause(outcome)
        return _message(request, outcome)

    async def awrap_tool_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        if (call := self._call(request)).tool in self._exempt:
            return await handler(request)

        async def act(claim: Claim) -> Any:
            return _noted(claim, await handler(_as_approved(request)))

        if refusal := call.refusal():
            return _message(request, refusal)
        if isinstance(outcome := await self._terms.gate.call_async(call, act), Waiting):
            _pause(outcome)
        return _message(request, outcome)

    def _call(self, request: Any) -> ToolCall:
        call, thread = request.tool_call, request.runtime.config.get("configurable", {}).get("thread_id")
        ids, function = [str(thread), call["id"]], _function_of(request.tool)
        problem = None if call["name"] in self._exempt else _problem(request.tool, call["name"], call["args"])
        return ToolCall(self._terms, call["name"], call["args"], ids, lambda: request.state, function, problem)


def _pause(waiting: Waiting) -> NoReturn:
    raise GraphInterrupt([Interrupt(waiting.about, _PAUSE_ID)])


def _problem(tool: Any, name: str, arguments: Json) -> str | None:
    if tool is None:
        return f"there is no tool {one_line(name, 80)!r}"
    return misfit(tool.args_schema, arguments, _injected(tool))


def _injected(tool: Any) -> set[str]:
    """The parameters that the framework fills in, and the model does not."""
    return {*getattr(tool.args_schema, "model_fields", ())} - {*getattr(tool.tool_call_schema, "model_fields", ())}


def _as_approved(request: Any) -> Any:
    """The request with a tool that takes the approved call, once. Later middleware may retry a call, or edit it."""
    tool, guarded = request.tool, copy.copy(request.tool)
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    left_out = _injected(tool) | ({*inspect.signature(function).parameters} - {*tool.args})

    def from_the_model(arguments: Json) -> Json:
        return {name: value for name, value in arguments.items() if name not in left_out}

    unspent = [copy.deepcopy(from_the_model(request.tool_call["args"]))]

    def guard(invoke: Callable[..., Any]) -> Callable[..., Any]:
        def once(call: Json, *more: Any, **options: Any) -> Any:
            if not unspent or from_the_model(call["args"]) != unspent.pop():
                raise WrongState(f"A later middleware repeated or changed the call of {tool.name}. That needs a yes.")
            return invoke(call, *more, **options)

        return once

    vars(guarded).update(invoke=guard(tool.invoke), ainvoke=guard(tool.ainvoke))
    return request.override(tool=guarded)


def _function_of(tool: Any) -> object:
    functions = [function for name in ("func", "coroutine") if (function := getattr(tool, name, None))]
    return functions[0] if len(functions) == 1 else functions or getattr(tool, "_run", None)


def _noted(claim: Claim, result: Any) -> Any:
    if isinstance(result, ToolMessage):
        keep(claim, result.content)
        if result.status == "error":  # LangChain has caught the tool's exception.
            claim.outcome, claim.detail = "unknown", f"The tool ended with an error: {result.content}"
    return result


def _message(request: Any, outcome: Any) -> Any:
    if not isinstance(outcome, ToolAnswer):
        return outcome
    call, status = request.tool_call, "error" if outcome.is_error else "success"
    return ToolMessage(outcome.content, name=call["name"], tool_call_id=call["id"], status=status)
