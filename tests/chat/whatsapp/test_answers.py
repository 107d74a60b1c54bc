"""Answers on a card."""

import hashlib
import json
import time

import pytest

from gateway.flow.inbox import open_inbox
from tests.chat.whatsapp.cloud import GABRIEL_PHONE, Sent
from tests.site import ANA, GABRIEL, eventually


def test_button_runs_once_in_the_name_of_the_number(site, gabriel):
    run = site.propose()
    gabriel.press(gabriel.card(run))
    site.poll()
    assert (site.effects(), site.result(run)["decided_by"]) == ([run], [GABRIEL_PHONE])


def test_service_acts_on_a_thumb_without_waiting_for_a_poll(site, phone):
    site.configure(mailbox={"poll_every": "1h"})
    with site.serving():
        first = site.propose()
        phone.react(phone.card(first))
        phone.wait_for("Done")
        second = site.propose(payload={"version": "2"})
        phone.react(phone.card(second))
        eventually(lambda: site.effects() == [first, second])


def test_evidence_holds_the_card_and_one_message_of_the_batch(site, cloud, gabriel, ana):
    run, other = site.propose(), site.propose(payload={"version": "2"})
    yes = gabriel.press(gabriel.card(run), send=False)
    cloud.deliver(ana.say("no", quoting=ana.card(other), send=False), yes)
    cloud.deliver(dict(reversed(yes.items())))
    site.poll()
    (reply,) = site.run(run).replies
    raw = (site.runs / run / reply.data["file"]).read_bytes()
    assert json.loads(raw)["message"] == yes
    assert site.run(run).files[reply.data["file"]] == hashlib.sha256(raw).hexdigest()
    assert set(reply.data["checks"].values()) == {"pass"}
    kept = [json.loads(path.read_bytes()) for path in sorted((site.runs / run / "mail").glob("*-card.json"))]
    assert kept == [gabriel.card(run).request, ana.card(run).request]
    assert site.state(other) == "rejected"


def test_one_person_on_both_channels_is_no_quorum(site, gabriel, ana):
    run = site.propose()
    gabriel.press(gabriel.card(run))
    assert site.approve(run) == "pending"
    site.reply(run, user=ANA)
    ana.react(ana.card(run))
    site.poll()
    assert site.effects() == [run]


def test_thumb_that_is_changed_does_not_stand(site, gabriel, ana):
    run = site.propose()
    gabriel.react(gabriel.card(run))
    site.poll()
    gabriel.react(gabriel.card(run), "✅")
    ana.press(ana.card(run))
    site.poll()
    assert (site.state(run), list(site.run(run).yeses)) == ("pending", ["ana"])
    assert "no longer counts" in gabriel.texts[-1]


@pytest.mark.parametrize("gap", [0, 5])
def test_thumb_delivered_after_its_removal_runs_nothing(site, gabriel, gap):
    run, now = site.propose(), time.time()
    gabriel.react(gabriel.card(run), None, at=now + gap)
    site.poll()
    gabriel.react(gabriel.card(run), at=now)
    site.poll()
    assert (site.refusals(run), site.effects()) == (["overtaken"], [])


def test_batch_out_of_order_is_read_as_it_was_written(site, cloud, gabriel):
    run, now = site.propose(), time.time()
    card = gabriel.card(run)
    cloud.deliver(gabriel.press(card, at=now + 5, send=False), gabriel.say("esperá", card, at=now, send=False))
    site.poll()
    assert site.effects() == [run]


def test_quoted_request_for_changes_reaches_the_agent(site, gabriel):
    run = site.propose()
    gabriel.say("cambiá el asunto", quoting=gabriel.card(run))
    site.poll()
    assert (site.state(run), site.run(run).ending.data["words"]) == ("changes_requested", "cambiá el asunto")


@pytest.mark.parametrize("quoted", [True, False])
def test_changes_button_waits_for_the_words(site, gabriel, quoted):
    run, other = site.propose(), site.propose(payload={"version": "2"})
    gabriel.press(gabriel.card(run), "changes")
    site.poll()
    prompt = gabriel.wait_for("What should change?")
    assert (site.state(run), len(site.mails(run))) == ("pending", 1)
    gabriel.say("versión 1.5", quoting=prompt if quoted else None)
    site.poll()
    assert (site.state(run), site.run(run).ending.data["words"]) == ("changes_requested", "versión 1.5")
    assert site.run(other).replies == []


