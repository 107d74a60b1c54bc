"""Quorum, reminders, escalation, holds and the archive."""

import time

import pytest

from gateway.flow.review import review
from tests.site import ANA, CARLA, GABRIEL, GAMA, eventually, text_of

AUDIT = "audit@example.org"


@pytest.fixture
def two_of_three(site):
    site.scope(approvers=[GABRIEL, ANA, CARLA], quorum=2)
    return site.propose()


def answer(site, run, text, user):
    site.reply(run, text, user)
    site.poll()
    return site.state(run)


@pytest.mark.promise(2)
def test_one_person_saying_yes_twice_is_no_quorum(site, two_of_three):
    site.approve(two_of_three)
    assert site.approve(two_of_three) == "pending"
    assert f"1 of: {ANA}, {CARLA}" in text_of(site.mails(two_of_three)[-1])
    assert answer(site, two_of_three, "ok", ANA) == "done"
    assert site.result(two_of_three)["decided_by"] == [GABRIEL, ANA]


@pytest.mark.promise(2)
def test_one_person_with_two_addresses_counts_once(site):
    site.configure(people={"gabriel": {"emails": [GABRIEL, GAMA]}})
    site.scope(approvers=["gabriel", ANA], quorum=2)
    run = site.propose()
    site.approve(run)
    assert answer(site, run, "approve", GAMA) == "pending"
    assert site.refusals(run) == []


def test_addresses_merged_into_one_person_later_count_once(site, two_of_three):
    site.approve(two_of_three)
    site.configure(people={"gabriel": {"emails": [GABRIEL, ANA]}})
    assert answer(site, two_of_three, "approve", ANA) == "pending"


def test_one_rejection_ends_the_run(site, two_of_three):
    site.approve(two_of_three)
    assert answer(site, two_of_three, "no", CARLA) == "rejected"
    assert answer(site, two_of_three, "approve", ANA) == "rejected"


@pytest.mark.promise(10)
def test_withdrawn_yes_does_not_count_towards_a_quorum(site, two_of_three):
    site.approve(two_of_three)
    answer(site, two_of_three, "hmm, let me check", GABRIEL)
    assert "no longer counts" in text_of(site.mails(two_of_three)[-1])
    assert answer(site, two_of_three, "approve", ANA) == "pending"


@pytest.mark.promise(2)
def test_config_change_cannot_widen_an_open_run(site, two_of_three):
    site.scope(approvers=[GABRIEL, GAMA], quorum=1)
    assert site.approve(two_of_three) == "pending"
    assert answer(site, two_of_three, "approve", GAMA) == "pending"
    assert answer(site, two_of_three, "approve", ANA) == "pending"
    assert site.refusals(two_of_three) == ["not_approver", "not_approver"]


@pytest.mark.promise(2)
def test_approver_removed_during_the_hold_no_longer_counts(site):
    site.scope(approvers=[GABRIEL, ANA], hold="500ms")
    run = site.propose()
    assert site.approve(run) == "approved"
    site.scope(approvers=[ANA])
    time.sleep(0.5)
    site.poll()
    assert (site.state(run), site.effects()) == ("pending", [])


def test_yes_that_fell_short_of_a_raised_quorum_is_not_renewed_as_read_too_late(site):
    site.scope(approvers=[GABRIEL, ANA])
    run = site.propose()
    site.scope(quorum=2)
    assert site.approve(run) == "pending"
    site.scope(expires_in="1ms")
    review(site.app, run)
    site.poll()
    assert (site.state(run), site.run_ids()) == ("expired", [run])


@pytest.mark.promise(4)
def test_expiry_shortened_in_the_config_applies_to_an_open_run(site):
    run = site.propose()
    site.scope(expires_in="1ms")
    assert site.approve(run) == "expired"


def test_reminder_and_escalation_go_once_across_restarts(site):
    site.scope(approvers=[GABRIEL, ANA], quorum=2, remind_after="1s", escalate_after="1s", escalate_to=[CARLA])
    run = site.propose()
    site.reply(run, "approve", CARLA)
    site.approve(run)
    assert site.refusals(run) == ["not_approver"]
    time.sleep(1)
    for _ in range(2):
        site.restart()
        site.poll()
    assert ["Still waiting" in text_of(mail) for mail in site.mails(run, ANA)] == [False, True]
    assert not any("Still waiting" in text_of(mail) for mail in site.mails(run, GABRIEL))
    too_early, escalation = site.mails(run, CARLA)
    assert "not addressed to you" in text_of(too_early)
    assert "version: " in text_of(escalation)
    site.bench.reply(escalation, "approve", CARLA)
    site.poll()
    assert site.result(run)["decided_by"] == [GABRIEL, CARLA]


@pytest.mark.promise(10)
def test_stop_during_the_hold_cancels(site):
    site.scope(hold="1h")
    run = site.propose()
    assert site.approve(run) == "approved"
    site.bench.reply(site.mails(run)[-1], "stop", GABRIEL)
    site.poll()
    assert (site.state(run), site.effects()) == ("cancelled", [])


def test_held_run_starts_by_itself_when_the_hold_ends(site):
    site.configure(mailbox={"poll_every": "1h"})
    site.scope(hold="1s")
    run = site.propose()
    site.reply(run)
    with site.serving():
        eventually(site.effects)
    events = site.run(run).last
    assert (events["claimed"].at - events["approved"].at).total_seconds() >= 1


def test_archive_gets_receipts_alone_and_is_not_named_in_them(site):
    site.configure(audit_bcc=AUDIT)
    run = site.propose()
    site.approve(run)
    (copy,) = site.bench.messages(AUDIT)
    assert copy["Message-ID"] == site.mails(run)[-1]["Message-ID"]
    assert AUDIT not in str(copy["To"])
