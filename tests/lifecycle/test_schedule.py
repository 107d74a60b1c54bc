"""`not_before`."""

import asyncio
import time
from datetime import UTC, date, datetime, timedelta

import pytest

from gateway import Gateway, requires_approval
from gateway.audit.verify import verify_run
from gateway.client.connect import connect
from gateway.client.endings import StillOpen
from gateway.core import schedule
from gateway.core.approval import NotYet
from gateway.core.errors import ProposalError
from gateway.core.proposal import make_proposal
from gateway.core.times import stamp
from gateway.doors.mcp import server
from gateway.flow import manage
from gateway.flow.execute import claim_as_caller
from gateway.flow.propose import propose, renew
from tests.site import GABRIEL, SOFI, text_of


def after(**span):
    return datetime.now(UTC) + timedelta(**span)


def sleep_until(moment):
    time.sleep(max(0, (moment - datetime.now(UTC)).total_seconds()) + 0.01)


@pytest.mark.slow
def test_approved_plan_waits_for_its_time_and_a_late_retry_finds_its_run(site):
    began = datetime.now(UTC)
    site.approve(rehearsal := site.propose(payload={"rehearsal": True}))
    start = after(seconds=2) + 3 * (datetime.now(UTC) - began)  # A busy machine needs longer to get to the claim.
    run, keyed = site.propose(not_before=start), site.propose(not_before=start, key="k", payload={})
    plan = site.plan(run)
    assert plan["not_before"] == stamp(start)
    assert plan["expires_at"] == stamp(start + timedelta(hours=1))
    assert site.approve(run) == "approved"
    assert site.claim(run) is NotYet.HELD
    assert site.effects() == [rehearsal]
    sleep_until(start)
    assert site.propose(not_before=start) == run
    site.poll()
    assert site.effects() == [rehearsal, run]
    assert (site.propose(not_before=start), site.propose(not_before=start, key="k", payload={})) == (run, keyed)
    assert verify_run(site.runs / run).ok


def test_approver_is_told_the_local_time_and_can_stop_it(site):
    site.scope(schedule_ahead="30d")
    day = after(days=5).date()
    run = site.propose(not_before=f"{day} 09:00")
    assert site.plan(run)["not_before"] == f"{day}T12:00:00.000Z"
    assert site.propose(not_before=f"{day}t12:00:00z") == run
    site.approve(run)
    request, note = map(text_of, site.mails(run))
    when = f"{day:%a} {day.day} {day:%b}, 09:00"
    assert f"Scheduled for {when}" in request
    assert f'It will run on {when}. Until then, replying "stop"' in note
    site.reply(run, "stop")
    site.poll()
    assert (site.state(run), site.result(run)["reason"]) == ("cancelled", "stopped")
    assert "it runs at once" in text_of(site.request(site.propose()))


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("2001-01-05T09:00", "in the past"),
        ("2090-01-05T09:00", "schedule_ahead"),
        ("2090-01-05", "a day with no time"),
        (date(2090, 1, 5), "a day with no time"),
        ("2090-02-30T09:00", "no such time"),
        ("2090-03-26T02:30", "skips in Europe/Madrid"),
        ("2090-10-29T02:30", r"come twice.*02:30:00\+02:00.*02:30:00\+01:00"),
        ("tomorrow at 9", "is not a time"),
        ("9999-12-31T23:59-12:00", "is not a time"),
        (1800000000, "is not a time"),
    ],
)
def test_time_that_cannot_be_kept_is_refused_with_its_cause(site, written, cause):
    site.configure(timezone="Europe/Madrid")
    with pytest.raises(ProposalError, match=cause):
        site.propose(not_before=written)
    assert site.run_ids() == []


def test_local_time_is_not_read_in_the_machines_zone():
    with pytest.raises(ProposalError, match="no `timezone`"):
        schedule.instant("2090-01-05T09:00:00", None)


@pytest.mark.promise(4)
def test_plan_that_its_hold_would_outlast_is_refused(site):
    site.scope(hold="2h")
    with pytest.raises(ProposalError, match="hold of 2 h"):
        site.propose(not_before=after(minutes=5))
    run = site.propose(not_before=after(hours=5), expires_in="10m")
    assert site.approve(run) == "approved"
    assert text_of(site.mails(run)[-1]).startswith("Approved, and scheduled")


@pytest.mark.promise(4)
@pytest.mark.slow
def test_gateway_that_slept_through_it_asks_again_for_at_once(site):
    start = after(seconds=2)
    run = site.propose(not_before=start, expires_in="50ms")
    assert site.approve(run) == "approved"
    sleep_until(start + timedelta(seconds=0.05))
    site.poll()
    again = site.run(run).successor
    terms = site.run(again).terms
    assert (site.state(run), site.effects(), terms.not_before) == ("expired", [], None)
    assert terms.expires_at - terms.created_at == timedelta(hours=24)
    assert "was asleep or offline then" in text_of(site.request(again))
    assert site.propose(not_before=start, expires_in="50ms") == again
    assert site.approve(again) == "done"


def test_renewal_keeps_a_time_that_is_still_to_come(site):
    run = site.propose(not_before=after(hours=5), expires_in="3h")
    manage.cancel(site.app, run, "me")
    again = renew(site.app, run, "me").run.id
    assert [site.plan(again)[key] == site.plan(run)[key] for key in ("not_before", "expires_at")] == [True, True]


def test_shorter_expires_in_does_not_end_a_plan_before_its_time(site):
    run = site.propose(not_before=after(hours=5))
    site.scope(expires_in="1ms")
    assert site.approve(run) == "approved"


def test_revision_of_the_time_alone_is_shown_as_a_change(site):
    text = text_of(site.request(site.propose(not_before=after(hours=5), revises=site.propose())))
    assert "- when: at once" in text
    assert "Nothing changed" not in text


def test_mail_for_tomorrow_is_not_called_a_duplicate_of_todays(site):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    fields = {"decision_scope": "mail", "summary": "Hi", "payload": {"to": [SOFI], "subject": "Hi", "text": "Hi"}}
    site.approve(site.propose(**fields))
    soon, tomorrow = (
        propose(site.app, make_proposal(fields | {"not_before": after(hours=n)}), {}, "a") for n in (1, 20)
    )
    assert "duplicate lock" in soon.warning
    assert tomorrow.warning is None
    assert "reach nobody" not in text_of(site.request(tomorrow.run.id))


@pytest.mark.slow
def test_no_door_drops_the_time(site):

    site.scope("call", approvers=[GABRIEL], executor="caller")
    start, calls = after(hours=5), []
    with Gateway(site.config_file) as gateway:
        gateway.propose("deploy", "By Python", {}, not_before=start)

        @requires_approval("call", not_before=lambda hours: start, timeout=0, gateway=gateway)
        def refund(hours):
            calls.append(hours)

        with pytest.raises(StillOpen):
            refund(5)
    backend = connect(site.config_file)
    fields = {"decision_scope": "deploy", "summary": "By MCP", "payload": {}, "not_before": start.isoformat()}
    asyncio.run(server(backend).call_tool("propose", fields))
    backend.close()
    site.cli("run", "--scope", "call", "--not-before", start.isoformat(), "--timeout", "0", "--", "true")
    assert [site.plan(run)["not_before"] for run in site.run_ids()] == [stamp(start)] * 4
    call = site.indexed("decision_scope = 'call'")[0]
    assert site.approve(call) == "approved"
    assert claim_as_caller(site.app, call, leased=False) is NotYet.HELD
