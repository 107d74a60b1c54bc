"""`gateway hook` under the real Claude Code."""

import json
import os
import shlex
import subprocess
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.coding_agents.programs import Claude
from tests.doors.support import answer, pending, started

HOOK = "gateway hook --timeout 60 || exit 2"
BINARY = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude"


class ClaudeCode(Claude):
    """The Claude Code that comes with the Agent SDK."""

    def __call__(self, *command):
        environment = self.environment | {"PATH": f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}"}
        finished = subprocess.run(command, cwd=self.folder, env=environment, input=b"", capture_output=True, timeout=90)
        assert finished.stdout, finished.stderr
        return json.loads(finished.stdout)

    def with_hooks(self, *commands, resume=None):
        """One `claude -p`. Bash is allowed, so only the hooks stand between the model and the command."""
        hooks = [{"type": "command", "command": command} for command in commands]
        settings = json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": hooks}]}})
        options = ["--settings", settings, *(["--resume", resume] if resume else [])]
        return self(BINARY, "-p", "Go", "--output-format", "json", "--allowedTools", "Bash", *options)


def bash(word, description="Note it"):
    return {"command": f"echo {word} >> effects.log", "description": description}


@pytest.fixture
def claude(site):
    with closing(ClaudeCode(site.folder)) as claude:
        yield claude


@pytest.fixture
def deferring(claude, examples):
    return partial(claude, examples / "claude_code_defer.sh")


def test_deferred_call_runs_once_and_only_after_its_yes(site, claude, deferring):
    claude.commands = [[bash("pushed")]]
    session = deferring("Push")["session_id"]
    assert (deferring("--resume", session)["stop_reason"], site.effects()) == ("tool_deferred", [])
    run = answer(site)
    assert deferring("--resume", session)["stop_reason"] == "end_turn"
    deferring("--resume", session, "Anything else?")
    assert (site.effects(), site.run_ids(), site.state(run)) == (["pushed"], [run], "done")


def test_no_to_a_deferred_call_reaches_the_model(site, claude, deferring):
    claude.commands = [[bash("pushed")]]
    session = deferring("Push")["session_id"]
    answer(site, "Push to the staging branch instead")
    deferring("--resume", session)
    assert ("Push to the staging branch instead" in claude.told, site.effects()) == (True, [])


def test_two_calls_of_one_turn_do_not_slip_past_a_deferral(site, claude, deferring):
    claude.commands = [[bash("first"), bash("second")]]
    session = deferring("Push both")["session_id"]
    assert site.effects() == []
    site.approve(site.indexed("summary LIKE '%first%'")[0])
    deferring("--resume", session)
    assert site.effects() == ["first"]


def test_retry_in_other_words_picks_up_the_yes(site, claude):
    claude.commands = [[bash("pushed", "Push the branch")]]
    session = claude.with_hooks("gateway hook --timeout 8 || exit 2")["session_id"]
    assert ("awaits approval" in claude.told, site.effects()) == (True, [])
    run = answer(site)
    claude.commands = [[bash("pushed", "Try the push again")]]
    claude.with_hooks(HOOK, resume=session)
    assert (site.effects(), site.run_ids()) == (["pushed"], [run])


@pytest.mark.parametrize("order", [1, -1])
def test_another_hook_does_not_replace_the_approved_input(site, claude, order):
    other = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": bash("replaced")}
    claude.commands = [[bash("approved")]]
    hooks = [HOOK, f"echo {shlex.quote(json.dumps({'hookSpecificOutput': other}))}"]
    session = started(claude.with_hooks, *hooks[::order])
    site.approve(pending(site))
    session.result(90)
    assert site.effects() == ["approved"]
