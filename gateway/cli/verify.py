"""`gateway verify`."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from gateway.audit import places
from gateway.audit.verify import Report, trust, verify_run
from gateway.audit.verify.receipt import read_head, read_receipt, read_receipts
from gateway.audit.verify.record import UNRECORDED, Collection
from gateway.cli.common import ConfigOption, JsonOption, say, say_json
from gateway.core.errors import GatewayError
from gateway.core.text import one_line
from gateway.store.record import RECORD

_NO_RECEIPTS = "No receipt pins these logs, so they rest on the gateway's word. Add --receipts."


def verify(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="RUN", help="Run ids, run folders, or a folder of runs.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run in the runs folder.")] = False,
    receipt: Annotated[
        Path | None, typer.Option(metavar="FILE.eml", help="The approver's copy of the receipt, to check the log by.")
    ] = None,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="The log head that a receipt names.")] = None,
    receipts: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A folder or an mbox of approvers' receipts, to check many runs and the record by."
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Also fail a yes that cannot be proved again.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the evidence, offline and without writing. Exits 1 if anything was altered."""
    names, kept = runs or [], read_receipts(receipts) if receipts else []
    if not names and not everything:
        raise GatewayError("Nothing to verify. Name a run or a folder, or pass --all.")
    roots = [Path(name) for name in names if places.is_collection(name)] if names else [places.runs_root(config)]
    # An export of a quiet month holds no run, and is still evidence.
    folders = [folder for name in names if not places.has_record(Path(name)) for folder in places.locate(name, config)]
    folders = [folder for folder in folders if folder.parent not in roots]
    heads = [] if head is None else [read_head(head)]
    if heads or receipt:
        folders, roots = folders + [folder for root in roots if root.exists() for folder in places.runs_in(root)], []
        if len(folders) != 1:
            raise GatewayError("A receipt or a head belongs to one run. Name that run alone, or use --receipts.")
        heads += [read_receipt(receipt, folders[0].name)] if receipt else []

    # The shape of the output follows from what was asked, never from how many runs there happen to be.
    alone = not everything and len(names) == 1 and not places.is_collection(names[0])
    collections = [Collection(root, kept) for root in roots if root.exists()]
    singles = (verify_run(one, heads + [each.head for each in kept if each.run_id == one.name]) for one in folders)
    reports = []
    for report in chain(singles, *(collection.reports() for collection in collections)):
        reports.append(report)
        if strict:
            report.be_strict()
        if not as_json:
            say("\n".join(_lines(report, in_full=alone)))
    if as_json:
        conflicts = trust.key_conflicts(reports)
        for report in reports:
            report.notes += [conflicts[name] for name in report.dkim_keys if name in conflicts]
        say_json(reports[0].as_json() if alone else [report.as_json() for report in reports])
    elif not alone or reports[0].ok:
        pinned = chain(trust.pinned_runs(reports), *(collection.pinned_record() for collection in collections))
        outside = [*trust.dkim_keys(reports), *(() if alone else pinned if kept else [_NO_RECEIPTS])]
        for line in [*outside, *(() if alone else _summary(reports, collections))]:
            say(line.replace("\n", " "))
    raise typer.Exit(0 if all(report.ok for report in reports) else 1)


def _summary(reports: list[Report], collections: list[Collection]) -> Iterator[str]:
    failed, checked = sum(not report.ok for report in reports), sum(report.path.name != RECORD for report in reports)
    yield f"{checked} checked, {failed} failed. Verify a run alone to see what is proved of it."
    if weak := Counter(kind for report in reports for kind in report.weak):
        yield f"Weak, and failing --strict: {', '.join(f'{count} {kind}' for kind, count in weak.items())}."
    for collection in collections:
        yield from collection.whole.proved if not failed else ()
        yield from [f"{collection.pruned} more were pruned."] if collection.pruned else ()


def _lines(report: Report, *, in_full: bool) -> Iterator[str]:
    name = one_line(str(report.path) if report.path.name != report.run_id else report.path.name)
    yield f"{'FAILED' if not report.ok else 'weak' if report.weak.keys() - {UNRECORDED} else 'ok'}  {name}" + (
        f"  {report.state}" if report.state else ""
    )
    sections = {"Problems": report.problems, "Left by an interrupted write": report.interrupted}
    sections["Notes"] = report.notes + [text for kind, text in report.weak.items() if report.ok and kind != UNRECORDED]
    if in_full and report.ok:
        sections |= {"Proved": report.proved, "Rests on the gateway's word": report.unproved}
    for title, findings in sections.items():
        if findings:
            yield f"  {title}:"
            yield from (f"    - {one_line(finding)}" for finding in findings)
