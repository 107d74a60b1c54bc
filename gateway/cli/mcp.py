"""`mcp`."""

import asyncio
import shutil
from contextlib import closing
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, seconds_in
from gateway.client.connect import connect
from gateway.core.errors import ConfigError


def mcp(
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="The server to wrap.")] = None,
    wrap: Annotated[bool, typer.Option("--wrap", help="Serve another server's tools, behind approval.")] = False,
    scope: Annotated[str | None, typer.Option(help='With --wrap: a scope with executor = "caller".')] = None,
    gate: Annotated[list[str] | None, typer.Option(metavar="TOOL", help="Ask for it though it is read-only.")] = None,
    allow: Annotated[list[str] | None, typer.Option(metavar="TOOL", help="Let it pass without asking.")] = None,
    timeout: Annotated[str, typer.Option(help="With --wrap: tell the model to come back after this long.")] = "50s",
    config: ConfigOption = None,
) -> None:
    """Serve MCP on standard input and output, so that a model can propose, check and cancel."""
    if not wrap:
        if command or scope or gate or allow:
            raise ConfigError("A command, --scope, --gate and --allow go with --wrap. Add it.")
        from gateway.doors.mcp import server  # noqa: PLC0415 (mcp)

        with closing(connect(config)) as gateway:
            return server(gateway).run()
    if not (scope and command):
        raise ConfigError("--wrap needs a scope and a server: gateway mcp --wrap --scope SCOPE -- COMMAND...")
    if both := {*(gate or ())} & {*(allow or ())}:
        raise ConfigError(f"{min(both)} is named by both --gate and --allow. Keep one.")
    if not shutil.which(command[0]):
        raise ConfigError(f"There is no program {command[0]!r} that can be run. Give the server's command after --.")
    from gateway.doors.wrap import Wrapper  # noqa: PLC0415 (mcp)

    with closing(connect(config)) as gateway:
        return asyncio.run(Wrapper(gateway, scope, command, gate or (), allow or (), seconds_in(timeout)).serve())
