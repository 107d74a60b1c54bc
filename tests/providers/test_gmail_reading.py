"""Reading by history."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from gateway.core import limits
from gateway.core.errors import ConfigError, Unavailable
from gateway.core.headers import Headers
from tests.bench import GATEWAY, compose
from tests.providers.standins.google import error
from tests.site import ANA

RATE_LIMITED = error(429, "rateLimitExceeded", "User-rate limit exceeded.")


def arrive(api, subject, *labels, ago=0):
    return api.account.receive(compose(ANA, GATEWAY, subject, "Hello."), *labels, arrived=time.time() - ago)


def look(api, cursor, wanted=lambda headers: True):
    return api.app.mailbox.news(cursor, lambda: datetime.now(UTC) - timedelta(days=1), wanted)


def subjects(news):
    return [Headers(mail.raw).subject for mail in news.mail]


@pytest.fixture
def cursor(api):
    return look(api, {}).cursor


def test_later_pages_of_history_are_not_lost(api, cursor):
    api.google.page_size = 2
    for number in range(5):
        arrive(api, str(number))
    news = look(api, cursor)
    assert subjects(news) == list("01234")
    assert subjects(look(api, news.cursor)) == []


def test_stale_history_gives_a_rescan_from_since_with_spam_and_without_drafts(api, cursor):
    api.google.page_size = 2
    arrive(api, "too old", ago=3 * 86400)
    for subject, label in {"inbox": "INBOX", "spam": "SPAM", "draft": "DRAFT", "trash": "TRASH"}.items():
        arrive(api, subject, label)
    api.google.oldest_history = api.account.history_id
    news = look(api, cursor)
    assert subjects(news) == ["inbox", "spam", "trash"]
    assert subjects(look(api, news.cursor)) == []


def test_mail_that_comes_during_a_rescan_is_not_skipped(api):
    api.google.faults["messages.list"] = [lambda handle: (handle(), arrive(api, "late"))[0]]
    assert subjects(look(api, look(api, {}).cursor)) == ["late"]


def test_mail_comes_in_order_of_arrival_whatever_history_says(api, cursor):
    arrive(api, "wait")
    arrive(api, "yes", ago=60)
    assert subjects(look(api, cursor)) == ["yes", "wait"]


def test_message_deleted_meanwhile_does_not_stop_the_rest(api, cursor):
    first, second, _ = (arrive(api, subject) for subject in "abc")
    api.account.messages.remove(first)
    news = look(api, cursor)
    api.account.messages.remove(second)
    assert subjects(news) == ["c"]


def test_draft_that_is_sent_under_the_same_id_is_seen(api, cursor):
    draft = arrive(api, "later", "DRAFT")
    cursor = look(api, cursor).cursor
    api.account.relabel(draft, add=["SENT"], remove=["DRAFT"])
    assert [mail.labels for mail in look(api, cursor).mail] == [{"SENT"}]


def test_oversized_mail_is_cut_short(api, cursor, monkeypatch):
    monkeypatch.setattr(limits, "INCOMING_MAIL_BYTES", 300 * limits.KB)
    api.account.receive(compose(ANA, GATEWAY, "big", "no\n" + "filler\n" * 60_000))
    [mail] = look(api, cursor).mail
    assert mail.cut_short and len(mail.raw) < 300 * limits.KB


def test_line_break_in_a_decoded_subject_makes_no_header(api, cursor):
    api.account.add(b"Subject: =?utf-8?q?a=0D=0AFrom:_ana@example.com?=\r\n\r\nHello.\r\n", "INBOX")
    assert subjects(look(api, cursor, lambda headers: "from" in headers)) == []


@pytest.mark.parametrize("call", ["history.list", "messages.get"])
def test_rate_limit_loses_no_reply(api, call):
    run = api.propose()
    api.poll()
    api.reply(run)
    api.google.faults[call] = [RATE_LIMITED]
    with pytest.raises(Unavailable, match="429"):
        api.poll()
    api.poll()
    assert api.effects() == [run]


def limited_for(seconds):
    until = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return error(429, "rateLimitExceeded", f"User-rate limit exceeded.  Retry after {until}")


@pytest.mark.parametrize("answer", [lambda _: limited_for(900), (*RATE_LIMITED, {"Retry-After": "900"})])
def test_no_call_is_made_before_the_time_that_gmail_names_even_after_a_restart(api, cursor, answer):
    api.google.faults["history.list"] = [answer]
    api.google.calls.clear()
    for _ in range(3):
        with pytest.raises(Unavailable, match="pause until"):
            look(api, cursor)
        api.restart()
    assert api.google.calls == ["history.list"]


def test_limit_on_sending_rests_sending_and_lets_a_stop_be_read(api):
    run = api.propose()
    api.google.faults["messages.send"] = [limited_for(9000)]
    api.google.calls.clear()
    later = api.propose(summary="Another")
    api.reply(run, "no")
    api.restart()
    with pytest.raises(Unavailable, match="pause until"):
        api.poll()
    assert (api.state(run), api.state(later), api.google.calls.count("messages.send")) == ("rejected", "frozen", 1)


def test_passing_400_is_neither_a_bad_config_nor_a_stale_history(api, cursor):
    arrive(api, "a", ago=3 * 86400)  # A rescan would miss it.
    api.google.faults["history.list"] = [error(400, "failedPrecondition", "Precondition check failed.")] * 3
    with pytest.raises(Unavailable, match="Precondition check failed"):
        look(api, cursor)
    assert subjects(look(api, cursor)) == ["a"]


@pytest.mark.parametrize("limited", [RATE_LIMITED, lambda _: limited_for(0.3)])
@pytest.mark.slow
def test_backlog_larger_than_the_quota_is_not_started_over_for_ever(api, cursor, limited):
    for number in range(101):
        arrive(api, str(number))
    api.google.faults["messages.get"] = [None] * 50 + [limited]
    assert subjects(look(api, cursor, lambda headers: headers.subject == "100")) == ["100"]


def test_expired_access_token_is_renewed_unnoticed(api, cursor):
    api.google.access_tokens.clear()
    arrive(api, "a")
    assert subjects(look(api, cursor)) == ["a"]


def test_revoked_token_says_what_to_do_and_new_consent_needs_no_restart(api):
    run = api.propose()
    api.reply(run)
    api.google.revoke()
    with pytest.raises(ConfigError, match=r"revoked or has expired\. Run `gateway authorize`"):
        api.poll()
    api.authorize()
    api.poll()
    assert api.effects() == [run]


@pytest.mark.parametrize("call", ["token", "getProfile"])
def test_proxy_error_page_is_an_outage_and_no_verdict_on_the_login(api, call):
    api.google.faults[call] = [(200, b"<html>Sign in to the Wi-Fi</html>")]
    with pytest.raises(Unavailable):
        look(api, {})


def test_untrusted_certificate_gets_no_token(api):
    api.configure(mailbox={"ca_file": None})
    api.google.calls.clear()
    with pytest.raises(ConfigError, match="not trusted"):
        look(api, {})
    assert api.google.calls == []


@pytest.mark.promise(10)
@pytest.mark.parametrize("given", [0, 1], ids=["headers", "body"])
def test_mail_that_is_not_found_for_a_while_holds_the_start_until_it_is_read(api, given):
    run = api.propose()
    api.poll()
    api.reply(run)
    api.reply(run, "no, stop")
    gone = error(404, "notFound", "Requested entity was not found.")
    api.google.faults["messages.get"] = [lambda handle: handle()] * (1 + 2 * given) + [gone] * 50
    with pytest.raises(Unavailable, match="does not give it yet"):
        api.poll()
    api.google.faults["messages.get"] = []
    api.restart()
    api.poll()
    assert (api.effects(), api.state(run)) == ([], "rejected")


def test_mail_that_was_deleted_for_good_holds_nothing(api):
    run = api.propose()
    api.poll()
    api.account.messages.remove(deleted := arrive(api, "Our newsletter"))
    api.account._note("messagesDeleted", deleted)
    api.reply(run)
    api.poll()
    assert api.effects() == [run]
