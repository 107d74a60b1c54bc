"""Ask now, act later: find by key, wait for the approval, claim and report."""

import asyncio
import json
import time

import pytest

import gateway
from tests.doors.support import answer, invoke, new_key
from tests.site import text_of


def refund(door, **options):
    return door.propose("refund", "Refund A-1", {"cents": 5}, key="A-1", **options)


@pytest.mark.promise(5)
def test_run_is_found_by_its_key_and_carried_out_once(site, door):
    assert door.find("refund", "A-1") is None
    refund(door)
    run = door.find("refund", "A-1")
    with pytest.raises(gateway.StillOpen):
        door.claim(run, 0)
    answer(site)
    assert door.wait(run, until="approved").state == "approved"
    with door.claim(run) as claim:
        claim.result = {"paid": claim.payload["cents"]}
    with pytest.raises(gateway.WrongState, match="has been used"), claim:
        pytest.fail("one claim was entered twice")
    with pytest.raises(gateway.AlreadyDone) as again:
        door.claim(run)
    assert again.value.run.result == {"paid": 5}


def test_key_of_another_agent_finds_nothing(site, url, remote):
    refund(remote)
    with gateway.Gateway(url=url, api_key=new_key(site, "other")) as other:
        assert other.find("refund", "A-1") is None


def test_own_report_is_not_overwritten_and_a_result_that_cannot_be_kept_loses_no_outcome(site, local):
    run = refund(local)
    answer(site)

    async def act():
        async with await local.claim_async(run) as claim:
            await claim.report_async("failed", "The card has expired.", {"card": object()})

    asyncio.run(act())
    ended = local.status(run)
    assert (ended.state, ended.detail.startswith("The card has expired. The result was not kept")) == ("failed", True)


def test_run_that_the_gateway_carries_out_cannot_be_claimed(site, local):
    with pytest.raises(gateway.WrongState, match="by the gateway itself"):
        local.claim(site.propose())


@pytest.mark.slow
def test_remote_work_longer_than_the_lease_is_never_unknown(site, remote, client):
    site.scope("refund", timeout="2s")
    run = refund(remote)
    answer(site)
    with remote.claim(run):
        time.sleep(2.5)
        assert remote.status(run).state == "running"
        with pytest.raises(gateway.WrongState, match="not claimed with this ticket"):
            remote._backend.extend(run.run_id, "another")
    assert (site.state(run.run_id), [*site.runs.glob(".state/leases/*")]) == ("done", [])


def test_wait_command_can_return_at_the_approval(site, local):
    run = refund(local).run_id
    command = ["wait", run, "--until", "approved", "--timeout", "0", "--config", str(site.config_file)]
    assert invoke(*command).exit_code == 4
    answer(site)
    assert invoke(*command).exit_code == 0


@pytest.mark.slow
def test_approved_run_that_nobody_claims_is_not_met_with_silence(site, local):
    site.script("cat >> told", "tell.sh")
    site.configure(notify_command=["./tell.sh"])
    site.scope("refund", timeout="1ms")
    run = refund(local, expires_in="4s").run_id
    answer(site)
    site.poll()
    assert "has not come back" in text_of(site.mails(run)[-1])
    with pytest.raises(gateway.Expired):
        local.wait(run)
    site.poll()
    assert "never came back" in text_of(site.mails(run)[-1])
    told = [json.loads(line)["event"] for line in (site.folder / "told").read_text().splitlines()]
    assert told == ["request", "approved", "unclaimed", "ending"]
