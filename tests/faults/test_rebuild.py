"""A large index is rebuilt by several processes, and comes out as it would from one."""

import os
import shutil
import sys

import pytest

from gateway.store.index import survey
from tests.record.moves import back_up

pytestmark = pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")


@pytest.fixture
def runs(site, monkeypatch):
    """One that is done, one that waits, one that was put back, and one that is damaged."""
    done, _, put_back, damaged = runs = [site.propose(payload={"n": n}) for n in range(4)]
    restore = back_up(site, put_back)
    site.reply(done)
    site.approve(put_back)
    restore()
    (site.runs / damaged / "head").write_text("0")
    monkeypatch.setattr(survey, "WORTH_A_PROCESS", len(runs))
    return runs


def rebuilt(site):
    site.restart()
    shutil.rmtree(site.runs / ".cache")
    return [list(map(tuple, site.app.store.index.query(f"SELECT * FROM {table}"))) for table in ("runs", "marks")]


def test_several_readers_miss_no_damage_and_no_run_that_was_put_back(site, runs, monkeypatch):
    alone = rebuilt(site)
    monkeypatch.setattr(survey, "WORTH_A_PROCESS", 2)
    assert [found and found[0].row[0] for found in survey.survey(site.runs, runs)] == [*runs[:3], None]
    assert rebuilt(site) == alone
    assert site.indexed("act_at < '2000'") == [runs[2]]


@pytest.mark.parametrize("program", ["false", "no-such-python"])
def test_reader_that_dies_or_cannot_start_loses_no_run(site, runs, monkeypatch, program):
    alone = rebuilt(site)
    monkeypatch.setattr(survey, "WORTH_A_PROCESS", 2)
    monkeypatch.setattr(sys, "executable", program)
    assert rebuilt(site) == alone
