"""The Python API. What takes `door` holds both on the gateway's machine and through HTTP."""

import asyncio
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import gateway
from gateway.doors.http.server import serve_api
from tests.doors.support import PROPOSAL, answer, free_port, new_key, started
from tests.site import GABRIEL, eventually


def test_importing_the_package_loads_nothing_else():
    code = "import gateway, sys; print(*[name for name in sys.modules if name.startswith(('gateway.', 'pydantic'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_no_public_name_is_missing():
    assert [getattr(gateway, name).__name__ for name in gateway.__all__] == gateway.__all__
    assert not hasattr(gateway, "approve")


def test_wait_returns_only_once_the_action_ran(site, door):
    run = door.propose("deploy", "Deploy the site", {"version": "1.4.2"})
    with pytest.raises(gateway.StillOpen) as waiting:
        door.wait(run, timeout=0)
    assert (waiting.value.run.state, site.effects()) == ("pending", [])
    answer(site)
    done = door.wait(run.run_id[-8:])
    assert (done.state, done.decided_by, site.effects()) == ("done", (GABRIEL,), [run.run_id])


def test_each_way_to_write_a_proposal_makes_the_same_run(site, door, tmp_path):
    (post := tmp_path / 'año "1".md').write_bytes(b"\xff\x00")
    runs = [
        door.propose(*PROPOSAL.values(), files=[post], expires_in="90m"),
        door.propose(**PROPOSAL, files={post.name: b"\xff\x00"}, expires_in=timedelta(minutes=90)),
        door.propose(PROPOSAL | {"files": [str(post)], "expires_in": "1h 30m"}),
    ]
    assert {run.run_id for run in runs} == set(site.run_ids())
    assert len(site.run_ids()) == 1
    assert (site.runs / runs[0].run_id / "files" / post.name).read_bytes() == b"\xff\x00"


def test_no_and_changes_are_told_apart_and_carry_the_words(site, door):
    first = door.propose(PROPOSAL)
    answer(site, "Changes: use version 1.4.3")
    with pytest.raises(gateway.ChangesRequested, match=r"use version 1\.4\.3") as changes:
        door.wait(first)
    second = door.propose(PROPOSAL, payload={"version": "1.4.3"}, revises=changes.value.run)
    answer(site, "No, thanks")
    with pytest.raises(gateway.Rejected) as no:
        door.wait(second)
    copy = pickle.loads(pickle.dumps(no.value))
    assert (type(copy), copy.run.run_id, copy.words) == (gateway.Rejected, second.run_id, "No, thanks")
    assert site.plan(second.run_id)["revises"] == first.run_id


def test_other_endings_do_not_pass_for_done(site, remote):
    with pytest.raises(gateway.Expired):
        remote.wait(remote.propose(PROPOSAL, expires_in="200ms"))
    with pytest.raises(gateway.Cancelled, match="Not needed"):
        remote.wait(remote.cancel(remote.propose(PROPOSAL), "Not needed"))
    for script, ending in (("exit 1", gateway.Failed), ("kill -9 $$", gateway.Unknown)):
        site.script(script)
        run = remote.propose(PROPOSAL)
        answer(site)
        with pytest.raises(ending):
            remote.wait(run)


def test_errors_keep_their_class_at_either_door(site, door):
    site.configure(max_requests_per_hour=1)
    run = door.cancel(door.propose(PROPOSAL))
    for error, words, attempt in (
        (gateway.ProposalError, "did you mean 'deploy'", lambda: door.propose("deplo", "Deploy", {})),
        (gateway.ProposalError, "the scope decides", lambda: door.propose(PROPOSAL, approvers=["me@example.com"])),
        (gateway.ProposalError, "JSON cannot hold", lambda: door.propose(PROPOSAL, payload={"x": float("nan")})),
        (gateway.ProposalError, "to bytes", lambda: door.propose(PROPOSAL, files={"a.txt": "text"})),
        (gateway.RateLimited, "last hour", lambda: door.propose(PROPOSAL)),
        (gateway.NotFound, "no run", lambda: door.wait("abcdefgh")),
        (gateway.NotFound, "no run", lambda: door.wait("..")),
        (gateway.WrongState, "already cancelled", lambda: door.cancel(run)),
    ):
        with pytest.raises(error, match=words):
            attempt()


def test_duplicate_switch_is_read_by_the_proposer_and_not_the_server(site, door, client, monkeypatch):
    monkeypatch.setenv("PLANT_MAIL_IGUAL", "1")
    assert site.plan(door.propose(PROPOSAL).run_id)["allow_duplicate"]
    assert not site.plan(client().post("/v1/runs", json=PROPOSAL).json()["run_id"])["allow_duplicate"]


def test_async_waiters_hold_no_thread(site, local, monkeypatch):
    monkeypatch.setenv("GATEWAY_CONFIG", str(site.config_file))

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        run = await gateway.propose_async(PROPOSAL)
        waiters = asyncio.gather(*(gateway.wait_async(run.run_id) for _ in range(3)), return_exceptions=True)
        await asyncio.sleep(0)
        assert (await local.status_async(run)).state == "pending"
        await local.cancel_async(run)
        return await waiters

    assert [type(ending) for ending in asyncio.run(main())] == [gateway.Cancelled] * 3


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("gateway.client.waiting._ASK_HEALTH_EVERY", 0.05)


@pytest.mark.usefixtures("impatient")
def test_waiter_says_when_nobody_reads_the_mailbox_and_outlasts_a_broken_config(site, local, caplog):
    run = local.propose(PROPOSAL)
    waiting = started(local.wait, run)
    eventually(lambda: "gateway serve" in caplog.text)
    site.config_file.write_text("half an edit")
    eventually(lambda: "config does not load" in caplog.text)
    local.cancel(run)
    assert isinstance(waiting.exception(30), gateway.Cancelled)


@pytest.mark.usefixtures("impatient")
def test_waiter_outlasts_a_restart_of_the_service(site, caplog):
    site.configure(http={"listen": (port := free_port())})
    with gateway.Gateway(url=f"http://127.0.0.1:{port}", api_key=new_key(site)) as remote:
        with pytest.raises(gateway.Unavailable, match="gateway serve"):
            remote.wait("abcdefgh")
        with serve_api(site.app):
            waiting = started(remote.wait, remote.propose(PROPOSAL))
            eventually(lambda: "has not been read" in caplog.text)
        eventually(lambda: "Still waiting" in caplog.text)
        answer(site)
        with serve_api(site.app):
            assert waiting.result(30).state == "done"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"url": "127.0.0.1:1", "api_key": "k"}, "plain address"),
        ({"url": "http://127.0.0.1:1"}, "GATEWAY_API_KEY"),
        ({"url": "http://127.0.0.1:1", "api_key": "two words"}, "GATEWAY_API_KEY"),
        ({"api_key": "k"}, "no URL"),
        ({"config": "gateway.toml", "url": "http://127.0.0.1:1"}, "either"),
    ],
)
def test_half_a_connection_is_refused_with_its_cause(site, options, words):
    with pytest.raises(gateway.ConfigError, match=words):
        gateway.Gateway(**options)
