"""A restore never runs anything twice, and nothing else is taken for one."""

import base64
import errno
import os
import shutil
import textwrap

import pytest

from gateway.core.errors import WrongState
from gateway.flow import execute, manage
from gateway.flow.inbox import open_inbox
from gateway.flow.propose import renew
from gateway.mail.ports import RECORD_FOLDER
from gateway.store import pause
from gateway.store.api_keys import Keys
from tests.bench import GATEWAY, compose
from tests.record.moves import back_up, verify_all
from tests.send_email.office import Office
from tests.site import ANA, GABRIEL, MALLORY, text_of
from tests.stops.moves import last_told, say

pytestmark = pytest.mark.promise(5)


@pytest.fixture
def new_home(tmp_path_factory, monkeypatch):
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(params=["same machine", "new machine"])
def back_up_all(request, site, new_home):
    """Each witness alone: on the same machine the mailbox has lost its notes, and a new one has no copy."""

    def make():
        restore = back_up(site)

        def restore_with_one_witness():
            restore()
            if request.param == "new machine":
                new_home()
            else:
                with site.bench.imap(GATEWAY) as client:
                    client.delete_folder(RECORD_FOLDER)

        return restore_with_one_witness

    return make


def test_restored_run_that_has_run_since_does_not_run_again_and_people_are_told_so(site, back_up_all):
    run = site.propose()
    restore = back_up_all()
    site.approve(run)
    restore()
    site.poll()
    assert (site.effects(), site.state(run)) == ([run], "done")
    assert any("had already run before that" in text_of(mail) for mail in site.mails(run))
    assert not any("changed nothing" in text_of(mail) for mail in site.mails(run))
    assert "rolled back" in verify_all(site)[1]
    assert site.approve(site.propose(payload={"n": 2})) == "done"


@pytest.mark.slow
def test_restored_open_run_starts_on_no_old_yes(site, back_up_all):
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    waiting, other = site.propose(), site.propose(payload={"n": 2})
    site.approve(waiting)
    restore = back_up_all()
    say(site, other, "no")
    restore()
    site.reply(waiting, "approve", ANA)
    site.poll()
    assert (site.state(waiting), site.effects()) == ("cancelled", [])
    assert "may be missing" in "".join(map(text_of, site.mails(waiting)))


@pytest.mark.promise(6)
@pytest.mark.slow
def test_restore_forgets_neither_a_sent_mail_nor_a_key_nor_a_revocation(site, back_up_all):
    office = Office(site)
    _, secret = Keys(site.app.store).add("bot", ["deploy"])
    restore = back_up_all()
    office.send()
    site.approve(site.propose(key="refund-77"))
    Keys(site.app.store).revoke("bot")
    site.poll()
    restore()
    site.poll()
    assert Keys(site.app.store).find(secret) is None
    with pytest.raises(WrongState, match="was done"):
        site.propose(key="refund-77")
    office.send()
    assert len(office.inbox()) == 1


def test_cancel_after_a_restore_does_not_say_that_nothing_ran(site, back_up_all):
    run = site.propose()
    restore = back_up_all()
    site.approve(run)
    restore()
    manage.cancel(site.app, run, "operator")
    site.poll()
    assert not any("othing ran" in text_of(mail) for mail in site.mails(run))
    assert any("come to light" in text_of(mail) for mail in site.mails(run))
    with pytest.raises(WrongState, match="reported done"):
        renew(site.app, run, "operator")


@pytest.mark.promise(11)
def test_claim_that_the_record_did_not_get_is_not_acted_on(site):
    site.scope(hold="1ms")
    run = site.propose()
    assert site.approve(run) == "approved"
    restore = back_up(site, run)
    with open_inbox(site.app) as inbox:
        claim = execute.claim(inbox, run)
    with claim.worker:
        restore()
        assert execute.act(site.app, claim).state == "approved"
    site.poll()
    assert site.effects() == [run]


def test_caller_whose_claim_a_full_disk_keeps_from_the_record_can_claim_later(site, monkeypatch):
    site.scope(executor="caller", command=None)
    site.approve(run := site.propose())
    write, record = os.write, site.app.store.record.path.stat()

    def fail_on_the_record(descriptor, data):
        if os.path.samestat(os.fstat(descriptor), record):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "write", fail_on_the_record)
        execute.claim_as_caller(site.app, run, leased=False)
    assert hasattr(execute.claim_as_caller(site.app, run, leased=True), "ticket")


