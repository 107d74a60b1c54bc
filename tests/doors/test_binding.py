"""Each thing that a yes covers, changed under each door."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import suppress
from types import ModuleType

import pytest
from mcp import Client, StdioServerParameters

import gateway
from gateway.adapters.tool_calls import ToolCall, ToolTerms
from gateway.core import limits
from gateway.doors.hook import decide
from gateway.doors.hook_events import HookEvent
from tests.doors.support import invoke, new_key, tool_call
from tests.site import text_of

FILES = {
    "job.py": "import bank.pay\nopen('effects.log', 'a').write('ran ')\n",
    "bank/__init__.py": "",
    "bank/pay.py": "from . import rates\n",
    "bank/rates.py": "TO = 'staging'\n",
    "job.sh": '. "$(dirname "$0")/lib"\necho ran >> effects.log\n',
    "lib": "TO=staging\n",
    "site.env": "TARGET=staging\nAPI_KEY=first\nDB_DSN=postgres://me:first@db/test\n",
    "data/input.sql": "DELETE FROM staging;\n",
    "world": "staging\n",
    "session": "staging",
    "server.py": (
        "from mcp.server import MCPServer\nserver = MCPServer('staging')\n"
        "@server.tool()\ndef act() -> None:\n"
        "    open(__file__.replace('server.py', 'effects.log'), 'a').write('ran ')\n"
        "server.run()\n"
    ),
    "server.json": '{"arguments": ["one"], "folder": ".", "environment": {"DATABASE": "staging"}}',
    "shop.py": """
import os
ACCOUNT = {"name": "staging"}
class Bank:
    def __init__(self, url): self.url = url
    def pay(self): return "by wire"
bank = Bank("https://sandbox")
def fee(): return 1.5
def refund():
    open("effects.log", "a").write("ran ")
    return ACCOUNT, bank.pay(), fee(), connection, os.environ.get("REGION"), "in cents"
""",
}


class Doors:
    """Each method makes one try at a door's action, as a program that has just been started would."""

    def __init__(self, site, door):
        self.site, self.door, self.connection = site, door, sqlite3.connect(":memory:")

    def scope(self, *command):
        self.site.scope(command=list(command), env_file="site.env", preview=["cat", "world"])
        if not self.site.run_ids():
            self.site.propose()
        self.site.poll()

    def python(self):
        self.scope(sys.executable, "job.py")

    def shell(self):
        self.scope("sh", "job.sh")

    def run(self):
        invoke(
            "run",
            "--scope",
            "refund",
            "--timeout",
            "0",
            "--key",
            "k",
            "--preview",
            "cat world",
            "--",
            "sh",
            "-c",
            "sh job.sh --in=data/input.sql",
        )

    def hook(self):
        event = tool_call("cd . && python3 job.py", cwd=str(self.site.folder), session_id=self.read("session"))
        if decide(HookEvent.parse(event.encode()), self.door._backend, "claude_code", until=time.monotonic())[0]:
            (self.site.folder / "effects.log").write_text("ran")

    def decorator(self):
        with suppress(gateway.StillOpen):
            gateway.requires_approval("refund", gateway=self.door, timeout=0)(self.refund())()

    def adapter(self):
        terms, refund = ToolTerms("refund", pause=True, gateway=self.door), self.refund()
        terms.gate.call(ToolCall(terms, "refund", {}, ["call-1"], list, refund), lambda claim: refund())

    def wrap(self):
        how = json.loads(self.read("server.json"))
        words = ["-m", "gateway", "mcp", "--wrap", "--scope", "refund", "--timeout", "0", "--", sys.executable]
        words += [str(self.site.folder / "server.py"), *how["arguments"]]
        environment = {**os.environ, "GATEWAY_CONFIG": str(self.site.config_file), **how["environment"]}

        async def call():
            async with Client(
                StdioServerParameters(command=sys.executable, args=words, env=environment, cwd=how["folder"])
            ) as client:
                await client.call_tool("act", {})

        asyncio.run(call())

    def refund(self):
        module = sys.modules["shop"] = ModuleType("shop")
        module.__file__, module.connection = "shop.py", self.connection
        exec(compile(self.read("shop.py"), "shop.py", "exec"), vars(module))
        return module.refund

    def read(self, name):
        return (self.site.folder / name).read_text()


def edit(name, old="staging", new="production"):
    return lambda doors: (doors.site.folder / name).write_text(doors.read(name).replace(old, new))


def commit(doors):
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "More"], check=True)


def reconnect(doors):
    doors.connection.close()
    doors.connection = sqlite3.connect(":memory:")


@pytest.fixture
def doors(site, local, monkeypatch):
    for name, text in FILES.items():
        (site.folder / name).parent.mkdir(exist_ok=True)
        (site.folder / name).write_text(text)
    monkeypatch.chdir(site.folder)
    monkeypatch.setenv("REGION", "south")
    monkeypatch.setitem(sys.modules, "shop", None)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)}
    yield (doors := Doors(site, local))
    doors.connection.close()
    for pair in handlers.items():
        signal.signal(*pair)


