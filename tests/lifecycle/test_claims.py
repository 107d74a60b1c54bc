"""The claim and its result, step by step, with no service in between."""

import os
import re
import shutil
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from gateway.core import events
from gateway.core.approval import NotYet, Outcome
from gateway.core.errors import Unavailable, WrongState
from gateway.core.states import State
from gateway.flow import execute, manage
from gateway.flow.propose import renew
from gateway.store import pause
from tests.bench.front import Front
from tests.lifecycle.steps import approved, claimed
from tests.site import ANA, GABRIEL
from tests.stops.moves import file_newest

pytestmark = pytest.mark.promise(5)

SECRET = "correct-horse-" + "battery-7"
MINUTE, MOMENT = timedelta(minutes=1), timedelta(milliseconds=1)


class NoteRefusingFront(Front):
    def answer(self, line):
        return b"NO [UNAVAILABLE] Try later" if line.split()[1:2] == [b"CREATE"] else None


def told(event):
    return event.type, event.by, event.reason, event.detail, event.result


def lost_after(site, run, time):
    """The cause for which a run with a locked or leased worker would count as lost, so long after its claim."""
    with site.app.store.folder(run).edit() as change:
        change.now = change.run.last["claimed"].at + time
        return execute._lost(site.app, change, locked=True)


@pytest.mark.parametrize("leased", [False, True])
def test_claim_says_under_which_rules_it_was_made_and_only_a_remote_one_has_a_lease(site, leased):
    run, claim = claimed(site, leased=leased)
    event = site.run(run).last["claimed"]
    lease = event.data["lease"] and datetime.fromisoformat(event.lease) - event.at
    assert (event.by, event.rules, lease) == ([GABRIEL], 2, MINUTE if leased else None)
    assert re.fullmatch("[0-9a-f]{32}", claim.ticket)
    claim.worker.release()


def test_claim_does_not_miss_a_stop_that_a_rule_has_filed_away(site):
    run = approved(site)
    site.reply(run, "wait")
    file_newest(site, "Projects")
    assert (site.claim(run), site.state(run)) == (NotYet.NOT_APPROVED, "pending")


def test_claim_that_must_wait_does_not_block_the_next(site):
    run = approved(site)
    pause.pause(site.app.store, "operator", "")
    assert [site.claim(run), site.claim(run)] == [NotYet.PAUSED] * 2
    assert len(site.run(run).of_type(events.Paused)) == 1
    pause.resume(site.app.store, "operator", "")
    (claim := site.claim(run)).worker.release()
    assert claim.folder.read().state == "running"


def test_claim_that_is_recorded_does_not_sync_the_record_again_for_the_rest_of_a_backlog(site):
    first, second = (approved(site, payload={"n": n}) for n in range(2))
    (claim := site.claim(first)).worker.release()
    with site.app.store.folder(second).edit() as change:
        change.record(events.ENDINGS[State.CANCELLED](by="agent"))
    before = site.app.store.record.path.read_bytes()
    execute.ensure_recorded(site.app, claim)
    assert site.app.store.record.path.read_bytes() == before


def test_caller_that_asks_too_early_or_in_a_pause_does_not_search_the_mailbox_each_time(site):
    with closing(Front(site.bench)) as front:
        site.configure(mailbox={"imap": front.url})
        site.scope(executor="caller", command=None)
        later, now = approved(site, not_before=datetime.now(UTC) + 60 * MINUTE), approved(site, payload={})
        pause.pause(site.app.store, "operator", "")
        assert execute.claim_as_caller(site.app, now, leased=False) is NotYet.PAUSED
        assert site.run(now).latest(events.Paused)
        front.commands.clear()
        answers = [execute.claim_as_caller(site.app, run, leased=False) for run in (later, now)]
        assert (answers, front.commands) == ([NotYet.HELD, NotYet.PAUSED], [])


def test_yes_that_the_config_has_made_void_is_withdrawn_at_the_claim_with_its_cause(site):
    run = approved(site)
    site.scope(approvers=[ANA])
    assert site.claim(run) is NotYet.NO_QUORUM
    assert told(site.run(run).last["withdrawn"])[2:4] == ("recount", "Too few of its approvals still count.")
    assert site.run(run).is_stranded


def test_claim_that_the_mailbox_cannot_witness_is_handed_back_with_its_cause(site):
    with closing(NoteRefusingFront(site.bench)) as front:
        site.configure(mailbox={"imap": front.url})
        with pytest.raises(Unavailable):
            claimed(site)
    run = site.run(*site.run_ids())
    assert run.state == "approved"
    assert re.match("The claim could not be recorded: .*Try later", run.last["released"].detail)


def test_caller_learns_why_its_claim_was_not_witnessed_even_if_it_cannot_be_handed_back(site):
    class AlsoDamaging(NoteRefusingFront):
        def answer(self, line):
            if refusal := super().answer(line):
                (site.runs / site.run_ids()[0] / "head").write_text("ruined")
            return refusal

    with closing(AlsoDamaging(site.bench)) as front:
        site.configure(mailbox={"imap": front.url})
        with pytest.raises(Unavailable, match="Try later"):
            claimed(site)


