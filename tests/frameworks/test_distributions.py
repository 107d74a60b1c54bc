"""Both distributions, installed as users install them and used from outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.doors.support import answer, decision_in, tool_call

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools/bin/uv"
FOLDERS = {"email-approval-gateway": ".", "email-approval-gateway-slim": "slim"}
AGENT = """
import sys; sys.modules["fcntl"] = None  # As on Windows.
import decimal, gateway, gateway.cli

@gateway.requires_approval("refund")
def refund(amount: decimal.Decimal): print("paid", amount)

refund(decimal.Decimal("1.50"))
run = gateway.Gateway().propose("refund", "Another", {}).run_id
for command in (["--help"], ["list"], ["show", run], ["cancel", run]):
    gateway.cli.app(command, standalone_mode=False)
"""


def must(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree as a repository of its own, so that what is not yet committed is tested too."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in ("gateway", "templates", "slim"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", "dist"))
    for name in ("pyproject.toml", "README.md", "gateway.py"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Release"]):
        must(*git, *step, cwd=copy)
    return copy


@pytest.fixture(params=["wheel", "git"])
def install(request, checkout, tmp_path):
    def install(name, *others):
        source = f"{name} @ git+{checkout.as_uri()}" + ("#subdirectory=slim" if FOLDERS[name] == "slim" else "")
        if request.param == "wheel":  # By way of a source distribution.
            must(UV, "build", checkout / FOLDERS[name], "--out-dir", tmp_path / "dist", cwd=tmp_path)
            source = next((tmp_path / "dist").glob("*.whl"))
        must(UV, "venv", "--python", sys.executable, tmp_path / "venv", cwd=tmp_path)
        must(UV, "pip", "install", "--python", tmp_path / "venv", source, *others, cwd=tmp_path)
        return tmp_path / "venv/bin"

    return install


def test_full_runs_the_whole_loop(install, tmp_path):
    programs = install("email-approval-gateway")
    must(programs / "gateway", "demo", "--reply", "approve", "--folder", tmp_path / "demo", cwd=tmp_path)
    assert json.loads(next(tmp_path.glob("demo/**/publish-result.json")).read_text())["status"] == "done"


def test_slim_is_small_and_does_all_that_an_agent_needs(site, install, elsewhere):
    programs = install("email-approval-gateway-slim")
    assert len(json.loads(must(UV, "pip", "list", "--python", programs / "python", "--format", "json"))) <= 20

    with subprocess.Popen([programs / "python", "-c", AGENT], stdout=subprocess.PIPE, text=True, **elsewhere) as agent:
        answer(site)
        output = agent.communicate(timeout=60)[0]
    assert (agent.returncode, output.startswith("paid 1.50\n"), "is cancelled" in output) == (0, True, True)
    hooked = must(programs / "gateway", "hook", "--timeout", "5", input=tool_call(), **elsewhere)
    assert "awaits approval" in decision_in(hooked)[1]

    for command, env in ((["serve", "-c", "x"], {}), (["key", "add"], {}), (["list"], {}), (["mcp"], elsewhere["env"])):
        refused = subprocess.run([programs / "gateway", *command], capture_output=True, text=True, env=env)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1), refused.stderr
        assert "pip install email-approval-gateway." in refused.stderr


@pytest.mark.parametrize("install", ["wheel"], indirect=True)
def test_slim_installs_beside_langchain_mcp_adapters(install, tmp_path):
    programs = install("email-approval-gateway-slim", "langchain-mcp-adapters", "langchain")
    must(programs / "python", "-c", "import langchain_mcp_adapters.client, gateway.adapters.langchain", cwd=tmp_path)


def test_slim_keeps_the_full_ones_version_and_bounds():
    full, slim = (tomllib.loads((ROOT / each / "pyproject.toml").read_text())["project"] for each in FOLDERS.values())
    assert slim["version"] == full["version"]
    assert {*slim["dependencies"], *slim["optional-dependencies"]["mcp"]} <= {*full["dependencies"]}
