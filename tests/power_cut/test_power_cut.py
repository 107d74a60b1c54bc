"""A power cut at any point of a proposal, an approval and a start."""

import shutil
import smtplib
import subprocess
import sys
import threading
from contextlib import closing
from typing import NamedTuple

import pytest

from gateway.audit.verify.record import Collection
from gateway.mail.imap_folders import RECORD_FOLDER
from tests.bench import GATEWAY, needs_dovecot
from tests.power_cut.disk import Disk

pytestmark = [
    pytest.mark.slow,
    needs_dovecot,
    pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"),
    pytest.mark.timeout(900),
]


class World(NamedTuple):
    """What no power cut takes back."""

    acknowledged: bool  # The proposer has the run's id, or the approver has the request.
    replied: bool
    effects: int


def live_through(site, monkeypatch, skip=None):
    """Propose, approve and run. Returns the run, the index as it was at the start, and the disk."""
    site.propose(summary="An earlier run")
    site.poll()
    site.restart()
    index = shutil.copytree(site.runs / ".cache", site.folder / "index")
    world = World(False, False, 0)
    with monkeypatch.context() as patch, closing(Disk(site.runs, patch, lambda: world, skip=skip)) as disk:

        def before(owner, name, **change):
            real = getattr(owner, name)

            def cut_and_call(*arguments, **options):
                nonlocal world
                world = world._replace(**change)
                disk.cut(f"at {name}")
                return real(*arguments, **options)

            patch.setattr(owner, name, cut_and_call)

        before(smtplib.SMTP, "mail", acknowledged=True)
        before(subprocess, "Popen", effects=1)
        patch.setattr(
            threading.Thread, "start", lambda thread, start=threading.Thread.start: one_at_a_time(thread, start)
        )
        run = site.propose(files={"post.md": b"Hello"})
        disk.cut("after propose")
        site.reply(run)
        world = world._replace(replied=True)
        site.poll()
        disk.cut("after poll")
    assert site.effects() == [run]
    return run, index, disk


def one_at_a_time(thread, start):
    """The disk is photographed between steps, so the action's thread must not be writing meanwhile."""
    start(thread)
    if thread.name.startswith("run-"):
        thread.join()


def faults_after(site, run, index, cut, monkeypatch, number):
    """Start again from what the cut left, with the oldest index that there could be: SQLite may lose changes too."""
    site.restart()
    shutil.rmtree(site.runs)
    site.runs.mkdir()
    cut.lay_out(site.runs)
    shutil.copytree(index, site.runs / ".cache")
    (site.folder / "effects.log").write_text(f"{run}\n" * cut.world.effects)
    # The record's witnesses are left out, so that the disk alone must prevent a second run.
    monkeypatch.setenv("XDG_STATE_HOME", str(site.folder / f"home-{number}"))
    with site.bench.imap(GATEWAY) as client:
        if client.folder_exists(RECORD_FOLDER):
            client.delete_folder(RECORD_FOLDER)
    site.poll()
    exists = run in site.run_ids()
    if site.effects().count(run) > 1:
        yield "it ran twice"
    if cut.world.acknowledged and not exists:
        yield "an acknowledged run was lost"
    yield from (
        problem for report in Collection(site.runs).reports() for problem in report.problems + report.interrupted
    )
    if exists and cut.world.replied and run not in site.indexed("state IN ('done', 'unknown')"):
        yield "the reply was lost"


def faults(site, monkeypatch, skip=None):
    run, index, disk = live_through(site, monkeypatch, skip)
    print(f"\n{len(disk.syncs)} syncs, {len(disk.cuts)} disk states")
    for number, cut in enumerate(reversed(disk.cuts.values())):  # Backwards, since the reply can only be taken away.
        with site.bench.imap(GATEWAY) as client:
            if not cut.world.replied and client.select_folder("INBOX")[b"EXISTS"]:
                client.delete_messages(client.search())
                client.expunge()
        yield from (f"{cut.where}: {fault}" for fault in faults_after(site, run, index, cut, monkeypatch, number))


def test_no_power_cut_runs_anything_twice_loses_a_reply_or_breaks_the_chain(site, monkeypatch):
    assert list(faults(site, monkeypatch)) == []


@pytest.mark.parametrize(
    ("sync", "fault"),
    [
        ("build: plan.json", "plan.json was altered"),
        ("Store.publish: folder", "an acknowledged run was lost"),
        ("RunFolder._commit: events.jsonl", "does not end at head"),
    ],
)
def test_a_needed_sync_cannot_be_taken_out_unnoticed(site, monkeypatch, sync, fault):
    assert any(fault in found for found in faults(site, monkeypatch, sync))
