"""Each adapter's example, with the real framework. A resumption is a process of its own."""

import subprocess
import sys

import pytest

from tests.doors.support import answer, pending
from tests.site import eventually


class Example:
    def __init__(self, script, folder):
        self.script, self.folder = script, folder

    def start(self, *arguments):
        command = [sys.executable, self.script, *arguments]
        return subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)

    def __call__(self, *arguments):
        with self.start(*arguments) as process:
            try:
                return process.communicate(timeout=60)[0].strip()
            finally:
                process.kill()

    def twice(self, *arguments, first=()):
        """From one saved state, as after a retried job or a restored backup."""
        saved = (state := self.folder / "saved.state").read_bytes()
        outputs = [self("resume", *arguments, *first)]
        for leftover in self.folder.glob("saved.state-*"):
            leftover.unlink()
        state.write_bytes(saved)
        return [*outputs, self("resume", *arguments)]

    def paid(self):
        ledger = self.folder / "refunds.log"
        return ledger.read_text().splitlines() if ledger.exists() else []


@pytest.fixture(params=["openai_agents", "pydantic_ai", "langchain"])
def agent(request, site, examples):
    return Example(examples / f"with_{request.param}.py", site.folder)


def test_paid_twice_natively_and_once_through_the_gateway(site, agent, tmp_path):
    native = Example(agent.script, tmp_path)
    assert native("pause", "--native") == "Paused"
    native.twice("--native")

    assert agent("pause") == "Paused"
    run = answer(site)
    assert agent.twice() == ["Refunded 5 cents"] * 2
    print(f"\n{agent.script.stem}: its own approval paid {len(native.paid())}, the gateway's {len(agent.paid())}")
    assert (len(native.paid()), agent.paid(), site.run_ids(), site.state(run)) == (2, ["A-1001 5"], [run], "done")


def test_early_resumption_pauses_again_and_a_no_reaches_the_model(site, agent):
    assert (agent("pause"), agent("resume")) == ("Paused", "Paused")
    answer(site, "No, that was paid")
    assert ("No, that was paid" in agent("resume"), agent.paid(), len(site.run_ids())) == (True, [], 1)


@pytest.mark.parametrize("mode", ["blocking", "pausing"])
def test_corrected_call_is_a_revision(site, agent, mode):
    if mode == "blocking":
        with agent.start() as process:
            try:
                first = answer(site, "make it 3")
                eventually(lambda: len(site.run_ids()) == 2)
                second = answer(site)
                output = process.communicate(timeout=60)[0].strip()
            finally:
                process.kill()
    else:
        agent("pause")
        first = answer(site, "make it 3")
        assert agent("resume") == "Paused"
        second = answer(site)
        output = agent("resume")
    assert (output, agent.paid(), site.plan(second)["revises"]) == ("Refunded 3 cents", ["A-1001 3"], first)


def test_kill_inside_the_tool_does_not_pay_again(site, agent):
    agent("pause")
    assert site.plan(pending(site))["summary"] == 'Call refund(order="A-1001", cents=5)'
    run = answer(site)
    crashed, resumed = agent.twice(first=["--crash"])
    assert (crashed, "is unknown" in resumed, agent.paid(), site.state(run)) == ("", True, ["A-1001 5"], "unknown")
