"""Everyday work among 50,000 and 500,000 ended runs, each figure beside its baseline.

The run folders take 13 GB, and most of the time goes to making and indexing them. With `keep`, that is done once.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from experiments.rig import Row, fresh_site, ratio, timed
from gateway.client.local import Local
from gateway.core.states import UNCLAIMED
from gateway.flow.manage import cancel
from tests.bench import GATEWAY
from tests.copies import furnish
from tests.site import Site

MANY, VERY_MANY, MAILS = 50_000, 500_000, 50_000


def listing(keep: Path | None = None) -> Iterator[Row]:
    with site_among(MANY, keep) as site:
        imports = [sys.executable, "-c", "import typer, pydantic, rich.console"]
        times = _in_turns(partial(site.cli, "list", check=True), partial(subprocess.run, imports, check=True), 61)
        yield ratio(f"`gateway list` at {MANY:,} runs, against its bare imports", *times)


def everyday(keep: Path | None = None) -> Iterator[Row]:
    with site_among(VERY_MANY, keep) as full, fresh_site() as empty:
        full.bench.bulk_load(GATEWAY, MAILS)
        shown = {site: _propose(site) for site in (empty, full)}
        for site, run in shown.items():
            assert site.approve(run) == "done"
        os.sync()
        time.sleep(2)  # Dovecot reads a maildir anew for as long as it changed within the last second.
        works: dict[str, tuple[Callable[[Site], object], int]] = {
            "Idle poll": (Site.poll, 501),
            "Show": (lambda site: Local(site.app, "agent").show(shown[site][-8:]), 1001),
            "Propose": (_propose, 151),
        }
        for name, (work, rounds) in works.items():
            times = _in_turns(partial(work, full), partial(work, empty), rounds)
            yield ratio(f"{name} at {VERY_MANY:,} runs, against empty", *times, 1.1)


@contextmanager
def site_among(count: int, keep: Path | None) -> Iterator[Site]:
    """A site with a new mailbox and at least `count` runs. All have ended, and are in the index and the record."""
    with tempfile.TemporaryDirectory() as scratch, fresh_site() as site, patch.dict(os.environ):
        os.environ["XDG_STATE_HOME"] = f"{scratch}/state"  # For the record's copy.
        if not (runs := Path(keep or scratch, str(count)).absolute()).exists():
            original = _propose(site)
            assert site.approve(original) == "done"
            shutil.rmtree(unfinished := runs.with_suffix(".part"), ignore_errors=True)
            unfinished.mkdir(parents=True)
            furnish(site.runs / original, count, unfinished)
            unfinished.rename(runs)
        site.runs = runs
        site.configure(runs=str(site.runs))
        site.restart()
        for row in site.app.store.in_state(*UNCLAIMED):  # An earlier benchmark proposed them.
            cancel(site.app, row.run_id, "benchmark", "")
        site.poll()
        assert site.app.store.index.query("SELECT count(*) FROM runs WHERE state = 'done'")[0][0] >= count
        yield site


def _propose(site: Site) -> str:
    return site.propose(payload={"version": secrets.token_hex(4)})


def _in_turns(first: Callable[[], object], second: Callable[[], object], rounds: int) -> tuple[float, float]:
    """The median time of each. They take turns at going first."""
    times: dict[Callable[[], object], list[float]] = {first: [], second: []}
    for number in range(rounds):
        for work in (first, second) if number % 2 else (second, first):
            times[work].append(timed(work))
    return median(times[first]), median(times[second])
