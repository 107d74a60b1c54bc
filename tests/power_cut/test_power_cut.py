"""A power cut at any point of a proposal, an approval and a start."""

import smtplib
import subprocess
from contextlib import closing
from typing import NamedTuple

import pytest

from tests.power_cut.disk import Disk
from tests.power_cut.restart import MARKS, flaws, lay_out, never_synced, one_at_a_time, show_replies

pytestmark = [pytest.mark.promise(5, 7), *MARKS]


class World(NamedTuple):
    """What a power cut does not take back, or may not."""

    acknowledged: bool  # The proposer has the run's id, or the approver has the request.
    replied: bool
    effects: int
    unsynced: tuple = ()


def live_through(site, monkeypatch, *, newest):
    """Propose, approve and run. What is never synced is kept as at the start or, with `newest`, as at each moment."""
    site.propose(summary="An earlier run")
    site.poll()
    site.restart()
    world = World(False, False, 0, never_synced(site))

    def observe():
        return world._replace(unsynced=never_synced(site)) if newest else world

    with monkeypatch.context() as patch, closing(Disk(site.runs, patch, observe)) as disk:

        def before(owner, name, **change):
            real = getattr(owner, name)

            def mark_and_call(*arguments, **options):
                nonlocal world
                world = world._replace(**change)
                disk.mark(f"at {name}")
                return real(*arguments, **options)

            patch.setattr(owner, name, mark_and_call)

        before(smtplib.SMTP, "mail", acknowledged=True)
        before(subprocess, "Popen", effects=1)
        one_at_a_time(patch)
        run = site.propose(files={"post.md": b"Hello"})
        disk.mark("after propose")
        site.reply(run)
        world = world._replace(replied=True)
        site.poll()
        disk.mark("after poll")
    assert site.effects() == [run]
    return run, disk


def put_back(site, run, cut):
    lay_out(site, cut, [run] * cut.world.effects)
    show_replies(site, shown=cut.world.replied)


def faults_after(site, run, cut):
    put_back(site, run, cut)
    site.poll()
    exists = run in site.run_ids()
    if site.effects().count(run) > 1:
        yield "it ran twice"
    if cut.world.acknowledged and not exists:
        yield "an acknowledged run was lost"
    yield from flaws(site)
    if exists and cut.world.replied and run not in site.indexed("state IN ('done', 'unknown')"):
        yield "the reply was lost"


def faults(site, run, cuts):
    return (f"{cut.where}: {fault}" for cut in cuts for fault in faults_after(site, run, cut))


def sample(cuts, every):
    """Each disk at the moment that the action starts, and every nth of the others."""
    return [cut for number, cut in enumerate(cuts) if cut.where == "at Popen" or number % every == 0]


@pytest.mark.parametrize(
    ("newest", "every"),
    [
        pytest.param(False, 20, id="a sample"),
        pytest.param(False, 1, id="oldest index", marks=pytest.mark.slow),
        pytest.param(True, 1, id="newest index", marks=pytest.mark.slow),
    ],
)
def test_no_power_cut_runs_anything_twice_loses_a_reply_or_breaks_the_chain(site, monkeypatch, newest, every):
    run, disk = live_through(site, monkeypatch, newest=newest)
    print(f"\n{len(disk.syncs)} syncs, {len(disk.cuts())} disk states")
    assert list(faults(site, run, sample(disk.cuts(), every))) == []


@pytest.mark.slow
def test_no_sync_is_needless_or_can_be_taken_out_unnoticed(site, monkeypatch):
    run, disk = live_through(site, monkeypatch, newest=True)
    sound, found = set(disk.cuts()), {}
    for sync in dict.fromkeys(disk.syncs):
        found[sync] = next(faults(site, run, (cut for cut in disk.cuts(without=sync) if cut not in sound)), None)
        print(f"Without {sync} ({disk.syncs.count(sync)}x), a cut at {found[sync]}")
    assert found
    assert [sync for sync, fault in found.items() if not fault] == []
