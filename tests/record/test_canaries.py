"""A marker in each kind of secret and text, and a search for each in all that the gateway has let out.

Two agents work in two scopes. Ana decides on `payroll`, Carla on `deploy`, and Gabriel on both, also from his phone.
The slow forms add the other chats, the doors that are slow to load, digests, and Ana as a second user of the assistant.
"""

import asyncio
import json
import logging
import os
import smtplib
import sys
import time
from contextlib import closing

import httpx
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

import gateway
from gateway.adapters.tool_calls import ToolCall, ToolTerms
from gateway.audit.export import export
from gateway.cli.common import start_logging
from gateway.client.connect import connect
from gateway.core import jsontext
from gateway.doors import hook
from gateway.doors.hook_events import HookEvent
from gateway.doors.http.server import serve_api
from gateway.doors.smtp import serve_smtp
from tests.assistant.conftest import model  # noqa: F401
from tests.assistant.model import KEY, mail
from tests.assistant.phone import ASK
from tests.bench import GATEWAY, HOST, parse
from tests.bench.messages import compose
from tests.chat import telegram
from tests.chat.bridge import SECRET, Bridge
from tests.chat.whatsapp import cloud
from tests.doors.support import free_port, invoke, new_key, tool_call
from tests.site import ANA, CARLA, GABRIEL, SOFI, eventually

pytestmark = pytest.mark.promise(9)

KINDS = "env url preview header argument flag file attribute result error payload wifi mcp wrap tool typed smtp"
SECRETS = {kind: f"Qz7{kind}4Xw9" for kind in KINDS.split()} | {"shape": "ghp_" + "Qz7x" * 9}
S = SECRETS
SALARY, VERSION, CHAT = "salary-of-sofi", "version-of-the-site", "chat-of-a-customer"
ANAS_WORDS, LOOSE, REQUEST = "words-of-ana", "loose-from-gabriel", "request-of-gabriel"
ANAS_REQUEST, ON_THE_LIST, REPORT = "request-of-ana", "answer-to-a-digest", "report-by-smtp"
HELD = {"bridge": [SECRET], "telegram": [telegram.TOKEN], "whatsapp": [cloud.TOKEN, cloud.APP_SECRET]}
BANK = """
from mcp.server import MCPServer
app = MCPServer("bank")

@app.tool()
def pay(whom: str, password: str) -> str:
    return f"paid with {password}"

app.run()
"""


def readable(raw):
    message = parse(raw)
    parts = (part.get_payload(decode=True) or b"" for part in message.walk())
    return "\n".join([*map(str, message.values()), *(part.decode(errors="replace") for part in parts)])


def text_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return "\n".join(readable(f.read_bytes()) if f.suffix == ".eml" else f.read_text(errors="replace") for f in files)


class Clerk:
    def __init__(self):
        self.bank, self.history, self.password = "Banco Sur", [CHAT], S["attribute"]

    def pay(self, whom, api_key):
        assert (api_key, self.password) == (S["argument"], S["attribute"])
        return {"paid": whom, "by": self.bank, "session_token": S["result"]}


@pytest.fixture
def phone(site, chat, model, monkeypatch):  # noqa: F811
    monkeypatch.chdir(site.folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.folder / "cache"))
    (site.folder / "deploy.env").write_text(f"SHOP={S['env']}\nDATABASE_URL=postgres://app:{S['url']}@db/shop\n")
    (site.folder / "preview.env").write_text(f"READER={S['preview']}\n")
    (site.folder / "config.yaml").write_text(f"host: db.example.com\npassword: {S['file']}\n")
    site.script(f'echo "$SHOP {" ".join(HELD[chat.name])} {S["shape"]}"; echo "no $DATABASE_URL" >&2; exit 1')
    site.script('echo "would deploy as $READER"', "preview.sh")
    site.script("cat >> events.log", "tell.sh")
    site.scope(
        approvers=[GABRIEL, CARLA], env_file="deploy.env", preview=["./preview.sh"], preview_env_file="preview.env"
    )
    site.scope("payroll", approvers=[GABRIEL, ANA], executor="caller")
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    site.scope("anas_mail", approvers=[ANA], executor="send_email")
    site.scope("reports", approvers=[CARLA], executor="send_email")
    site.configure(notify_command=["./tell.sh"], http={"listen": free_port()}, people={"sofi": {"emails": [SOFI]}})
    with chat() as provider:
        phone = provider.connect(site, monkeypatch)
        site.configure(assistant={"ask_address": ASK, "users": [GABRIEL, ANA], "scopes": ["mail", "anas_mail"]})
        with serve_api(site.app), provider.webhook(site):
            yield phone


