"""A kill, or a full disk, at every step in turn. After a restart: no effect twice, no reply lost, no run stuck."""

import itertools
import json
import subprocess
import sys

import pytest

from gateway.audit.verify import verify_run
from tests.faults.saboteur import BROKEN, UNBROKEN
from tests.site import GABRIEL, SOFI, eventually

pytestmark = [pytest.mark.promise(5, 7), pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def sabotage(site):
    """`sabotage(fault, step, proposal)` breaks one propose or poll, and says whether it got that far."""
    site.configure(max_requests_per_hour=1000)
    command = [sys.executable, "-m", "tests.faults.saboteur", site.config_file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as saboteur:

        def order(fault, step, proposal=None):
            fields = {"config": str(site.config_file), "fault": fault, "step": step, "proposal": proposal}
            print(json.dumps(fields), file=saboteur.stdin, flush=True)
            code = int(saboteur.stdout.readline())
            assert code in (BROKEN, UNBROKEN)
            return code == BROKEN

        assert saboteur.stdout.readline() == "ready\n"
        yield order


def restart_until_ended(site, run):
    site.restart()
    eventually(lambda: site.poll() or not site.run(run).is_open)  # An orphaned script may need a moment.


def assert_sound(site, run):
    assert verify_run(site.runs / run).problems == []
    sent = site.mails(run)  # A notice may be sent twice, but then as the same mail.
    assert len({mail["Message-ID"] for mail in sent}) == 2


@pytest.mark.parametrize("fault", ["kill", "full"])
def test_broken_proposal_leaves_a_whole_run_or_none(site, sabotage, fault):
    for step in itertools.count():
        site.restart()  # Dovecot would go on listing the folders that the reset removes.
        site.bench.reset()
        proposal = {"decision_scope": "deploy", "summary": "Deploy", "payload": {"step": step}, "key": str(step)}
        if not sabotage(fault, step, proposal):
            break
        site.poll()
        assert len(site.run_ids()) == step + bool(site.bench.messages(GABRIEL)), "each run was mailed, and no other"
        run = site.propose(files={"post.md": b"Hello"}, **proposal)
        assert len(site.run_ids()) == step + 1
        assert site.approve(run) == "done"
        assert_sound(site, run)
    assert step >= 12
    assert len(site.effects()) == len(set(site.effects())) == step


@pytest.mark.parametrize("fault", ["kill", "full"])
def test_broken_poll_loses_no_reply_and_runs_nothing_twice(site, sabotage, fault):
    endings = set()
    for step in itertools.count():
        site.bench.reset()
        run = site.propose(payload={"step": step})
        site.reply(run)
        broken = sabotage(fault, step)
        restart_until_ended(site, run)
        endings.add((site.state(run), site.effects().count(run)))
        assert len(site.run(run).replies) == 1
        assert_sound(site, run)
        if not broken:
            break
    assert step >= 20
    assert endings <= {("done", 1), ("unknown", 0), ("unknown", 1)}
    assert fault != "kill" or len(endings) == 3


def test_disk_that_stays_full_does_not_flood_the_approver(site, sabotage):
    site.bench.faults.tempfail_before_data = 1
    run = site.propose()
    sabotage("stays full", 0)
    site.poll()
    assert len(site.mails(run)) == 1


def test_mail_that_went_out_as_the_disk_filled_is_done(site, sabotage):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    run = site.propose(decision_scope="mail", payload={"to": [SOFI], "subject": "Hi", "text": "Hello."})
    site.reply(run)
    assert sabotage("full at", '"delivered"')
    assert (site.state(run), len(site.bench.messages(SOFI))) == ("done", 1)


def test_kill_between_a_yes_and_its_retraction_runs_nothing(site, sabotage):
    for step in itertools.count():
        site.bench.reset()
        run = site.propose(payload={"step": step})
        site.reply(run)
        site.reply(run, "no")
        broken = sabotage("kill", step)
        restart_until_ended(site, run)
        assert (site.state(run), site.effects()) == ("rejected", [])
        if not broken:
            break


def test_kill_while_revising_never_leaves_both_versions_open(site, sabotage):
    for step in itertools.count():
        old = site.propose(payload={"step": step})
        revision = {"decision_scope": "deploy", "summary": "Again", "payload": {"step": step}, "revises": old}
        before = set(site.run_ids())
        broken = sabotage("kill", step, revision)
        was_asked = any(site.run(run).notices for run in set(site.run_ids()) - before)
        assert set(site.run_ids()) == before or site.state(old) == "superseded" or not was_asked
        new = site.propose(files={"post.md": b"Hello"}, **revision)
        assert (set(site.run_ids()) - before, site.run(old).successor) == ({new}, new)
        if not broken:
            break
