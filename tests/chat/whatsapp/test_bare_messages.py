"""Messages that quote no card."""

import time

import pytest

WHICH = "which request you mean"


@pytest.fixture
def two(site, gabriel):
    return site.propose(), site.propose(payload={"version": "2"})


def test_bare_yes_is_not_lost_when_there_is_one_card(site, gabriel):
    run = site.propose()
    gabriel.say("sí")
    site.poll()
    assert site.effects() == [run]


def test_bare_yes_among_several_cards_approves_none_and_says_so_a_few_times(site, gabriel, two):
    for _ in range(5):
        gabriel.say("sí")
    site.poll()
    assert [site.run(run).replies for run in two] == [[], []]
    assert [WHICH in text for text in gabriel.texts] == [True] * 3


def test_bare_yes_does_not_approve_a_card_that_came_after_it(site, gabriel):
    written = time.time() - 5
    site.propose()
    gabriel.say("sí", at=written)
    site.poll()
    assert site.effects() == []
    assert WHICH in gabriel.texts[0]


def test_bare_yes_does_not_approve_the_revision_of_the_card_in_mind(site, gabriel):
    old = site.propose()
    new = site.propose(payload={"version": "2"}, revises=old)
    gabriel.say("sí")
    site.poll()
    assert site.effects() == []
    gabriel.say("sí", at=time.time() + 2 * 3600)
    site.poll()
    assert site.effects() == [new]


def test_bare_yes_waits_for_a_card_that_may_be_out_unlogged(site, cloud, gabriel, monkeypatch):
    site.propose()
    monkeypatch.delenv("WHATSAPP_TOKEN")
    site.propose(payload={"version": "2"})
    gabriel.say("sí")
    site.poll()
    assert site.effects() == []


def test_ambiguous_yes_stays_void_when_it_is_delivered_again(site, cloud, gabriel):
    gabriel.window = "fail"
    site.propose()
    gabriel.window = "open"
    site.propose(payload={"version": "2"})
    yes = gabriel.say("sí")
    site.poll()
    cloud.deliver(*cloud.late)
    site.poll()
    cloud.deliver(yes)
    site.poll()
    assert site.effects() == []


@pytest.mark.parametrize("context", [{"forwarded": True}, {"id": "wamid.their-own"}])
def test_yes_that_is_forwarded_or_about_something_else_is_not_bare(site, gabriel, context):
    site.propose()
    gabriel.write("text", {"body": "sí"}, {"context": context})
    site.poll()
    assert site.effects() == []


@pytest.mark.parametrize(
    ("type", "content"),
    [("text", {"body": "no"}), ("text", {"body": "pará"}), ("text", {"body": "!!!"}), ("audio", {"id": "1"})],
)
@pytest.mark.slow
def test_bare_objection_withdraws_every_yes_and_rejects_nothing(site, gabriel, two, type, content):
    for run in two:
        gabriel.press(gabriel.card(run))
    gabriel.write(type, content)
    site.poll()
    assert ([site.state(run) for run in two], site.effects()) == (["pending", "pending"], [])


def test_bare_wait_that_overtook_its_yes_still_stops_it(site, gabriel, two):
    now = time.time()
    gabriel.say("esperá", at=now + 3)
    site.poll()
    gabriel.press(gabriel.card(two[0]), at=now)
    site.poll()
    assert (site.refusals(two[0]), site.effects()) == (["overtaken"], [])


def test_bare_no_withdraws_a_yes_by_mail_whose_card_failed(site, gabriel):
    gabriel.window = "refuse"
    site.scope(hold="1h")
    run = site.propose()
    assert site.approve(run) == "approved"
    gabriel.say("no")
    site.poll()
    assert site.state(run) == "pending"


def test_bare_no_does_not_reject_a_card_that_came_after_it(site, gabriel):
    written = time.time() - 5
    run = site.propose()
    gabriel.say("no", at=written)
    site.poll()
    assert site.state(run) == "pending"


def test_bare_no_after_the_action_hears_that_it_is_too_late(site, gabriel):
    site.approve(site.propose())
    gabriel.say("no")
    site.poll()
    assert "already ran" in gabriel.texts[-1]


def test_bare_thanks_does_not_withdraw_a_yes(site, gabriel):
    run = site.propose()
    gabriel.press(gabriel.card(run))
    gabriel.say("gracias")
    site.poll()
    assert site.effects() == [run]


def test_bare_request_for_changes_delivered_again_leaves_the_revision_alone(site, cloud, gabriel):
    old = site.propose()
    changes = gabriel.say("cambiá el asunto")
    site.poll()
    new = site.propose(payload={"version": "2"}, revises=old)
    cloud.deliver(gabriel.press(gabriel.card(new), at=int(changes["timestamp"]), send=False), changes)
    site.poll()
    assert (site.state(old), site.effects()) == ("changes_requested", [new])


def test_bare_yes_might_mean_the_card_of_a_damaged_run(site, gabriel, two):
    site.poll()
    (site.runs / two[0] / "head").write_text("0" * 64)
    gabriel.say("sí")
    site.poll()
    assert site.effects() == []
