"""`hook --only` and `hook --install`. tests/coding_agents has them under the real programs."""

import json
import time

import pytest

from gateway import ConfigError
from gateway.doors.hook_events import HookEvent
from gateway.doors.hook_filter import Only
from tests.doors.support import invoke, tool_call

ASKED = [
    *("git push", "git -C site push origin", "cd site&&git push", "ls\ngit push", "A=1 sudo /usr/bin/git push"),
    *("git 'pu'sh", "git pu\\sh", "git pu\\\nsh", "git pu?h", "git {push,}", "(git push)", "ssh host 'git push'"),
    *("git $VERB", "echo `x`", "sh -c x", "cat x | bash", "eval x", ". ./x", "xargs git", "echo 'open", ["git", "x"]),
    *("git pus[h];ls", "git pus[^x]", "git pus[[:alpha:]]", "ssh host 'git p\"\"ush'", "ls # '\ngit p\\ush # '"),
]
PASSED = ["ls", "ls *.py src/*", "git status && git log | head", "echo push 2>&1", "find . -name x", "git add ."]


@pytest.mark.parametrize("command", ASKED + PASSED, ids=str)
def test_only_misses_no_spelling_of_a_command_and_spares_the_rest(command):
    assert Only(["rm", "git push"]).matches(HookEvent.parse(tool_call(command).encode())) == (command in ASKED)


@pytest.mark.parametrize("piece", ["[", "\n"])
def test_long_command_does_not_keep_the_filter_busy_until_the_hook_times_out(piece):
    event, began = HookEvent.parse(tool_call(f"git push {piece * 60_000}").encode()), time.process_time()
    assert Only(["rm", "git push"]).matches(event)
    assert time.process_time() - began < 2


def test_only_takes_a_tools_name():
    calls = (tool_call(tool_name=name, tool_input={}) for name in ("mcp__db__drop", "Write", "Edit"))
    assert [Only(["mcp__db__*", "Write"]).matches(HookEvent.parse(call.encode())) for call in calls] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("pattern", ["", "git (push|tag)", "Bash(git push:*)", "mcp__.*", "^rm", "rm,mv"])
def test_pattern_in_another_syntax_does_not_silently_match_nothing(pattern):
    with pytest.raises(ConfigError, match="plain words"):
        Only([pattern])


@pytest.fixture
def settings(site, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("GATEWAY_CONFIG", str(site.config_file))
    return tmp_path / "settings.json"


def test_install_keeps_what_is_there_and_replaces_only_itself(site, settings, tmp_path):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "notify-send año"}]}
    before = {"model": "opus", "hooks": {"PermissionRequest": [theirs], "Stop": [theirs]}}
    (linked := tmp_path / "dotfile").write_text(json.dumps(before))
    linked.chmod(0o600)
    settings.symlink_to(linked)
    for pattern in ("rm", "git push"):
        assert "Start Claude Code anew" in invoke("hook", "--install", "claude", "--only", pattern).output
    after = json.loads(linked.read_text())
    ours = after["hooks"]["PermissionRequest"].pop()["hooks"][0]
    assert (after, settings.is_symlink(), linked.stat().st_mode & 0o777) == (before, True, 0o600)
    assert ("'--only=git push'" in ours["command"], ours["timeout"]) == (True, 600)


@pytest.mark.parametrize("text", ["// mine\n{}", "[]", '{"hooks": []}', '{"hooks": {"PermissionRequest": {"a": 1}}}'])
def test_settings_that_cannot_be_rewritten_whole_are_left_alone(settings, text):
    settings.write_text(text)
    assert "by hand" in str(invoke("hook", "--install", "claude").exception)
    assert settings.read_text() == text


@pytest.mark.parametrize("wrong", [("--scope", "deploy"), ("--only", "a|b"), ("--timeout", "soon"), ("--defer",)])
def test_hook_that_would_deny_everything_is_not_installed(settings, wrong):
    assert (invoke("hook", "--install", "claude", *wrong).exit_code, settings.exists()) == (1, False)
