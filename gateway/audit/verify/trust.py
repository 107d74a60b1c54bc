"""What a set of reports rests on from outside the folders: receipts, and the DKIM keys that the gateway saved."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gateway.audit.verify.report import Report

_NAMED_RUNS = 20


def pinned_runs(reports: Sequence[Report]) -> Iterator[str]:
    """Say which runs a receipt fixes. Whoever can write the folder could have rewritten any other."""
    runs = [report for report in reports if report.run_id]
    loose = [report for report in runs if not report.pinned]
    yield f"Receipts pin {len(runs) - len(loose)} of {len(runs)} run(s), up to how each ended."
    if loose:
        yield f"Not pinned, and so on the gateway's word: {_named(loose)}."


def dkim_keys(reports: Sequence[Report]) -> Iterator[str]:
    """List each key as DNS has it, so that it can be compared."""
    if keys := _runs_by_key(reports):
        yield "DKIM keys relied on, as the gateway saved them. Compare each with `dig +short TXT NAME`:"
    for name, uses in keys.items():
        yield from (f"  {name}  {len(runs)} run(s)  p={key}" for key, runs in uses.items())
    yield from key_conflicts(reports).values()


def key_conflicts(reports: Sequence[Report]) -> dict[str, str]:
    """A sentence for each DNS name under which several keys were saved."""
    return {
        name: f"{name} has {len(uses)} different keys: "
        + "; ".join(f"one in {_named(runs)}" for runs in uses.values())
        + ". The domain changed its key, or one is forged: ask whoever runs that domain."
        for name, uses in _runs_by_key(reports).items()
        if len(uses) > 1
    }


def _runs_by_key(reports: Sequence[Report]) -> dict[str, dict[str, list[Report]]]:
    found: dict[str, dict[str, list[Report]]] = defaultdict(lambda: defaultdict(list))
    for report in reports:
        for name, keys in report.dkim_keys.items():
            for key in keys:
                found[name][key].append(report)
    return dict(sorted(found.items()))


def _named(reports: Sequence[Report]) -> str:
    more = f" and {len(reports) - _NAMED_RUNS} more, which --json has" if reports[_NAMED_RUNS:] else ""
    return ", ".join(str(report.run_id) for report in reports[:_NAMED_RUNS]) + more
