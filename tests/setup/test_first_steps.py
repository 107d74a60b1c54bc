"""What would otherwise fail in silence: a wrong password, port or key, no service, an address that is refused."""

import json
import socket
from datetime import UTC, datetime, timedelta

import pytest

from gateway.audit.overview import open_runs
from gateway.config import load_settings
from gateway.setup import logins
from tests.assistant.model import KEY, Model
from tests.bench import AUTHSERV_ID, GATEWAY, HOST, PASSWORD
from tests.site import ANA, GABRIEL


def init(gateway, bench, password, smtp_port, *more):
    servers = ("--imap", f"{HOST}:{bench.imaps_port}", "--smtp", f"{HOST}:{smtp_port}", "--ca-file", bench.ca_file)
    trust = ("--authserv-id", AUTHSERV_ID, "--dns-server", f"{HOST}:{bench.dns_port}")
    people = ("--address", GATEWAY, "--approver", GABRIEL)
    return gateway("init", *people, *servers, *trust, "--password-store", "file", *more, piped=password)


@pytest.mark.slow
def test_init_writes_no_password_that_the_server_refuses(gateway, bench, home):
    ran = init(gateway, bench, "not-the-one", bench.smtps_port)
    assert ran.code == 1 and "Nothing was written" in ran.err and "not-the-one" not in ran.err
    assert not [path for path in home.rglob("*") if path.is_file()]


@pytest.mark.slow
def test_init_gets_round_a_blocked_port_and_mail_goes_out_under_the_name(gateway, site, bench, home, monkeypatch):
    with socket.socket() as blocked:
        blocked.bind((HOST, 0))
        port = blocked.getsockname()[1]
        monkeypatch.setitem(logins.OTHER_PORT, port, f"smtp://{{host}}:{bench.smtp_port}")
        assert "The password works" in init(gateway, bench, PASSWORD, port, "--name", "Gabriel Ruiz").out
    assert load_settings(home / "gateway.toml").mailbox.smtp_server.port == bench.smtp_port
    gateway("propose", "proposal.json")
    bench.reply(request := bench.wait_for(GABRIEL, lambda mail: True), "approve", GABRIEL)
    gateway("poll")
    (sent,) = (mail for mail in bench.messages(GABRIEL) if mail["Subject"] == "Hello from the gateway")
    assert sent["From"].startswith("Gabriel Ruiz") and request["From"].startswith("Approvals")


@pytest.mark.slow
@pytest.mark.parametrize(("key", "status"), [(KEY, "ok"), ("revoked-key", "failure")])
def test_doctor_does_not_pass_a_key_that_the_model_refuses(site, doctor, monkeypatch, key, status):
    with Model() as model:
        monkeypatch.setenv("MODEL_KEY", key)
        monkeypatch.setenv("no_proxy", HOST)
        site.configure(assistant={"api_key_env": "MODEL_KEY", "base_url": model.url})
        ran = doctor()
    assert "the key" in ran.said("assistant", status) and key not in ran.out


def test_propose_names_a_refused_approver_and_a_missing_service(site, gateway):
    site.scope(approvers=[GABRIEL, ANA])
    site.bench.faults.refused_recipients.add(ANA)
    proposal = json.dumps({"decision_scope": "deploy", "summary": "Deploy", "payload": {}})
    ran = gateway("propose", "-", "--config", site.config_file, piped=proposal)
    assert ran.code == 0 and ANA in ran.err and "gateway serve" in ran.err


def test_status_tells_what_waits_from_what_is_scheduled_or_stuck(site, gateway):
    assert "NOT READING" in gateway("status", "--config", site.config_file).out
    site.scope(hold="10m")
    waiting, held = (site.propose(payload={"n": n}) for n in range(2))
    site.approve(held)
    ran = gateway("status", "--config", site.config_file)
    assert ran.code == 0 and ran.out.index(waiting) < ran.out.index("Scheduled (1)") < ran.out.index(held)
    later = open_runs(site.app.store, datetime.now(UTC) + timedelta(minutes=20))
    assert [run["run_id"] for run in later["stuck"]] == [held]

    (site.runs / waiting / "events.jsonl").write_text("{")
    ran = gateway("status", "--json", "--config", site.config_file)
    assert ran.code == 1 and json.loads(ran.out)["runs"]["stuck"][0]["run_id"] == waiting
