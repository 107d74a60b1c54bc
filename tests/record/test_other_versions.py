"""Once one version of a request may have run, nobody is told of another that nothing ran, or to ask again."""

import pytest

from gateway.audit.verify import verify_run
from gateway.channels.digests.occasions import send_all
from gateway.core.states import State
from gateway.flow import manage
from gateway.flow.propose import renew
from tests.bench.messages import compose_reply
from tests.chat.bridge import Bridge
from tests.chat.conftest import chat, gabriel, phone  # noqa: F401
from tests.record.moves import back_up
from tests.site import ANA, GABRIEL, text_of
from tests.stops.moves import answer_last, last_told, lists, press, say, write

pytestmark = pytest.mark.promise(10)

STARTED = "Another version of it was started"


def misleads(text):
    return any(words in text.lower() for words in ("nothing ran", "had not started", "ask again", "answer that one"))


def told_after(site, restore):
    """The mails that a restore brings about."""
    before = len(site.bench.messages(GABRIEL))
    restore()
    site.poll()
    return [" ".join(text_of(mail).split()) for mail in site.bench.messages(GABRIEL)[before:]]


def test_restore_that_loses_a_renewal_which_ran_does_not_say_that_nothing_ran(site):
    first = site.lapsed()
    site.poll()
    restore = back_up(site)
    answer_last(site, first, "Ask again")
    site.approve(again := site.run(first).successor)
    to_the_wish, to_the_yes = sorted(told_after(site, restore), key=lambda text: "no record of it" in text)
    assert STARTED in to_the_wish and "no record of it" in to_the_yes
    say(site, first, "approve")
    assert STARTED in last_told(site, first)
    assert not any(map(misleads, (to_the_wish, to_the_yes, last_told(site, first))))
    assert (site.effects(), site.run_ids()) == ([again], [first])


@pytest.mark.parametrize("is_open", [True, False], ids=["open", "ended, and not yet told"])
def test_receipt_of_a_restored_run_does_not_hide_that_its_revision_ran(site, is_open):
    first = site.propose()
    if not is_open:
        manage.cancel(site.app, first, "operator")
    restore = back_up(site)
    second = site.propose(payload={"n": 2}, revises=first)
    site.approve(site.propose(payload={"n": 3}, revises=second))
    told = told_after(site, restore)
    assert STARTED in last_told(site, first) and not any(map(misleads, told))


def test_late_reply_to_a_version_whose_successor_ran_is_not_told_that_nothing_ran(site):
    site.scope(executor="caller", command=None)
    manage.cancel(site.app, first := site.propose(), "operator")
    site.approve(again := renew(site.app, first, "operator").run.id)
    claim = site.claim(again)
    say(site, first, "stop")
    assert STARTED in last_told(site, first) and not misleads(last_told(site, first))
    claim.worker.release()
    manage.resolve(site.app, again, State.FAILED, "operator")
    say(site, first, "no")
    assert STARTED not in last_told(site, first) and verify_run(site.runs / first).ok


@pytest.mark.parametrize("chat", [Bridge], indirect=True)
def test_chat_does_not_offer_to_ask_again_for_what_a_lost_renewal_did(site, gabriel):  # noqa: F811
    first = site.lapsed()
    site.poll()
    restore = back_up(site)
    site.approve(renew(site.app, first, "operator").run.id)
    restore()
    site.poll()
    gabriel.say("no", quoting=gabriel.cards[0])
    site.poll()
    assert STARTED in gabriel.texts[-1] and not misleads(gabriel.texts[-1])


def test_list_of_held_runs_does_not_say_that_nothing_ran_when_a_lost_renewal_did(site):
    first = site.propose()
    write(site, "wait")
    site.poll()
    restore = back_up(site)
    manage.cancel(site.app, first, "operator")
    site.approve(renew(site.app, first, "operator").run.id)
    told_after(site, restore)
    press(site, lists(site)[0])
    site.poll()
    assert STARTED in (answer := " ".join(text_of(lists(site)[-1]).split())) and not misleads(answer)


def test_answer_to_a_digest_does_not_point_to_a_version_that_has_run(site):
    first = site.propose()
    send_all(site.app, "now")
    digest = site.bench.messages(GABRIEL)[-1]
    site.approve(site.propose(payload={"n": 2}, revises=first))
    site.bench.send(compose_reply(digest, "approve 1", GABRIEL), GABRIEL)
    site.poll()
    answer = " ".join(text_of(site.bench.messages(GABRIEL)[-1]).split())
    assert STARTED in answer and not misleads(answer)


def test_objection_under_a_version_that_a_restore_lost_does_not_let_its_line_go_on(site):
    site.scope(approvers=[GABRIEL, ANA], hold="1h")
    first = site.propose()
    restore = back_up(site)
    request = site.mails(site.propose(revises=first, summary="Deploy it again"), ANA)[-1]
    told_after(site, restore)
    assert site.approve(again := site.propose()) == "approved"
    site.bench.reply(request, "I changed my mind, the amount is off", ANA)
    site.poll()
    assert site.state(again) == "pending"
