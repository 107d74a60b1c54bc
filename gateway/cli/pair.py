"""`pair`."""

from typing import Annotated

import typer

from gateway.app import App
from gateway.cli.common import ConfigOption, say, seconds_in


def pair(
    person: Annotated[str | None, typer.Argument(help="A name or an address. Default: the only approver.")] = None,
    timeout: Annotated[str, typer.Option(help='How long the link is good: seconds, or "90m".')] = "10m",
    config: ConfigOption = None,
) -> None:
    """Print a link that connects a person's Telegram, wait until it is opened, and write their id into the config."""
    from gateway.setup.pair import pair  # noqa: PLC0415 (tomlkit)

    with App(config) as app:
        pair(app, person, seconds_in(timeout), say)
