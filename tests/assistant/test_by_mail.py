"""Which mail is a turn, and what comes back."""

import shutil
import socket
from datetime import UTC, datetime, timedelta

import pytest

from gateway.assistant import worker
from gateway.assistant.commands import prune
from gateway.config import load_settings
from gateway.core.asks import Ask, Origin
from gateway.core.errors import ConfigError
from gateway.store.asks import Asks
from tests.assistant.model import error, mail, question, reply
from tests.assistant.phone import ASK, Phone, in_days, shown
from tests.bench import GATEWAY, HOST, compose
from tests.bench.messages import on_the_wire
from tests.site import GABRIEL, MALLORY, SOFI, html_of, text_of

OVERLOADED = error("overloaded_error", "Overloaded"), 529


def approved_for_later(site, **fields):
    run = site.propose(not_before=in_days(1, hour=0), **fields)
    assert site.approve(run) == "approved"
    return run


@pytest.mark.slow
def test_mail_is_one_turn_however_often_it_is_read_and_is_answered_in_its_thread(site, phone, model):
    model.will(mail(to=["Sofi"]), question("¿Y a <b>Gama</b>?"))
    request = phone.write("el jueves, por favor", "Avisale a Sofi")
    assert "¿Y a <b>Gama</b>?" in phone.say(request)
    (answer,) = phone.answers()
    assert (answer["In-Reply-To"], answer["Subject"]) == (request["Message-ID"], "Re: Avisale a Sofi")
    assert answer["Auto-Submitted"] == "auto-replied" and ASK in answer["Reply-To"] and "<b>" not in html_of(answer)
    assert shown(model)["request"] == "Avisale a Sofi\n\nel jueves, por favor"
    assert phone.draft()["requested_by"] == GABRIEL
    assert text_of(site.request(phone.draft()["run_id"])).startswith("Listo para aprobar")

    (site.runs / ".state" / "cursor.json").unlink()
    site.bench.deliver(GATEWAY, on_the_wire(site.bench.messages(GATEWAY)[0]), "Junk")
    site.poll()
    assert (len(model.requests), len(phone.answers()), len(site.run_ids())) == (1, 1, 1)


def test_mail_that_is_not_a_users_own_request_is_never_a_turn(site, phone, model):
    def marked(name, value):
        (request := phone.write("mandale el correo a Sofi"))[name] = value
        return request

    site.bench.send(compose(MALLORY, ASK, "Pedido", "mandale el correo a Sofi"), MALLORY)
    site.bench.send(phone.write("mandale el correo a Sofi"), MALLORY)
    phone.send(marked("Auto-Submitted", "auto-replied"))
    phone.send(marked("X-Approval-Gateway", "assistant"))
    phone.send(phone.write("mandale el correo a Sofi", to=GATEWAY))
    phone.send(phone.write("dale", "Re: [REVISAR] Algo [approve_k7m2q9x4t6w3z5r2abcd b1c4e920a7f3]"))
    site.poll()
    site.configure(assistant={"ask_address": None})
    phone.send(phone.write("mandale el correo a Sofi"))
    site.poll()
    assert (model.requests, site.bench.messages(MALLORY)) == ([], [])
    answers = [mail["Subject"][:10] for mail in site.bench.messages(GABRIEL)]
    assert answers == ["Ese pedido", "[DETENIDO]"]  # To the yes for a run that is gone, and to the loose one.


def test_users_mail_to_somebody_else_cannot_be_readdressed_to_the_assistant(site, phone, model):
    site.configure(mailbox={"authserv_id": None})
    model.will(reply("Hola."))
    for signed in ([b"from", b"subject"], [b"from", b"subject", b"to"]):
        raw = on_the_wire(phone.write(f"con {len(signed)}", subject="Hola"))
        site.bench.deliver(GATEWAY, site.bench.dkim_key.sign(raw, "example.com", include_headers=signed))
    site.poll()
    assert (len(model.requests), shown(model)["request"]) == (1, "Hola\n\ncon 3")


def test_reply_to_a_request_or_its_forward_goes_to_the_reader_even_at_the_assistants_address(site, phone, model):
    first, second = site.propose(), site.propose(summary="Another")
    site.reply(first, "no", To=ASK)
    phone.send(
        phone.write(f"¿qué es?\n\n---------- Forwarded message ---------\nSubject: {site.request(second)['Subject']}")
    )
    site.poll()
    assert (model.requests, site.state(first), len(site.run(second).replies)) == ([], "rejected", 1)


