"""The whole loop on Gmail, by API and by app password, and above all with one account on both sides."""

import pytest

from gateway.flow import execute
from gateway.mail.account import account_advice
from tests.bench import GATEWAY, compose
from tests.record.moves import back_up
from tests.site import GABRIEL, MALLORY


@pytest.mark.promise(9)
def test_outside_reply_runs_once_and_unrelated_bodies_stay_unread(gmail):
    run = gmail.propose()
    gmail.poll()
    gmail.account.receive(compose(MALLORY, GATEWAY, "Lunch?", "Private."))
    reply = gmail.reply(run)
    gmail.poll()
    gmail.poll()
    assert gmail.effects() == [run]
    assert gmail.account.bodies_fetched == [reply]
    assert len(gmail.account.delivered_to(GABRIEL)) == 2  # The request and the receipt.


def test_reply_in_spam_is_not_missed(gmail):
    run = gmail.propose()
    gmail.poll()
    gmail.account.receive(gmail.answer(run, "no"), "SPAM")
    gmail.poll()
    assert gmail.state(run) == "rejected"


def test_reply_with_its_subject_cut_is_tied_by_the_id_that_gmail_gave(gmail):
    run = gmail.propose()
    reply = compose(GABRIEL, GATEWAY, "Re: [REVIEW] Deploy the site", "approve")
    reply["In-Reply-To"] = gmail.sent(run)[0]["Message-ID"]
    gmail.account.receive(reply)
    gmail.poll()
    assert gmail.effects() == [run]


@pytest.mark.parametrize("labels", [("SENT", "INBOX", "UNREAD"), ("SENT",)], ids=["new", "read and archived"])
@pytest.mark.slow
def test_unsigned_self_reply_counts(gmail, labels):
    gmail.be_own_approver()
    run = gmail.propose()
    gmail.poll()
    gmail.self_reply(run, labels=labels)
    gmail.poll()
    gmail.poll()
    assert (gmail.effects(), gmail.refusals(run)) == ([run], [])
    assert gmail.run(run).replies[0].data["authentication"]["method"] == "gmail_same_account"


@pytest.mark.parametrize(
    "mailbox", [{"address": "gateway+approvals@example.org"}, {"address": "ok@example.org", "username": GATEWAY}]
)
@pytest.mark.slow
def test_owner_approves_for_an_alias_or_a_plus_address(gmail, mailbox):
    gmail.configure(mailbox=mailbox)
    if hasattr(gmail, "google"):
        gmail.authorize()
    gmail.be_own_approver()
    forged, run = gmail.propose(summary="Another"), gmail.propose()
    gmail.account.receive(gmail.answer(forged, user=GATEWAY), "INBOX", "SENT", genuine=False)
    gmail.self_reply(run)
    gmail.poll()
    assert (gmail.effects(), gmail.refusals(run), gmail.refusals(forged)) == ([run], [], ["unauthenticated"])
    assert gmail.sent(run)[0] in gmail.account.under()
    assert "same_account" in gmail.doctor("warning")


@pytest.mark.promise(2)
def test_own_preview_approves_nothing(gmail):
    gmail.be_own_approver()
    run = gmail.propose(summary="approve")
    gmail.poll()
    assert (gmail.state(run), gmail.account.bodies_fetched) == ("pending", [])


def test_draft_counts_only_once_it_is_sent(gmail):
    gmail.be_own_approver()
    run = gmail.propose()
    draft = gmail.self_reply(run, labels=["DRAFT"])
    gmail.poll()
    assert (gmail.state(run), gmail.account.bodies_fetched) == ("pending", [])
    gmail.account.messages.remove(draft)
    gmail.account.add(draft.raw, "SENT", "INBOX")
    gmail.poll()
    assert gmail.effects() == [run]


@pytest.mark.promise(2)
def test_forged_from_does_not_count_even_when_filed_under_sent(gmail):
    gmail.be_own_approver()
    run = gmail.propose()
    gmail.account.receive(gmail.answer(run, user=GATEWAY), "INBOX", "SENT", genuine=False)
    gmail.poll()
    assert (gmail.effects(), gmail.refusals(run)) == ([], ["unauthenticated"])


def test_label_header_does_not_stand_in_for_the_servers_label(gmail):
    gmail.be_own_approver()
    run = gmail.propose()
    reply = gmail.answer(run, user=GATEWAY)
    reply["X-Gmail-Labels"] = "Sent"
    gmail.account.add(reply, "INBOX", gmail.account.create_label("Sent "))
    gmail.poll()
    assert (gmail.effects(), gmail.refusals(run)) == ([], ["unauthenticated"])


def test_hidden_all_mail_is_pointed_out_and_the_inbox_still_works(app_password):
    app_password.be_own_approver()
    assert [advice.status for advice in account_advice(app_password.app.settings)] == ["ok"]
    app_password.imap.hides_all_mail = True
    assert "Show in IMAP" in account_advice(app_password.app.settings)[-1].remedy
    run = app_password.propose()
    app_password.self_reply(run)
    app_password.poll()
    assert app_password.effects() == [run]
    assert len(app_password.account.under()) == 3


@pytest.mark.promise(5)
def test_receipt_in_sent_keeps_a_restore_on_a_new_machine_from_running_twice(gmail, tmp_path, monkeypatch):
    run = gmail.propose()
    gmail.poll()
    restore = back_up(gmail.site)
    gmail.reply(run)
    gmail.poll()
    restore()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "new machine"))
    gmail.poll()
    assert (gmail.effects(), gmail.state(run)) == ([run], "done")


@pytest.mark.promise(5)
@pytest.mark.parametrize(("unticked", "state"), [((), "unknown"), (("modify",), "cancelled")])
def test_machine_lost_before_the_receipt_left_does_not_run_it_again(
    unauthorized, unticked, state, monkeypatch, tmp_path
):
    (api := unauthorized).authorize(*unticked)
    run = api.propose()
    api.poll()
    restore = back_up(api.site)
    api.reply(run)
    claim = api.claim(run)
    with claim.worker:
        assert execute.act(api.app, claim).state == "done"
    restore()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "new"))
    api.poll()
    assert (api.effects(), api.state(run)) == ([run], state)