def through_the_other_doors(site, url, key, heard):
    """HR's agent by MCP, through a wrapped server and as a framework's tool; and a program that speaks SMTP."""

    def door(*arguments):
        env = {"GATEWAY_URL": url, "GATEWAY_API_KEY": key, "PYTHONPATH": os.pathsep.join(sys.path)}
        server = StdioServerParameters(command=sys.executable, args=["-m", "gateway", "mcp", *arguments], env=env)
        return Client(stdio_client(server, errlog=sys.stderr))

    def approve():
        site.reply(run := site.indexed("state = 'pending'")[-1], user=ANA)
        site.poll()
        return run

    async def by_mcp():
        async with door() as tools:
            proposal = {"decision_scope": "payroll", "summary": f"Pay {SALARY}", "payload": {"password": S["mcp"]}}
            run = (await tools.call_tool("propose", proposal)).structured_content["run_id"]
            site.reply(run, f"Use the other account, {ANAS_WORDS}. The password is {S['typed']}", ANA)
            site.poll()
            heard["hr"].append(str(await tools.call_tool("check", {"run_id": run, "wait_seconds": 0})))
            await tools.call_tool("cancel", {"run_id": run})
        async with door("--wrap", "--scope", "payroll", "--timeout", "0", "--", sys.executable, "-c", BANK) as bank:
            heard["hr"].append(str(await bank.call_tool("pay", call := {"whom": SALARY, "password": S["wrap"]})))
            approve()
            assert S["wrap"] in str(await bank.call_tool("pay", call))
        return run

    answered = asyncio.run(by_mcp())

    call = ToolCall(
        ToolTerms("payroll"), "pay", {"whom": SALARY, "password": S["tool"]}, [None, "call_0"], str, Clerk.pay
    )
    with closing(connect(None, url, key)) as backend:
        assert call.ask(backend) == approve() == call.ask(backend)
    assert jsontext.digest([call.ids, call.payload]) not in text_in(site.runs)  # A guess could be tried against it.

    site.configure(smtp={"listen": (port := free_port()), "scope": "reports"})
    with serve_smtp(site.app), smtplib.SMTP(HOST, port, "localhost", timeout=60) as client:
        client.login("reports", new_key(site, "reports", ["reports"]))
        client.send_message(compose(GATEWAY, SOFI, REPORT, f"See postgres://app:{S['smtp']}@db/shop"))
    return answered


def through_digests(site, phone):
    """Gabriel answers two lists that show both scopes: one by mail, and one on his phone."""
    for number, answer in enumerate(["mail", "phone"]):
        pay = site.propose(None, "hr", decision_scope="payroll", summary=f"Pay {SALARY}", payload={"n": number})
        deploy = site.propose(None, "web", summary=f"Deploy {VERSION}", payload={"n": number})
        phone.say("pending")
        eventually(lambda run=deploy: site.poll() or "listed" in site.run(run).last)
        listed = [item[0] for item in site.run(deploy).last["listed"].items]
        words = f"approve {listed.index(deploy) + 1}, reject {listed.index(pay) + 1}"
        if answer == "mail":
            digest = [one for one in site.bench.messages(GABRIEL) if pay in readable(one.as_bytes())][-1]
            site.bench.reply(digest, f"What are these, {ON_THE_LIST}?", GABRIEL)
            site.poll()
            site.bench.reply(digest, words, GABRIEL)
        else:
            phone.say(words, quoting=[sent for sent in phone.received if f"{len(listed)}. “" in sent.text][-1])
        eventually(lambda run=pay: site.poll() or site.state(run) == "rejected")


