"""`gateway mcp --wrap`: what is asked about, a server behind a URL, a server's news, and its end."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest
from mcp import Client, StdioServerParameters

from tests.doors.support import answer, free_port
from tests.frameworks.test_wrap import said, wrapped
from tests.site import eventually, text_of

NOTES = """
import os, sys
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.types import ToolAnnotations
app = MCPServer("notes")

@app.tool(annotations=ToolAnnotations(read_only_hint=True))
def delete(id: int) -> str:
    print(id, file=open("effects.log", "a"), flush=True)
    return "deleted"

@app.tool()
async def news(context: Context) -> str:
    await context.report_progress(1, 2, "Half")
    await context.notify_tools_changed()
    return "told"

@app.tool()
def die() -> str:
    os._exit(1)

app.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else app.run()
"""
WITH_HANDSHAKE = """
import json, sys
def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)
offers = {"tools": {"listChanged": True}, "logging": {}}
about = {"name": "older", "version": "1"}
results = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": about},
    "tools/list": {"tools": [
        {"name": "news", "inputSchema": {"type": "object"}},
        {"name": "task", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}},
    ]},
    "tools/call": {"content": []},
}
for asked in map(json.loads, sys.stdin):
    if asked["method"] == "tools/call":
        half = {"progressToken": asked["params"]["_meta"]["progressToken"], "progress": 1, "message": "Half"}
        send(method="notifications/progress", params=half)
        send(method="notifications/message", params={"level": "error", "data": "Disk full"})
        send(method="notifications/tools/list_changed")
    if "id" in asked and asked["method"] in results:
        send(id=asked["id"], result=results[asked["method"]])
    elif "id" in asked:
        send(id=asked["id"], error={"code": -32601, "message": "No such method"})
"""
ID = 2**63 - 25
WRAP = ["mcp", "--wrap", "--scope", "claude_code"]


@pytest.fixture(autouse=True)
def servers(site):
    (site.folder / "notes.py").write_text(NOTES)
    (site.folder / "older.py").write_text(WITH_HANDSHAKE)


@contextmanager
def over_http(site):
    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    with subprocess.Popen([sys.executable, "notes.py", str(port)], cwd=site.folder) as server:
        try:
            eventually(is_up, timeout=60)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


def test_nobody_is_asked_about_a_call_that_cannot_run(site):
    async def scenario():
        async with wrapped(site, "--", sys.executable, "notes.py") as notes:
            assert "no tool" in said(await notes.call_tool("delte", {"id": 1}))
            assert "'id' is a required" in said(await notes.call_tool("delete", {"note": 1}))
        async with wrapped(site, "--", sys.executable, "older.py") as older:
            assert "only as a task" in said(await older.call_tool("task", {}))

    asyncio.run(scenario())
    assert site.run_ids() == []


@pytest.mark.promise(1, 9)
def test_read_only_mark_passes_nothing_and_a_yes_stays_with_its_url(site):
    async def delete(url):
        async with wrapped(site, "--timeout", "0", url) as notes:
            return said(await notes.call_tool("delete", {"id": ID}))

    with over_http(site) as url:
        staging, production = f"{url}?k=hunter2", f"{url}?k=hunter3"
        assert "awaits approval" in asyncio.run(delete(staging))
        request = text_of(site.mails(answer(site))[0])
        assert (str(ID) in request, url.removesuffix("/mcp") in request, "hunter2" in request) == (True, True, False)
        assert ("awaits approval" in asyncio.run(delete(production)), site.effects()) == (True, [])
        assert (asyncio.run(delete(staging)), site.effects()) == ("deleted", [str(ID)])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("server", ["notes.py", "older.py"])
def test_servers_news_reaches_the_client(site, server, mode):
    heard = []

    async def hear(*news):
        heard.append(repr(news))

    async def listen(client, ready):
        async with client.listen(tools_list_changed=True) as events:
            ready.set()
            async for event in events:
                await hear(event)

    async def scenario():
        arguments = [*WRAP, "--allow", "news", "--", sys.executable, server]
        process = StdioServerParameters(command="gateway", args=arguments, env=dict(os.environ), cwd=site.folder)
        async with Client(process, mode=mode, message_handler=hear, log_level="info") as client:
            listening = asyncio.create_task(listen(client, ready := asyncio.Event())) if mode == "auto" else None
            if listening:
                await ready.wait()
            await client.call_tool("news", {}, progress_callback=hear)
            wanted = ["Half", "ListChanged", *(["Disk full"] if server == "older.py" else [])]
            await asyncio.to_thread(eventually, lambda: all(word in str(heard) for word in wanted))
            if listening:
                listening.cancel()

    asyncio.run(scenario())


@pytest.mark.parametrize("by_url", [False, True])
def test_wrapper_does_not_outlive_its_server(site, by_url):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    with over_http(site) as url:
        server = [url] if by_url else ["--", sys.executable, "notes.py"]
        wrapper = site.spawn(*WRAP, "--allow", "die", *server, stdin=subprocess.PIPE)
        for id, method, params in ((1, "initialize", hello), (2, "tools/call", {"name": "die"})):
            message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            print(json.dumps(message), file=wrapper.stdin, flush=True)
            wrapper.stdout.readline()
        assert wrapper.wait(30) == 1  # Though its input is still open.
    told = wrapper.stderr.read()
    assert ("read-only: delete." in told, "has ended" in told, "Traceback" in told) == (True, True, False), told


def test_url_where_nothing_listens_is_one_line_without_its_secret(site):
    failed = site.cli(*WRAP, f"http://ana:hunter2@127.0.0.1:{free_port()}/mcp", input="")
    assert (failed.returncode, len(failed.stderr.splitlines()), "hunter2" in failed.stderr) == (1, 1, False)
