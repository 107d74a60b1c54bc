"""`gateway hook`, as `--install` writes it, under each real coding agent."""

import os
import sys

import pytest

from tests.doors.support import pending, started
from tests.site import eventually


def note(word):
    return f"echo {word} >> effects.log"


def install(site, agent, *options, edit=lambda text: text):
    done = site.cli("hook", "--install", agent.key, *options, env={"HOME": os.environ["HOME"]})
    assert done.returncode == 0, done.stderr
    agent.write(agent.settings, edit((agent.home / agent.settings).read_text()))
    agent.trust()


def answer(site, session, text):
    eventually(lambda: session.done() or site.indexed("state = 'pending'"), timeout=90)
    assert not session.done(), session.result()[-2000:]
    site.reply(run := pending(site), text)
    site.poll()
    return run


@pytest.mark.promise(1)
def test_only_the_approved_call_runs_and_ls_is_not_mailed(site, agent):
    install(site, agent, *(["--only", "echo"] if agent.key == "gemini" else []))
    session = started(agent.run, "ls", note("refused"), note("approved"))
    refused = answer(site, session, "Push to the staging branch instead")
    approved = answer(site, session, "approve")
    assert "Push to the staging branch instead" in session.result(100)
    assert (site.effects(), sorted(site.run_ids())) == (["approved"], sorted([refused, approved]))
    assert f"{agent.name}: " in site.mails(approved)[0]["Subject"]


def test_silence_does_not_let_the_call_through(site, agent):
    install(site, agent, "--timeout", "2s")
    assert ("Repeat exactly the same call" in agent.run(note("unanswered")), site.effects()) == (True, [])


def test_hook_whose_python_is_gone_does_not_let_the_call_through(site, agent):
    install(site, agent, edit=lambda text: text.replace(sys.executable, "/nowhere/python"))
    agent.run(note("unasked"))
    assert site.effects() == []
