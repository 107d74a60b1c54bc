"""Starting a site again on what a power cut left."""

import shutil
import sys
import threading

import pytest
from imapclient import DRAFT

from gateway.audit.verify.record import Collection
from gateway.mail.ports import RECORD_FOLDER
from gateway.store.index.runs_table import Mark
from tests.bench import GATEWAY, needs_dovecot

MARKS = [needs_dovecot, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"), pytest.mark.timeout(900)]


def never_synced(site):
    """The index, and the record's copy in the home folder: each path with its bytes."""
    paths = [*(site.runs / ".cache").iterdir(), site.app.store.record.copy]
    return tuple((path, path.read_bytes()) for path in paths if not path.name.endswith("-shm"))


def one_at_a_time(patch):
    """The disk is photographed between steps, so an action's thread must not be writing meanwhile."""

    def start_and_join(thread, start=threading.Thread.start):
        start(thread)
        if thread.name.startswith("run-"):
            thread.join()

    patch.setattr(threading.Thread, "start", start_and_join)


def lay_out(site, cut, effects):
    site.restart()
    shutil.rmtree(site.runs)
    (site.runs / ".cache").mkdir(parents=True)
    cut.lay_out(site.runs)
    for path, content in cut.world.unsynced:
        path.write_bytes(content)
    (site.folder / "effects.log").write_text("".join(f"{run}\n" for run in effects))
    with site.bench.imap(GATEWAY) as client:
        if client.folder_exists(RECORD_FOLDER):  # The disk alone must prevent a second run.
            client.delete_folder(RECORD_FOLDER)


def show_replies(site, *, shown):
    """Hide the mailbox's replies from a cut that came before they could be written. A draft is never read."""
    with site.bench.imap(GATEWAY) as client:
        client.select_folder("INBOX")
        (client.remove_flags if shown else client.add_flags)(client.search(), [DRAFT])


def flaws(site):
    if site.app.store.kept(Mark.RESTORE):
        yield "it was taken for a restore"
    for report in Collection(site.runs).reports():
        yield from report.problems + report.interrupted
