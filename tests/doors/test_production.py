"""What a platform team does to a running gateway: it rotates keys, breaks the config, and reads the log."""

import json
import signal
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from gateway import Gateway, requires_approval
from gateway.core.errors import BrokenConfig
from gateway.store.api_keys import Keys
from tests.doors.support import PROPOSAL, answer, free_port, new_key, pending, started, tool_call
from tests.site import eventually

REFUND = PROPOSAL | {"decision_scope": "refund"}


def propose(http, **changes):
    return f"/v1/runs/{http.post('/v1/runs', json=REFUND | changes).json()['run_id']}"


def test_a_rotated_key_finishes_its_run_and_can_do_nothing_else(site, client):
    old = client(new_key(site))
    run, withdrawn = propose(old), propose(old, payload={"n": 2})
    new = client(new_key(site, rotate=True))
    old.post(f"{withdrawn}/cancel").raise_for_status()
    answer(site)
    renewed = f"/v1/runs/{new.post(f'{withdrawn}/renew').json()['run_id']}"
    refused = [old.post("/v1/runs", json=REFUND), old.post(f"{withdrawn}/renew"), old.get(renewed), old.get("/metrics")]
    assert [one.status_code for one in refused] == [401] * 4
    ticket = old.post(f"{run}/claim").json()["ticket"]
    new_key(site, rotate=True)
    assert old.post(f"{run}/extend", json={"ticket": ticket}).status_code == 200
    assert old.post(f"{run}/report", json={"ticket": ticket, "state": "done"}).json()["state"] == "done"


def test_a_revocation_ends_rotated_keys_too_even_if_the_key_file_is_put_back(site, client):
    run, file = propose(old := client(new_key(site))), site.runs / ".state/keys.json"
    before = file.read_bytes()
    new_key(site, rotate=True)
    rotated = file.read_bytes()
    file.write_bytes(before)
    assert (old.get(run).status_code, old.post("/v1/runs", json=REFUND).status_code) == (200, 401)
    file.write_bytes(rotated)
    Keys(site.app.store).revoke("robot")
    file.write_bytes(rotated)
    assert old.get(run).status_code == 401


@pytest.mark.slow
def test_a_waiting_job_survives_a_rotation(site, url):
    with Gateway(url=url, api_key=new_key(site)) as gateway:

        @requires_approval("refund", summary="Refund", gateway=gateway)
        def refund(cents):
            return cents

        job = started(refund, 5)
        pending(site)
        new_key(site, rotate=True)
        run = answer(site)
        assert (job.result(60), site.state(run)) == (5, "done")


def test_a_notify_command_that_is_added_while_serving_misses_no_ending(site):
    site.script("cat >> told", "tell.sh")
    with site.serving():
        site.configure(notify_command=["./tell.sh"])
        site.reply(site.propose())
        eventually(lambda: '"ending"' in (site.folder / "told").read_text(), 10)


def test_a_broken_config_is_no_mail_outage_and_agents_do_not_learn_its_place(site, client):
    http, service = client(), site.app.service()
    site.config_file.write_text("[scopes")
    with pytest.raises(BrokenConfig):
        service.poll()
    refused, health = http.post("/v1/runs", json=REFUND), http.get("/health")
    assert (refused.status_code, health.status_code, http.get("/live").status_code) == (503, 503, 200)
    assert (health.json()["config"], health.json()["outages"]) == (False, {})
    assert "gateway_config_ok 0" in (metrics := http.get("/metrics").text) and 'part="reading"} 0' in metrics
    site.configure()
    (site.folder / "deploy.sh").unlink()
    lacking = http.post("/v1/runs", json=PROPOSAL)
    assert "deploy.sh" in lacking.text and str(site.folder) not in refused.text + lacking.text


@pytest.mark.slow
@pytest.mark.promise(9)
def test_the_json_log_tells_of_proposals_keys_and_the_config_and_holds_no_secret(site, tmp_path):
    site.configure(http={"listen": (port := free_port())})
    with (log := tmp_path / "log").open("w") as file:
        service = site.spawn("serve", "--log-format", "json", stderr=file)
    eventually(lambda: "Starting" in log.read_text(), 60)
    key = new_key(site)
    run = site.propose(summary="Private words", proposer=f'a" {key}')
    new_key(site, rotate=True)
    for secret in (key, key, "hunter2-by-mistake"):
        httpx.get(f"http://127.0.0.1:{port}/v1/runs", headers={"Authorization": f"Bearer {secret}"}, trust_env=False)
    site.config_file.write_text("[scopes")
    eventually(lambda: "config_broken" in log.read_text())
    site.scope(description="New")
    eventually(lambda: "config_reloaded" in log.read_text())
    service.send_signal(signal.SIGTERM)
    assert service.wait(60) == 0
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    told = [line["event"] for line in lines if "event" in line]
    assert {*told} == {"proposed", "key_added", "key_rotated", "key_refused", "config_broken", "config_reloaded"}
    assert [line["run_id"] for line in lines if line.get("event") == "proposed"] == [run]
    assert not [word for word in (key, "hunter2", "Private", "reading:") if word in log.read_text()]
    site.config_file.write_text("[scopes")
    assert json.loads(site.cli("serve", "--log-format", "json").stderr)["level"] == "critical"


@pytest.mark.parametrize("keys", [{}, {"check": ["true"]}, {"preview": ["echo", "3 rows"]}])
def test_no_yes_is_spent_while_there_is_no_temporary_folder(site, monkeypatch, keys):
    site.scope(**keys)
    run = site.propose()
    with monkeypatch.context() as lacking:
        lacking.setenv("TMPDIR", str(site.folder / "missing"))
        assert (site.approve(run), site.effects()) == ("approved", [])
    site.restart()
    site.poll()
    assert site.effects() == [run]


def test_a_holiday_entered_ahead_brings_in_the_stand_in_only_on_its_days(site):
    today, asked = datetime.now(UTC).date(), []
    for first, last in ((5, 9), (-2, 9), (-9, -2)):
        days = {"away_from": today + timedelta(first), "away_until": today + timedelta(last)}
        site.configure(people={"g": {"emails": ["gabriel@example.com"], "stand_in": "ana@example.com", **days}})
        asked.append(len(site.run(site.propose(payload={"n": first})).asked))
    assert asked == [1, 2, 1]


@pytest.mark.slow
def test_doctor_names_a_list_a_holiday_without_cover_and_a_missing_temporary_folder(site, monkeypatch):
    site.scope("refund", approvers=["finance-team@example.com", "allison@example.com"])
    site.configure(people={"g": {"emails": ["gabriel@example.com"], "away_from": "2999-01-03"}})
    run = site.propose()
    for member in ("ana@example.com", "carla@example.com"):
        site.reply(run, user=member)
    site.poll()
    monkeypatch.setenv("TMPDIR", str(site.folder / "missing"))
    found = [one for one in json.loads(site.cli("doctor", "--json").stdout)["checks"] if one["status"] != "ok"]
    lists = {one["detail"].split()[0] for one in found if one["check"] == "list"}
    assert lists == {"finance-team@example.com", "gabriel@example.com"}
    assert [one for one in found if "from 2999-01-03" in one["detail"]]
    assert [one["status"] for one in found if one["check"] == "temporary"] == ["failure"]


@pytest.mark.slow
def test_the_hook_does_not_lead_a_coding_agent_to_a_broken_config(site):
    site.config_file.write_text("[scopes")
    said = site.cli("hook", input=tool_call()).stdout
    assert "deny" in said and "does not load" in said and "gateway.toml" not in said
