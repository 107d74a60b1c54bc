"""The same proposal twice, keys, revisions, renewals, cancelling and settling."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.core.errors import ProposalError, RateLimited, WrongState
from gateway.core.states import State
from gateway.flow import manage
from gateway.flow.propose import renew
from tests.site import GABRIEL, RECORD_EFFECT, text_of


def test_identical_proposals_at_once_make_one_run_and_one_request(site):
    site.app  # noqa: B018 (opened before the threads race to)
    with ThreadPoolExecutor(4) as pool:
        runs = set(pool.map(lambda _: site.propose(files={"a.txt": b"1"}), range(4)))
    assert site.run_ids() == list(runs)
    assert len(site.bench.messages(GABRIEL)) == 1


def test_proposal_with_another_file_is_not_identical(site):
    assert site.propose(files={"a.txt": b"1"}) != site.propose(files={"a.txt": b"2"})


def test_identical_proposal_does_not_return_a_run_that_can_no_longer_run(site):
    doomed = site.propose()
    site.script(f"{RECORD_EFFECT} # mended")
    assert site.approve(site.propose()) == "done"
    assert site.state(doomed) == "tampered"


def test_payload_that_already_ran_is_asked_for_with_a_warning(site):
    first = site.propose()
    site.approve(first)
    assert "already ran" not in text_of(site.request(first))
    assert "already ran" in text_of(site.request(site.propose(summary="Deploy, really")))


@pytest.mark.promise(5)
def test_key_returns_the_same_run_for_ever_and_refuses_other_content(site):
    run = site.propose(key="order-7")
    site.approve(run)
    assert site.propose(key="order-7") == run
    assert site.propose(key="order-7", proposer="another") != run
    with pytest.raises(ProposalError, match="other content"):
        site.propose(key="order-7", payload={"version": "2"})


def changes_asked(site, run):
    site.reply(run, "Make it version 2")
    site.poll()
    assert site.state(run) == "changes_requested"
    return run


@pytest.mark.promise(5)
def test_rival_corrections_under_one_key_cannot_both_run(site):
    first = changes_asked(site, site.propose(key="k"))
    with pytest.raises(ProposalError, match="name that run in `revises`"):
        site.propose(key="k", payload={"version": 0})
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(site.propose, key="k", payload={"version": n % 2}, revises=first) for n in range(4)]
    [second] = set(site.run_ids()) - {first}
    assert [call.result() for call in calls if not call.exception()] == [second, second]
    assert [type(call.exception()) for call in calls if call.exception()] == [ProposalError] * 2
    assert site.approve(second) == "done"
    for revises in (None, first, second):
        with pytest.raises(ProposalError, match=f"{second}, which is done"):
            site.propose(key="k", payload={"version": "3"}, revises=revises)
    assert (site.propose(key="k"), site.effects()) == (first, [second])


def test_key_takes_no_correction_once_its_run_was_revised_without_it(site):
    first, unrelated = changes_asked(site, site.propose(key="k")), site.propose()
    with pytest.raises(ProposalError, match="other content"):
        site.propose(key="k", payload={"version": "2"}, revises=unrelated)
    second = site.propose(payload={"version": "2"}, revises=first)
    with pytest.raises(ProposalError, match=f"Go on from run {second}"):
        site.propose(key="k", payload={"version": "2"})


def test_key_does_not_dead_end_when_the_first_version_is_wanted_after_all(site):
    first = changes_asked(site, site.propose(key="k"))
    second = changes_asked(site, site.propose(key="k", payload={"version": "2"}, revises=first))
    third = site.propose(key="k", revises=second)
    assert (site.plan(third)["revises"], site.propose(key="k", revises=second)) == (second, third)
    manage.cancel(site.app, third, "me")
    with pytest.raises(ProposalError, match="which is cancelled"):
        site.propose(key="k", payload={"version": "4"})


def test_runaway_agent_gets_an_error_and_the_approver_no_flood(site):
    site.configure(max_requests_per_hour=2)
    first, _ = site.propose(payload={"n": 1}), site.propose(payload={"n": 2})
    with pytest.raises(RateLimited):
        site.propose(payload={"n": 3})
    assert site.propose(payload={"n": 1}) == first
    assert len(site.bench.messages(GABRIEL)) == 2
    assert site.propose(proposer="another")


@pytest.mark.promise(2)
def test_proposal_cannot_carry_another_runs_token(site):
    token = site.plan(site.propose())["reply_token"]
    for smuggled in ({"payload": {"note": token.upper()}}, {"files": {"a.txt": token.encode()}}):
        with pytest.raises(ProposalError, match="reply token"):
            site.propose(**smuggled)


def test_request_for_changes_hands_the_words_to_the_agent(site):
    run = site.propose()
    site.reply(run, "Sí, pero es el jueves, no el martes")
    site.poll()
    waited = site.cli("wait", run, "--json")
    assert waited.returncode == 3
    assert json.loads(waited.stdout)["state"] == "changes_requested"
    assert "es el jueves, no el martes" in json.loads(waited.stdout)["words"]


@pytest.mark.promise(1)
def test_revision_goes_in_the_same_thread_with_a_diff_and_the_old_token_is_dead(site):
    old = site.propose(payload={"day": "martes", "room": "A"})
    new = site.propose(payload={"day": "jueves", "room": "A"}, revises=old)
    assert site.request(new)["In-Reply-To"] == site.request(old)["Message-ID"]
    assert "  - day: martes\n  + day: jueves\n\n" in text_of(site.request(new))
    assert site.approve(old) == "superseded"
    assert (site.state(new), site.effects()) == ("pending", [])
    assert "A newer request has taken its place" in text_of(site.mails(old)[-1])
    assert site.approve(new) == "done"


@pytest.mark.promise(1)
def test_approval_does_not_carry_over_to_a_revision(site):
    site.scope(hold="1h")
    old = site.propose()
    assert site.approve(old) == "approved"
    new = site.propose(payload={"version": "2"}, revises=old)
    assert (site.state(old), site.state(new)) == ("superseded", "pending")


def test_revision_after_a_claim_is_refused_and_leaves_no_run(site):
    run = site.propose()
    site.approve(run)
    with pytest.raises(WrongState, match="has started"):
        site.propose(payload={"version": "2"}, revises=run)
    assert site.run_ids() == [run]


def test_one_run_cannot_have_two_successors(site):
    run = site.propose()
    manage.cancel(site.app, run, "me")
    revision = site.propose(payload={"version": "2"}, revises=run)
    assert site.propose(payload={"version": "2"}, revises=run) == revision
    with pytest.raises(WrongState, match=revision):
        site.propose(payload={"version": "3"}, revises=run)
    with pytest.raises(WrongState, match=revision):
        renew(site.app, run, "me")


@pytest.mark.slow
def test_cancel_and_renew_record_who_and_why_and_the_old_token_stays_dead(site, monkeypatch):
    monkeypatch.setenv("GATEWAY_PROPOSER", "ana")
    old = site.propose(files={"a.txt": b"1"})
    assert site.cli("cancel", old[-8:], "--reason", "too early").returncode == 0
    new = json.loads(site.cli("renew", old, "--reason", "now is fine", "--json").stdout)["run_id"]
    assert (site.result(old)["by"], site.result(old)["detail"]) == ("ana", "too early")
    assert site.run(old).last["succeeded"].data == {
        "run_id": new,
        "how": "renewed",
        "by": "ana",
        "reason": "now is fine",
    }
    assert site.approve(old) == "cancelled"
    assert site.approve(new) == "done"
    assert (site.runs / new / "files" / "a.txt").read_bytes() == b"1"


@pytest.mark.parametrize("reply", [None, "approve"])
def test_open_or_done_run_does_not_renew(site, reply):
    run = site.propose()
    if reply:
        site.reply(run, reply)
        site.poll()
    with pytest.raises(WrongState, match="Only a run that failed"):
        renew(site.app, run, "me")


def test_renewal_is_refused_while_the_same_proposal_is_open_again(site):
    old = site.propose()
    manage.cancel(site.app, old, "me")
    again = site.propose()
    with pytest.raises(WrongState, match=again):
        renew(site.app, old, "me")


def test_started_run_cannot_be_cancelled(site):
    run = site.propose()
    site.approve(run)
    with pytest.raises(WrongState):
        manage.cancel(site.app, run, "me")


def sleep_past_expiry(site, run):
    time.sleep(max(0, site.run(run).terms.expires_at.timestamp() - time.time()))


@pytest.mark.promise(4)
@pytest.mark.slow
def test_yes_read_too_late_runs_nothing_and_is_asked_again_once(site):
    first = site.propose(expires_in="2500ms")
    site.reply(first)
    sleep_past_expiry(site, first)
    site.poll()
    second = site.run(first).successor
    assert (site.state(first), site.state(second)) == ("expired", "pending")
    assert "read too late" in text_of(site.mails(second)[0])

    site.reply(second)
    sleep_past_expiry(site, second)
    site.poll()
    assert (site.state(second), len(site.run_ids()), site.effects()) == ("expired", 2, [])


@pytest.mark.slow
def test_late_read_yes_is_not_renewed_if_taken_back_or_proposed_again(site):
    taken_back, proposed_again = (site.propose(expires_in="2500ms", payload={"n": n}) for n in range(2))
    site.reply(taken_back)
    site.reply(taken_back, "hmm, let me check")
    site.reply(proposed_again)
    sleep_past_expiry(site, proposed_again)
    site.propose(expires_in="2500ms", payload={"n": 1})
    site.poll()
    assert len(site.run_ids()) == 3


@pytest.mark.promise(4)
def test_unanswered_request_expires_with_one_notice(site):
    run = site.lapsed()
    site.poll()
    site.poll()
    assert site.result(run)["status"] == "expired"
    assert [text_of(mail).split()[1] for mail in site.mails(run)[1:]] == ["Expired"]


def test_wait_does_not_hang_past_expiry_when_no_service_runs(site):
    assert "is expired" in site.cli("wait", site.propose(expires_in="300ms")).stdout


@pytest.mark.slow
def test_wait_exits_zero_only_for_done(site):
    run = site.propose()
    assert site.cli("wait", run, "--timeout", "0.1").returncode == 4
    site.approve(run)
    assert site.cli("wait", run).returncode == 0


@pytest.mark.promise(5)
def test_resolve_settles_an_unknown_run_without_running_it(site):
    site.script(f"{RECORD_EFFECT}; kill -9 $$")
    run = site.propose()
    with pytest.raises(WrongState):
        manage.resolve(site.app, run, State.DONE, "me")
    assert site.approve(run) == "unknown"
    assert site.cli("resolve", run, "done", "--reason", "it is live").returncode == 0
    site.poll()
    assert (site.result(run)["status"], site.result(run)["detail"], site.effects()) == ("done", "it is live", [run])


@pytest.mark.promise(9)
def test_notify_command_hears_of_each_request_and_ending_without_token_or_password(site):
    site.script('cat >> told.jsonl; echo "$GATEWAY_PASSWORD" >> seen.txt', name="tell.sh")
    site.configure(notify_command=["./tell.sh"])
    run = site.propose()
    site.approve(run)
    told = (site.folder / "told.jsonl").read_text()
    events = [(event["event"], event["run_id"], event["state"]) for event in map(json.loads, told.splitlines())]
    assert events == [("request", run, "pending"), ("ending", run, "done")]
    assert "approve_" not in told
    assert (site.folder / "seen.txt").read_text().strip() == ""


def test_broken_notify_command_stops_nothing(site):
    site.configure(notify_command=["./missing.sh"])
    run = site.propose()
    assert site.approve(run) == "done"
    assert len(site.mails(run)) == 2
