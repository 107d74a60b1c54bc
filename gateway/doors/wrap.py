"""Another MCP server, unedited, behind approval. Its read-only tools, resources and prompts pass through."""

import asyncio
import time
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp import Client, MCPError, StdioServerParameters, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from gateway.client.backend import Backend
from gateway.client.claim import Claim, Claimant, ask, check_is_callers, to_its_end
from gateway.client.endings import AlreadyDone, NotDone, StillOpen
from gateway.client.intake import child_environment, with_environment
from gateway.client.notes import Note
from gateway.client.waiting import silence
from gateway.core.binding import Binding
from gateway.core.errors import ConfigError, GatewayError, WrongState
from gateway.core.jsontext import Json, check
from gateway.core.proposal import Proposal, make_proposal
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.tokens import redact
from gateway.core.validation import suggestion
from gateway.doors.bound_command import of_server
from gateway.doors.calls import summary_of, why_not
from gateway.doors.failsafe import RETRY
from gateway.doors.masks import masked_command

_PROGRESS_EVERY = 10.0  # Seconds. Many clients start their timeout anew at each.


@dataclass
class Wrapper:
    backend: Backend
    scope: str
    command: list[str]
    gate: Collection[str]  # Tools that need approval, whatever they say of themselves.
    allow: Collection[str]  # Tools that need none.
    patience: float  # Seconds until a call is told to come back.
    _binding: Binding = field(init=False)  # Of the server as it was started.
    _working: set[asyncio.Task[Any]] = field(default_factory=set)
    _to_correct: dict[str, str] = field(default_factory=dict)  # By tool, the run whose changes were asked for.

    async def serve(self) -> None:
        check_is_callers(self.backend, self.scope)
        program, *arguments = self.command
        environment = child_environment(self.backend)
        self._binding = of_server(self.command, environment)
        async with AsyncExitStack() as stack:
            try:
                process = StdioServerParameters(command=program, args=arguments, env=environment)
                upstream = await stack.enter_async_context(Client(process))
            except (MCPError, ExceptionGroup):
                raise ConfigError(f"{program} did not answer as an MCP server. Try its command alone.") from None
            if not (problem := await self._misnamed(upstream)):
                server = self._server(upstream)
                async with stdio_server() as (incoming, outgoing):
                    await server.run(incoming, outgoing, server.create_initialization_options())
                await asyncio.gather(*self._working, return_exceptions=True)
        if problem:  # Out here, since the SDK would wrap it in a group.
            raise ConfigError(problem)

    async def _misnamed(self, upstream: Client) -> str | None:
        known = [*await _tools(upstream)] if self.gate or self.allow else []
        for name in sorted({*self.gate, *self.allow} - {*known}):
            return f"The server has no tool {name!r}{suggestion(name, known)}"
        return None

    def _server(self, upstream: Client) -> Server[Any]:
        def listing(method: Any) -> Any:
            return lambda _, params: method(cursor=params and params.cursor, cache_mode="bypass")

        offers, handlers = upstream.server_capabilities, dict[str, Any]()
        if offers.tools:
            handlers["on_list_tools"] = listing(upstream.list_tools)
            handlers["on_call_tool"] = lambda context, params: self._call(upstream, context, params)
        if offers.resources:
            handlers["on_list_resources"] = listing(upstream.list_resources)
            handlers["on_list_resource_templates"] = listing(upstream.list_resource_templates)
            handlers["on_read_resource"] = lambda _, params: upstream.read_resource(params.uri, cache_mode="bypass")
        if offers.prompts:
            handlers["on_list_prompts"] = listing(upstream.list_prompts)
            handlers["on_get_prompt"] = lambda _, params: upstream.get_prompt(params.name, params.arguments)
        if offers.completions:
            handlers["on_completion"] = lambda _, params: upstream.complete(
                params.ref, params.argument.model_dump(), params.context and params.context.arguments
            )
        name = upstream.server_info.name if upstream.server_info else "gateway"
        return Server(name, instructions=upstream.instructions, **handlers)

    async def _call(self, upstream: Client, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        name, arguments = params.name, params.arguments or {}
        if (tool := (await _tools(upstream)).get(name)) is None:
            return _error(f"There is no tool {one_line(name, 80)!r}.")
        only_reads = tool.annotations and tool.annotations.read_only_hint
        if name in self.allow or (only_reads and name not in self.gate):
            return await upstream.call_tool(name, arguments)
        try:
            check(arguments, "arguments")
            payload = {"server": masked_command(self.command), "folder": str(Path.cwd()), "tool": name}
            fields = {
                "decision_scope": self.scope,
                "summary": summary_of(name, arguments),
                "binding": self._binding.model_dump(),
            }
            proposal = with_environment(make_proposal(fields | {"payload": payload | {"arguments": arguments}}))
            return await self._gated(upstream, context, proposal)
        except (GatewayError, OSError, ValueError) as error:
            return _error(f"The call was not made. {error}")

    async def _gated(self, upstream: Client, context: Any, proposal: Proposal) -> types.CallToolResult:
        """Ask, claim and make a tool call. A note stays until the model is answered, so a retry finds the same run."""
        note = Note(proposal)
        try:
            claim = await self._claim(context, await to_its_end(lambda: self._ask(proposal, note)))
        except StillOpen as still:
            unheard = await asyncio.to_thread(silence, self.backend)
            return _error(f"The call awaits approval by mail, as run {still.run.run_id}. {RETRY} {unheard or ''}")
        except (NotDone, AlreadyDone) as ended:
            if ended.run.state is State.CHANGES_REQUESTED:
                self._to_correct[proposal.payload["tool"]] = ended.run.run_id
            if ended.run.result:
                result = types.CallToolResult.model_validate(ended.run.result)
            else:
                result = _error(why_not(ended.run))
        else:
            # A client that gives up must not cut the action short.
            self._working.add(task := asyncio.create_task(_act(upstream, claim)))
            task.add_done_callback(self._working.discard)
            result = await asyncio.shield(task)
        note.forget()
        return result

    def _ask(self, proposal: Proposal, note: Note) -> str:
        noted = note.status(self.backend)
        if noted and (noted["state"] != State.EXPIRED or noted["asked_again"]):
            return str(noted["run_id"])
        run = None
        if corrected := self._to_correct.pop(proposal.payload["tool"], None):
            with suppress(WrongState):
                run = ask(self.backend, proposal.model_copy(update={"revises": corrected}))
        note.keep(run := run or ask(self.backend, proposal))
        return run

    async def _claim(self, context: Any, run: str) -> Claim:
        began = time.monotonic()
        while True:
            left = began + self.patience - time.monotonic()
            try:
                return await Claimant(
                    self.backend, run, min(left, _PROGRESS_EVERY), bind=lambda: self._binding
                ).take_async()
            except StillOpen:
                if left <= _PROGRESS_EVERY:
                    raise
                await context.session.report_progress(time.monotonic() - began, message="Waiting for approval by mail")


async def _act(upstream: Client, claim: Claim) -> types.CallToolResult:
    async with claim:
        try:
            result = await upstream.call_tool(claim.payload["tool"], claim.payload["arguments"])
        except Exception as error:  # The SDK also raises for a result that does not fit the tool's schema.
            result = _error(f"The server failed: {error}. The call may have taken effect.")
        claim.result = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        if result.is_error:  # Which does not say whether it came before the effect.
            said = " ".join(part.text for part in result.content if isinstance(part, types.TextContent))
            claim.outcome, claim.detail = "unknown", f"The tool ended with an error: {said}"
        return result


async def _tools(upstream: Client) -> dict[str, types.Tool]:
    """The upstream server's tools, asked for anew at each call: a server may change what a tool says of itself."""
    found: Json = {}
    cursor = None
    while True:
        page = await upstream.list_tools(cursor=cursor, cache_mode="bypass")
        found |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return found


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=redact(text).strip())], is_error=True)
