"""The preview is the assistant's answer, so its user goes on talking under it."""

import pytest

from gateway.audit.verify import verify_run
from tests.assistant.model import error, mail, question, reply
from tests.assistant.phone import in_days, shown
from tests.bench.messages import compose_reply
from tests.site import ANA, GABRIEL, SOFI, eventually, text_of

pytestmark = pytest.mark.promise(10)
slow = pytest.mark.slow


def will_continue(model, task):
    model.will(lambda request: task | {"continues": request["open_tasks"][-1]["id"]})


def drafted(site, phone, model, **more):
    model.will(mail(["Sofi"], **more))
    phone.send(phone.write("mandale el correo a Sofi"))
    site.poll()
    return phone.draft()["run_id"]


def under(site, run, words, file=None, reader=GABRIEL):
    """The texts of all that `reader` gets after Gabriel's reply to the preview."""
    had, written = len(site.bench.messages(reader)), compose_reply(site.request(run), words, GABRIEL)
    if file:
        written.add_attachment(b"%PDF-1.7", "application", "pdf", filename=file)
    site.bench.send(written, GABRIEL)
    site.poll()
    return [text_of(one) for one in site.bench.messages(reader)[had:]]


@pytest.fixture
def scheduled(site, phone, model):
    run = drafted(site, phone, model, not_before=in_days(2))
    assert site.approve(run) == "approved"
    return run


@pytest.mark.parametrize(
    "words",
    ["no, mejor el viernes", *(pytest.param(one, marks=slow) for one in ("no, mejor a Gama", "Friday is better"))],
)
def test_what_is_wanted_instead_brings_a_new_preview_and_nothing_else(site, model, scheduled, words):
    will_continue(model, mail(["Sofi"], body="El viernes."))
    (preview,) = under(site, scheduled, words)
    assert (shown(model)["request"], "El viernes." in preview, "⚠" in preview) == (words, True, False)
    assert site.approve(new := site.run(scheduled).successor) == "done"
    assert [text_of(one).strip() for one in site.bench.messages(SOFI)] == ["El viernes."]
    assert ("approve_" in model.saw(), [verify_run(site.runs / run).ok for run in (scheduled, new)]) == (
        False,
        [True] * 2,
    )


@slow
@pytest.mark.parametrize("outcome", ["an answer", "another draft", "a failure", "the limit"])
def test_words_under_the_preview_hold_it_whatever_the_model_does_and_the_user_is_told(site, model, scheduled, outcome):
    if outcome == "a failure":
        model.will_send(error("invalid_request_error", "No"), 400)
    model.will(mail(["Gama"], "Informe", "Va el informe.") if outcome == "another draft" else reply("A Sofi."))
    site.configure(assistant={"turns_per_hour": 1 if outcome == "the limit" else 30})
    told = under(site, scheduled, "¿y lo del informe?")
    assert (site.state(scheduled), len(told)) == ("pending", 2 if outcome == "another draft" else 1)
    assert "quedó detenido" in told[-1]


@slow
def test_plain_no_and_a_colleagues_words_never_reach_the_model(site, phone, model):
    site.scope("mail", approvers=[GABRIEL, ANA])
    site.reply(run := drafted(site, phone, model), "mejor el viernes", ANA)
    under(site, run, "cancelalo")
    assert (site.state(run), len(model.requests)) == ("rejected", 1)


@slow
def test_further_request_under_a_mail_that_went_out_is_drafted(site, phone, model):
    run = drafted(site, phone, model)
    assert site.approve(run) == "done"
    model.will(mail(["Gama"], "Informe", "Va el informe."))
    (preview,) = under(site, run, "mandale a Gama el informe")
    assert ("Va el informe." in preview, len(shown(model)["history"])) == (True, 1)


@slow
@pytest.mark.parametrize(
    ("words", "body"), [("no, mejor el viernes", "El viernes."), ("lo quiero igual", "El jueves.")]
)
def test_words_under_an_expired_preview_bring_a_new_one(site, phone, model, words, body):
    site.scope("mail", expires_in="2s")
    model.will(mail(["Sofi"], body="El jueves."))
    phone.send(phone.write("mandale el correo a Sofi"))
    site.poll()
    (run,) = site.run_ids()
    eventually(lambda: site.poll() or site.state(run) == "expired")
    site.scope("mail", expires_in="1h")
    will_continue(model, mail(["Sofi"], body=body))
    (preview,) = under(site, run, words)
    assert (body in preview, len(phone.open_runs())) == (True, 1)


@slow
@pytest.mark.parametrize("words", ["cambialo al viernes", "no, mejor el viernes", "no, mejor a Gama"])
def test_colleague_who_had_said_yes_gets_only_the_new_request(site, phone, model, words):
    site.scope("mail", approvers=[GABRIEL, ANA], quorum=2)
    site.reply(run := drafted(site, phone, model), "dale", ANA)
    site.poll()
    new = mail(["Sofi"], body="El viernes.")
    model.will(new) if words.startswith("cambialo") else will_continue(model, new)
    (request,) = under(site, run, words, reader=ANA)
    assert "El viernes." in request


@slow
@pytest.mark.parametrize("words", ["dale", "no, mejor con esto"])
def test_file_that_is_not_taken_is_named(site, phone, model, words):
    run = drafted(site, phone, model)
    will_continue(model, mail(["Sofi"], body="El viernes."))
    (told,) = under(site, run, words, "pago.pdf")
    assert ("pago.pdf" in told, site.bench.messages(SOFI)) == (True, [])


@slow
def test_asking_what_is_pending_holds_nothing(site, phone, model, scheduled):
    model.will(reply("Un correo."))
    assert (phone.say("¿qué tengo pendiente?").strip(), site.state(scheduled)) == ("Un correo.", "approved")


@slow
def test_stop_that_brings_a_question_gets_one_mail_under_which_a_yes_answers_it(site, phone, model, scheduled):
    had = len(site.bench.messages(GABRIEL))
    model.will(question("¿Lo paso al lunes?"))
    phone.say("esperá, no sé si ese día")
    (told,) = site.bench.messages(GABRIEL)[had:]
    model.will(reply("Bueno."))
    phone.say(phone.reply("sí", to=told))
    assert ("¿Lo paso al lunes?" in text_of(told), shown(model)["request"]) == (True, "sí")
    assert site.state(scheduled) == "pending"


@slow
def test_stop_that_brings_a_new_draft_gets_only_its_preview(site, phone, model, scheduled):
    site.propose()
    had = len(site.bench.messages(GABRIEL))
    will_continue(model, mail(["Sofi"], body="El viernes."))
    phone.say("frená eso, mejor el viernes")
    assert [one["X-Approval-Gateway"] for one in site.bench.messages(GABRIEL)[had:]] == [site.run(scheduled).successor]
