"""Replies to a request whose run was lost in a restore, or pruned."""

import time

import pytest

from tests.bench.messages import compose_reply
from tests.record.moves import back_up, command
from tests.site import GABRIEL, eventually, text_of

pytestmark = pytest.mark.promise(10)


@pytest.fixture(params=["restored", "pruned"])
def answer(request, site):
    """Replies to such a request, and returns the mails that come of it."""
    site.poll()
    restore = back_up(site)
    run = site.propose()
    drafts = {words: site.draft_reply(run, words) for words in ("approve", "stop", "thanks")}
    if request.param == "restored":
        restore()
    else:
        assert site.approve(run) == "done"
        time.sleep(1.1)
        code, said = command("prune", "--older-than", "1s", "--yes", "--config", site.config_file)
        assert code == 0, said
    site.poll()
    assert site.run_ids() == []

    def answer(words):
        had = len(site.bench.messages(GABRIEL))
        site.bench.send(drafts[words], GABRIEL)
        for _ in range(2):
            site.poll()
        return [text_of(mail) for mail in site.bench.messages(GABRIEL)[had:]]

    return answer


def test_yes_to_a_run_that_is_gone_is_not_met_with_silence(answer):
    assert ["no record" in text for text in answer("approve")] == [True]
    assert answer("thanks") == []


@pytest.mark.promise(5)
def test_yes_that_ran_before_a_restore_is_not_told_only_that_it_starts_nothing(site):
    site.poll()
    restore = back_up(site)
    assert site.approve(site.propose()) == "done"
    restore()
    site.poll()
    assert "may already have been carried out" in " ".join(text_of(site.bench.messages(GABRIEL)[-1]).split())


def test_stop_to_a_run_that_is_gone_holds_what_was_asked_for_in_its_place(site, answer):
    site.scope(hold="1h")
    again = site.propose(payload={"version": "2"})
    site.reply(again)
    site.poll()
    (told,) = answer("stop")
    assert (site.state(again), "1 request is held" in told) == ("pending", True)


@pytest.mark.slow
def test_yes_to_the_test_mail_of_doctor_is_not_told_that_its_run_is_gone(site):
    site.poll()
    doctor = site.spawn("doctor", "--round-trip")
    (request,) = eventually(lambda: site.bench.messages(GABRIEL), 60)
    site.bench.send(compose_reply(request, "approve", GABRIEL), GABRIEL)
    doctor.communicate()
    site.poll()
    assert len(site.bench.messages(GABRIEL)) == 1
