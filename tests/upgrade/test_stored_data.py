"""An installation of release 0.1.0, stopped with work under way, goes on under today's code."""

import json

import httpx
import pytest

from tests.assistant.model import error, reply
from tests.chat.parts import free_endpoint
from tests.faketime import needs_faketime
from tests.site import eventually, html_of, text_of
from tests.upgrade.installation import DUE_AT, RECORDED, RUNS, upgraded

pytestmark = needs_faketime

AS_LEFT = {name: run["state"] for name, run in RECORDED["runs"].items()}
STOPS = [name for name in RUNS if name.startswith("stop_")]
RAN_BEFORE = ["done", "signature_confirmed"]


@pytest.fixture
def old(bench, tmp_path):
    with upgraded(bench, tmp_path) as installation:
        yield installation


@pytest.mark.slow
def test_upgrade_loses_no_run_no_stop_and_no_answer(old):
    old.model.will_send(error("invalid_request_error", "No"), 400)
    assert old.states() == AS_LEFT

    old.gateway("poll")
    assert old.effects() == sorted([*RAN_BEFORE, "scheduled", "yes_spooled"])
    assert {name: old.site.state(RUNS[name]) for name in [*STOPS, "doubted"]} == {
        "stop_unread": "cancelled",
        "stop_parked": "cancelled",
        "stop_deferred": "cancelled",
        "stop_spooled": "cancelled",
        "stop_fresh": "pending",
        "stop_waiting": "pending",
        "stop_parked_for_dns": "pending",
        "doubted": "pending",
    }
    assert all("me arrepentí" in old.model.saw(call) for call in range(2))

    old.deliver("answers", DUE_AT)
    old.gateway("poll")
    answered = ["open", "doubted", "listed"]
    assert old.effects() == sorted([*RAN_BEFORE, "scheduled", "yes_spooled", *answered])
    assert old.site.state(RUNS["refused"]) == "rejected"
    # Its motto stands under no name and did not come with the tap, so it might have been a typed remark.
    assert "Only my signature" in html_of(old.site.mails(RUNS["signed"])[-1])
    (unsent,) = old.site.bench.messages("audit@example.org")
    assert ("It is a fine day." in text_of(unsent), len(old.model.requests)) == (True, 2)
    old.gateway("verify", "--all")


@pytest.mark.slow
def test_stored_stop_is_not_lost_when_the_assistant_takes_it_for_small_talk(old):
    old.model.will(reply("Bueno."))
    old.gateway("poll")
    old.gateway("poll")
    assert old.effects() == sorted([*RAN_BEFORE, "scheduled", "yes_spooled"])
    assert "approved" not in old.states().values()


@pytest.mark.slow
def test_nothing_stored_is_unreadable_or_rewritten(old):
    for name, timeline in old.timelines().items():
        assert RUNS[name] in timeline and AS_LEFT[name] in timeline
    old.gateway("verify", "--all", "--strict")
    for name, run in RECORDED["runs"].items():
        assert run["head"] in [event.hash for event in old.site.run(RUNS[name]).events]
    assert "Making spreadsheets sing since 2009" in old.gateway("signatures")
    board = old.gateway("board", "--json")
    assert RUNS["stop_waiting"] in board and RUNS["stop_parked_for_dns"] in board


@pytest.mark.slow
def test_stored_key_makes_no_second_run(old):
    (old.site.folder / "post.md").write_bytes("# Año nuevo\r\n".encode())
    for name, more in (("done", {"key": "order-1"}), ("open", {"key": "order-2", "files": ["post.md"]})):
        proposal = {"decision_scope": "deploy", "summary": f"Example: {name}", "payload": {"example": name}} | more
        assert json.loads(old.gateway("propose", "-", "--json", input=json.dumps(proposal)))["run_id"] == RUNS[name]
    assert old.site.run_ids() == sorted(RUNS.values())


@pytest.mark.slow
def test_api_key_is_neither_lost_nor_brought_back(old):
    old.model.will(reply("Bueno."))
    old.site.configure(http={"listen": (endpoint := free_endpoint())})
    old.site.spawn("serve", env=old.environment)
    eventually(lambda: "scheduled" in old.effects(), 60)
    with httpx.Client(base_url=f"http://{endpoint}", trust_env=False, timeout=30) as client:
        statuses = {
            name: client.get("/v1/scopes", headers={"Authorization": f"Bearer {key}"}).status_code
            for name, key in RECORDED["api_keys"].items()
        }
    assert statuses == {"kept": 200, "revoked": 401}
