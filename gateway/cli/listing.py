"""`gateway list`."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.audit import dates
from gateway.cli.common import ConfigOption, JsonOption, complain, say, say_json
from gateway.client.backend import Backend
from gateway.client.connect import connect
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.filter import PAGE, Filter
from gateway.core.text import one_line
from gateway.core.validation import no_such_scope

_SUMMARY_CHARS = 70


Since = Annotated[str | None, typer.Option(help='Proposed from: 2026-08-09, "9 Aug 2026", yesterday, 7d.')]
Until = Annotated[str | None, typer.Option(help="Proposed up to. A date includes that day.")]


def list_runs(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="An export, in place of the config's runs.")
    ] = None,
    state: Annotated[list[str] | None, typer.Option(help="Only in this state. Repeat it, or use commas.")] = None,
    scope: Annotated[list[str] | None, typer.Option(help="Only of this scope. Repeat it, or use commas.")] = None,
    approver: Annotated[str | None, typer.Option(help="Only where this person, by name or address, was asked.")] = None,
    decided_by: Annotated[str | None, typer.Option(help="Only where this person's reply decided it.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only with this in the summary, key or payload.")
    ] = None,
    since: Since = None,
    until: Until = None,
    everything: Annotated[bool, typer.Option("--all", help="Every match, instead of the newest 50.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every match as CSV, safe in a spreadsheet.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """List runs, newest first."""
    if as_csv and as_json:
        raise GatewayError("--csv and --json are two formats. Choose one.")
    start, end = period(since, until)
    filter = Filter(
        states=tuple(name.lower().replace("-", "_") for name in _split(state)),
        scopes=_split(scope),
        approver=approver,
        decided_by=decided_by,
        search=search,
        details=as_csv,
        since=start,
        until=end,
        limit=None if everything or as_csv else PAGE,  # An export that stopped at 50 would pass for the whole record.
    )
    entries, typos = _ask(folder, config, filter)
    if as_json:
        say_json(entries)
    elif as_csv:
        from gateway.audit import table  # noqa: PLC0415 (fcntl)

        typer.echo(table.as_csv(entries).encode(errors="replace"), nl=False)
    elif not entries:
        complain("There are no runs yet." if filter == Filter(limit=filter.limit) else "No run matches.")
    else:
        say(_table(entries))
        if len(entries) == filter.limit:
            complain(f"These are the newest {PAGE}. Add --all for every one.")
    for typo in typos:
        complain(typo)


def period(since: str | None, until: str | None) -> tuple[str | None, str | None]:
    start, end = _moment("--since", since, dates.since), _moment("--until", until, dates.until)
    if start and end and start >= end:
        raise GatewayError("--since is not before --until, so no run could match. Swap them.")
    return start, end


def _ask(folder: Path | None, config: Path | None, filter: Filter) -> tuple[Sequence[dict[str, Any]], list[str]]:
    """The entries, and a hint for each scope that may be misspelt."""
    if folder is None:
        try:
            gateway = connect(config, even_broken=True)
        except ConfigError:
            if not Path("record.jsonl").exists():
                raise
            folder = Path()  # There is no config, and we stand in an export.
        else:
            with closing(gateway):
                entries = gateway.list(filter)
                return entries, [] if entries else _unknown_scopes(gateway, filter.scopes)
    if not folder.is_dir():
        raise GatewayError(f"{folder} is no folder. Give that of an export, or leave it out.")
    from gateway.audit.listing import listing_of_copy  # noqa: PLC0415 (sqlite3, fcntl)

    return listing_of_copy(folder, filter), []


def local_time(stamp: str, layout: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime(layout)


def _unknown_scopes(gateway: Backend, names: Sequence[str]) -> list[str]:
    """A line for each name that is neither a scope now, nor was one to any run."""
    with suppress(GatewayError):  # A hint is not worth a failure, such as that of a scope's broken schema.
        if unused := [name for name in names if not gateway.list(Filter(scopes=(name,), limit=1))]:
            known = [scope["name"] for scope in gateway.scopes()]
            return [no_such_scope(name, known) for name in unused if name not in known]
    return []


def _split(values: list[str] | None) -> tuple[str, ...]:
    return tuple(name.strip() for value in values or () for name in value.split(","))


def _moment(option: str, text: str | None, read: Callable[[str], str]) -> str | None:
    try:
        return None if text is None else read(text)
    except ValueError as error:
        raise GatewayError(f"{option}: {error}.") from None


def _table(entries: Sequence[dict[str, Any]]) -> str:
    """Plain text, a line a run, so that grep and cut work on it. The agent's words come last."""
    rows = [("RUN", "STATE", "PROPOSED", "SCOPE", "SUMMARY")]
    for entry in entries:
        summary = one_line(entry["summary"], None if entry["state"] == "damaged" else _SUMMARY_CHARS)
        proposed = local_time(entry["created_at"], "%Y-%m-%d %H:%M")
        rows.append((entry["run_id"], entry["state"], proposed, one_line(entry["decision_scope"] or "-"), summary))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
