"""A later word is looked for wherever it may lie."""

import time

import pytest

from gateway.core.errors import Unavailable
from tests.bench import GATEWAY, needs_dovecot
from tests.bench.messages import compose
from tests.site import ANA, GABRIEL
from tests.stops.moves import file_newest, last_told, say

pytestmark = pytest.mark.promise(10)


@needs_dovecot
@pytest.mark.parametrize("folder", ["Trash", "Reviews"])
def test_stop_that_was_filed_away_unread_is_found_before_the_claim(site, folder):
    run = site.propose()
    site.poll()
    site.reply(run)
    site.reply(run, "No, stop.")
    file_newest(site, folder)
    site.poll()
    assert (site.state(run), site.effects()) == ("rejected", [])


@needs_dovecot
def test_yes_that_was_filed_away_starts_nothing_and_is_answered(site):
    run = site.propose()
    site.reply(run)
    file_newest(site, "Trash")
    site.poll()
    assert (site.state(run), site.refusals(run)) == ("pending", ["filed_away"])
    assert "Trash" in last_told(site, run)
    assert site.approve(run) == "done"


@needs_dovecot
def test_yes_that_was_tidied_away_after_it_was_read_still_stands(site):
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    run = site.propose()
    site.approve(run)
    file_newest(site, "Trash")
    assert (say(site, run, "approve", ANA), site.refusals(run)) == ("done", [])


@needs_dovecot
@pytest.mark.parametrize("lost", [1, 2, 50])
def test_stop_that_the_server_lists_and_does_not_give_is_not_skipped(site, front, lost):
    site.scope(executor="caller", command=None)
    run = site.propose()
    site.approve(run)
    site.reply(run, "no, stop")
    front.lose = lost
    assert not hasattr(site.claim(run), "ticket")
    front.lose = 0
    site.poll()
    assert site.state(run) == "rejected"


@needs_dovecot
def test_unreadable_mail_holds_back_only_earlier_requests_and_no_expiry(site):
    earlier, expiring = site.propose(), site.propose(payload={"n": 2}, expires_in="1s")
    site.bench.send(compose("news@outside.example", GATEWAY, "Our newsletter", "Hello"), None)
    (stored,) = (site.bench.root / "mail" / GATEWAY / "new").iterdir()
    stored.chmod(0)
    time.sleep(1.1)
    later = site.propose(payload={"n": 3})
    site.reply(earlier)
    site.reply(later)
    with pytest.raises(Unavailable, match="may be a stop"):
        site.poll()
    assert (site.effects(), site.state(earlier), site.state(expiring)) == ([later], "approved", "expired")


def test_reply_to_the_login_counts_when_the_address_is_an_alias(site):
    site.configure(mailbox={"address": "audit@example.org", "username": GATEWAY})
    assert say(site, site.propose(), "approve", To=GATEWAY) == "done"


@pytest.mark.parametrize(
    ("subject", "text"),
    [("STOP", ""), ("the deploy", "Wait!"), ("", "no"), ("Urgent: please cancel the deploy", ""), ("", "Frená todo")],
)
def test_fresh_mail_that_says_stop_holds_what_its_writer_approved(site, subject, text):
    run = site.propose()
    site.reply(run)
    site.bench.send(compose(GABRIEL, GATEWAY, subject, text), GABRIEL)
    site.poll()
    assert (site.state(run), site.effects()) == ("pending", [])