@pytest.mark.parametrize(
    ("chat", "is_whole"),
    [
        (Bridge, False),
        pytest.param(telegram.Telegram, True, marks=pytest.mark.slow),
        pytest.param(cloud.Cloud, True, marks=pytest.mark.slow),
    ],
)
def test_no_marker_is_found_outside_its_audience(site, chat, is_whole, phone, model, monkeypatch, capfd):  # noqa: F811
    start_logging(logging.DEBUG)
    url = f"http://127.0.0.1:{site.config['http']['listen']}"
    keys = {"hr": new_key(site, "hr", ["payroll"]), "web": new_key(site, "web", ["deploy", "payroll"])}
    heard = {"hr": [], "web": [], "operator": []}

    def approve(user=GABRIEL):
        run = site.indexed("state = 'pending'")[-1]
        site.reply(run, user=user)
        site.poll()
        return run

    def command(*arguments):
        heard["operator"].append((result := invoke(*arguments)).output)
        return result.exit_code

    # The agent of HR: a method, the hook, a command, and a claim by another process.
    with gateway.Gateway(url=url, api_key=keys["hr"]) as hr, closing(connect(None, url, keys["hr"])) as backend:
        pay = gateway.requires_approval("payroll", timeout=0, gateway=hr)(Clerk().pay)
        with pytest.raises(gateway.StillOpen):
            pay(SALARY, S["argument"])
        approve(ANA)
        assert pay(SALARY, S["argument"])["session_token"] == S["result"]

        line = f'curl -H "Authorization: Bearer {S["header"]}" https://bank.example.com/{SALARY}'
        event = HookEvent.parse(tool_call(line, cwd=str(site.folder)).encode())
        with monkeypatch.context() as agent:
            agent.setenv("GATEWAY_URL", url)
            agent.setenv("GATEWAY_API_KEY", keys["hr"])
            heard["hr"].append(hook.decide(event, backend, "payroll", until=time.monotonic()).reason)
            approve()
            assert line in hook.decide(event, backend, "payroll", until=time.monotonic() + 20)[2].values()

            step = [
                "run",
                "--scope",
                "payroll",
                "--timeout",
                "0s",
                "--",
                "true",
                "config.yaml",
                "--password",
                S["flag"],
            ]
            assert command(*step) == 125
            approve()
            assert command(*step) == 0

        later = hr.propose("payroll", f"Pay {SALARY}", payment := {"login": {"password": S["payload"]}, "cents": 4200})
        site.reply(later.run_id, f"Is this {ANAS_WORDS}?", ANA)
        approve(ANA)
        with pytest.raises(RuntimeError), hr.claim(later, timeout=20) as claim:
            assert claim.payload == payment
            raise RuntimeError(f"refused: postgres://app:{S['error']}@db/bank")

    # The agent of the site: a script with a preview, and the very payload that HR's agent had.
    with gateway.Gateway(url=url, api_key=keys["web"]) as web:
        deploy = web.propose("deploy", f"Deploy {VERSION}", {"version": VERSION}).run_id
        twin = web.propose("payroll", "Pay the same", payment).run_id
    site.bench.send(compose(GABRIEL, GATEWAY, "Wait", f"Stop, {LOOSE}"), GABRIEL)
    site.poll()
    command("digest")
    site.reply(deploy)
    site.reply(twin, "no")
    site.poll()
    assert site.state(deploy) == "failed"

    # The assistant, from the phone. The mail that it drafts leaves with the password that it was given.
    model.will(lambda shown: mail(["Sofi"], "Wifi", shown["request"].partition(": ")[2]))
    phone.say(f"Write to Sofi about {REQUEST}: the guest login is https://guest:{S['wifi']}@wifi.example.com")
    letter = eventually(lambda: site.poll() or site.indexed("decision_scope = 'mail' AND state = 'pending'"))[0]
    assert site.approve(letter) == "done"
    assert S["wifi"] in readable(site.bench.messages(SOFI)[0].as_bytes())

    if is_whole:
        answered = through_the_other_doors(site, url, keys["hr"], heard)
        through_digests(site, phone)
        asked = len(model.requests)
        model.will(mail(["Sofi"], "Wifi", f"About {ANAS_REQUEST}", scope="anas_mail"))
        site.bench.send(compose(ANA, ASK, "A favour", f"Wait until Friday, then write to Sofi on {ANAS_REQUEST}"), ANA)
        eventually(lambda: site.poll() or site.indexed("decision_scope = 'anas_mail'"))
        model.will(mail(["Sofi"], "Lunch", "At one?", "Invite her"))
        phone.say("Invite Sofi to lunch")
        eventually(lambda: site.poll() or site.indexed("decision_scope = 'mail'")[1:])
        assert (REQUEST in model.saw(asked), ANAS_REQUEST in model.saw()) == (False, False)

    for name, key in keys.items():
        with httpx.Client(
            base_url=url, headers={"Authorization": f"Bearer {key}"}, trust_env=False, verify=False
        ) as api:
            answers = [api.get(path) for path in ("/v1/runs", "/v1/scopes", "/health", "/metrics")]
            for run in site.run_ids():
                answers += [api.get(f"/v1/runs/{run}{tail}") for tail in ("", "/timeline")]
                answers += [api.post(f"/v1/runs/{run}/{verb}", json={}) for verb in ("cancel", "claim")]
            heard[name] += [answer.text for answer in answers]
    for arguments in (["status"], ["list", "--json"], ["hello"], *(["show", run] for run in site.run_ids())):
        command(*arguments)
    exported = export(site.app.store, audit := site.folder / "audit", None, None, "operator")
    assert invoke("verify", str(audit)).exit_code == 0
    assert set(exported.with_secrets) == {letter, *([answered] if is_whole else [])}

    def of_scope(root, scope):
        return "\n".join(text_in(root / run) for run in site.indexed(f"decision_scope = '{scope}'"))

    places = {
        user: "".join(readable(m.as_bytes()) for m in site.bench.messages(user)) for user in (GABRIEL, ANA, CARLA)
    }
    places |= {name: "\n".join(texts) for name, texts in heard.items()}
    places |= {"phone": "\n".join(sent.text for sent in phone.received), "model": json.dumps(model.requests)}
    places |= {"log": "".join(capfd.readouterr()), "notify": (site.folder / "events.log").read_text()}
    places |= {"runs.csv": (audit / "runs.csv").read_text(), "record": (audit / "record.jsonl").read_text()}
    for scope in ("payroll", "deploy", "mail", *["anas_mail", "reports"] * is_whole):
        places[scope] = of_scope(site.runs, scope) + of_scope(audit, scope)

    operator = {"operator", "notify", "runs.csv", "log"}
    audiences = dict.fromkeys([*SECRETS.values(), CHAT, *HELD[chat.name], KEY, *keys.values()], frozenset()) | {
        S["wifi"]: {"mail"},  # That run is the evidence of what was sent.
        SALARY: {GABRIEL, "phone", ANA, "hr", "payroll", *operator},
        ANAS_WORDS: {GABRIEL, "phone", ANA, "hr", "payroll", *operator},
        VERSION: {GABRIEL, "phone", CARLA, "web", "deploy", *operator},
        LOOSE: {GABRIEL},
        REQUEST: {GABRIEL, "phone", "model", "notify"},
    }
    if is_whole:
        audiences |= {S["typed"]: {"payroll"}, S["smtp"]: {"reports"}, ON_THE_LIST: {GABRIEL}}
        audiences |= {REPORT: {CARLA, "reports", *operator}, ANAS_REQUEST: {ANA, "model", "anas_mail", *operator}}
    found = {marker: {place for place, text in places.items() if marker in text} for marker in audiences}
    assert {marker: leaks for marker in found if (leaks := found[marker] - audiences[marker])} == {}

    assert all(found[marker] for marker, audience in audiences.items() if audience)
    assert all(places.values())
    for shown in ("Banco Sur", "https://bank.example.com", "host: db.example.com", "4200"):
        assert shown in places[ANA]
    assert "postgres://app:[secret]@db/shop" in places[CARLA]
    assert not {S["argument"], S["header"], S["flag"]} & {marker for marker in found if marker in text_in(site.runs)}
