"""Daily work must not grow with the number of ended runs. SQLite's steps are counted, since times are noisy."""

import shutil
import sqlite3
from datetime import UTC, datetime

from gateway.client.local import Local
from gateway.core.filter import Filter
from gateway.store.runs import Store
from tests.copies import furnish, multiply
from tests.site import ANA, GABRIEL

FILTERS = [
    {},
    {"states": ("pending",)},
    {"states": ("done", "rejected")},
    {"states": ("done",), "since": "2999-01-01T00:00:00.000Z"},
    {"scopes": ("deploy", "other")},
    {"scopes": ("deploy",), "states": ("pending", "running")},
    {"approver": GABRIEL},
    {"approver": GABRIEL, "states": ("pending",)},
    {"approver": GABRIEL, "until": "2001-01-01T00:00:00.000Z"},
    {"decided_by": GABRIEL},
    {"decided_by": GABRIEL, "approver": GABRIEL},
    {"decided_by": ANA, "approver": GABRIEL},
    {"proposer": "agent", "scopes": ("deploy",), "states": ("failed",)},
    {"since": "2000-01-01T00:00:00.000Z", "until": "2001-01-01T00:00:00.000Z"},
]


def test_no_daily_question_reads_more_as_ended_runs_pile_up(site, monkeypatch):
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(None), 1)
        return db

    monkeypatch.setattr(sqlite3, "connect", counting)
    run = site.propose()
    assert site.approve(run) == "done"
    store, reader = site.app.store, Local(site.app, "agent")
    works = {
        "poll": site.poll,
        "show": lambda: reader.show(run[-8:]),
        "propose, approve and run": lambda: site.approve(site.propose()),
        "an approver's open runs": lambda: store.asked_of([GABRIEL], datetime.now(UTC)),
        **{f"list {wanted}": lambda wanted=wanted: store.listed(Filter(**wanted, limit=5)) for wanted in FILTERS},
    }

    def cost_with_more(copies):
        multiply(site.runs / run, copies, site.runs)
        site.poll()
        cost = {}
        for name, work in works.items():
            steps.clear()
            work()
            cost[name] = len(steps)
        return cost

    few, many = cost_with_more(10), cost_with_more(200)
    assert {name: (few[name], many[name]) for name in works if many[name] > few[name] + 200} == {}


def test_benchmark_starts_from_the_record_and_index_that_the_gateway_would_write(site, tmp_path):
    run = site.propose()
    assert site.approve(run) == "done"
    furnish(site.runs / run, 3, runs := tmp_path / "copies")
    written = (runs / ".state" / "record.jsonl").read_bytes()

    def tables():
        index = Store(runs).index
        found = [list(map(tuple, index.query(f"SELECT * FROM {name}"))) for name in ("runs", "marks", "record")]
        index.close()
        return found

    furnished = tables()
    shutil.rmtree(runs / ".cache")
    assert len(furnished[0]) == 3
    assert tables() == furnished
    assert (runs / ".state" / "record.jsonl").read_bytes() == written
