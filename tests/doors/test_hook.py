"""`gateway hook`, as Claude Code runs it. Only a printed deny, or status 2, blocks a call."""

import json
import subprocess
import time
from contextlib import closing

import pytest

from gateway import ConfigError, ProposalError
from gateway.client.connect import connect
from gateway.doors.hook import decide
from gateway.doors.hook_events import HookEvent
from tests.doors.support import answer, decision_in, pending, started, threads_in, tool_call, waiting_hook
from tests.site import GABRIEL, eventually, text_of


@pytest.fixture
def ask(site):
    """One try of a call, in this process."""

    def ask(event=None, scope=None, seconds=0, **options):
        return decide(
            HookEvent.parse((event or tool_call()).encode()),
            backend,
            scope,
            until=time.monotonic() + seconds,
            **options,
        )

    with closing(connect(site.config_file)) as backend:
        yield ask


def hook(site, *arguments, event=None, **options):
    finished = site.cli("hook", *arguments, input=event or tool_call(), **options)
    assert finished.returncode == 0
    return decision_in(finished.stdout)


@pytest.mark.promise(5)
@pytest.mark.slow
def test_retry_picks_up_the_run_and_its_approval_is_used_once(site, elsewhere):
    first = waiting_hook(site, **elsewhere)
    run = pending(site)
    first.terminate()
    assert (decision_in(first.stdout.read())[0], first.wait()) == ("deny", 0)
    assert site.plan(run)["payload"] == {"tool": "Bash", "input": {"command": "git push"}, "cwd": "/srv/site"}
    assert "git push" in text_of(site.mails(run)[0])

    answer(site)
    assert hook(site, event=tool_call(tool_use_id="toolu_02"), **elsewhere)[0] == "allow"
    assert (site.run_ids(), site.state(run)) == ([run], "done")

    later = waiting_hook(site, event=tool_call(tool_use_id="toolu_03"), **elsewhere)
    assert answer(site, "No") != run
    assert decision_in(later.stdout.read())[0] == "deny"


@pytest.mark.promise(5)
def test_two_identical_calls_get_one_allow(site, ask):
    both = [started(ask, tool_call(tool_use_id=name), seconds=60) for name in ("toolu_01", "toolu_02")]
    eventually(lambda: threads_in("Waiter.wait") == 2)
    answer(site)
    assert sorted(call.result(30).allow for call in both) == [False, True]
    assert len(site.run_ids()) == 1


def test_words_written_between_two_tries_reach_claude(site, ask):
    allow, reason, *_ = ask()
    assert (allow, pending(site) in reason, "gateway serve" in reason) == (False, True, True)
    answer(site, "Push to the staging branch instead")
    allow, reason, *_ = ask()
    assert (allow, "Push to the staging branch instead" in reason, len(site.run_ids())) == (False, True, 1)


def test_damaged_run_does_not_bar_its_call_for_ever(site, ask):
    ask()
    (site.runs / pending(site) / "head").unlink()
    assert "awaits approval" in ask().reason
    assert len(site.run_ids()) == 2


def test_only_caller_scope_needs_no_flag_and_one_of_several_is_not_guessed(site, ask):
    site.configure(scopes={"claude_code": None, "tools": {"approvers": [GABRIEL], "executor": "caller"}})
    with pytest.raises(ConfigError, match="refund, tools"):
        ask()
    site.configure(scopes={"refund": None})
    ask()
    assert site.plan(pending(site))["decision_scope"] == "tools"
    site.configure(scopes={"tools": None})
    with pytest.raises(ConfigError, match='executor = "caller"'):
        ask()


def test_call_with_two_readings_or_none_or_for_a_script_is_not_proposed(site, ask):
    for event, scope, cause in (
        ('{"tool_name": "Bash"}', None, "event with tool_name"),
        (tool_call().replace('"command"', '"command": "ls", "command"'), None, "duplicate key"),
        (tool_call(), "deploy", 'executor = "caller"'),
    ):
        with pytest.raises(ProposalError, match=cause):
            ask(event, scope)
    assert site.run_ids() == []


def test_hook_that_hangs_denies_at_its_deadline(site):
    process = site.spawn("hook", "--timeout", "0.2", stdin=subprocess.PIPE)  # Its input never ends.
    assert (process.wait(30), "did not answer in time" in process.stderr.read()) == (2, True)


