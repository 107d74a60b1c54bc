"""Pausing, what /health and /metrics say, and stopping while the config is broken."""

import json

import pytest

from gateway.client.errors import NotReady
from gateway.client.local import Local
from gateway.core import record
from gateway.service.health import health
from gateway.store import pause
from gateway.store.record import entries_in
from tests.site import text_of


def test_nothing_starts_in_a_pause_even_after_a_restart_and_a_stop_is_still_heard(site):
    kept, stopped = site.propose(), site.propose(payload={"site": "other"})
    assert site.cli("pause", "--reason", "Incident 7").returncode == 0
    site.restart()
    site.reply(stopped)
    assert (site.approve(kept), site.effects()) == ("approved", [])
    assert "Incident 7" in text_of(site.mails(kept)[-1])
    assert "is paused" in Local(site.app, "agent").show(kept)["next"]
    assert health(site.app)["paused"]
    site.reply(stopped, "stop")
    site.poll()
    assert pause.resume(site.app.store, "carla", "")
    site.poll()
    assert (site.effects(), site.state(stopped)) == ([kept], "rejected")
    changes = [entry for *_, entry in entries_in(site.app.store.record.path, 0) if type(entry) is record.PauseChange]
    assert [(entry.paused, entry.reason) for entry in changes] == [(True, "Incident 7"), (False, "")]


def test_a_caller_cannot_claim_in_a_pause_and_a_damaged_file_is_a_pause(site):
    site.scope(executor="caller", command=None)
    site.approve(run := site.propose())
    (site.app.store.state / "pause.json").write_text("{")
    caller = Local(site.app, "agent")
    for _ in range(2):
        with pytest.raises(NotReady, match="the gateway is paused"):
            caller.claim(run)
    assert site.state(run) == "approved"


@pytest.mark.promise(4)
def test_a_run_that_expires_in_a_pause_is_not_told_that_it_was_read_too_late(site):
    pause.pause(site.app.store, "carla", "")
    run = site.propose()
    site.approve(run)
    site.scope(expires_in="1ms")
    pause.resume(site.app.store, "carla", "")
    site.poll()
    assert (site.result(run)["reason"], site.run(run).successor) == ("paused", None)
    assert "was paused until the request had expired" in text_of(site.mails(run)[-1])


@pytest.mark.parametrize("fault", ["approvers = [", "quorom = 2"])
def test_cancel_works_while_the_config_is_broken(site, fault):
    site.configure(runs="elsewhere")
    run = site.propose()
    site.config_file.write_text(f"{site.config_file.read_text()}\n{fault}\n")
    cancelled = site.cli("cancel", run, "--json")
    assert json.loads(cancelled.stdout)["state"] == "cancelled"
    assert "gateway.toml" in cancelled.stderr
