"""Whenever an approver's message does not count, they learn why."""

import time

import pytest

from tests.site import ANA, GABRIEL, GAMA, SOFI
from tests.stops.moves import last_told, say

pytestmark = pytest.mark.promise(10)


def test_reply_from_another_address_is_named_to_the_listed_one_alone(site):
    run = site.propose()
    assert say(site, run, "approve", GAMA) == "pending"
    assert GAMA in last_told(site, run)
    assert site.bench.messages(GAMA) == []


def test_stranger_without_the_token_makes_us_mail_nobody(site):
    run = site.propose()
    subject = f"Re: x [approve_{'a' * 20} {site.plan(run)['plan_hash'][:12]}]"
    say(site, run, "approve", GAMA, Subject=subject)
    assert (site.refusals(run), len(site.mails(run))) == (["wrong_token"], 1)


def test_yes_from_someone_who_is_no_longer_listed_is_answered(site):
    run = site.propose()
    site.scope(approvers=[ANA])
    assert site.approve(run) == "pending"
    assert "do not list your address" in last_told(site, run)


def test_yes_written_to_someone_else_is_answered(site):
    run = site.propose()
    site.bench.deliver("gateway@example.org", stamped_for(site, run, SOFI))
    site.poll()
    assert (site.state(run), "written to someone else" in last_told(site, run)) == ("pending", True)


def stamped_for(site, run, recipient):
    """A yes to `recipient`, as their provider delivered it."""
    site.reply(run, To=recipient)
    return site.bench.messages(recipient)[-1]


def test_subject_with_two_tokens_gets_an_answer_for_each(site):
    first, second = site.propose(), site.propose(payload={"version": "2"})
    subjects = " ".join(site.request(run)["Subject"] for run in (first, second))
    say(site, second, "approve", Subject=f"Re: {subjects}")
    assert site.effects() in ([], [second])
    assert [len(site.mails(run)) for run in (first, second)] == [2, 2]


def test_yes_that_a_config_change_undid_is_not_left_in_silence(site):
    site.scope(approvers=[GABRIEL, ANA], hold="200ms")
    run = site.propose()
    site.approve(run)
    site.scope(approvers=[ANA])
    time.sleep(0.25)
    site.poll()
    assert "approved again" in last_told(site, run)


def test_robot_with_no_headers_gets_a_few_answers_and_the_last_says_so(site):
    run = site.propose()
    for number in range(8):
        say(site, run, f"Ticket {number} was opened for you.")
    assert len(site.mails(run)) == 6
    assert "last answer" in last_told(site, run)
    assert site.approve(run) == "done"
