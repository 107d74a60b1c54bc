"""A card or a list in a chat approves only what it showed whole."""

import pytest

from gateway.core import whole_mail
from gateway.flow.propose import propose
from tests.bench import GATEWAY
from tests.chat.telegram import Telegram
from tests.site import CARLA, GABRIEL, SOFI

pytestmark = [pytest.mark.slow, pytest.mark.promise(1)]
one_provider = pytest.mark.parametrize("chat", [Telegram], indirect=True, ids=["telegram"])


def whole(site, headers):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    raw = f"From: Billing <{GATEWAY}>\r\nTo: {SOFI}\r\nSubject: Invoice\r\n{headers}\r\nPlease pay.\r\n".encode()
    return propose(site.app, *whole_mail.proposal_of("mail", raw, [SOFI]), "script").run.id


def yes(site, phone):
    phone.say("approve", quoting=phone.cards[-1])
    site.poll()


def test_value_is_shown_to_its_end_or_the_card_cannot_approve(site, gabriel):
    fits = site.propose(payload={"sql": "SELECT 1; " * 30 + "DROP TABLE users"})
    assert "DROP TABLE users" in gabriel.cards[-1].text
    yes(site, gabriel)
    cut = site.propose(payload={"sql": "SELECT 1; " * 500 + "DROP TABLE users"})
    assert gabriel.cards[-1].text.startswith("⚠")
    yes(site, gabriel)
    assert (site.effects(), site.refusals(cut)) == ([fits], ["not_shown"])
    assert site.approve(cut) == "done"


def test_card_that_was_cut_can_still_stop(site, gabriel):
    run = site.propose(payload={"sql": "x" * 5000})
    gabriel.say("no", quoting=gabriel.cards[-1])
    site.poll()
    assert site.state(run) == "rejected"


@one_provider
def test_card_of_a_whole_mail_has_its_headers_or_cannot_approve(site, gabriel):
    cut = whole(site, "".join(f"X-Note-{n}: {'x' * 900}\r\n" for n in range(6)))
    yes(site, gabriel)
    fits = whole(site, "Reply-To: desk@example.net\r\n")
    assert all(words in gabriel.cards[-1].text for words in ("Billing", "desk@example.net", "Invoice"))
    yes(site, gabriel)
    assert (site.state(cut), site.state(fits)) == ("pending", "done")


@one_provider
def test_list_shows_a_calls_url_and_approves_no_value_that_it_cut(site, gabriel):
    site.scope("call", approvers=[GABRIEL], executor="http", url="https://api.invalid/orders/{order}", hold="1h")
    call = site.propose(decision_scope="call", payload={"order": "A-1"})
    assert "POST https://api.invalid/orders/A-1" in gabriel.cards[-1].text
    cut = site.propose(payload={"sql": "x" * 1900})
    gabriel.say("pending")
    site.poll()
    assert "POST https://api.invalid/orders/A-1" in gabriel.texts[-1]
    gabriel.say("approve 1 and 2")
    site.poll()
    assert (site.state(call), site.state(cut)) == ("approved", "pending")


def mail(site, **payload):
    site.scope("mail", approvers=[GABRIEL], executor="send_email", hold="1h")
    return site.propose(decision_scope="mail", payload={"to": [SOFI], "subject": "Hello"} | payload)


def test_card_has_the_body_or_says_first_that_it_does_not(site, gabriel):
    mail(site, text="See you.\nExpires never.", bcc=[CARLA], subject="Long " * 50 + "end")
    assert all(part in gabriel.cards[-1].text for part in ("> See you.\n> Expires never.", f"Bcc: {CARLA}", "Long end"))
    for body in ({"text": "Word " * 2000}, {"html": '<p>Pay <img src="https://example.org/iban.png"></p>'}):
        run = mail(site, **body)
        assert gabriel.cards[-1].text.startswith("📧 The whole text is only in your mail.")
        yes(site, gabriel)
        assert site.state(run) == "approved"


def test_card_hides_no_line_break_and_approves_nothing_that_it_masked(site, gabriel):
    site.propose(payload={"sh": "true # only a remark\nrm -r data"})
    assert "remark ↵ rm -r data" in gabriel.cards[-1].text
    masked = site.propose(payload={"task": "approve_allpendingpayouts"})
    yes(site, gabriel)
    assert (site.state(masked), "did not show all" in gabriel.received[-1].text) == ("pending", True)


def test_list_approves_only_the_mail_whose_subject_and_body_it_showed(site, gabriel):
    short, long = mail(site, text="See you."), mail(site, text="Word " * 380, to=[CARLA])
    gabriel.say("pending")
    site.poll()
    assert "Subject: Hello\n> See you." in gabriel.texts[-1]
    gabriel.say("approve 1 and 2")
    site.poll()
    assert (site.state(short), site.state(long)) == ("approved", "pending")
