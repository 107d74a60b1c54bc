import pytest

from gateway.mail.auth import Trust
from tests.mail_auth.mails import ANA, judge, mail, results

pytestmark = pytest.mark.promise(2)

EXCHANGE = Trust(provider="microsoft", exchange_internal=True)
UNSIGNED = results("dkim=none (message not signed) header.d=none;dmarc=none action=none header.from=example.com;")
INTERNAL, ANONYMOUS = (f"X-MS-Exchange-Organization-AuthAs: {mark}" for mark in ("Internal", "Anonymous"))

OWN_GMAIL = Trust(provider="gmail", own_addresses=[ANA])
SENT = frozenset({"SENT", "INBOX"})


def test_a_colleague_in_the_same_tenant_is_not_refused():
    assert judge(mail(UNSIGNED, INTERNAL), EXCHANGE).method == "exchange_internal"


@pytest.mark.parametrize(
    "trust",
    [Trust(provider="microsoft"), Trust(provider="gmail", exchange_internal=True), Trust(exchange_internal=True)],
)
def test_the_internal_mark_counts_only_by_choice_and_on_exchange(trust):
    assert not judge(mail(UNSIGNED, INTERNAL), trust).passed


@pytest.mark.parametrize(
    "marks",
    [[], [ANONYMOUS], [INTERNAL, ANONYMOUS], [INTERNAL, "X-MS-Exchange-Organization-AuthMechanism: 10"]],
)
def test_outside_mail_is_not_internal(marks):
    assert not judge(mail(UNSIGNED, *marks), EXCHANGE).passed


@pytest.mark.parametrize("hops", [[], ["Received: from laptop ([192.0.2.9]) by smtp.gmail.com with ESMTPSA id 1"]])
def test_the_owners_unsigned_reply_to_their_own_gmail_is_not_refused(hops):
    assert judge(mail(*hops), OWN_GMAIL, labels=SENT).method == "gmail_same_account"


@pytest.mark.parametrize("labels", [{"INBOX"}, {"SENT", "DRAFT"}, {"SENT", "SPAM"}, {"SENT", "TRASH"}])
def test_a_reply_that_gmail_does_not_hold_as_sent_is_refused(labels):
    assert not judge(mail("X-Gmail-Labels: Sent"), OWN_GMAIL, labels=frozenset(labels)).passed


@pytest.mark.parametrize(
    "trace",
    [
        results("mx.google.com; spf=softfail smtp.mailfrom=m@example.net"),
        "Received-SPF: softfail",
        "ARC-Seal: i=1",
        "Received: from example.net by MX.google.com with ESMTPS",
    ],
)
def test_a_forgery_that_gmail_filed_under_sent_is_refused(trace):
    assert not judge(mail(trace), OWN_GMAIL, labels=SENT).passed


@pytest.mark.parametrize(
    "trust", [Trust(provider="gmail", own_addresses=["other@example.com"]), Trust(own_addresses=[ANA])]
)
def test_sent_proves_nothing_for_another_address_or_provider(trust):
    assert not judge(mail(), trust, labels=SENT).passed
