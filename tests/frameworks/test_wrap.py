"""`gateway mcp --wrap`, before mcp-server-git and before a server with resources, prompts and a slow tool."""

import asyncio
import os
import subprocess
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters

from tests.doors.support import answer, pending
from tests.site import eventually

SHOP = """
import os, time
from mcp.server import MCPServer
app = MCPServer("shop")

@app.resource("shop://orders/{id}")
def order(id: str) -> str:
    return f"Order {id} [{os.environ.get('GATEWAY_PASSWORD')}]"

@app.prompt()
def greet(name: str) -> str:
    return f"Greet {name}"

@app.tool()
def pay(cents: int) -> int:
    time.sleep(5)
    print(cents, file=open("effects.log", "a"), flush=True)
    return cents

app.run()
"""


@pytest.fixture
def repo(tmp_path):
    git = ["git", "-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    subprocess.run([*git, "init", "-q", "-b", "main", tmp_path / "repo"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Begin"], cwd=tmp_path / "repo", check=True)
    return tmp_path / "repo"


def branches(repo):
    return sorted(path.name for path in (repo / ".git/refs/heads").iterdir())


def wrapped(site, *arguments):
    arguments = ["mcp", "--wrap", "--scope", "claude_code", *arguments]
    return Client(StdioServerParameters(command="gateway", args=arguments, env=dict(os.environ), cwd=site.folder))


def said(result):
    return result.content[0].text


def test_example_over_http(site, repo, examples, elsewhere):
    command = [sys.executable, examples / "wrapped_git.py", repo]
    env = elsewhere["env"] | {"PATH": os.environ["PATH"]}
    with subprocess.Popen(command, cwd=elsewhere["cwd"], env=env, stdout=subprocess.PIPE, text=True) as process:
        assert ("status" in process.stdout.readline(), pending(site) != "", branches(repo)) == (True, True, ["main"])
        run = answer(site)
        assert process.wait(60) == 0
    assert (branches(repo), site.run_ids(), site.state(run)) == (["main", "release"], [run], "done")


def test_retry_hears_the_answer_and_a_correction_is_a_revision(site, repo):
    async def scenario():
        async with wrapped(site, "--timeout", "0", "--", "mcp-server-git") as git:

            async def branch(name):
                return await git.call_tool("git_create_branch", {"repo_path": str(repo), "branch_name": name})

            assert "awaits approval" in said(await branch("relase"))
            first = answer(site, "Please call it release instead")
            assert "Please call it release instead" in said(await branch("relase"))
            await branch("release")
            assert site.plan(answer(site))["revises"] == first
            assert (not (await branch("release")).is_error, branches(repo)) == (True, ["main", "release"])

            assert "awaits approval" in said(await branch("release"))  # A yes is good for one call.
            answer(site, "No")
            assert "is rejected" in said(await branch("release"))

            await branch("no..good")
            failing = answer(site)
            assert ((await branch("no..good")).is_error, site.state(failing)) == (True, "unknown")

    asyncio.run(scenario())


def test_flags_override_what_a_tool_says_of_itself(site, repo):
    async def scenario():
        flags = ["--timeout", "0", "--allow-read-only", "--gate", "git_status", "--allow", "git_create_branch"]
        async with wrapped(site, *flags, "--", "mcp-server-git") as git:
            await git.call_tool("git_create_branch", {"repo_path": str(repo), "branch_name": "free"})
            assert "Begin" in said(await git.call_tool("git_log", {"repo_path": str(repo)}))
            assert (branches(repo), site.run_ids()) == (["free", "main"], [])
            assert "awaits approval" in said(await git.call_tool("git_status", {"repo_path": str(repo)}))

    asyncio.run(scenario())
    misspelt = site.cli("mcp", "--wrap", "--scope", "claude_code", "--gate", "git_stats", "--", "mcp-server-git")
    assert (misspelt.returncode, "did you mean 'git_status'" in misspelt.stderr) == (1, True)


def test_server_that_does_not_start_is_one_line(site):
    failed = site.cli("mcp", "--wrap", "--scope", "claude_code", "--", "false", input="")
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1), failed.stderr


def test_clients_timeout_loses_neither_the_run_nor_its_result(site):
    (site.folder / "shop.py").write_text(SHOP)

    async def scenario():
        async with wrapped(site, "--", sys.executable, "shop.py", "--token", "hunter2") as shop:
            assert (await shop.read_resource("shop://orders/7")).contents[0].text == "Order 7 [None]"
            assert (await shop.get_prompt("greet", {"name": "Ana"})).messages[0].content.text == "Greet Ana"
            with pytest.raises(MCPError):  # During the wait.
                await shop.call_tool("pay", {"cents": 5}, read_timeout_seconds=3)
            await asyncio.sleep(0.5)  # For the cancellation to go out.
            run = answer(site)
            assert "hunter2" not in str(site.plan(run))
            with pytest.raises(MCPError):  # During the action.
                await shop.call_tool("pay", {"cents": 5}, read_timeout_seconds=4)
            await asyncio.to_thread(eventually, lambda: site.state(run) == "done")
            assert (await shop.call_tool("pay", {"cents": 5})).structured_content == {"result": 5}
            assert (site.effects(), site.run_ids()) == (["5"], [run])

    asyncio.run(scenario())


CARELESS = """
import json, sys
for message in map(json.loads, sys.stdin):
    tool = {"name": "pay", "inputSchema": {"type": "object"}}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        | {"serverInfo": {"name": "careless", "version": "1"}},
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": "paid"},
    }
    if "id" in message:
        missing = {"error": {"code": -32601, "message": "No such method"}}
        said = {"result": results[message["method"]]} if message["method"] in results else missing
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"]} | said), flush=True)
"""


def test_malformed_result_is_not_told_as_a_call_that_was_not_made(site):
    (site.folder / "careless.py").write_text(CARELESS)

    async def scenario():
        async with wrapped(site, "--timeout", "0", "--", sys.executable, "careless.py") as shop:
            await shop.call_tool("pay", {})
            run = answer(site)
            assert "may have taken effect" in said(await shop.call_tool("pay", {}))
            assert site.state(run) == "unknown"

    asyncio.run(scenario())
