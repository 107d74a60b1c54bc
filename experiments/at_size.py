"""Everyday work with 50,000 mails and 50,000 ended runs, beside the same work with none."""

import itertools
import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from statistics import median

from experiments.rig import Row, fresh_site, ms, ratio, resident_mb, serve, timed
from experiments.traffic import traffic
from gateway.audit.timeline import describe
from gateway.core import eventlog, events
from gateway.core.jsontext import sha256
from gateway.store.runs import new_run_id
from tests.bench import GATEWAY
from tests.site import Site, eventually

SIZE = 50_000
ROUNDS = 31
MOST_MB = 120
BUSY_SECONDS = 120


def measure() -> Iterator[Row]:
    with fresh_site() as empty, fresh_site() as full:
        shown = {site: site.propose() for site in (empty, full)}
        for site, run in shown.items():
            site.approve(run)
        full.bench.bulk_load(GATEWAY, SIZE)
        multiply(full, shown[full])
        rebuild = timed(lambda: full.indexed("0"))
        assert len(full.indexed("state = 'done'")) == SIZE + 1

        service = serve(full)  # It has yet to look through the 50,000 mails.
        run = full.propose(payload={"served": True})
        full.reply(run)
        samples: list[float] = []
        eventually(lambda: samples.append(resident_mb(service)) or len(full.mails(run)) == 2, timeout=300)
        service.terminate()
        service.wait()

        counter = itertools.count()
        works: dict[str, Callable[[Site], object]] = {
            "Idle poll": Site.poll,
            "Propose": lambda site: site.propose(payload={"n": next(counter)}),
            "Show": lambda site: describe(site.app.store.folder(site.app.store.resolve(shown[site]))),
        }
        for name, work in works.items():
            times = _in_turns(lambda work=work: work(full), lambda work=work: work(empty))  # type: ignore[misc]
            yield ratio(f"{name} at size, against empty", *times, 1.5, or_more=0.005)

        imports = [sys.executable, "-c", "import typer, pydantic, rich.console"]
        times = _in_turns(lambda: full.cli("list", check=True), lambda: subprocess.run(imports, check=True))
        yield ratio("`gateway list` at size, whole process", *times, 2.5)
        most = max(*samples, *_memory_when_busy(full))
        yield Row(
            "Memory of `serve` at size, at its peak", f"{most:.0f} MB", reach=f"≤ {MOST_MB} MB", met=most <= MOST_MB
        )
        yield Row("Rebuilding a deleted index at size", ms(rebuild))


def _memory_when_busy(site: Site) -> Iterator[float]:
    with traffic(site, random.Random(1)):
        service = serve(site)
        for _ in range(BUSY_SECONDS):
            time.sleep(1)
            yield resident_mb(service)


def _in_turns(first: Callable[[], object], second: Callable[[], object]) -> tuple[float, float]:
    pairs = [(timed(first), timed(second)) for _ in range(ROUNDS)]
    return median(pair[0] for pair in pairs), median(pair[1] for pair in pairs)


def multiply(site: Site, template: str) -> None:
    """Add copies of a finished run, spread over past years, each with its own ids and a log that chains."""
    source, run = site.runs / template, site.run(template)
    log = "\n".join(event.line.decode() for event in run.events)
    frozen = run.events[0].data
    unique = [frozen[key] for key in ("token_sha256", "proposal_sha256", "effect_sha256")]
    unique += [run.terms.plan_hash, *(id[1:33] for id in run.message_ids)]
    for number in range(SIZE):
        at = datetime.now(UTC) - timedelta(days=2, minutes=30 * number)
        run_id = new_run_id(at)
        text = log.replace(template, run_id).replace(f"{run.terms.created_at:%Y-%m-%dT%H:%M}", f"{at:%Y-%m-%dT%H:%M}")
        for value in unique:
            text = text.replace(value, sha256(f"{value}{number}".encode())[: len(value)])
        chain: list[events.Event] = []
        for fields in map(json.loads, text.split("\n")):
            event = events.TYPES[fields["type"]](**fields["data"])
            chain.append(eventlog.follow(chain[-1] if chain else None, at, event))
        folder = site.runs / run_id
        (folder / "mail").mkdir(parents=True)
        (folder / "events.jsonl").write_bytes(b"".join(event.line + b"\n" for event in chain))
        (folder / "head").write_text(chain[-1].hash + "\n")
        for path in run.files:
            os.link(source / path, folder / path)
    os.sync()
    time.sleep(1)
