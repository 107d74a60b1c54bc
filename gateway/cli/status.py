"""`gateway status`: whether the service is at work, and every run that is not over."""

from datetime import UTC, datetime

import typer

from gateway.app import App
from gateway.audit.overview import open_runs
from gateway.cli.common import ConfigOption, JsonOption, say, say_json
from gateway.cli.listing import local_time
from gateway.core.jsontext import Json
from gateway.core.text import one_line
from gateway.service.health import health

_MOST_ROWS = 5  # Of each kind, so that it stays one screen.
_HEADINGS = {"unknown": "Outcome unknown", "stuck": "Stuck", "running": "Running", "waiting": "Waiting for a person"}


def status(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Show whether replies are read, and what waits, is scheduled, is stuck or is unknown. Exits 1 if any needs you."""
    with App(config, read_only=True) as app:
        service, kinds = health(app), open_runs(app.store, datetime.now(UTC))
    is_well = service["ok"] and not (service["outages"] or kinds["unknown"] or kinds["stuck"])
    if as_json:
        say_json({"ok": is_well, "service": service, "runs": kinds})
    else:
        _print(service, kinds)
    raise typer.Exit(0 if is_well else 1)


def _print(service: Json, kinds: dict[str, list[Json]]) -> None:
    last = f"Last read: {local_time(at) if (at := service['last_good_poll']) else 'never'}."
    say(f"The service is reading. {last}" if service["reading"] else f"NOT READING. {last} Start `gateway serve`.")
    if service["paused"]:
        say("PAUSED. Nothing starts until `gateway resume`.")
    for part, outage in service["outages"].items():
        say(f"{part.capitalize()} has failed since {local_time(outage['since'])}: {one_line(outage['detail'], 300)}")
    for kind, runs in kinds.items():
        if runs:
            say(f"\n{_HEADINGS.get(kind, kind.capitalize())} ({len(runs)})")
        for run in runs[:_MOST_ROWS]:
            say(f"  {run['run_id']}  {one_line(run['summary'], 60)}\n      {one_line(run['next'], 240)}")
        if len(runs) > _MOST_ROWS:
            say(f"  And {len(runs) - _MOST_ROWS} more: see `gateway list`.")
    if not any(kinds.values()):
        say("No run is open.")