def test_token_in_a_forward_never_reaches_the_model(phone, model):
    model.will(reply("Es un pedido viejo."))
    request = phone.forward("¿qué es?", "> [approve_k7m2q9x4t\n> 6w3z5r2abcd b1c4e920a7f3]")
    request.add_attachment("approve_k7m2q9x4t6w3z5r2abcd", filename="nota.txt")
    phone.say(request)
    assert "k7m2q9x4t" not in model.saw() and "nota.txt" in shown(model)["text_files"]


def test_restore_does_not_replay_a_request_into_a_new_draft(site, phone, model, tmp_path):
    site.poll()
    site.restart()
    shutil.copytree(site.runs, tmp_path / "backup")
    model.will(mail(to=["Sofi"]))
    phone.say("mandale el correo a Sofi")
    assert site.approve(phone.draft()["run_id"]) == "done"
    site.restart()
    shutil.rmtree(site.runs)
    shutil.copytree(tmp_path / "backup", site.runs)
    site.poll()
    assert (site.run_ids(), len(model.requests), len(site.bench.messages(SOFI))) == ([], 1, 1)
    (answer,) = phone.answers()
    assert "se restauró" in text_of(answer)


def test_request_that_is_read_late_says_so_and_a_stale_one_is_not_done(site, phone, model):
    model.will(mail(to=["Sofi"]))
    for id, age in (("a" * 10, timedelta(days=4)), ("b" * 10, timedelta(hours=5))):
        origin = Origin(
            channel="mail", person=GABRIEL, conversation=id, place={"to": GABRIEL, "subject": "", "thread": []}
        )
        Asks(site.app.store).hand_in(Ask(id=id, origin=origin, at=datetime.now(UTC) - age, text="avisale a Sofi"))
    site.poll()
    assert "no hice nada" in text_of(phone.answers()[0]) and len(model.requests) == 1
    assert "se leyó recién ahora" in phone.draft()["risks"][0]


def test_flood_is_told_once_and_an_empty_or_oversized_mail_gets_the_cause(site, phone, model):
    site.configure(assistant={"turns_per_hour": 2})
    assert "ningún pedido" in phone.say(phone.write("", subject=""))
    assert "demasiado grande" in phone.say("una palabra\n" * 2000)
    assert "más de 2 mensajes" in phone.say("hola")
    phone.send(phone.write("hola"))
    site.poll()
    assert (len(phone.answers()), model.requests) == (3, [])


@pytest.mark.slow
def test_answer_outlives_an_outage_and_a_request_one_of_dns(site, phone, model):
    dns = site.config["mailbox"]["dns_server"]
    model.will(reply("Es viernes."))
    phone.send(phone.write("¿qué día es?"))
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind((HOST, 0))
        site.configure(mailbox={"authserv_id": None, "dns_server": f"{HOST}:{silent.getsockname()[1]}"})
        site.poll()
    assert model.requests == []
    site.configure(mailbox={"dns_server": dns})
    site.bench.faults.drop_after_accept = 1
    site.poll()
    site.restart()
    site.poll()
    assert [text_of(answer) for answer in phone.answers()] == ["Es viernes.\n"] * 2 and len(model.requests) == 1
    assert len({answer["Message-ID"] for answer in phone.answers()}) == 1


@pytest.mark.parametrize("recovers", [True, False])
def test_overload_is_told_in_spanish_and_retried(site, phone, model, monkeypatch, recovers):
    monkeypatch.setattr(worker, "_RETRY_AFTER", (0, 0))
    site.configure(assistant={"retries": 0})
    model.will_send(*OVERLOADED)
    model.will_send(*OVERLOADED)
    if recovers:
        model.will(mail(to=["Sofi"]))
    phone.send(phone.write("mandale el correo a Sofi"))
    site.poll()
    *first, last = map(text_of, site.bench.messages(GABRIEL))
    assert ("Listo para aprobar" if recovers else "dejé de intentar") in last
    assert ["Sigo intentando" in text for text in first] == [True] * (not recovers)
    assert "HTTP" not in str([first, last]) and len(model.requests) == 3


