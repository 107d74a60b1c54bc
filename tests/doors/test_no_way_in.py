"""No command, tool or route shows what ties a reply to its run, and none approves.

Each table must name all there is, so whoever adds a command, a tool or a route has to add it here.
"""

import asyncio
import json
import os
import shlex
from contextlib import closing
from dataclasses import asdict

import mcp
import pytest
import tomli_w
import typer.main

from gateway import Gateway, GatewayError, cli
from gateway.client.connect import connect
from gateway.doors.http.routes import router
from gateway.doors.http.server import application
from gateway.doors.mcp import server
from tests.bench import GATEWAY, HOST
from tests.doors.support import PROPOSAL, invoke, new_key, waiting_hook
from tests.site import GABRIEL, MALLORY, eventually

pytestmark = pytest.mark.promise(2, 9)

COMMANDS = {
    "init": ["--address {gateway} --imap {host} --smtp {host} --dns-server {dns} --password-store env"],
    "doctor": ["", "--json"],
    "service": ["--print"],
    "authorize": [""],
    "pair": ["--timeout 0"],
    "hello": ["", "--json"],
    "status": ["", "--json"],
    "digest": ["", "--json"],
    "propose": ["{proposal}", "{proposal} --json"],
    "wait": ["{run} --timeout 0", "{run} --timeout 0 --json"],
    "resolve": ["{run} done", "{run} failed --json"],
    "list": ["", "--json", "--csv"],
    "show": ["{run}", "{run} --json", "{folder}"],
    "verify": ["{run}", "{run} --json", "--all"],
    "read-reply": ["{reply} --request {request}", "{reply} --request {request} --json"],
    "signatures": [""],
    "export": ["evidence-{run}"],
    "prune": ["--older-than 400d"],
    "ask": ["approve {run}"],
    "board": ["--all", "--json"],
    "delegate": ["{run}"],
    "key add": ["other --scope refund", "other --rotate --json"],
    "key list": ["", "--json"],
    "key revoke": ["other", "other --json"],
    "run": ["--scope refund --timeout 0 -- true"],
    "pause": ["", "--json"],
    "resume": ["", "--json"],
    "cancel": ["{run} --json", "{run}"],
    "renew": ["{run} --json", "{run}"],
}
PROCESSES = {"serve", "poll", "hook"}
# `mcp` is its tools. `demo` opens no config: it shows the token of its own run, on its own mail server.
# `sendmail` prints one line, which tests/send_email/test_whole.py has whole.
ELSEWHERE = {"mcp", "demo", "sendmail"}
PROPOSED = PROPOSAL | {"decision_scope": "refund"}


def tools(run, proposal):
    return {"list_scopes": {}, "propose": proposal, "check": {"run_id": run}, "cancel": {"run_id": run}}


def routes(proposal):
    reads = (
        "/live",
        "/health",
        "/metrics",
        "/openapi.json",
        "/v1/scopes",
        "/v1/scopes/{name}",
        "/v1/runs",
        "/v1/runs/{run}",
    )
    return {("GET", path): None for path in (*reads, "/v1/runs/{run}/timeline")} | {
        ("POST", "/v1/runs"): proposal,
        ("POST", "/v1/runs/{run}/claim"): None,
        ("GET", "/v1/scopes/{name}/runs"): None,
        ("POST", "/v1/runs/{run}/extend"): {"ticket": ""},
        ("POST", "/v1/runs/{run}/report"): {"ticket": "", "state": "done"},
        ("POST", "/v1/runs/{run}/cancel"): {"reason": "approve"},
        ("POST", "/v1/runs/{run}/renew"): {"reason": "approve"},
    }


def names_in(group, prefix=""):
    for name, command in group.commands.items():
        yield from names_in(command, f"{name} ") if hasattr(command, "commands") else [prefix + name]


