"""`requires_approval`: the function runs with what was approved, at most once."""

import asyncio
import enum
import functools
import re
import subprocess
import threading
from collections import namedtuple
from pathlib import Path

import httpx
import pytest

import gateway
from gateway import requires_approval
from tests.doors.support import answer, pending, started, threads_in
from tests.site import eventually, text_of


def guarded(door, outcome="paid", **options):
    """A function that returns or raises `outcome`, and the list of its calls."""
    calls = []

    @requires_approval("refund", gateway=door, **options)
    def refund(order):
        calls.append(order)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    return refund, calls


def approved(site, function, *args):
    call = started(function, *args)
    run = answer(site)
    call.exception(30)
    return call, run


@pytest.mark.promise(1)
def test_every_argument_is_shown_and_later_changes_reach_nothing(site, door):
    @requires_approval("refund", gateway=door)
    def refund(order, /, lines, *more, currency="ARS", rate=1.0, **notes):
        return repr((order, lines, more, currency, rate, notes))

    lines = [{"sku": "b", "at": (1, 2)}]
    call = started(refund, "A-1", lines, 7, why="broken")
    run = pending(site)
    lines[0]["sku"] = "all"
    lines.append("everything")
    assert not call.done()
    answer(site)
    assert call.result(30) == "('A-1', [{'sku': 'b', 'at': (1, 2)}], (7,), 'ARS', 1.0, {'why': 'broken'})"
    assert site.plan(run)["payload"]["function"].endswith(f"{refund.__module__}.{refund.__qualname__}")
    assert all(word in text_of(site.mails(run)[0]) for word in ("A-1", "ARS", "broken"))
    assert site.result(run)["result"] == {"value": call.result()}


def test_what_json_would_alter_is_refused_before_anyone_is_asked(site, local):
    refund, calls = guarded(local)
    loop = []
    loop.append(loop)
    altered = [{1: "a"}, {"a"}, b"a", Path("a"), float("nan"), 2**200, "\ud800", loop]
    for value in (*altered, enum.IntEnum("Size", "S").S, namedtuple("Point", "x")(1)):
        with pytest.raises(gateway.ProposalError, match="order"):
            refund(value)
    assert (calls, site.run_ids()) == ([], [])


def test_callable_that_could_act_unseen_is_refused():
    def generator():
        yield

    for function in (generator, functools.partial(print, "hidden"), Path):
        with pytest.raises(TypeError, match="plain function"):
            requires_approval("refund")(function)
    with pytest.raises(TypeError, match="not_shown names 'ctxt'"):
        requires_approval("refund", not_shown=["ctxt"])(lambda ctx: None)
    with pytest.raises(TypeError, match="needs a scope"):
        requires_approval(generator)


def test_call_cannot_start_the_script_of_another_kind_of_scope(site, door):
    with pytest.raises(gateway.ProposalError, match='executor = "caller"'):
        requires_approval("deploy", gateway=door, timeout=0)(lambda: None)()
    assert site.run_ids() == []


@pytest.mark.promise(5)
def test_two_identical_calls_run_once_and_both_get_the_result(site, local):
    refund, calls = guarded(local)
    both = [started(refund, "A-1"), started(refund, "A-1")]
    pending(site)
    eventually(lambda: threads_in("Waiter.wait") == 2)
    answer(site)
    assert [call.result(30) for call in both] == ["paid", "paid"]
    assert (calls, len(site.run_ids())) == (["A-1"], 1)


def test_second_call_without_a_key_needs_its_own_approval(site, local):
    refund, calls = guarded(local)
    approved(site, refund, "A-1")
    again = started(refund, "A-1")
    answer(site, "No, that was paid")
    assert (again.exception(30).words, calls) == ("No, that was paid", ["A-1"])


@pytest.mark.promise(5)
def test_replay_with_a_key_returns_the_recorded_result(site, door):
    refund, calls = guarded(door, {"cents": 1.0}, key=lambda order: f"refund-{order[0]}")
    call, _ = approved(site, refund, "A-1")
    assert repr(refund("A-1")) == repr(call.result()) == "{'cents': 1.0}"
    with pytest.raises(gateway.ProposalError, match="other content"):
        refund("A-2")
    assert calls == ["A-1"]


@pytest.mark.slow
def test_key_is_no_dead_end_after_a_request_for_changes(site, door):
    calls = []

    @requires_approval("refund", key=lambda order, cents: f"refund-{order}", gateway=door)
    def refund(order, cents):
        calls.append(cents)
        return f"paid {cents}"

    asked = started(refund, "B", 5)
    first = answer(site, "make it 3")
    assert isinstance(asked.exception(30), gateway.ChangesRequested)
    corrected, second = approved(site, refund, "B", 3)
    assert site.request(second)["In-Reply-To"] == site.request(first)["Message-ID"]
    assert re.search(r"- .*cents: 5\n +\+ .*cents: 3\n", text_of(site.request(second)))
    assert corrected.result() == refund("B", 3) == "paid 3"
    with pytest.raises(gateway.ChangesRequested):  # A workflow that is replayed from its start takes the same path.
        refund("B", 5)
    with pytest.raises(gateway.ProposalError, match="other content"):
        refund("B", 4)
    assert (calls, len(site.run_ids())) == ([3], 2)


