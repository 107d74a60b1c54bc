import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SHIM = Path(__file__).parents[2] / "gateway.py"


def demo(folder, *arguments, typed=""):
    command = [sys.executable, SHIM, "demo", "--folder", folder, *arguments]
    done = subprocess.run(command, input=typed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (result,) = folder.glob("runs/*/publish-result.json")
    return done.stdout, json.loads(result.read_text())["status"], len(list(folder.glob("site/*")))


def test_demo_runs_the_script_after_a_typed_yes_and_not_before(tmp_path):
    shown, status, published = demo(tmp_path / "demo", typed="hmm\napprove\n")
    assert (status, published) == ("done", 1)
    assert shown.index("[REVIEW]") < shown.index("not clear") < shown.index("✅ Done")


@pytest.mark.slow
def test_demo_publishes_nothing_after_a_no(tmp_path):
    shown, status, published = demo(tmp_path / "demo", "--reply", "no", "--language", "es")
    assert (status, published, "[REVISAR]" in shown) == ("rejected", 0, True)


@pytest.mark.slow
def test_commands_that_the_demo_ends_with_are_not_unknown_to_the_shell(tmp_path, monkeypatch):
    """After `make demo`, no `gateway` is on the PATH."""
    monkeypatch.setenv("PATH", os.defpath)
    shown, _, _ = demo(tmp_path / "my demo", "--reply", "approve")
    for command in shown.splitlines()[-2:]:
        typed = subprocess.run(command, shell=True, cwd=SHIM.parent, capture_output=True, text=True)
        assert typed.returncode == 0, typed.stderr
