"""A card or a list in a chat approves only what it showed whole."""

import pytest

from gateway.core import whole_mail
from gateway.flow.propose import propose
from tests.bench import GATEWAY
from tests.chat.telegram import Telegram
from tests.site import GABRIEL, SOFI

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