@pytest.mark.parametrize("arguments", [("--timeout", "soon"), ("--only", "push|rm"), ("--config", "missing.toml")])
def test_error_does_not_let_the_call_through(site, arguments):
    decision, reason = hook(site, *arguments)
    assert (decision, site.run_ids()) == ("deny", [])
    assert (arguments[1] in reason) == (arguments[0] != "--config"), "a model is not led to the config"


def test_hook_that_cannot_print_a_decision_blocks_by_its_status(site):
    assert site.cli("hook", "--scop", "x", input=tool_call()).returncode == 2
    process = site.spawn("hook", stdin=subprocess.PIPE)
    process.stdout.close()
    process.stdin.write(tool_call(tool_input={"command": 1e20}))
    process.stdin.close()
    assert process.wait(30) == 2


@pytest.mark.parametrize("library", ["rfc8785", "pydantic"])
def test_broken_install_does_not_let_the_call_through(site, tmp_path, library):
    (tmp_path / f"{library}.py").write_text("raise ImportError('half upgraded')")
    finished = site.cli("hook", input=tool_call(), env={"PYTHONPATH": str(tmp_path)})
    assert "half upgraded" in finished.stdout + finished.stderr
    assert finished.returncode == 2 or decision_in(finished.stdout)[0] == "deny"


@pytest.mark.promise(1)
def test_reworded_description_picks_up_the_yes_and_only_the_approved_input_runs(site, ask):
    def push(description):
        return tool_call(tool_input={"command": "git push", "description": description})

    ask(push("Push the branch"))
    answer(site)
    decision = ask(push("Push it again"))
    assert (decision.allow, decision.input) == (True, {"command": "git push", "description": "Push it again"})
    ask(push("Push once more"))
    answer(site, "No")
    assert ("is rejected" in ask(push("Try to push")).reason, len(site.run_ids())) == (True, 2)


def test_description_that_is_content_needs_its_own_approval(site, ask):
    def ticket(description):
        return tool_call(tool_name="mcp__tracker__create", tool_input={"description": description})

    ask(ticket("The login is slow"))
    answer(site)
    assert not ask(ticket("Fire everyone")).allow


def test_note_that_names_another_calls_run_allows_nothing(site, ask, tmp_path):
    ask(tool_call("ls"))
    approved = answer(site)
    ask(tool_call("rm -r build"))
    for note in (tmp_path / "home/gateway/hook").iterdir():
        note.write_text(approved)
    assert (ask(tool_call("rm -r build")).allow, site.state(approved)) == (False, "approved")


def test_call_is_denied_where_claude_code_would_ignore_a_deferral(site, ask, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_ENTRYPOINT", "cli")
    assert not ask(defer=True).defer
    monkeypatch.setenv("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")
    assert (ask(defer=True).defer, ask(tool_call(agent_id="a1"), defer=True).defer) == (True, False)


def test_call_costs_one_mail_however_it_is_answered(site, ask):
    for command, words in (("git push", "approve"), ("git push -f", "No"), ("git tag", "Call it v2 instead")):
        ask(tool_call(command))
        run = answer(site, words)
        assert ask(tool_call(command)).allow == (words == "approve")
        site.poll()
        assert len(site.mails(run)) == 1


@pytest.mark.promise(1)
def test_script_in_the_folder_that_gemini_names_is_bound(site, ask):
    (script := site.folder / "ops/deploy.sh").parent.mkdir()
    script.write_text("echo staging")
    given = {"command": "sh deploy.sh", "dir_path": "ops"}
    call = tool_call(
        hook_event_name="BeforeTool", tool_name="run_shell_command", tool_input=given, cwd=str(site.folder)
    )
    ask(call)
    answer(site)
    script.write_text("echo production")
    assert not ask(call).allow


@pytest.mark.parametrize("event", [tool_call(hook_event_name="AfterLunch"), "{"], ids=["unknown", "broken"])
def test_event_that_has_no_known_answer_blocks_by_status_and_reason(site, event):
    finished = site.cli("hook", "--only", "rm", input=event)
    assert (finished.returncode, finished.stdout, "denied" in finished.stderr) == (2, "", True)


def test_wrong_setting_is_denied_in_geminis_own_form(site):
    finished = site.cli("hook", "--timeout", "soon", input=tool_call(hook_event_name="BeforeTool"))
    assert json.loads(finished.stdout)["decision"] == "deny"


def test_call_that_only_leaves_out_is_not_allowed_but_left_to_the_agent(site):
    finished = site.cli("hook", "--only", "git push", input=tool_call("rm -r build"))
    assert (finished.returncode, finished.stdout, site.run_ids()) == (0, "", [])
