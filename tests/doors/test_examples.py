"""Each example in examples/agents runs as it stands, through real mail."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.doors.support import answer, decision_in

EXAMPLES = Path(__file__).parents[2] / "examples" / "agents"


@contextmanager
def example(name, *arguments, cwd, env):
    command = [*([sys.executable] if name.endswith(".py") else []), EXAMPLES / name, *arguments]
    env = env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "LANGSMITH_TRACING": "false"}
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def approved(site, name, **options):
    with example(name, **options) as process:
        run = answer(site)
        output = process.communicate(timeout=60)[0]
    assert (process.returncode, site.state(run)) == (0, "done")
    return output


@pytest.fixture
def here(site):
    return {"cwd": site.folder, "env": {name: os.environ[name] for name in ("HOME", "GATEWAY_PASSWORD")}}


def test_python(site, here):
    assert "Approved by gabriel@example.com" in approved(site, "propose_and_wait.py", **here)


@pytest.mark.slow
def test_mcp_over_standard_input_and_output(site, elsewhere):
    assert "done - It was carried out" in approved(site, "mcp_client.py", **elsewhere)


def test_hook(site, here):
    assert decision_in(approved(site, "claude_code_hook.sh", **here))[0] == "allow"


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")
def test_http(site, elsewhere):
    run = json.loads(approved(site, "http_with_curl.sh", **elsewhere))["run_id"]
    assert (site.runs / run / "files/notes.txt").read_text() == "Fixes the login page."


@pytest.mark.slow
def test_langgraph_resumed_after_a_crash_in_the_action_does_not_run_it_again(site, here):
    with example("langgraph_refund.py", "--crash", **here) as process:
        run = answer(site)
        assert (process.communicate(timeout=60)[0], process.returncode) == ("Starting\n", 1)
    with example("langgraph_refund.py", **here) as process:
        assert process.communicate(timeout=60)[0].startswith(f"Resuming\nRun {run} is unknown.")
    assert (site.folder / "refunds.log").read_text() == "A-1001 4200\n"
    assert site.run_ids() == [run]


@pytest.mark.slow
def test_claim_in_a_later_process(site, here):
    def output():
        with example("claim_later.py", **here) as process:
            return process.communicate(timeout=60)[0]

    assert "is pending" in output()
    answer(site)
    assert (output(), "is done" in output()) == ("Paying 4200 cents\n", True)


@pytest.mark.slow
def test_retried_ci_step_runs_once(site, elsewhere):
    approved(site, "gated_command.sh", **elsewhere)
    with example("gated_command.sh", **elsewhere) as again:
        assert again.wait(60) == 0
    assert ((elsewhere["cwd"] / "refunds.log").read_text(), len(site.run_ids())) == ("A-1001 4200\n", 1)
