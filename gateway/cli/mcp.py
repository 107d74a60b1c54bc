"""`mcp`."""

from contextlib import closing

from gateway.cli.common import ConfigOption
from gateway.client.connect import connect


def mcp(config: ConfigOption = None) -> None:
    """Serve MCP on standard input and output, so that a model can propose, check and cancel."""
    from gateway.doors.mcp import server  # noqa: PLC0415 (mcp)

    with closing(connect(config)) as gateway:
        server(gateway).run()
