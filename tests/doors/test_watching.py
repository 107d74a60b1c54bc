"""What a monitor and an auditor ask of the API, and a key that speaks for one person."""

from prometheus_client.parser import text_string_to_metric_families

from gateway.store import pause
from tests.bench import HOST
from tests.doors.support import PROPOSAL, free_port, invoke, new_key
from tests.site import ANA, GABRIEL


def samples(http):
    families = text_string_to_metric_families(http.get("/metrics").raise_for_status().text)
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_metrics_count_everyones_runs_only_for_a_key_that_is_for_them(site, client):
    agent, monitor = client(), client(new_key(site, "prometheus", (), metrics=True))
    site.propose()
    agent.post("/v1/runs", json=PROPOSAL).raise_for_status()
    pause.pause(site.app.store, "carla", "")
    assert [samples(http)["gateway_runs", "deploy", "pending"] for http in (agent, monitor)] == [1, 2]
    assert samples(monitor)["gateway_paused",] == 1
    assert monitor.post("/v1/runs", json=PROPOSAL).status_code == 403
    site.config_file.write_text("[")
    assert samples(monitor)["gateway_healthy",] == 0


def test_health_is_not_well_while_requests_cannot_leave(site, client):
    stranger = client("gwk_wrong")
    site.poll()
    assert stranger.get("/health").status_code == 200
    site.configure(mailbox={"smtp": f"smtp://{HOST}:{free_port()}"})
    site.propose()
    assert site.cli("poll").returncode == 1
    seen = (answer := stranger.get("/health")).json()
    assert (answer.status_code, seen["reading"], seen["sending"], seen["unsent_requests"]) == (503, True, False, 1)


def test_pages_neither_skip_nor_repeat_a_run_when_a_new_one_comes_between(client):
    http = client()

    def propose(number):
        return http.post("/v1/runs", json=PROPOSAL | {"key": str(number)}).json()["run_id"]

    made = [propose(number) for number in range(4)]
    first = http.get("/v1/runs", params={"limit": 2, "state": "pending"})
    propose(4)
    second = http.get(first.url.join(first.links["next"]["url"]))
    assert [entry["run_id"] for entry in (*first.json(), *second.json())] == made[::-1]
    assert "next" not in second.links
    assert client().get("/v1/runs", params={"before": made[0]}).status_code == 404


def test_decided_by_leaves_out_those_who_were_only_asked(site):
    site.configure(people={"ana": {"emails": [ANA]}})
    site.scope(approvers=[GABRIEL, "ana"])
    hers, his = site.propose(), site.propose(payload={"site": "other"})
    site.reply(hers, "reject", ANA)
    site.approve(his)
    for name, expected, other in (("Ana", hers, his), (ANA, hers, his), (GABRIEL, his, hers)):
        listed = invoke("list", "--config", str(site.config_file), "--decided-by", name).output
        assert (expected in listed, other in listed) == (True, False)


def test_a_key_fixes_the_requester_also_after_it_is_rotated(site, client):
    new_key(site, requested_by=ANA)
    http = client(new_key(site, rotate=True))
    assert http.post("/v1/runs", json=PROPOSAL).json()["requested_by"] == ANA
    assert "on behalf of" in http.post("/v1/runs", json=PROPOSAL | {"requested_by": GABRIEL}).json()["message"]
