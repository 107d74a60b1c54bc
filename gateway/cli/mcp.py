"""`mcp`."""

import asyncio
import re
import shutil
from contextlib import closing
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, seconds_in
from gateway.client.connect import connect
from gateway.core.errors import ConfigError


def mcp(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[URL | -- COMMAND...]", help="The server to wrap.")
    ] = None,
    wrap: Annotated[bool, typer.Option("--wrap", help="Serve another server's tools, behind approval.")] = False,
    scope: Annotated[str | None, typer.Option(help='With --wrap: a scope with executor = "caller".')] = None,
    gate: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="Ask for it despite --allow-read-only.")
    ] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="TOOL", help="Let it pass without asking.")] = None,
    allow_read_only: Annotated[
        bool, typer.Option("--allow-read-only", help="Let pass the tools that the server calls read-only.")
    ] = False,
    timeout: Annotated[str, typer.Option(help="With --wrap: tell the model to come back after this long.")] = "50s",
    config: ConfigOption = None,
) -> None:
    """Serve MCP on standard input and output, so that a model can propose, check and cancel."""
    if not wrap:
        if command or scope or gate or allow or allow_read_only:
            raise ConfigError("A server, --scope, --gate, --allow and --allow-read-only go with --wrap. Add it.")
        from gateway.doors.mcp import server  # noqa: PLC0415 (mcp)

        with closing(connect(config)) as gateway:
            return server(gateway).run()
    if not (scope and command):
        raise ConfigError("--wrap needs a scope and a server: gateway mcp --wrap --scope SCOPE -- COMMAND, or a URL.")
    if both := {*(gate or ())} & {*(allow or ())}:
        raise ConfigError(f"{min(both)} is named by both --gate and --allow. Keep one.")
    if is_url := command[0].startswith(("http://", "https://")):
        if command[1:] or not re.fullmatch(r"https?://[^\s/?#]+\S{0,8000}", command[0]):
            raise ConfigError("Give the server's URL alone, such as https://example.com/mcp.")
    elif not shutil.which(command[0]):
        raise ConfigError(f"There is no program {command[0]!r} that can be run. Give the server's command after --.")
    from gateway.doors.wrap import Wrapper  # noqa: PLC0415 (mcp)

    with closing(connect(config)) as gateway:
        wrapped = command[0] if is_url else command
        wrapper = Wrapper(gateway, scope, wrapped, gate or (), allow or (), allow_read_only, seconds_in(timeout))
        return asyncio.run(wrapper.serve())