def test_config_that_breaks_after_the_claim_spends_no_approval(site):
    with (claim := site.claim(approved(site))).worker:
        site.config_file.write_text("broken =")
        outcome = execute.act(site.app, claim)
    assert (outcome.state, "not valid TOML" in outcome.detail, site.effects()) == ("approved", True, [])


def test_executor_that_crashes_is_not_taken_for_one_that_did_nothing(site):
    with (claim := site.claim(approved(site))).worker:
        claim.approval.files["a/b\0"] = b""  # No proposal can have this name, so nothing expects it.
        assert execute.act(site.app, claim) == Outcome(State.UNKNOWN, "The executor crashed (ValueError).")


@pytest.mark.promise(9)
@pytest.mark.parametrize("state", [State.DONE, State.FAILED])
def test_result_is_kept_without_the_secret_that_it_repeats_and_only_a_renewal_needs_that(site, state):
    run, claim = claimed(site, payload={"password": SECRET})
    with claim.worker:
        ending = execute.record(site.app, run, claim.ticket, Outcome(state, f"Used {SECRET}", {"with": SECRET})).ending
    assert told(ending) == (state, None, None, "Used [secret]", {"with": "[secret]"})
    assert (site.runs / ".state/withheld" / run).exists() == (state is State.FAILED)


def test_wrong_ticket_is_told_what_it_cannot_do(site):
    run, _ = claimed(site, leased=True)
    with pytest.raises(WrongState, match="Only its worker can report on it"):
        execute.record(site.app, run, "other", Outcome(State.DONE))
    with pytest.raises(WrongState, match="Only its worker can extend its lease"):
        execute.extend(site.app, run, "other")


@pytest.mark.parametrize(("state", "ending"), [("done", "done"), ("failed", "failed"), ("approved", "failed")])
def test_result_that_comes_after_its_worker_was_given_up_settles_the_run(site, state, ending):
    run, claim = claimed(site)
    assert execute.notice_lost_worker(site.app, run).state == "running"
    claim.worker.release()
    lost = execute.notice_lost_worker(site.app, run).ending
    assert told(lost)[:4] == ("unknown", None, "worker_lost", "The worker stopped before it recorded a result.")
    settled = execute.record(site.app, run, claim.ticket, Outcome(State(state), "Late", {"id": 7}))
    assert told(settled.ending) == (ending, None, "late_result", "Late", {"id": 7})
    assert "late_result" not in settled.last


def test_script_that_outlived_its_service_is_given_up_only_well_past_its_timeout(site):
    site.scope(timeout="1m")
    with site.claim(run := approved(site)).worker:
        causes = [lost_after(site, run, 1.5 * MINUTE + more) for more in (0 * MOMENT, MOMENT)]
    assert causes == [None, "The script is still running, past its timeout."]


def test_lease_ends_on_time_unless_a_sign_of_life_has_extended_it(site):
    run, claim = claimed(site, leased=True)
    over = [None, "The caller did not report back in time."]
    assert [lost_after(site, run, time) for time in (MINUTE - MOMENT, MINUTE)] == over
    for _ in range(2):
        execute.extend(site.app, run, claim.ticket)
    sign, claimed_at = site.runs / ".state/leases" / run, site.run(run).last["claimed"].at
    assert sign.stat().st_mode & 0o777 == 0o600
    os.utime(sign, (0, (claimed_at + MINUTE).timestamp()))
    assert [lost_after(site, run, time) for time in (2 * MINUTE - MOMENT, 2 * MINUTE)] == over


@pytest.fixture
def renewed(site):
    """A run that a person called failed, its renewal, and how its worker reports."""
    run, claim = claimed(site)
    claim.worker.release()
    manage.resolve(site.app, run, State.FAILED, "gabriel")
    again = renew(site.app, run, "agent").run.id
    return run, again, lambda state: execute.record(site.app, run, claim.ticket, Outcome(state, "Late", {"id": 7}))


def test_late_done_waits_for_a_proposal_under_way_and_tells_the_renewal_why_it_ends(site, renewed):
    run, again, report = renewed
    with site.app.store.lock("propose"):
        (worker := threading.Thread(target=report, args=[State.DONE])).start()
        worker.join(0.3)
        assert site.state(again) == "pending"
    worker.join()
    detail = f"Run {run}, which it asks for again, has now reported that it is done."
    assert told(site.run(again).ending)[:4] == ("cancelled", "gateway", "late_result", detail)
    (late,) = report(State.DONE).of_type(events.LateResult)
    assert late.data == {"state": "done", "detail": "Late", "result": {"id": 7}}


def test_late_word_that_nothing_happened_leaves_the_renewal_alone(site, renewed):
    _, again, report = renewed
    assert (report(State.APPROVED).last["late_result"].state, site.state(again)) == ("failed", "pending")


def test_second_late_report_changes_nothing(site, renewed):
    _, again, report = renewed
    report(State.FAILED)
    assert (report(State.DONE).last["late_result"].state, site.state(again)) == ("failed", "pending")


def test_late_done_is_not_lost_for_a_renewal_that_was_archived(site, renewed):
    _, again, report = renewed
    site.app.store.sync_record()
    shutil.rmtree(site.runs / again)
    assert report(State.DONE).last["late_result"].state == "done"
