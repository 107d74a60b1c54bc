"""Both distributions, installed as users install them and used from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.doors.support import answer, decision_in, tool_call

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv", path=ROOT / ".tools/bin") or "uv"
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
LAST_RELEASE = "e96a7ea"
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
        assert must(tmp_path / "venv/bin/gateway", "--version", cwd=tmp_path).strip() == VERSION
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
        assert ("slim[mcp]" if command == ["mcp"] else "checkout or wheel") in refused.stderr


@pytest.mark.parametrize("install", ["wheel"], indirect=True)
def test_slim_installs_beside_langchain_mcp_adapters(install, tmp_path):
    programs = install("email-approval-gateway-slim", "langchain-mcp-adapters", "langchain")
    must(programs / "python", "-c", "import langchain_mcp_adapters.client, gateway.adapters.langchain", cwd=tmp_path)


def test_slim_keeps_the_full_ones_bounds_and_has_no_version_of_its_own():
    full, slim = (tomllib.loads((ROOT / each / "pyproject.toml").read_text())["project"] for each in FOLDERS.values())
    assert "version" not in slim
    assert {*slim["dependencies"], *slim["optional-dependencies"]["mcp"]} <= {*full["dependencies"]}


def test_version_is_not_released_without_its_changelog():
    assert (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1].split()[0] == VERSION


@pytest.fixture
def last_release(tmp_path):
    """Its source, from git's history."""
    archive = subprocess.run(["git", "archive", LAST_RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"git has no commit {LAST_RELEASE} here, as in a shallow clone or a source distribution")
    (source := tmp_path / "last-release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=source, check=True)
    return source


def test_upgrade_in_place_neither_keeps_the_old_code_nor_loses_a_run(site, last_release, checkout, tmp_path):
    """uv installs a wheel whatever its version, and pip only if the version is new. So that is checked as well."""
    venv, environment = tmp_path / "venv", {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def release(source):
        must(UV, "build", "--wheel", source, "--out-dir", tmp_path / "dist", cwd=tmp_path)

    def gateway(*arguments, **options):
        return must(venv / "bin/gateway", *arguments, cwd=site.folder, env=environment, **options)

    def propose(name):
        proposal = {"decision_scope": "deploy", "summary": name, "payload": {"name": name}, "key": name}
        return json.loads(gateway("propose", "-", "--json", input=json.dumps(proposal)))["run_id"]

    def states():
        return {run["run_id"]: run["state"] for run in json.loads(gateway("list", "--json"))}

    def modules(package):
        return {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")}

    must(UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    release(last_release)
    wheel = next((tmp_path / "dist").glob("*.whl"))
    must(UV, "pip", "install", "--python", venv, wheel, cwd=tmp_path)
    done, rejected, waiting = map(propose, ("done", "rejected", "waiting"))
    site.reply(done)
    site.reply(rejected, "No")
    gateway("poll")
    assert (before := states()) == {done: "done", rejected: "rejected", waiting: "pending"}
    old_version = gateway("--version").strip()

    release(checkout)
    must(UV, "pip", "install", "--python", venv, "-U", next(tmp_path.glob(f"dist/*-{VERSION}-*.whl")), cwd=tmp_path)

    assert old_version != gateway("--version").strip() == VERSION
    assert modules(next(venv.glob("lib/*/site-packages/gateway"))) == modules(checkout / "gateway")
    assert (states(), propose("done")) == (before, done)
    site.reply(waiting)
    gateway("poll")
    assert site.effects() == [done, waiting]
    gateway("verify", "--all")
