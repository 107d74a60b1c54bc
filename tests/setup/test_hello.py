"""First contact: the greeting, what its reply teaches, and the one answer that the reply gets."""

import pytest

from gateway.store.signatures import Signatures
from tests.bench import GATEWAY
from tests.bench.messages import compose_reply
from tests.site import ANA, GABRIEL, MALLORY, text_of

MOTTO = "\n\nCarpe diem, say the Romans"


@pytest.fixture
def greeting(site, gateway):
    assert GABRIEL in gateway("hello", "--config", site.config_file).out
    (mail,) = site.mails("hello")
    return mail


def answer_to(site, mail, text, user=GABRIEL):
    before = len(site.bench.messages(GABRIEL))
    site.bench.reply(mail, text, user)
    site.poll()
    site.poll()
    (answer,) = site.bench.messages(GABRIEL)[before:]
    return answer


def test_a_reply_to_hello_spares_the_first_request_its_question(site, greeting, doctor, gateway):
    site.scope("other", approvers=[ANA], executor="caller")
    assert "Carpe diem" in text_of(answer_to(site, greeting, f"approve{MOTTO}"))
    said = doctor().said("hello", "warning")
    assert ANA in said and GABRIEL not in said
    assert gateway("hello", "--config", site.config_file).out == f"Wrote to {ANA}\n"
    site.reply(run := site.propose(), f"ok{MOTTO}")
    site.poll()
    assert site.effects() == [run]


@pytest.mark.slow
def test_a_line_that_may_object_is_learnt_only_when_it_comes_again(site, greeting):
    text = "approve\n\nGabriel\nIn the office on Monday only"
    question = answer_to(site, greeting, text)
    assert "could be an objection" in text_of(question) and not Signatures(site.app.store).all()
    assert "You were heard" in text_of(answer_to(site, question, text))


@pytest.mark.slow
@pytest.mark.promise(10)
@pytest.mark.parametrize(("text", "state"), [("What is this?", "done"), ("Stop the deploy", "approved")])
def test_a_reply_to_hello_holds_a_run_only_if_it_is_a_stop(site, greeting, text, state):
    site.reply(run := site.propose())
    site.bench.reply(greeting, text, GABRIEL)
    site.poll()
    site.poll()
    assert (site.effects() == [run]) is (state == "done")
    answers = [mail for mail in site.bench.messages(GABRIEL) if mail["X-Approval-Gateway"] in ("hello", "held")]
    assert [mail["X-Approval-Gateway"] for mail in answers[1:]] == ["hello" if state == "done" else "held"]


@pytest.mark.slow
@pytest.mark.promise(2, 10)
def test_a_forged_or_foreign_reply_teaches_nothing_and_is_reported(site, greeting, doctor):
    site.bench.deliver(GATEWAY, compose_reply(greeting, f"approve{MOTTO}", GABRIEL).as_bytes())
    site.poll()
    assert "failed the sender check" in text_of(site.mails("hello")[-1])
    assert MALLORY in text_of(answer_to(site, greeting, f"approve{MOTTO}", MALLORY))
    assert not Signatures(site.app.store).all() and GABRIEL in doctor().said("hello", "warning")


@pytest.mark.slow
def test_the_spanish_greeting_is_not_mistaken_for_the_words_of_its_reply(site, gateway):
    site.configure(language="es")
    gateway("hello", GABRIEL, "--config", site.config_file)
    assert "se entendió" in text_of(answer_to(site, site.mails("hello")[0], "Dale"))


def test_a_refused_address_is_not_reported_as_written_to(site, gateway):
    site.scope(approvers=[GABRIEL, ANA])
    site.bench.faults.refused_recipients.add(ANA)
    ran = gateway("hello", "--config", site.config_file)
    assert (ran.out, f"Could not write to {ANA}" in ran.err, ran.code != 0) == (f"Wrote to {GABRIEL}\n", True, True)