def test_claim_whose_sync_failed_is_not_taken_for_recorded(site, monkeypatch):
    site.scope(hold="1ms")
    site.approve(run := site.propose())
    with open_inbox(site.app) as inbox:
        claim = execute.claim(inbox, run)
    with claim.worker, monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: os.close(-1))
        assert [execute.act(site.app, claim).state for _ in range(2)] == ["approved", "approved"]
    assert site.effects() == []


def test_one_folder_put_back_from_before_its_claim_is_not_claimed_again(site):
    site.scope(executor="caller", command=None)
    run = site.propose()
    site.approve(run)
    restore = back_up(site, run)
    execute.claim_as_caller(site.app, run, leased=True)
    restore()
    assert not hasattr(site.claim(run), "ticket")
    site.poll()
    assert (site.state(run), "may have taken effect" in last_told(site, run)) == ("unknown", True)


def test_index_lost_just_before_a_claim_does_not_hide_that_the_folder_was_put_back(site, monkeypatch):
    monkeypatch.setattr("gateway.flow.inbox.FRESH_FOR", 60)
    site.scope(executor="caller", command=None)
    site.approve(run := site.propose())
    restore = back_up(site, run)
    execute.claim_as_caller(site.app, run, leased=True)
    restore()
    with open_inbox(site.app) as inbox:
        inbox.read(thorough=True)
        shutil.rmtree(site.runs / ".cache")
        assert not hasattr(execute.claim(inbox, run), "ticket")


def test_one_folder_put_back_from_before_a_wait_does_not_start(site):
    site.scope(executor="caller", command=None)
    run = site.propose()
    site.approve(run)
    restore = back_up(site, run)
    say(site, run, "Wait!")
    restore()
    assert not hasattr(site.claim(run), "ticket")


def test_wait_that_only_a_caller_has_read_is_in_the_record_too(site):
    site.scope(executor="caller", command=None)
    run = site.propose()
    site.approve(run)
    restore = back_up(site, run)
    site.reply(run, "Wait!")
    assert not hasattr(execute.claim_as_caller(site.app, run, leased=True), "ticket")
    restore()
    assert not hasattr(execute.claim_as_caller(site.app, run, leased=True), "ticket")


def test_restart_fresh_home_and_moved_folder_are_no_restore(site, new_home):
    site.approve(site.propose())
    run = site.propose(payload={"n": 2})
    site.restart()
    new_home()
    site.runs = site.runs.rename(site.folder / "moved")
    site.configure(runs="moved")
    site.app.store.write_note("cursor", {})
    assert site.approve(run) == "done"
    assert verify_all(site, "--strict")[0] == 0


def test_stranger_cannot_feign_a_restore(site):
    site.approve(done := site.propose())
    run = site.propose(payload={"n": 2})
    step = site.app.store.steps_of(done)[-1]
    line = step.line.replace(done.encode(), run.encode())
    line = line.replace(step.plan_hash.encode(), site.plan(run)["plan_hash"].encode())
    forged = compose(MALLORY, GATEWAY, "Record", "")
    forged["X-Approval-Record"] = " ".join(textwrap.wrap(base64.b64encode(bytes(32) + line).decode(), 70))
    site.bench.send(forged, MALLORY)
    assert site.approve(run) == "done"


def test_backup_without_the_record_or_its_key_runs_nothing_twice(site):
    run = site.propose()
    restore = back_up(site)
    site.approve(run)
    restore()
    shutil.rmtree(site.runs / ".state")  # As after `cp -r backup/* runs`, or a backup from before an upgrade.
    site.poll()
    assert (site.effects(), site.state(run)) == ([run], "done")


def test_state_folder_that_is_lost_alone_is_no_restore(site):
    site.approve(site.propose())
    run = site.propose(payload={"n": 2})
    site.restart()
    shutil.rmtree(site.runs / ".state")
    assert site.approve(run) == "done"


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.slow
def test_restore_neither_lifts_a_pause_nor_revives_one(site, back_up_all, resumed):
    site.poll()
    restore = back_up_all()
    pause.pause(site.app.store, "ana", "The provider is down")
    site.poll()
    if resumed:
        pause.resume(site.app.store, "ana", "")
        site.poll()
    restore()
    site.poll()
    assert site.approve(site.propose()) == ("done" if resumed else "approved")
