"""Unlucky machines and heavy input."""

import os
import resource
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from gateway.channels.mail import parked
from gateway.core import limits
from gateway.core.errors import ConfigError
from gateway.flow import execute
from gateway.mail.ports import Incoming
from tests.bench import GATEWAY, compose
from tests.site import RECORD_EFFECT, eventually


def test_program_that_a_script_leaves_running_is_not_frozen_by_its_own_output(site):
    site.script("(while [ ! -e go ]; do sleep 0.02; done; head -c 1000000 /dev/zero; touch served) &")
    assert site.approve(site.propose()) == "done"
    (site.folder / "go").touch()
    eventually((site.folder / "served").exists)


@pytest.mark.parametrize("line", ['API_KEY="abc123', "API_KEY: abc123", "set API_KEY=abc123", "abc123"])
def test_bad_line_of_an_env_file_is_named_before_anyone_is_asked_and_not_quoted(site, line):
    (site.folder / "app.env").write_text(f"# For the shop\nREGION=eu\n\n{line}\n")
    site.scope(env_file="app.env")
    with pytest.raises(ConfigError, match="line 4 of") as error:
        site.propose()
    assert "abc123" not in str(error.value)


@pytest.mark.slow
def test_run_that_finds_no_descriptor_waits_for_its_turn(site):
    site.reply(run := site.propose())
    claim, limit = site.claim(run), resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free, limit[1]))
    try:
        outcome = execute.act(site.app, claim)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limit)
    with claim.worker:
        assert execute.record(site.app, run, claim.ticket, outcome).state == "approved"
    site.poll()
    assert site.effects() == [run]


@pytest.mark.promise(7)
@pytest.mark.slow
def test_closed_terminal_lets_the_action_finish_and_keeps_its_outcome(site):
    site.script(f"{RECORD_EFFECT}\nwhile [ ! -e go ]; do sleep 0.02; done")
    site.reply(run := site.propose())
    service = site.spawn("serve", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    eventually(site.effects)
    service.send_signal(signal.SIGHUP)
    (site.folder / "go").touch()
    assert (service.wait(30), site.state(run)) == (0, "done")


@pytest.mark.promise(10)
def test_flood_cannot_fill_the_disk_for_a_damaged_run_nor_push_out_a_stop(site, monkeypatch):
    monkeypatch.setattr(limits, "REFUSED_REPLIES_PER_RUN", 2)
    run = site.propose()
    log = site.runs / run / "events.jsonl"
    sound = log.read_bytes()
    log.write_bytes(sound.replace(b"frozen", b"frozeN", 1))
    for number in range(4):
        site.bench.send(compose("robot@outside.example", GATEWAY, site.request(run)["Subject"], str(number)), None)
    site.reply(run, "no")
    site.poll()
    assert len(parked.parked(site.app.store)) == 3
    log.write_bytes(sound)
    site.poll()
    assert site.state(run) == "rejected"


def test_run_whose_approvers_mail_overflowed_never_starts(site, monkeypatch):
    monkeypatch.setattr(limits, "REFUSED_REPLIES_PER_RUN", 0)
    run = site.propose()
    assert not parked.park(site.app.store, run, Incoming(b"stop", datetime.now(UTC)))
    assert (site.approve(run), site.effects()) == ("approved", [])


@pytest.mark.promise(7)
@pytest.mark.parametrize(("moment", "states"), [("before", ["pending"]), ("after", ["superseded", "pending"])])
@pytest.mark.slow
def test_kill_as_a_revision_appears_leaves_one_run_open(site, moment, states):
    run = site.propose()
    program = f"""
import gateway, os
rename = os.rename
def rename_and_die(old, new):
    if "{moment}" == "after":
        rename(old, new)
    os._exit(9)
os.rename = rename_and_die
gateway.propose("deploy", "Deploy it again", {{"version": "2"}}, revises="{run}")
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=site.folder).returncode == 9
    site.poll()
    assert [site.state(one) for one in site.indexed("1")] == states


@pytest.mark.slow
def test_huge_file_is_refused_by_read_reply_in_a_line(site):
    with (site.folder / "huge.eml").open("wb") as file:
        file.truncate(50 * 1024**3)
    done = site.cli("read-reply", "huge.eml", "--request", "huge.eml")
    assert (done.returncode, done.stderr.count("\n"), "larger than 40 MB" in done.stderr) == (1, 1, True)