def test_nothing_shows_a_token_or_the_requests_id_and_nothing_approves(site, client, url, monkeypatch):
    monkeypatch.chdir(site.folder)
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    site.configure(assistant={"base_url": url})
    http, seen = client(new_key(site)), []

    def two_runs(door, propose):
        """One that a stranger's reply leaves open, and one that the approver ends. Both replies spell out secrets."""
        pairs = [(propose(proposal), proposal) for proposal in (PROPOSED | {"key": f"{door}{n}"} for n in (0, 1))]
        (left_open, _), (ended, _) = pairs
        site.reply(left_open, f"approve {site.plan(left_open)['reply_token']}", MALLORY)
        ids = f"{site.plan(ended)['reply_token'].upper()} and {site.request(ended)['Message-ID']}"
        site.reply(ended, f"Please remove {ids} from the text", GABRIEL)
        return pairs

    by_hand = {door: two_runs(door, lambda fields: site.propose(proposer="me", **fields)) for door in "cmp"}
    by_key = two_runs("h", lambda fields: http.post("/v1/runs", json=fields).json()["run_id"])
    every = [run for pairs in (*by_hand.values(), by_key) for run, _ in pairs]
    monkeypatch.setenv("GATEWAY_PROPOSER", "me")

    assert set(names_in(typer.main.get_command(cli.app))) == {*COMMANDS, *PROCESSES, *ELSEWHERE}
    polled = site.cli("poll", "--json")
    seen += [polled.stdout, polled.stderr]
    assert [site.state(run) for run in every] == ["pending", "changes_requested"] * 4

    service = site.spawn("serve", "--config", without_http(site))
    hook = waiting_hook(site)
    hooked = eventually(lambda: site.indexed("decision_scope = 'claude_code' AND state = 'pending'"), 60)[0]
    site.reply(hooked, f"Please remove {site.plan(hooked)['reply_token']} {site.request(hooked)['Message-ID']}")
    seen += [hook.stdout.read(), hook.stderr.read()]
    assert "Please remove [token]" in seen[-2]
    service.terminate()
    seen += service.communicate(timeout=60)

    for run, proposal in by_hand["c"]:
        (site.folder / "proposal.json").write_text(json.dumps(proposal))
        folder, stranger = site.runs / run, site.runs / every[0] / "mail"
        values = {"run": run, "folder": folder, "proposal": "proposal.json", "gateway": GATEWAY, "host": HOST}
        values |= {kind: next(stranger.glob(f"*-{kind}.eml")) for kind in ("reply", "request")}
        for command, variants in COMMANDS.items():
            for arguments in variants:
                line = f"{command} {arguments}".format(**values, dns=site.config["mailbox"]["dns_server"])
                result = invoke(*shlex.split(line))
                assert result.exit_code != 2, line  # That would be a usage error, with the command never run.
                assert result.exception is None or isinstance(result.exception, GatewayError | SystemExit), line
                seen += [result.output, str(result.exception)]

    async def use_tools(backend):
        async with mcp.Client(server(backend)) as model:
            for run, proposal in by_hand["m"]:
                assert {tool.name for tool in (await model.list_tools()).tools} == set(tools(run, proposal))
                seen.extend([str(await model.call_tool(*call)) for call in tools(run, proposal).items()])

    with closing(connect()) as backend:
        asyncio.run(use_tools(backend))

    with Gateway() as python:
        methods = {name.removesuffix("_async") for name in dir(Gateway) if not name.startswith("_")}
        assert methods == {"propose", "find", "status", "wait", "claim", "cancel", "close"}
        for run, proposal in by_hand["p"]:
            looks = [("find", "refund", proposal["key"]), ("status", run), ("wait", run, 0), ("claim", run, 0)]
            for method, *arguments in (("propose", proposal), *looks, ("cancel", run)):
                try:
                    seen.append(str(asdict(getattr(python, method)(*arguments))))
                except GatewayError as error:
                    seen.append(f"{error} {vars(error)}")

    assert served(application(site.app)) == set(routes({}))
    for run, proposal in by_key:
        for (method, path), body in routes(proposal).items():
            query = {"key": proposal["key"]} if path.endswith("{name}/runs") else None
            response = http.request(method, path.format(run=run, name="refund"), json=body, params=query)
            assert response.status_code in (200, 409, 503), path
            seen += [response.text, str(response.headers)]

    everything = "\n".join(seen).lower()
    assert everything.count("please remove [token] and") >= 10  # The words were shown, less what they must not have.
    for run in site.run_ids():
        assert site.plan(run)["reply_token"].removeprefix("approve_") not in everything
        assert site.request(run)["Message-ID"].strip().strip("<").partition("@")[0].lower() not in everything
        assert not {"approved", "claimed"} & set(site.run(run).last)


def served(api):
    """From the schema, and from the router too, which knows the routes that the schema leaves out."""
    paths = api.openapi()["paths"]
    found = {(method.upper(), path) for path in paths for method in paths[path]}
    for route in (*api.routes, *router.routes):
        found |= {(method, route.path) for method in getattr(route, "methods", ()) if method != "HEAD"}
    return found


def without_http(site):
    """A copy of the config for a second process: the test's own API has the port."""
    copy = site.folder / "service.toml"
    copy.write_text(tomli_w.dumps({key: value for key, value in site.config.items() if key != "http"}))
    return copy
