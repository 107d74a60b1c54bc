"""An agent that waits over HTTP is told of a change, and does not keep asking."""

import asyncio
import time

import pytest

from gateway.client import waiting
from gateway.client.remote import Remote
from tests.doors.support import PROPOSAL, new_key, started
from tests.site import eventually


@pytest.mark.parametrize("is_async", [False, True])
def test_waiting_agent_stops_asking_and_still_hears_at_once(site, url, monkeypatch, is_async):
    monkeypatch.setattr(waiting, "_ASK_HEALTH_EVERY", 0)
    backend, asked = Remote(url, new_key(site)), []
    run = backend._ask("POST", "v1/runs", PROPOSAL)["run_id"]
    backend._http.event_hooks = {"request": [lambda request: asked.append(request.url.path)]}
    waiter = waiting.Waiter(backend, run, None)
    status = started(lambda: asyncio.run(waiter.wait_async()) if is_async else waiter.wait())
    eventually(lambda: "/health" in asked)
    time.sleep(0.5)
    assert len(asked) <= 3
    backend.cancel(run)
    assert status.result(15)["state"] == "cancelled"
    backend.close()
