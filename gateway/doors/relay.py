"""The connection to a wrapped MCP server: what passes between it and the client unasked, and noticing its end."""

import asyncio
import os
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, suppress
from itertools import chain
from threading import Thread
from typing import Any, cast

import anyio
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.exceptions import ConnectionClosedError, MCPDeprecationWarning, SessionNotFoundError
from mcp.shared.subscriptions import event_from_wire, event_to_notification
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from gateway.core.errors import ConfigError

Handler = Callable[[Any, Any], Awaitable[Any]]
_MOST_PAGES = 1000


class Relay:
    """Joins an MCP client to a server. Each may use the older handshake, or the newer protocol with `listen`."""

    def __init__(self, server: StdioServerParameters | str) -> None:
        warnings.filterwarnings("ignore", category=MCPDeprecationWarning)  # Older servers and clients need those parts.
        self.gone = asyncio.Event()
        self.upstream = Client(self._transport(server), message_handler=self._heard, log_level="debug")
        self._session: Any = None  # Of the client's latest request.
        self._bus = InMemorySubscriptionBus()
        self._listening: dict[str | None, asyncio.Task[None]] = {}  # By resource. None is for the lists.

    async def tools(self) -> dict[str, types.Tool]:
        """The server's tools, asked for anew: a server may change what a tool says of itself."""
        found: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MOST_PAGES):
            if not self.upstream.server_capabilities.tools:
                return found
            page = await self.upstream.list_tools(cursor=cursor, cache_mode="bypass")
            found |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                return found
        raise ConfigError(f"The server's list of tools has more than {_MOST_PAGES} pages.")

    async def serve(self, call_tool: Handler) -> None:
        """Serve on standard input and output, until the client leaves."""
        upstream = self.upstream
        handlers: Any = {name: self._watched(handler) for name, handler in self._handlers(call_tool).items()}
        name = upstream.server_info.name if upstream.server_info else "gateway"
        server = Server(name, instructions=upstream.instructions, **handlers)
        options = server.create_initialization_options(NotificationOptions(True, True, True))
        self._listen(None)
        try:
            async with stdio_server(cast(Any, _lines())) as (incoming, outgoing):
                await server.run(incoming, outgoing, options)
        finally:
            for task in self._listening.values():
                task.cancel()

    def _handlers(self, call_tool: Handler) -> dict[str, Handler]:
        def listing(method: Any) -> Handler:
            return lambda _, params: method(cursor=params and params.cursor, cache_mode="bypass")

        upstream, offers = self.upstream, self.upstream.server_capabilities
        handlers: dict[str, Handler] = {"on_subscriptions_listen": self._client_listens}
        if offers.tools:
            handlers |= {"on_list_tools": listing(upstream.list_tools), "on_call_tool": call_tool}
        if offers.resources:
            handlers["on_list_resources"] = listing(upstream.list_resources)
            handlers["on_list_resource_templates"] = listing(upstream.list_resource_templates)
            handlers["on_read_resource"] = lambda _, params: upstream.read_resource(params.uri, cache_mode="bypass")
        if offers.resources and offers.resources.subscribe:
            handlers["on_subscribe_resource"] = lambda _, params: self._subscribe([params.uri])
            handlers["on_unsubscribe_resource"] = lambda _, params: self._unsubscribe(params.uri)
        if offers.prompts:
            handlers["on_list_prompts"] = listing(upstream.list_prompts)
            handlers["on_get_prompt"] = lambda _, params: upstream.get_prompt(params.name, params.arguments)
        if offers.completions:
            handlers["on_completion"] = lambda _, params: upstream.complete(
                params.ref, params.argument.model_dump(), params.context and params.context.arguments
            )
        if offers.logging and not _is_modern(upstream):
            handlers["on_set_logging_level"] = lambda _, params: upstream.set_logging_level(params.level)
        return handlers

    def _watched(self, handler: Handler) -> Handler:
        async def handle(context: Any, params: Any) -> Any:
            self._session = context.session
            try:
                return await handler(context, params)
            except (ConnectionClosedError, SessionNotFoundError):  # Over HTTP, nothing else shows that it has ended.
                self.gone.set()
                raise

        return handle

    @asynccontextmanager
    async def _transport(self, server: StdioServerParameters | str) -> AsyncIterator[Any]:
        async def pump(source: Any, sink: Any) -> None:
            with sink, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in source:
                    await sink.send(message)
            self.gone.set()

        if isinstance(server, str):
            transport = streamable_http_client(server, keep_open_on_network_error=True)
        else:
            transport = stdio_client(server)
        sink, incoming = anyio.create_memory_object_stream[Any]()
        async with transport as (source, outgoing), anyio.create_task_group() as group:
            group.start_soon(pump, source, sink)
            yield incoming, outgoing
            group.cancel_scope.cancel()

    async def _heard(self, message: Any) -> None:
        if isinstance(message, types.LoggingMessageNotification) and self._session:
            await self._session.send_log_message(message.params.level, message.params.data, message.params.logger)
        elif not isinstance(message, Exception) and not _is_modern(self.upstream):
            await self._tell(event_from_wire(message.method, message.params and message.params.model_dump()))

    async def _tell(self, event: Any) -> None:
        if event and self._session and not _is_modern(self._session):
            await self._session.send_notification(event_to_notification(event, {}))
        elif event:
            await self._bus.publish(event)

    def _listen(self, resource: str | None) -> None:
        async def listen() -> None:
            lists = dict.fromkeys(("tools_list_changed", "prompts_list_changed", "resources_list_changed"), True)
            wanted: Any = {"resource_subscriptions": [resource]} if resource else lists
            with suppress(ListenNotSupportedError, MCPError, RuntimeError):
                async with self.upstream.listen(**wanted) as events:
                    async for event in events:
                        await self._tell(event)

        if resource not in self._listening:
            self._listening[resource] = asyncio.create_task(listen())

    async def _client_listens(self, context: Any, params: Any) -> Any:
        with suppress(MCPError):
            await self._subscribe(params.notifications.resource_subscriptions or ())
        return await ListenHandler(self._bus)(context, params)

    async def _subscribe(self, resources: Sequence[str]) -> types.EmptyResult:
        for resource in resources:
            if _is_modern(self.upstream):
                self._listen(resource)
            else:
                await self.upstream.subscribe_resource(resource)
        return types.EmptyResult()

    async def _unsubscribe(self, resource: str) -> types.EmptyResult:
        if task := self._listening.pop(resource, None):
            task.cancel()
        return types.EmptyResult() if _is_modern(self.upstream) else await self.upstream.unsubscribe_resource(resource)


def _is_modern(side: Any) -> bool:
    return side.protocol_version in MODERN_PROTOCOL_VERSIONS


async def _lines() -> AsyncIterator[str]:
    """Standard input. The SDK's own reader cannot be cancelled, and would keep the process until the next line."""
    stdin = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    lines: asyncio.Queue[str] = asyncio.Queue(1)
    loop = asyncio.get_running_loop()

    def read() -> None:
        with suppress(RuntimeError, CancelledError):  # The loop has ended.
            for line in chain(stdin, [""]):
                asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()

    Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line
