"""A write that is torn exactly at the end of a line leaves a log that looks whole."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from gateway.audit.verify import verify_run
from gateway.core.approval import Outcome
from gateway.core.states import State
from gateway.flow import execute, restore
from gateway.flow.inbox import open_inbox
from gateway.store.folder import RunFolder
from tests.record.moves import back_up

pytestmark = pytest.mark.promise(7)


class PowerCut(BaseException):
    pass


@contextmanager
def torn_after(site, run, event):
    """The power goes while a change is written, and the log ends with that change's line of this type."""
    log, sync = site.runs / run / "events.jsonl", os.fsync
    size = log.stat().st_size

    def tear(descriptor):
        if (found := (lines := log.read_bytes()).find(f'"type": "{event}"'.encode(), size)) > 0:
            log.write_bytes(lines[: lines.index(b"\n", found) + 1])
            raise PowerCut
        sync(descriptor)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(os, "fsync", tear)
        yield
    site.restart()


def read_mail(site):
    with open_inbox(site.app) as inbox:
        inbox.read()


@pytest.mark.parametrize(
    ("words", "last_line", "ending"),
    [
        ("approve", "stored", "done"),
        ("approve", "reply_accepted", "done"),
        ("no", "reply_accepted", "rejected"),
        ("no", "rejected", "rejected"),
    ],
)
def test_half_stored_reply_is_not_lost(site, words, last_line, ending):
    run = site.propose()
    site.reply(run, words)
    with torn_after(site, run, last_line):
        read_mail(site)
    site.poll()
    assert (site.state(run), verify_run(site.runs / run).problems) == (ending, [])
    assert site.result(run)["status"] == ending


def test_claim_is_not_handed_back_without_the_stop_that_came_meanwhile(site):
    run = site.propose()
    site.reply(run)
    with (claim := site.claim(run)).worker:
        site.reply(run, "Stop!")
        read_mail(site)
        with torn_after(site, run, "released"):
            execute.record(site.app, run, claim.ticket, Outcome(State.APPROVED))
    site.poll()
    assert (site.state(run), site.effects()) == ("unknown", [])


@pytest.mark.promise(5)
def test_half_mended_folder_from_a_backup_does_not_run_again(site):
    run = site.propose()
    site.reply(run)
    read_mail(site)
    put_back = back_up(site, run)
    site.poll()
    put_back()
    with torn_after(site, run, "rolled_back"):
        restore.mend(site.app, run)
    site.poll()
    assert (site.state(run), site.effects()) == ("done", [run])


def test_torn_change_of_the_first_release_is_undone_back_to_its_claim(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures" / "format-1"
    run = json.loads((stored / "recorded.json").read_text())["done"]["run_id"]
    folder = RunFolder(shutil.copytree(stored / "runs" / run, tmp_path / run))
    log, ending = (whole := folder.read()).events, whole.ending
    (folder.path / "events.jsonl").write_bytes(b"".join(event.line + b"\n" for event in log[: ending.seq]) + b'{"se')
    (folder.path / "head").write_text(log[whole.last["claimed"].seq - 2].hash)
    assert folder.read().state == "running"
