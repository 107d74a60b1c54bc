"""`gateway verify`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from gateway.audit import places
from gateway.audit.verify import Report, verify_run
from gateway.audit.verify.receipt import read_head, read_receipt
from gateway.cli.common import ConfigOption, JsonOption, say, say_json
from gateway.core.errors import GatewayError
from gateway.core.text import one_line


def verify(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="RUN", help="Run ids, run folders, or a folder of runs.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run in the runs folder.")] = False,
    receipt: Annotated[
        Path | None, typer.Option(metavar="FILE.eml", help="The approver's copy of the receipt, to check the log by.")
    ] = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="The log head that a receipt names.")] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the evidence, offline and without writing. Exits 1 if anything was altered."""
    if names := runs or []:
        folders = [folder for name in names for folder in places.locate(name, config)]
    elif everything:
        root = places.runs_root(config)
        folders = places.runs_in(root) if root.exists() else []
    else:
        raise GatewayError("Nothing to verify. Name a run or a folder, or pass --all.")
    heads = [] if head is None else [read_head(head)]
    heads += [read_receipt(receipt)] if receipt else []
    if heads and len(folders) != 1:
        raise GatewayError("A receipt or a head belongs to one run. Name that run alone.")

    # The shape of the output follows from what was asked, never from how many runs there happen to be.
    alone = not everything and len(names) == 1 and not places.is_collection(names[0])
    reports = []
    for folder in folders:
        reports.append(report := verify_run(folder, heads))
        if not as_json:
            say("\n".join(_lines(report, in_full=alone)))
    failed = sum(not report.ok for report in reports)
    if as_json:
        say_json(reports[0].as_json() if alone else [report.as_json() for report in reports])
    elif not alone:
        say(f"{len(reports)} checked, {failed} failed. Verify a run alone to see what is proved of it.")
    raise typer.Exit(1 if failed else 0)


def _lines(report: Report, *, in_full: bool) -> Iterator[str]:
    name = one_line(str(report.path) if report.path.name != report.run_id else report.path.name)
    yield f"{'ok' if report.ok else 'FAILED'}  {name}" + (f"  {report.state}" if report.state else "")
    sections = {"Problems": report.problems, "Left by an interrupted write": report.interrupted, "Notes": report.notes}
    if in_full and report.ok:
        sections |= {"Proved": report.proved, "Rests on the gateway's word": report.unproved}
    for title, findings in sections.items():
        if findings:
            yield f"  {title}:"
            yield from (f"    - {one_line(finding)}" for finding in findings)
