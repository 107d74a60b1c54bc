"""Whatever a person can reasonably say from a phone leads somewhere."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from gateway.audit.verify import verify_run
from tests.bench import GATEWAY, compose
from tests.bench.messages import compose_reply
from tests.site import GABRIEL, MALLORY, html_of, text_of
from tests.stops.moves import say

pytestmark = pytest.mark.promise(10)
slow = pytest.mark.slow


def scheduled(site, **fields):
    run = site.propose(not_before=f"{datetime.now(UTC) + timedelta(hours=20):%Y-%m-%dT%H:%M:%SZ}", **fields)
    assert site.approve(run) == "approved"
    return run


def answers_to(site, act):
    had = len(site.bench.messages(GABRIEL))
    act()
    site.poll()
    return site.bench.messages(GABRIEL)[had:]


@pytest.mark.parametrize("words", ["mandalo ya", pytest.param("Ok, send it right away please", marks=slow)])
def test_send_it_now_asks_once_for_a_version_without_the_wait(site, words):
    run = scheduled(site)
    assert len(answers_to(site, lambda: site.reply(run, words))) == 1
    new = site.run(run).successor
    assert (site.run(new).terms.not_before, site.effects()) == (None, [])
    assert (say(site, new, words), site.effects()) == ("done", [new])
    assert [verify_run(site.runs / one).problems for one in (run, new)] == [[], []]


@slow
def test_send_it_now_does_not_shorten_a_hold_and_is_told_so(site):
    site.scope(hold="1h")
    site.approve(run := site.propose())
    (told,) = answers_to(site, lambda: site.reply(run, "send it now"))
    assert (site.state(run), "no reply can hurry that" in text_of(told)) == ("approved", True)


@pytest.mark.parametrize("is_noticed", [True, pytest.param(False, marks=slow)])
def test_yes_to_an_expired_request_brings_one_new_request_and_starts_nothing(site, is_noticed):
    run = site.lapsed()
    if is_noticed:
        site.poll()
    time.sleep(1)  # The server dates a mail to the second.
    site.reply(run, "approve", MALLORY)
    answers = answers_to(site, lambda: (site.reply(run, "dale"), site.reply(run, "approve")))
    new = site.run(run).successor
    assert (site.run_ids(), site.effects()) == (sorted([run, new]), [])
    assert site.request(new)["Message-ID"] in [mail["Message-ID"] for mail in answers]


@pytest.mark.parametrize("with_a_request", [False, pytest.param(True, marks=slow)])
def test_pending_also_lists_what_is_scheduled(site, with_a_request):
    scheduled(site, summary="Publish at dawn")
    if with_a_request:
        site.propose(payload={"n": 2})
    (told,) = answers_to(site, lambda: site.bench.send(compose(GABRIEL, GATEWAY, "pendientes", ""), GABRIEL))
    assert all("Publish at dawn" in shown for shown in (text_of(told), html_of(told)))


@slow
def test_file_that_no_agent_is_given_is_named(site):
    reply = compose_reply(site.request(run := site.propose()), "Use this logo instead, and change the title", GABRIEL)
    reply.add_attachment(b"GIF89a", "image", "gif", filename="logo.gif")
    (told,) = answers_to(site, lambda: site.bench.send(reply, GABRIEL))
    assert (site.state(run), "Not passed on: logo.gif" in text_of(told)) == ("changes_requested", True)