@pytest.mark.promise(5)
@pytest.mark.parametrize(
    ("error", "failed_on", "ending"),
    [
        (ValueError("after the payment?"), (), gateway.Unknown),
        (ValueError("no such order"), ValueError, gateway.Failed),
        (TimeoutError(), OSError, gateway.Unknown),
        (httpx.ReadTimeout("no answer"), httpx.HTTPError, gateway.Unknown),
        (subprocess.TimeoutExpired("pay", 1), Exception, gateway.Unknown),
        (type("BankTimeout", (ValueError,), {})(), ValueError, gateway.Unknown),
        (KeyboardInterrupt(), Exception, gateway.Unknown),
    ],
)
@pytest.mark.slow
def test_function_that_raised_is_not_run_by_a_replay(site, local, error, failed_on, ending):
    refund, calls = guarded(local, error, key="k", failed_on=failed_on)
    call, _ = approved(site, refund, "A-1")
    assert call.exception() is error
    with pytest.raises(ending):
        refund("A-1")
    assert calls == ["A-1"]


@pytest.mark.parametrize("value", [object(), "x" * 2**20, "approve_" + "a" * 20], ids=["object", "large", "token"])
def test_result_that_cannot_be_kept_is_neither_a_failure_nor_replayed_altered(site, local, value):
    refund, calls = guarded(local, value, key="k")
    call, run = approved(site, refund, "A-1")
    assert (call.result() is value, site.state(run)) == (True, "done")
    with pytest.raises(gateway.ResultLost):
        refund("A-1")
    assert calls == ["A-1"]


@pytest.mark.promise(10)
@pytest.mark.slow
def test_yes_taken_back_but_not_yet_read_runs_nothing(site, door):
    with pytest.raises(gateway.StillOpen):
        guarded(door, timeout=0)[0]("A-1")
    site.reply(answer(site), "No, stop")
    refund, calls = guarded(door)
    with pytest.raises(gateway.Rejected):
        refund("A-1")
    assert calls == []


@pytest.mark.slow
def test_outage_at_the_claim_is_waited_out(site, remote, caplog):
    with pytest.raises(gateway.StillOpen):
        guarded(remote, timeout=0)[0]("A-1")
    answer(site)
    site.bench.stop_imap()
    refund, calls = guarded(remote)
    call = started(refund, "A-1")
    eventually(lambda: "is approved, and starts once" in caplog.text)
    assert calls == []
    site.bench.start_imap()
    assert (call.result(30), calls) == ("paid", ["A-1"])


@pytest.mark.slow
def test_yes_read_too_late_is_asked_again_and_then_runs(site, remote):
    site.poll()
    refund, calls = guarded(remote, expires_in="4s")
    call = started(refund, "A-1")
    site.reply(first := pending(site))
    eventually(lambda: site.state(first) == "expired")  # The waiter sees that before the service sees the yes.
    site.poll()
    assert calls == []
    second = answer(site)
    assert (call.result(30), calls, site.state(second)) == ("paid", ["A-1"], "done")


def test_remote_function_that_outlives_its_lease_still_settles_the_run(site, remote):
    site.scope("refund", timeout="100ms")
    finish = threading.Event()
    call = started(requires_approval("refund", gateway=remote)(lambda: finish.wait(60)))
    run = answer(site)
    eventually(lambda: remote.status(run).state == "unknown")
    finish.set()
    assert (call.result(30), site.state(run)) == (True, "done")


def test_coroutine_is_awaited_before_it_counts_as_done(site, monkeypatch):
    monkeypatch.setenv("GATEWAY_CONFIG", str(site.config_file))

    @requires_approval("refund", not_shown=["site"], summary=lambda order: f"Refund {order}")
    async def refund(order):
        await asyncio.sleep(0)
        return site.state(site.run_ids()[0])

    call, run = approved(site, asyncio.run, refund("A-1"))
    assert (call.result(), site.state(run), site.plan(run)["summary"]) == ("running", "done", "Refund A-1")


def test_coroutine_cancelled_in_the_action_is_unknown(site, local):
    @requires_approval("refund", gateway=local, failed_on=Exception)
    async def refund():
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    call = started(asyncio.run, refund())
    run = answer(site)
    assert (type(call.exception(30)), site.state(run)) == (asyncio.CancelledError, "unknown")


def test_claim_that_crosses_a_cancellation_runs_nothing_and_is_not_left_running(site, local):
    calls = []

    @requires_approval("refund", gateway=local, timeout=0)
    async def refund():
        calls.append(1)

    with pytest.raises(gateway.StillOpen):
        asyncio.run(refund())
    run = answer(site)

    async def cancel_during_the_claim():
        with site.app.store.lock("inbox"):  # The claim waits here.
            task = asyncio.create_task(refund())
            await asyncio.to_thread(eventually, lambda: threads_in("claim_as_caller"))
            task.cancel()
            await asyncio.sleep(0)
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_during_the_claim())
    assert (site.state(run), calls) == ("failed", [])
