"""`demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    reply: Annotated[str | None, typer.Option(help="The approver's reply. Without it you are asked.")] = None,
    language: Annotated[str, typer.Option(help="en or es.")] = "en",
    folder: Annotated[
        Path | None, typer.Option(help="Where to leave the run. Default: a new temporary folder.")
    ] = None,
) -> None:
    """See the whole loop on an embedded mail server. It needs no account and no network."""
    from gateway.demo.tour import tour  # noqa: PLC0415 (pymap)

    tour(reply, language, folder)
