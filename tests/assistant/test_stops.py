"""A scheduled draft has its yes, and its user writes to the assistant."""

import pytest

from gateway.audit.verify import verify_run
from tests.assistant.model import error, mail, question, reply
from tests.assistant.phone import in_days
from tests.site import text_of

pytestmark = pytest.mark.promise(10)

BROKEN = error("invalid_request_error", "No"), 400


@pytest.fixture
def draft(site, phone, model):
    model.will(mail(to=["Sofi"], not_before=in_days(2)))
    phone.say("mandale el correo a Sofi pasado mañana")
    run = phone.draft()["run_id"]
    assert site.approve(run) == "approved"
    return run


def test_stop_in_unknown_words_is_not_lost_when_the_model_fails(site, phone, model, draft):
    model.will_send(*BROKEN)
    phone.go_on("gracias")
    assert site.state(draft) == "approved"
    phone.say("me arrepentí")
    (told,) = site.mails("held")
    assert (site.state(draft), text_of(told).partition("\n")[0]) == ("pending", "Hay 1 pedido detenido")
    assert verify_run(site.runs / draft).ok


@pytest.mark.parametrize(("words", "limit"), [("me arrepentí", 1), ("me arrepentí\n" * 2000, 30)], ids=["rate", "size"])
def test_stop_is_not_lost_past_a_limit(site, phone, model, draft, words, limit):
    site.configure(assistant={"turns_per_hour": limit})
    phone.say(words)
    assert (site.state(draft), len(model.requests)) == ("pending", 1)


def test_draft_does_not_go_out_while_the_assistant_asks_about_it(site, phone, office, model, draft):
    task = office.board()[0]["task_id"]
    model.will(question("¿Qué Juan?"))
    phone.say("avisale a Juan")
    assert site.state(draft) == "approved"
    model.will(question("¿A qué hora?") | {"continues": task})
    phone.send(phone.write("lo de Sofi pasalo al lunes"))
    site.poll()
    assert "¿A qué hora?" in text_of(site.mails("held")[-1])
    assert site.state(draft) == "pending"


def test_objection_that_the_assistant_acts_on_brings_no_word_of_a_reply_that_failed(site, phone, office, model, draft):
    had = len(site.mails(draft))
    model.will(mail(to=["Sofi"], body="El viernes.", continues=office.board()[0]["task_id"]))
    phone.go_on("no, mejor el viernes")
    assert (site.state(draft), site.mails(draft)[had:]) == ("superseded", [])


def test_stop_that_names_more_than_the_draft_holds_other_runs_too(site, phone, model, draft):
    assert site.approve(other := site.propose(not_before=in_days(1, hour=0))) == "approved"
    model.will(reply("Listo."))
    phone.go_on("cancelá todo")
    assert (site.state(draft), site.state(other)) == ("pending", "pending")
    assert "no contó" not in text_of(site.mails(other)[-1])


@pytest.mark.slow
def test_objection_holds_the_draft_as_it_was_edited_since(site, phone, model, draft):
    site.reply(draft, "jueves -> viernes")
    site.poll()
    assert site.approve(edited := site.run(draft).successor) == "approved"
    model.will(reply("Bueno."))
    phone.go_on("no, mejor el lunes")
    assert site.state(edited) == "pending"


def test_stop_everything_is_not_lost_behind_words_to_pass_on(site, phone, model, draft):
    model.will(mail(to=["Gama"]))
    phone.say("Avisale a Gama que el pago se posterga. Frená todo.")
    assert site.state(draft) == "pending"
