"""The commands that read the evidence: list, show and verify."""

import typer

from gateway.cli import listing, show, verify


def register(app: typer.Typer) -> None:
    app.command("list")(listing.list_runs)
    app.command("show")(show.show)
    app.command("verify")(verify.verify)