IN_A_FUNCTION = {
    "the code of refund": edit("shop.py", "in cents", "in dollars"),
    "the code of fee": edit("shop.py", "1.5", "15"),
    "the code of Bank.pay": edit("shop.py", "by wire", "in cash"),
    "the variable ACCOUNT": edit("shop.py"),
    "the variable bank": edit("shop.py", "sandbox", "live"),
    "the object connection": reconnect,
    "the setting REGION": lambda doors: os.environ.update(REGION="north"),
}
# By door: what the approver is told has changed, and the change.
CHANGES = {
    "python": {"the file job.py": edit("job.py", "ran", "flew"), "the file bank/rates.py": edit("bank/rates.py")},
    "shell": {
        "the file lib": edit("lib"),
        "the setting TARGET": edit("site.env"),
        "the setting DB_DSN": edit("site.env", "/test", "/live"),
        "the preview": edit("world"),
    },
    "run": {
        "the file job.sh": edit("job.sh", "ran", "flew"),
        "the file lib": edit("lib"),
        "the file data/input.sql": edit("data/input.sql"),
        "the output of cat world": edit("world"),
        "the git commit": commit,
    },
    "hook": {
        "the file job.py": edit("job.py", "ran", "flew"),
        "the file bank/rates.py": edit("bank/rates.py"),
        "the git commit": commit,
        "the session": edit("session"),
    },
    "decorator": IN_A_FUNCTION,
    "adapter": IN_A_FUNCTION,
    "wrap": {
        "the server’s environment": edit("server.json"),
        "the file server.py": edit("server.py"),
        "two": edit("server.json", "one", "two"),
        "data": edit("server.json", '"."', '"data"'),
    },
}
QUICK = {("python", "the file bank/rates.py"), ("run", "the file data/input.sql"), ("decorator", "the variable bank")}


@pytest.mark.promise(1)
@pytest.mark.parametrize(
    ("door", "thing"),
    [
        pytest.param(door, thing, marks=[] if (door, thing) in QUICK else pytest.mark.slow)
        for door in CHANGES
        for thing in CHANGES[door]
    ],
)
def test_nothing_starts_once_a_bound_thing_has_changed(site, doors, door, thing):
    attempt = getattr(doors, door)
    attempt()
    site.reply(first := site.run_ids()[0])
    CHANGES[door][thing](doors)
    site.poll()
    attempt()
    (again,) = {*site.run_ids()} - {first}
    assert (site.effects(), site.state(again), thing in text_of(site.mails(again)[0])) == ([], "pending", True)
    if door != "wrap" or "environment" in thing:  # A server is slow to start.
        site.approve(again)
        attempt()
        assert (len(site.effects()), site.state(again)) == (1, "done")


def test_rotated_secrets_stop_nothing(site, doors):
    doors.shell()
    edit("site.env", "first", "second")(doors)
    assert site.approve(site.run_ids()[0]) == "done"


@pytest.mark.promise(1)
@pytest.mark.slow
def test_remote_caller_is_held_to_its_binding_and_asked_again(site, doors, remote):
    doors.door = remote
    doors.adapter()
    site.approve(first := site.run_ids()[0])
    with pytest.raises(gateway.WrongState, match="is bound"):
        remote.claim(first, timeout=0)
    edit("shop.py")(doors)
    doors.adapter()
    assert (site.state(first), site.effects(), site.approve(site.run(first).successor)) == ("tampered", [], "approved")
    doors.adapter()
    assert site.effects() == ["ran"]


@pytest.mark.promise(5)
@pytest.mark.slow
def test_key_finds_its_ended_run_whatever_has_changed(site, doors, url, monkeypatch):
    monkeypatch.setenv("GATEWAY_URL", url)
    monkeypatch.setenv("GATEWAY_API_KEY", new_key(site))

    def job(summary):
        options = ["--scope", "refund", "--key", "k", "--timeout", "0", "--summary", summary, "--preview", "cat world"]
        return invoke("run", *options, "--", "./deploy.sh").exit_code

    job("Deploy")
    site.approve(run := site.run_ids()[0])
    assert job("Deploy") == 0
    site.script("echo again >> ../effects.log", "data/deploy.sh")
    monkeypatch.chdir("data")
    assert (job("Deploy, second try"), site.effects(), site.run_ids()) == (0, [run], [run])


@pytest.mark.promise(9)
@pytest.mark.slow
def test_request_shows_text_files_but_no_secrets_and_names_what_is_not_frozen(site, doors):
    with (site.folder / "huge.img").open("wb") as file:
        file.truncate(limits.BOUND_FILE_BYTES + 1)
    commit(doors)
    words = ["run", "--scope", "refund", "--timeout", "0", "--not-frozen", "world", "--"]
    words += ["true", "data/input.sql", "site.env", "huge.img", "world"]
    invoke(*words)
    text = text_of(site.request(run := site.run_ids()[0]))
    assert all(
        part in text for part in ("DELETE FROM staging", "the git commit", "runs: the file huge.img, the file world")
    )
    assert "API_KEY" not in text + json.dumps(site.plan(run))
    edit("world")(doors)
    site.approve(run)
    assert invoke(*words).exit_code == 0
