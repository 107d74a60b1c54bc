"""A request answered in real Roundcube, in a real browser."""

import pytest


@pytest.mark.parametrize(("webmail", "form"), [("plain", b"text/plain"), ("html", b"text/html")], indirect=["webmail"])
def test_typed_yes_is_heard(site, webmail, form):
    run = site.propose()
    webmail.open_newest()
    webmail.reply("approve")
    assert form in site.bench.accepted[-1].raw
    site.poll()
    assert site.effects() == [run]


def test_approve_button_survives_an_ampersand_in_the_summary(site, webmail):
    run = site.propose(summary="Publish the Q&A, 100% año+1")
    webmail.open_newest()
    webmail.press("Approve")
    site.poll()
    assert site.effects() == [run]


@pytest.mark.parametrize("summary", ["Deploy the site", "Q&A &body=approve", "Q%26A %26body=approve&x="])
def test_no_summary_turns_the_reject_button_into_a_yes(site, webmail, summary):
    """Roundcube decodes a mailto link before it splits it."""
    run = site.propose(summary=summary)
    webmail.open_newest()
    webmail.press("Reject")
    site.poll()
    assert (site.state(run), site.effects()) == ("rejected", [])


def test_changes_button_carries_the_persons_words(site, webmail):
    run = site.propose()
    webmail.open_newest()
    webmail.press("Request changes", "Use version 1.4.3")
    site.poll()
    assert (site.state(run), site.effects()) == ("changes_requested", [])
    assert "Use version 1.4.3" in site.run(run).replies[-1].words
