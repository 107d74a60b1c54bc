"""`gateway hook`, as Claude Code runs it. Only a printed deny, or status 2, blocks a call."""

import subprocess

import pytest

from tests.doors.support import answer, decision_in, pending, tool_call, waiting_hook
from tests.site import text_of


def hook(site, *arguments, event=None, **options):
    finished = site.cli("hook", *arguments, input=event or tool_call(), **options)
    assert finished.returncode == 0
    return decision_in(finished.stdout)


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


def test_two_identical_calls_get_one_allow(site):
    both = [waiting_hook(site, event=tool_call(tool_use_id=name)) for name in ("toolu_01", "toolu_02")]
    for process in both:
        assert "gateway serve" in process.stderr.readline()  # It is waiting.
    answer(site)
    assert sorted(decision_in(process.stdout.read())[0] for process in both) == ["allow", "deny"]
    assert len(site.run_ids()) == 1


def test_words_written_between_two_tries_reach_claude(site):
    decision, reason = hook(site, "--timeout", "6")
    assert (decision, pending(site) in reason, "gateway serve" in reason) == ("deny", True, True)
    answer(site, "Push to the staging branch instead")
    decision, reason = hook(site)
    assert (decision, "Push to the staging branch instead" in reason, len(site.run_ids())) == ("deny", True, 1)


def test_hook_that_hangs_denies_at_its_deadline(site):
    process = site.spawn("hook", "--timeout", "0.2", stdin=subprocess.PIPE)  # Its input never ends.
    assert (process.wait(30), decision_in(process.stdout.read())[0]) == (0, "deny")


@pytest.mark.parametrize(
    ("arguments", "event", "cause"),
    [
        ([], '{"tool_name": "Bash"}', "not a PreToolUse event"),
        ([], tool_call().replace('"command"', '"command": "ls", "command"'), "duplicate key"),
        (["--timeout", "soon"], None, "not a duration"),
        (["--config", "missing.toml"], None, "missing.toml"),
        (["--scope", "deploy"], None, 'executor = "caller"'),
    ],
)
def test_error_does_not_let_the_call_through(site, arguments, event, cause):
    decision, reason = hook(site, *arguments, event=event)
    assert (decision, cause in reason, site.run_ids()) == ("deny", True, [])


def test_hook_that_cannot_print_a_decision_blocks_by_its_status(site):
    assert site.cli("hook", "--scop", "x", input=tool_call()).returncode == 2
    process = site.spawn("hook", stdin=subprocess.PIPE)
    process.stdout.close()
    process.stdin.close()
    assert process.wait(30) == 2
