"""Who gets a message is settled when it leaves: the config may have changed since the plan, or while it waited."""

import time
from contextlib import suppress
from datetime import timedelta

import pytest

from gateway.channels.digests.occasions import send_all
from gateway.core import agenda
from gateway.core.errors import Unavailable
from tests.bench import GATEWAY, compose
from tests.chat.bridge import Bridge
from tests.chat.conftest import ana, chat, gabriel, phone  # noqa: F401
from tests.site import ANA, CARLA, GABRIEL, MALLORY, text_of

pytestmark = pytest.mark.promise(9)


@pytest.fixture
def full(site):
    """The full mailboxes, at first none, in a scope where either Ana or Gabriel can approve."""
    site.script("""echo '{"total": "RESULT"}'""")
    site.scope(approvers=[GABRIEL, ANA])
    return site.bench.faults.full_mailboxes


def poll(site):
    """With no wait left over from an earlier failure."""
    site.restart()
    with suppress(Unavailable):
        site.poll()


def approve_digest_with_full_mailbox(site, full):
    """Ana approves all of a digest, and the answer has to wait. Returns her mails so far, the digest last."""
    send_all(site.app, "now")
    before = site.bench.messages(ANA)
    full.add(ANA)
    site.bench.reply(before[-1], "approve all", ANA)
    poll(site)
    poll(site)
    return before


def test_waiting_request_does_not_reach_someone_who_has_left(site, full):
    full.add(ANA)
    site.propose()
    site.scope(approvers=[GABRIEL])
    full.clear()
    poll(site)
    assert (len(site.bench.messages(GABRIEL)), site.bench.messages(ANA)) == (1, [])


def test_waiting_receipt_reaches_neither_someone_who_has_left_nor_a_former_archive(site, full):
    site.configure(audit_bcc=[CARLA])
    run = site.propose()
    full.update({ANA, CARLA})
    site.reply(run)
    poll(site)
    site.configure(audit_bcc=[], scopes={"deploy": {"approvers": [GABRIEL]}})
    full.clear()
    poll(site)
    got_it = [user for user in (GABRIEL, ANA, CARLA) for mail in site.bench.messages(user) if "RESULT" in text_of(mail)]
    assert got_it == [GABRIEL]


def test_waiting_digest_does_not_reach_someone_who_has_left_one_of_its_scopes(site, full):
    site.scope("payroll", **site.config["scopes"]["deploy"])
    site.propose(decision_scope="payroll")
    site.propose()
    site.reply(site.run_ids()[0], "hmm", ANA)
    poll(site)
    before = len(site.bench.messages(ANA))
    full.add(ANA)
    send_all(site.app, "now")
    site.scope("payroll", approvers=[GABRIEL])
    full.clear()
    poll(site)
    assert len(site.bench.messages(ANA)) == before


@pytest.mark.parametrize("left", ["payroll", "deploy"])
def test_waiting_answer_to_a_digest_is_not_lost_whole_when_its_reader_leaves_one_scope(site, full, left):
    site.scope("payroll", **site.config["scopes"]["deploy"])
    runs = {scope: site.propose(decision_scope=scope, summary=f"About {scope}") for scope in ("payroll", "deploy")}
    before = approve_digest_with_full_mailbox(site, full)
    assert [site.state(run) for run in runs.values()] == ["done"] * 2
    site.scope(left, approvers=[GABRIEL])
    full.clear()
    for _ in range(3):
        poll(site)
    (answer,) = map(text_of, site.bench.messages(ANA)[len(before) :])
    assert [scope for scope in runs if f"About {scope}" in answer] == [scope for scope in runs if scope != left]
    assert answer.count("RESULT") == 1


def test_stop_under_a_reworded_answer_to_a_digest_is_not_lost(site, full):
    site.scope("payroll", **site.config["scopes"]["deploy"])
    site.scope(hold="1h")
    finished = site.propose(decision_scope="payroll")  # Its result is what Ana may no longer read.
    run = site.propose()
    before = approve_digest_with_full_mailbox(site, full)
    assert (site.state(finished), site.state(run)) == ("done", "approved")
    site.scope("payroll", approvers=[GABRIEL])
    full.clear()
    for _ in range(3):
        poll(site)
    (answer,) = (mail for mail in site.bench.messages(ANA)[len(before) :] if before[-1]["Subject"] in mail["Subject"])
    assert "RESULT" not in text_of(answer)
    site.bench.reply(answer, "reject 2", ANA)
    poll(site)
    assert (site.state(run), site.run(run).ending.by, site.run(run).ending.reason) == ("cancelled", ANA, "stopped")
    assert site.cli("verify", "--all").returncode == 0


