"""Another MCP server, unedited, behind approval. Resources, prompts and the allowed tools pass through."""

import asyncio
import re
import sys
import time
from collections.abc import Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcp import Client, MCPError, StdioServerParameters, types

from gateway.client.backend import Backend
from gateway.client.claim import Claim, Claimant, ask, check_is_callers, to_its_end
from gateway.client.endings import AlreadyDone, NotDone, StillOpen
from gateway.client.intake import child_environment, with_environment
from gateway.client.notes import Note
from gateway.client.waiting import silence
from gateway.core.binding import Binding
from gateway.core.errors import ConfigError, GatewayError, Unavailable, WrongState, told_to_agents
from gateway.core.jsontext import Json, check
from gateway.core.masking import mask
from gateway.core.proposal import Proposal, make_proposal
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.validation import suggestion
from gateway.doors.arguments import misfit
from gateway.doors.bound_command import of_server
from gateway.doors.calls import summary_of, why_not
from gateway.doors.captured import stand_in, without_secrets
from gateway.doors.failsafe import RETRY
from gateway.doors.relay import Relay

_PROGRESS_EVERY = 10.0  # Seconds. Many clients start their timeout anew at each.
_LAST_ANSWERS = 0.5  # Seconds for the answers that are on their way when the server ends.
_HOW_TO_ALLOW = "Each needs approval all the same, unless you add --allow TOOL or --allow-read-only"


@dataclass
class Wrapper:
    backend: Backend
    scope: str
    server: list[str] | str  # A command, or a URL.
    gate: Collection[str]  # Tools that need approval, whatever they say of themselves.
    allow: Collection[str]  # Tools that need none.
    allow_read_only: bool  # Whether to believe a tool that calls itself read-only.
    patience: float  # Seconds until a call is told to come back.
    _binding: Binding = field(init=False)  # Of the server as it was started.
    _relay: Relay = field(init=False)
    _working: set[asyncio.Task[Any]] = field(default_factory=set)
    _to_correct: dict[str, str] = field(default_factory=dict)  # By tool, the run whose changes were asked for.

    async def serve(self) -> None:
        """Serve until the client leaves. Raises Unavailable if the server ends first, so that both are started anew."""
        check_is_callers(self.backend, self.scope)
        server, environment = self.server, child_environment(self.backend)
        self._binding = of_server(server, environment)
        if isinstance(server, str):
            name, self._relay = _host(server), Relay(server)
        else:
            name = server[0]
            self._relay = Relay(StdioServerParameters(command=name, args=server[1:], env=environment))
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(self._relay.upstream)
                problem = self._check(await self._relay.tools())
            except ConfigError as error:
                problem = error
            except (MCPError, ExceptionGroup):
                problem = ConfigError(f"{name} did not answer as an MCP server. Try it without the gateway.")
            if not problem and not await self._outlasts_its_client():
                problem = Unavailable(f"The wrapped server {name} has ended. Start this command again.")
        if problem:  # Out here, since the SDK would wrap it in a group.
            raise problem

    async def _outlasts_its_client(self) -> bool:
        serving, gone = asyncio.create_task(self._relay.serve(self._call)), asyncio.create_task(self._relay.gone.wait())
        await asyncio.wait([serving, gone], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*self._working, return_exceptions=True)
        has_left = serving.done()
        await asyncio.wait([serving], timeout=_LAST_ANSWERS)
        for task in (serving, gone):
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        return has_left

    def _check(self, tools: dict[str, types.Tool]) -> GatewayError | None:
        """Find a misspelt flag, and tell the operator which tools the server calls read-only."""
        for name in sorted({*self.gate, *self.allow} - {*tools}):
            return ConfigError(f"The server has no tool {name!r}{suggestion(name, [*tools])}")
        if marked := ", ".join(one_line(name, 80) for name, tool in tools.items() if _only_reads(tool)):
            effect = "They pass unless named by --gate" if self.allow_read_only else _HOW_TO_ALLOW
            print(f"The server calls these tools read-only: {marked}. {effect}.", file=sys.stderr, flush=True)
        return None

    async def _call(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        name, arguments = params.name, params.arguments or {}
        if (tool := (await self._relay.tools()).get(name)) is None:
            return _error(f"There is no tool {one_line(name, 80)!r}.")
        if tool.execution and tool.execution.task_support == "required":
            return _error("The call was not made. This tool runs only as a task, which the gateway cannot pass on.")
        if name in self.allow or (self.allow_read_only and _only_reads(tool) and name not in self.gate):
            return await self._relay.upstream.call_tool(name, arguments, None, context.session.report_progress)
        if problem := misfit(tool.input_schema, arguments):
            return _error(f"The call was not made: {problem}.")
        try:
            check(arguments, "arguments")
            fields = {
                "decision_scope": self.scope,
                "summary": summary_of(name, arguments),
                "payload": self._shown() | {"tool": name, "arguments": arguments},
                "binding": self._binding.model_dump(),
            }
            return await self._gated(context, with_environment(make_proposal(fields)))
        except (GatewayError, OSError, ValueError) as error:
            return _error(f"The call was not made. {told_to_agents(error)}")

    def _shown(self) -> Json:
        """Which server this is. Any part of a URL but its host may be a secret."""
        if not isinstance(self.server, str):
            return {"server": without_secrets(self.server), "folder": str(Path.cwd())}
        is_plain = re.fullmatch(r"https?://[^/@?#]+(/[\w.-]{0,15})*", self.server)
        return {"server": self.server if is_plain else f"{_host(self.server)}/{stand_in(self.server)}"}

    async def _gated(self, context: Any, proposal: Proposal) -> types.CallToolResult:
        """Ask, claim and make a tool call. A note stays until the model is answered, so a retry finds the same run."""
        note, began = Note(proposal), time.monotonic()
        try:
            claim = await self._claim(context, await to_its_end(lambda: self._ask(proposal, note)), proposal.payload)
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
            waited = time.monotonic() - began

            async def progress(progress: float, total: float | None, message: str | None) -> None:
                start = waited if waited >= _PROGRESS_EVERY else 0  # It must go on from what the wait has reported.
                await context.session.report_progress(start + progress, total and start + total, message)

            # A client that gives up must not cut the action short.
            self._working.add(task := asyncio.create_task(_act(self._relay.upstream, claim, progress)))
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

    async def _claim(self, context: Any, run: str, call: Json) -> Claim:
        began = time.monotonic()
        while True:
            left = began + self.patience - time.monotonic()
            try:
                return await Claimant(
                    self.backend, run, min(left, _PROGRESS_EVERY), bind=lambda: self._binding.making(call)
                ).take_async()
            except StillOpen:
                if left <= _PROGRESS_EVERY:
                    raise
                await context.session.report_progress(time.monotonic() - began, message="Waiting for approval by mail")


async def _act(upstream: Client, claim: Claim, progress: Any) -> types.CallToolResult:
    async with claim:
        try:
            result = await upstream.call_tool(claim.payload["tool"], claim.payload["arguments"], None, progress)
        except Exception as error:  # The SDK also raises for a result that does not fit the tool's schema.
            result = _error(f"The server failed: {error}. The call may have taken effect.")
        claim.result = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        if result.is_error:  # Which does not say whether it came before the effect.
            said = " ".join(part.text for part in result.content if isinstance(part, types.TextContent))
            claim.outcome, claim.detail = "unknown", f"The tool ended with an error: {said}"
        return result


def _only_reads(tool: types.Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


def _host(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=mask(text).strip())], is_error=True)
