"""`gateway run`: a command that starts only on a claim."""

import os
import pty
import shutil
import signal
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.doors.support import answer, invoke, pending
from tests.site import eventually, text_of


@pytest.fixture
def run(site, monkeypatch):
    """One try in this process, with no waiting."""
    monkeypatch.chdir(site.folder)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)}
    usual = ("--scope", "refund", "--key", "k", "--timeout", "0")
    yield lambda *command, options=(): invoke("run", *usual, *options, "--", *command)
    for pair in handlers.items():
        signal.signal(*pair)


@pytest.mark.promise(9)
def test_command_is_shown_gets_no_password_and_gives_its_exit_status(site, run):
    command = ["sh", "-c", 'echo "$1 [$GATEWAY_PASSWORD]" >> seen; exit 7', "-", "it's $HOME"]
    assert run(*command).exit_code == 125
    assert all(part in text_of(site.request(pending(site))) for part in ("exit 7", site.folder.name))
    approved = answer(site)
    assert (run(*command).exit_code, site.state(approved), run(*command).exit_code) == (7, "failed", 125)
    assert (site.folder / "seen").read_text() == "it's $HOME []\n"


@pytest.mark.slow
@pytest.mark.parametrize("is_waiting", [False, True])
def test_scheduled_job_whose_script_was_edited_is_no_dead_end_for_its_key(site, run, is_waiting):
    options = ["--not-before", (start := datetime.now(UTC) + timedelta(seconds=6)).isoformat()]
    run("./deploy.sh", options=options)
    if is_waiting:
        job = site.spawn("run", "--scope", "refund", "--key", "k", *options, "--", "./deploy.sh")
        job.stderr.readline()
    site.script("echo edited >> effects.log")
    answer(site)
    eventually(lambda: job.poll() if is_waiting else datetime.now(UTC) > start, 60)
    assert "is pending" in run("./deploy.sh", options=options).output
    answer(site)
    assert [run("./deploy.sh", options=options).exit_code for _ in range(2)] == [0, 0]
    assert (site.effects(), len(site.run_ids())) == (["edited"], 2)


@pytest.mark.promise(5)
@pytest.mark.slow
def test_retry_is_told_that_the_job_has_run_when_its_script_or_its_folder_is_gone(site, run):
    site.script("rm deploy.sh")
    run("./deploy.sh")
    done = answer(site)
    assert [run("./deploy.sh").exit_code for _ in range(2)] == [0, 0]
    shutil.rmtree(site.runs / done)
    assert f"run {done}, which was done" in run("./deploy.sh").output


def test_refused_or_missing_command_does_not_run(site, run):
    assert ("no program" in run("echo hello | wc").output, site.run_ids()) == (True, [])
    run("touch", "seen")
    answer(site, "No, that was paid")
    refused = run("touch", "seen")
    assert (refused.exit_code, "that was paid" in refused.output, (site.folder / "seen").exists()) == (125, True, False)


@pytest.mark.promise(1)
def test_script_that_was_edited_during_the_wait_does_not_run(site):
    process = site.spawn("run", "--scope", "refund", "--", "./deploy.sh")
    run = pending(site)
    site.script("echo other >> effects.log")
    answer(site)
    assert (process.wait(30), site.state(run), site.effects()) == (125, "tampered", [])


@pytest.mark.slow
def test_job_whose_preview_changed_waits_for_the_new_yes(site):
    (site.folder / "world").write_text("one")
    process = site.spawn("run", "--scope", "refund", "--preview", "cat world", "--", "./deploy.sh")
    run = pending(site)
    (site.folder / "world").write_text("two")
    answer(site)
    again = answer(site)
    assert (process.wait(30), site.state(run), site.effects()) == (0, "tampered", [again])


@pytest.mark.slow
def test_cancelled_job_ends_its_command_and_is_unknown(site):
    process = site.spawn("run", "--scope", "refund", "--", "sh", "-c", "sleep 0.2; touch began; exec sleep 60")
    run = answer(site)
    eventually((site.folder / "began").exists)
    process.terminate()
    assert (process.wait(30), site.state(run)) == (143, "unknown")


COUNT_INTERRUPTS = """
import os, signal, sys, time
heard, bell = os.pipe()
os.set_blocking(bell, False)
signal.set_wakeup_fd(bell)
signal.signal(signal.SIGINT, lambda *_: None)
os.write(int(sys.argv[1]), b"began")
first = os.read(heard, 1)
os.kill(os.getppid(), signal.SIGCONT)
time.sleep(0.3)
os.write(bell, b".")
sys.exit(len(first + os.read(heard, 9)) - 1)
"""


def test_one_ctrl_c_is_one_interrupt_and_the_shells_descriptors_are_passed_on(site):
    (keyboard, terminal), (began, descriptor) = pty.openpty(), os.pipe()
    process = site.spawn(
        *("run", "--scope", "refund", "--", sys.executable, "-c", COUNT_INTERRUPTS, descriptor),
        pass_fds=[descriptor],
        preexec_fn=lambda: os.login_tty(terminal),
    )
    os.close(descriptor)
    run = answer(site)
    assert os.read(began, 5) == b"began"
    time.sleep(0.1)
    process.send_signal(signal.SIGSTOP)  # Or the two interrupts might arrive as one.
    os.write(keyboard, b"\x03")
    assert (process.wait(30), site.state(run)) == (1, "unknown")
    for each in (keyboard, terminal, began):
        os.close(each)
