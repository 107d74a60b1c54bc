"""When nothing moves, those who were asked hear of it once, and no log needs watching."""

from contextlib import suppress
from datetime import timedelta

import pytest

from gateway.core.errors import GatewayError
from tests.chat.bridge import Bridge
from tests.send_email.office import Office
from tests.site import ANA, GABRIEL, text_of

pytestmark = pytest.mark.promise(10)


def poll(site, times=1):
    for _ in range(times):
        site.restart()
        with suppress(GatewayError):
            site.poll()


@pytest.fixture
def ten_minutes_pass(monkeypatch):
    return lambda: monkeypatch.setattr("gateway.channels.stalls._PATIENCE", timedelta())


def test_unread_replies_are_told_once_for_all_runs_and_not_before_ten_minutes(site, ten_minutes_pass):
    site.scope(approvers=[GABRIEL, ANA])
    site.propose(summary="Publish the post"), site.propose(summary="Pay the bill", payload={"n": 2})
    site.configure(mailbox={"imap": "imap://127.0.0.1:1"})
    poll(site)
    assert len(site.mails("stall")) == 0
    ten_minutes_pass()
    poll(site, 2)
    for person in (GABRIEL, ANA):
        (told,) = map(text_of, site.mails("stall", person))
        assert all(words in told for words in ("Publish the post", "Pay the bill", "Cannot reach IMAP"))


@pytest.mark.slow
def test_working_gateway_tells_of_no_stall(site, ten_minutes_pass):
    ten_minutes_pass()
    site.scope(hold="1h")
    site.approve(site.propose()), site.propose(payload={"n": 2})
    poll(site)
    assert site.mails("stall") == []


@pytest.mark.slow
def test_mail_that_cannot_leave_is_told_of_in_the_chat(site, ten_minutes_pass, monkeypatch):
    with Bridge() as chat:
        phone = chat.connect(site, monkeypatch)
        office = Office(site)
        site.reply(run := office.propose())
        site.configure(mailbox={"smtp": "smtp://127.0.0.1:1"})
        ten_minutes_pass()
        poll(site, 3)
        assert site.state(run) == "approved"
        assert sum("Approved, and not started" in sent.text for sent in phone.received) == 1
