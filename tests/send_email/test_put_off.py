"""A server that takes some recipients and puts others off."""

from datetime import timedelta

import pytest

from gateway.core import agenda
from gateway.core.errors import WrongState
from gateway.flow import manage
from gateway.flow.propose import renew
from tests.bench.smtp import Submission
from tests.site import ANA, GAMA, SOFI, text_of


@pytest.fixture
def answers(monkeypatch):
    """By recipient, what the server says to each RCPT before it relents."""
    waiting, usual = {}, Submission.handle_RCPT

    async def answer(self, server, session, envelope, address, options):
        if waiting.get(address):
            return waiting[address].pop(0)
        return await usual(self, server, session, envelope, address, options)

    monkeypatch.setattr(Submission, "handle_RCPT", answer)
    return waiting


def try_again(site):
    site.restart()
    site.poll()


def copies(office):
    return [len(office.inbox(user)) for user in (SOFI, GAMA, ANA)]


@pytest.mark.promise(6)
@pytest.mark.parametrize("allow_duplicate", [False, True])
@pytest.mark.slow
def test_those_put_off_get_their_one_copy_later_and_those_refused_are_not_tried_again(
    office, site, answers, allow_duplicate
):
    answers |= {GAMA: ["451 Greylisted", "452 Too many recipients"], ANA: ["550 No such user"]}
    run = office.send(fields={"allow_duplicate": allow_duplicate}, to=[SOFI, GAMA, ANA])
    assert (site.state(run), copies(office)) == ("approved", [1, 0, 0])
    site.bench.faults.tempfail_before_data = 1
    for _ in range(4):
        try_again(site)
    assert (site.state(run), copies(office)) == ("done", [1, 1, 0])
    assert office.fates(run) == {SOFI: "sent", GAMA: "sent", ANA: "refused"}
    assert office.inbox(SOFI)[0]["Message-ID"] == office.inbox(GAMA)[0]["Message-ID"]
    assert site.cli("verify", run).returncode == 0


def test_later_refusal_for_good_does_not_fail_a_mail_that_others_have(office, site, answers):
    answers[GAMA] = ["451 Greylisted", "550 No such user"]
    run = office.send(to=[SOFI, GAMA])
    try_again(site)
    assert (site.state(run), office.fates(run)) == ("done", {SOFI: "sent", GAMA: "refused"})


@pytest.mark.promise(10)
def test_stop_between_tries_holds_and_the_receipt_says_who_has_the_mail(office, site, answers):
    answers[GAMA] = ["451 Greylisted"]
    run = office.send(to=[SOFI, GAMA])
    with pytest.raises(WrongState, match="reached some"):
        office.propose(fields={"revises": run}, text="Other")
    site.reply(run, "stop")
    try_again(site)
    assert (site.state(run), copies(office)) == ("rejected", [1, 0, 0])
    assert office.fates(run) == {SOFI: "sent", GAMA: "put_off"}
    receipt = text_of(site.mails(run)[-1])
    assert f"{SOFI}: sent" in receipt and "Nothing ran" not in receipt


@pytest.mark.promise(4)
def test_expiry_between_tries_holds(office, site, answers):
    answers[GAMA] = ["451 Greylisted"]
    run = office.send(to=[SOFI, GAMA])
    site.scope("mail", expires_in="0.001s")
    try_again(site)
    assert (site.state(run), copies(office)) == ("expired", [1, 0, 0])
    assert "Nothing was sent" not in text_of(site.mails(run)[-1])


@pytest.mark.promise(6)
def test_mail_that_reached_some_is_not_renewed_for_all(office, site, answers):
    answers[GAMA] = ["451 Greylisted"]
    run = office.send(to=[SOFI, GAMA])
    manage.cancel(site.app, run, "agent")
    with pytest.raises(WrongState, match="reached some"):
        renew(site.app, run, "agent")


def test_a_change_of_policy_does_not_ask_again_for_a_mail_that_some_have(office, site, answers, monkeypatch):
    monkeypatch.setattr(agenda, "STRANDED_FOR", timedelta())
    answers |= {GAMA: ["451 Greylisted"]}
    run = office.send(to=[SOFI, GAMA])
    site.scope(site.plan(run)["decision_scope"], approvers=[ANA])
    try_again(site)
    assert (site.result(run)["reason"], site.run_ids()) == ("policy_changed", [run])
