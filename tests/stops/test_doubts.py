"""A doubt from anyone who was asked holds a run, and a hold runs from its notice."""

import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from gateway.audit.verify import verify_run
from gateway.core.errors import Unavailable
from tests.site import ANA, CARLA, GABRIEL, GAMA, MALLORY, eventually
from tests.stops.moves import answer_last, last_told, say

pytestmark = pytest.mark.promise(10)


@pytest.fixture
def run(site):
    site.scope(approvers=[GABRIEL, ANA, CARLA])
    return site.propose()


def test_colleagues_wait_holds_the_run_until_the_approver_has_seen_it(site, run):
    site.reply(run)
    assert say(site, run, "Wait! Is legal fine with this?", ANA) == "pending"
    assert "Is legal fine with this?" in last_told(site, run)
    assert site.approve(run) == "pending"  # It answers the request, and he may not have opened the later mail.
    assert answer_last(site, run) == "done"  # Ana, who has gone quiet, blocks nothing.
    assert verify_run(site.runs / run).ok


def test_yes_given_unaware_of_an_earlier_doubt_starts_nothing(site, run):
    say(site, run, "Is this the final text?", ANA)
    assert site.approve(run) == "pending"
    assert "Is this the final text?" in last_told(site, run)


def test_doubt_ends_when_its_writer_says_yes(site):
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    run = site.propose()
    site.approve(run)
    say(site, run, "hmm, let me check", ANA)
    assert say(site, run, "approve", ANA) == "done"


def test_writers_thanks_does_not_end_their_doubt(site, run):
    say(site, run, "Wait", ANA)
    say(site, run, "Thanks", ANA)
    assert site.approve(run) == "pending"


def test_colleagues_thanks_is_no_doubt_and_is_not_told_that_nothing_will_run(site):
    site.scope(approvers=[GABRIEL, ANA], hold="1h")
    run = site.propose()
    site.approve(run)
    assert say(site, run, "Thanks!", ANA) == "approved"
    assert "goes ahead" in last_told(site, run, ANA)


def test_yes_sent_before_the_doubt_could_be_shown_is_no_second_yes(site, run):
    site.reply(run)
    site.reply(run, "Wait", ANA)
    site.bench.faults.tempfail_before_data = 100
    with pytest.raises(Unavailable):
        site.poll()
    site.bench.faults.tempfail_before_data = 0
    site.restart()
    assert site.approve(run) == "pending"


def test_yes_that_lay_in_a_phones_outbox_is_no_second_yes(site, run):
    site.reply(run)
    say(site, run, "Wait", ANA)
    assert say(site, run, "approve", Date=format_datetime(datetime.now(UTC) - timedelta(hours=1))) == "pending"


def test_stranger_stops_nothing(site, run):
    site.reply(run)
    site.reply(run, "stop", MALLORY)
    site.poll()
    assert site.effects() == [run]


def test_stop_counts_while_the_config_has_a_slip_in_the_address(site):
    site.scope(hold="1h")
    run = site.propose()
    site.approve(run)
    site.scope(approvers=[GAMA])
    assert say(site, run, "stop") == "cancelled"


def test_stop_with_a_mangled_subject_still_holds_the_run(site, run):
    site.reply(run)
    subject = site.request(run)["Subject"]
    assert say(site, run, "stop", Subject=f"Re: {subject[:-5]}zzzz]") == "pending"
    assert "no longer counts" in last_told(site, run)


def test_stop_under_the_earlier_version_holds_the_revision(site):
    first = site.propose()
    second = site.propose(payload={"version": "2"}, revises=first)
    site.reply(second)
    say(site, first, "No, stop.")
    assert (site.state(second), site.effects()) == ("pending", [])


def test_request_for_changes_that_is_read_again_does_not_hold_its_own_revision(site):
    first = site.propose()
    say(site, first, "Request changes: make it version 2")
    second = site.propose(payload={"version": "2"}, revises=first)
    site.reply(second)
    site.app.store.write_note("cursor", {})
    site.poll()
    assert site.effects() == [second]


def test_hold_does_not_run_while_its_notice_cannot_leave(site):
    site.scope(hold="300ms")
    run = site.propose()
    site.reply(run)
    site.bench.faults.tempfail_before_data = 100
    for _ in range(2):
        with pytest.raises(Unavailable):
            site.poll()
        time.sleep(0.35)
        site.restart()
    site.bench.faults.tempfail_before_data = 0
    site.poll()
    assert (site.state(run), "about to start" in last_told(site, run)) == ("approved", True)
    time.sleep(0.35)
    site.poll()
    assert site.effects() == [run]


def test_hanging_notify_command_delays_no_mail(site):
    site.script("[ -e down ] || exit 0\ntouch hanging\nwhile [ -e down ]; do sleep 0.05; done", name="tell.sh")
    site.configure(notify_command=["./tell.sh"])
    site.scope(hold="1h")
    first, second = site.propose(), site.propose(payload={"version": "2"})
    (site.folder / "down").touch()
    with site.serving():
        try:
            site.reply(first, "reject")
            eventually((site.folder / "hanging").exists)
            site.reply(second)
            eventually(lambda: len(site.mails(second)) == 2)
        finally:
            (site.folder / "down").unlink()


def test_absence_notice_with_no_headers_cannot_block_a_held_run_for_good(site):
    site.scope(approvers=[GABRIEL, ANA], hold="1h")
    run, answered = site.propose(), 0
    for _ in range(5):
        answer_last(site, run)
        while answered < len(mails := site.mails(run, ANA)):
            answered = len(mails)
            say(site, run, "I am out of the office until Monday.", ANA)
    assert site.state(run) == "approved"