def test_ok_to_the_question_what_should_change_is_no_approval(site, gabriel):
    run = site.propose()
    gabriel.press(gabriel.card(run), "changes")
    site.poll()
    gabriel.react(gabriel.wait_for("What should change?"))
    gabriel.say("ok")
    gabriel.say("!!!")
    site.poll()
    assert (site.state(run), site.effects()) == ("pending", [])


def test_old_card_runs_nothing_and_says_why(site, gabriel):
    old = site.propose()
    new = site.propose(payload={"version": "2"}, revises=old)
    gabriel.react(gabriel.card(old))
    site.poll()
    assert (site.state(new), site.effects()) == ("pending", [])
    assert gabriel.wait_for("replaced by a newer version").request["context"] == {"message_id": gabriel.card(old).id}


def test_button_of_another_run_approves_neither(site, gabriel):
    first, second = site.propose(), site.propose(payload={"version": "2"})
    gabriel.press(Sent(gabriel.card(first).id, gabriel.card(second).request))
    gabriel.press(Sent("wamid.unknown", gabriel.card(second).request))
    site.poll()
    assert site.effects() == []


@pytest.mark.promise(1)
def test_plan_edited_after_the_card_does_not_run(site, gabriel):
    run = site.propose()
    plan = site.runs / run / "plan.json"
    plan.write_text(plan.read_text().replace("1.4.2", "6.6.6"))
    gabriel.press(gabriel.card(run))
    site.poll()
    assert (site.state(run), site.effects()) == ("tampered", [])


def test_number_taken_out_after_it_answered_does_not_approve(site, gabriel):
    run = site.propose()
    gabriel.press(gabriel.card(run))
    site.configure(people={"gabriel": {"whatsapp": None}})
    site.poll()
    assert (site.refusals(run), gabriel.texts) == (["not_approver"], [])


def test_robot_that_answers_every_message_starts_no_loop(site, gabriel):
    run = site.propose()
    for _ in range(8):
        gabriel.say("Press 1 for sales", quoting=gabriel.received[-1])
        site.poll()
    assert (site.state(run), len(gabriel.texts)) == ("pending", 5)


def read_only(site):
    with open_inbox(site.app) as inbox:
        inbox.read()


def test_message_that_the_gateway_fails_on_withdraws_its_writers_yes_and_no_other(site, gabriel):
    site.scope("other", approvers=[ANA], executor="script", command=["./deploy.sh"])
    run, other = site.propose(), site.propose(decision_scope="other")
    gabriel.press(gabriel.card(run))
    read_only(site)
    site.app.store.write_note("chat-windows", {gabriel.wa_id: "not a time"})
    gabriel.say("stop", quoting=gabriel.card(run))
    site.reply(other, user=ANA)
    site.poll()
    assert (site.state(run), site.effects()) == ("pending", [other])


def test_raised_hand_on_the_notice_of_a_hold_stops_the_run_and_a_thumb_does_not(site, gabriel):
    site.scope(hold="1h")
    run = site.propose()
    gabriel.press(gabriel.card(run))
    site.poll()
    notice = gabriel.received[-1]
    for emoji, state in [("👍", "approved"), ("🙏", "approved"), (None, "approved"), ("✋", "pending")]:
        gabriel.react(notice, emoji)
        read_only(site)
        assert site.state(run) == state


def test_damaged_run_hears_its_no_once_restored_and_holds_up_no_other(site, gabriel):
    run, other = site.propose(), site.propose(payload={"version": "2"})
    site.poll()
    head = site.runs / run / "head"
    intact = head.read_bytes()
    head.write_text("0" * 64)
    gabriel.press(gabriel.card(run), "reject")
    gabriel.press(gabriel.card(other))
    site.poll()
    assert site.effects() == [other]
    head.write_bytes(intact)
    site.poll()
    assert site.state(run) == "rejected"


def test_the_requester_cannot_approve_on_the_card_either(site, gabriel):
    site.scope(approvers=[GABRIEL, ANA], self_approval=False)
    run = site.propose(requested_by=GABRIEL)
    assert "on your behalf" in gabriel.card(run).text
    gabriel.press(gabriel.card(run))
    site.poll()
    assert (site.refusals(run), site.effects()) == (["self_approval"], [])