def test_question_after_a_request_for_changes_comes_by_mail_and_is_answered_there(site, phone, office, model):
    model.will(mail(to=["Sofi"]))
    (task,) = office.ask()
    model.will(question("¿Qué día?"))
    assert "¿Qué día?" in phone.say(changes := site.draft_reply(task["run_id"], "cambiá el día"))
    assert phone.answers()[-1]["In-Reply-To"] == changes["Message-ID"]
    model.will(mail(to=["Sofi"], body="El viernes.", continues=task["task_id"]))
    phone.go_on("el viernes")
    assert shown(model)["open_tasks"][0]["draft"]["payload"]["markdown"] == "Nos vemos el jueves."
    assert (phone.draft()["payload"]["markdown"], phone.draft()["revises"]) == ("El viernes.", task["run_id"])
    assert "question" not in [task["state"] for task in office.board()]


def test_approver_hears_of_a_question_even_with_no_address_to_ask_at(site, office, model):
    model.will(mail())
    (task,) = office.ask()
    model.will(question("Which day?"))
    assert f"ask --task {task['task_id']}" in Phone(site).say(site.draft_reply(task["run_id"], "change the day"))


@pytest.mark.parametrize("words", ["pará", "Please stop the deploy"])
def test_stop_to_the_assistant_stops_first_and_needs_no_model(site, phone, model, words):
    run = approved_for_later(site)
    model.will_send(error("invalid_request_error", "No"), 400)
    assert "no está bien configurado" in phone.say(phone.write(words, subject=""))
    assert site.state(run) == "pending"


@pytest.mark.slow
def test_request_or_question_costs_no_yes_and_an_objection_that_fails_does(site, phone, model):
    other = approved_for_later(site)
    model.will(question("¿Lo firmo?"))
    phone.say("mandale el correo a Sofi")
    model.will(mail(to=["Sofi"], not_before=in_days(1)))
    phone.go_on("decile que no voy, y que espere")
    assert site.approve(own := phone.open_runs()[-1]) == "approved"
    model.will(reply("Dos cosas."))
    phone.go_on("¿qué le mandé a Sofi?")
    assert (site.state(own), site.state(other), site.mails("held")) == ("approved", "approved", [])
    model.will_send(error("invalid_request_error", "No"), 400)
    phone.go_on("mejor el viernes")
    assert (site.state(own), site.state(other)) == ("pending", "pending")


def test_draft_does_not_start_while_a_message_of_its_user_is_not_understood(site, phone, office, model):
    model.will(mail(to=["Sofi"]))
    phone.say("mandale el correo a Sofi")
    site.reply(run := phone.draft()["run_id"])
    model.will({"kind": "cancel", "continues": office.board()[0]["task_id"]})
    assert "Cancelado" in phone.say("lo de Sofi quedó sin efecto")
    assert (site.state(run), site.bench.messages(SOFI)) == ("cancelled", [])


def test_config_that_would_make_a_request_of_every_note_is_refused(site):
    for assistant, cause in [
        ({"ask_address": ASK}, "name who may write"),
        ({"users": ["nadie"]}, "assistant.users"),
        ({"ask_address": GATEWAY, "users": [GATEWAY]}, "each note to yourself"),
    ]:
        site.configure(assistant=assistant)
        with pytest.raises(ConfigError, match=cause):
            load_settings(site.config_file)


def test_prune_forgets_a_conversation_that_is_over_and_keeps_one_with_a_question(site, phone, model):
    def known():
        return {path.read_text() for path in site.runs.glob(".state/asks/known/*")}

    model.will(question("¿A qué cliente?"))
    phone.say(phone.write("avisale al cliente"))
    open_one = known()
    model.will(reply("Viernes."))
    phone.say(phone.write("qué día es", "Otra cosa"))
    assert len(known()) == 2
    assert len(prune(site.app.store, datetime.now(UTC), [], remove=True)) == 1
    assert (known(), list(site.runs.glob(".state/asks/sent/*"))) == (open_one, [])


@pytest.mark.promise(9)
def test_what_the_assistant_tells_its_user_does_not_reach_the_log(site, phone, model, caplog):
    caplog.set_level("INFO", "gateway")
    model.will_stray(reply("Your biopsy is on Monday."), question("Which biopsy?"), mail(attachments=["biopsy.pdf"]))
    assert "biopsy" in phone.say("When is it?")
    model.will_send(error("invalid_request_error", "Credit is too low"), 400)
    phone.say("And the other one?")
    assert ("biopsy" in caplog.text, "Credit is too low" in caplog.text) == (False, True)
