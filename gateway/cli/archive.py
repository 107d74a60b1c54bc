"""`export` and `prune`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from gateway.app import App
from gateway.assistant import commands as assistant
from gateway.audit import export as exporting
from gateway.audit import prune as pruning
from gateway.cli.common import ConfigOption, JsonOption, complain, say, say_json
from gateway.cli.listing import period
from gateway.client.local import local_user
from gateway.core.errors import GatewayError
from gateway.core.times import parse_duration


def export(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    since: Annotated[str | None, typer.Option(help='Proposed or ended from: 2026-08-09, "9 Aug 2026", 7d.')] = None,
    until: Annotated[str | None, typer.Option(help="Proposed or ended up to. A date includes that day.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a period's evidence: its ended runs, the record, and a table for a spreadsheet."""
    start, end = period(since, until)
    with App(config, read_only=True) as app:
        done = exporting.export(app.store, folder, start, end, local_user())
    if as_json:
        say_json({"folder": str(folder), **vars(done)})
        return
    say(f"Wrote {len(done.runs)} run(s) to {folder}. Check it anywhere with `gateway verify {folder} --strict`.")
    if done.still_open:
        complain(f"Left out, since they are still open: {' '.join(done.still_open)}")
    if done.held_back:
        complain(f"Left out until an open run whose token they hold has ended: {' '.join(done.held_back)}")
    if done.quoted:
        complain(f"Its mails hold text of these runs, which are not in it: {' '.join(done.quoted)}")
    if done.with_secrets:
        complain(f"These runs seem to hold a secret, which their evidence needs whole: {' '.join(done.with_secrets)}")


def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help='Runs that have not changed for this long: "400d".')],
    yes: Annotated[bool, typer.Option("--yes", help="Remove them. Without it, they are only listed.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove ended runs. The record keeps proof that they were there, and their keys stay used."""
    try:
        before = datetime.now(UTC) - parse_duration(older_than, longest_years=100)
    except ValueError as error:
        raise GatewayError(f"--older-than: {error}.") from None
    with App(config) as app:
        runs = list(pruning.prunable(app.store, before))
        for run_id in runs if yes else ():
            pruning.prune(app.store, run_id, local_user())
        if yes:
            pruning.prune_messages(app.store, before)
        turns = assistant.prune(app.store, before, runs, remove=yes)
    counted = f"{len(runs)} run(s)" + (f" and {len(turns)} request(s) to the assistant" if turns else "")
    if as_json:
        say_json({"runs": runs, "turns": turns, "removed": yes})
    elif yes:
        say(f"Removed {counted}.")
    else:
        say("\n".join([*runs, f"{counted} would be removed. Export them first, then add --yes."]))