@pytest.mark.parametrize("chat", [Bridge], indirect=True)
def test_waiting_card_does_not_reach_someone_who_has_left(site, chat, gabriel, ana):  # noqa: F811
    with chat.outage():
        site.propose()
    site.scope(approvers=[GABRIEL], quorum=1)
    poll(site)
    assert (len(gabriel.cards), ana.received) == (1, [])


def test_full_mailbox_of_someone_who_has_left_does_not_keep_a_hold_from_ending(site, full, monkeypatch):
    monkeypatch.setattr(agenda, "STRANDED_FOR", timedelta())
    site.scope(hold="100ms")
    run = site.propose()
    full.add(ANA)
    site.reply(run)
    poll(site)
    site.scope(approvers=[GABRIEL])
    poll(site)
    time.sleep(0.1)
    poll(site)
    assert site.state(run) == "done"


def test_slip_in_the_config_does_not_drop_a_request_that_nobody_has_yet(site, full):
    full.update({GABRIEL, ANA})
    run = site.propose()
    site.scope(approvers=[CARLA])
    full.clear()
    poll(site)
    site.scope(approvers=[GABRIEL, ANA])
    poll(site)
    assert (site.state(run), len(site.mails(run, ANA))) == ("pending", 1)


def test_slip_in_the_config_does_not_drop_one_persons_request(site, full):
    full.update({GABRIEL, ANA})
    run = site.propose()
    site.scope(approvers=[GABRIEL])
    full.clear()
    poll(site)
    poll(site)
    assert (len(site.mails(run, GABRIEL)), site.mails(run, ANA)) == (1, [])
    site.scope(approvers=[GABRIEL, ANA])
    poll(site)
    assert (len(site.mails(run, GABRIEL)), len(site.mails(run, ANA))) == (1, 1)


def test_reply_to_an_old_digest_does_not_bring_a_colleagues_words_to_someone_who_has_left(site, full):
    run = site.propose()
    send_all(site.app, "now")
    site.scope(approvers=[GABRIEL])
    site.reply(run, "Change the price to PRIVATE")
    poll(site)
    site.bench.reply(site.bench.messages(ANA)[-1], "reject all", ANA)
    poll(site)
    assert ["PRIVATE" in text_of(mail) for mail in site.bench.messages(ANA)] == [False] * 3


def test_address_that_is_handed_to_someone_else_does_not_get_its_former_owners_result(site, full):
    site.configure(people={"ana": {"emails": [CARLA]}}, scopes={"deploy": {"approvers": [GABRIEL, "ana"]}})
    run = site.propose()
    site.configure(people={"ana": {"emails": [ANA]}, "carla": {"emails": [CARLA]}})
    site.approve(run)
    assert [user for user in (ANA, CARLA) if "RESULT" in text_of(site.bench.messages(user)[-1])] == [ANA]


@pytest.mark.parametrize("chat", [Bridge], indirect=True)
def test_answer_to_a_stop_is_not_lost_with_the_writers_chat_address(site, chat, gabriel, ana):  # noqa: F811
    site.propose()
    with chat.outage():
        ana.say("wait")
        poll(site)
    site.configure(people={"ana": {"bridge": None}})
    poll(site)
    poll(site)
    assert len(site.mails("held", ANA)) == 1


def test_address_that_was_replaced_gets_no_result_and_no_answer_and_is_not_in_reply_all(site, full):
    site.configure(people={"ana": {"emails": [MALLORY]}}, scopes={"deploy": {"approvers": [GABRIEL, "ana"]}})
    run = site.propose()
    site.configure(people={"ana": {"emails": [ANA]}})
    site.bench.send(compose(MALLORY, GATEWAY, "", "hmm"), MALLORY)
    poll(site)
    site.approve(run)
    assert len(site.bench.messages(MALLORY)) == 1
    answer, receipt = site.bench.messages(ANA)
    assert ("hmm" in text_of(answer), "RESULT" in text_of(receipt), MALLORY in receipt["To"]) == (True, True, False)


def test_show_does_not_promise_a_hold_notice_that_was_refused_for_good(site):
    site.scope(hold="1h")
    run = site.propose()
    site.bench.faults.refused_recipients = {GABRIEL}
    site.approve(run)
    assert "reached nobody, so it will not start" in " ".join(site.cli("show", run).stdout.split())
