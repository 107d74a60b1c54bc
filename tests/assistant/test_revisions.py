"""An approver asks for changes, and the service redrafts."""

import pytest

from gateway.flow import manage
from gateway.flow.propose import renew
from tests.assistant.model import deploy, mail, message, question
from tests.chat.whatsapp.cloud import Cloud
from tests.site import ANA, GABRIEL, GAMA, SOFI, eventually, text_of

CHANGE = "cambiá el asunto"


def ask_for_changes(site, office, words=CHANGE):
    site.reply(office.board()[0]["run_id"], words)
    site.poll()
    return office.board()[0]


@pytest.mark.slow
def test_thumb_on_the_new_card_sends_the_revised_mail_once_and_the_old_preview_sends_nothing(
    site, office, model, monkeypatch
):
    model.will(mail())
    model.will(mail([SOFI, GAMA], subject="Reunión del jueves"))
    with Cloud() as cloud:
        phone = cloud.connect(site, monkeypatch)
        with site.serving():
            old = office.ask()[0]["run_id"]
            site.reply(old, CHANGE)
            new = eventually(lambda: site.run(old).successor, 60)
            assert "Reunión del jueves" in text_of(eventually(lambda: site.mails(new))[0])

            site.reply(old, "dale")
            eventually(lambda: any("this version will not be sent" in text_of(told) for told in site.mails(old)))
            assert site.bench.messages(SOFI) == []

            thumb = phone.react(phone.card(new))
            cloud.deliver(thumb)
            eventually(lambda: site.state(new) == "done", 60)
    for user in (SOFI, GAMA):
        assert [sent["Subject"] for sent in site.bench.messages(user)] == ["Reunión del jueves"]
    assert site.state(old) == "changes_requested"
    assert [(task["state"], task["run_id"], task["round"]) for task in office.board()] == [("done", new, 1)]


def test_redraft_comes_from_the_frozen_plan_and_the_words_and_keeps_the_files(site, office, model):
    model.will(mail(attachments=["a.pdf"]), deploy(task="Publicar el sitio"))
    old, _ = office.ask("el correo, y publicá", files={"a.pdf": b"a"})
    model.will_stray(deploy(task="Publicar el sitio"), mail(cc=[ANA], attachments=["a.pdf"]))
    new = ask_for_changes(site, office, f"agregá a {ANA} en copia")
    assert "Nos vemos el jueves." in model.saw() and "en copia" in model.saw()
    assert "publicá" not in model.saw() and "approve_" not in model.saw()
    plan = site.plan(new["run_id"])
    assert (plan["revises"], plan["payload"]["cc"], len(plan["files"])) == (old["run_id"], [ANA], 1)
    assert len(site.run_ids()) == 3


def test_draft_that_changes_nothing_is_never_proposed_as_a_correction(site, office, model):
    model.will(mail())
    [task] = office.ask()
    model.will(mail(summary="Corregido"))
    model.will(mail(summary="Ahora sí"))
    assert ask_for_changes(site, office)["state"] == "question"
    assert "It is the same as" in model.saw() and site.run_ids() == [task["run_id"]]
    model.will(mail())
    model.will(mail(subject="Otro"))
    assert office.payload(office.answer(task, "poné Otro"))["subject"] == "Otro"


def test_two_services_redraft_once(site, office, model):
    model.will(mail())
    [task] = office.ask()
    gate = model.will(mail(subject="Otro"), held=True)
    with site.serving():
        site.reply(task["run_id"], CHANGE)
        eventually(lambda: len(model.requests) == 2, 60)
        site.poll()
        gate.set()
        eventually(lambda: office.board()[0]["state"] == "pending")
        site.poll()
    assert (len(model.requests), len(site.run_ids()), len(site.bench.messages(GABRIEL))) == (2, 2, 2)


def test_stopping_service_does_not_wait_for_the_model_and_the_next_one_redrafts(site, office, model):
    site.configure(assistant={"timeout": "20s"})
    model.will(mail())
    [task] = office.ask()
    model.will(mail(subject="Nunca llega"), held=True)
    with site.serving():
        site.reply(task["run_id"], CHANGE)
        eventually(lambda: len(model.requests) == 2, 60)
    assert office.board()[0]["state"] == "working"
    model.will(mail(subject="Otro"))
    site.poll()
    assert office.payload(*office.board())["subject"] == "Otro"


def test_rounds_run_out_and_that_is_said_once(site, office, model):
    office.listen()
    site.configure(assistant={"rounds": 1})
    model.will(mail())
    office.ask()
    model.will(mail(subject="Otro"))
    assert ask_for_changes(site, office)["state"] == "pending"
    task = ask_for_changes(site, office)
    site.poll()
    assert office.ask() == [task]
    assert (task["state"], len(model.requests)) == ("out_of_rounds", 2)
    assert [event["state"] for event in office.heard()] == ["pending", "pending", "out_of_rounds"]
    model.will(mail(subject="Tercero"))
    assert office.answer(task)["state"] == "pending"


def test_redraft_that_cannot_be_made_is_reported_and_can_be_taken_up(site, office, model):
    office.listen()
    model.will(mail())
    [first] = office.ask()
    model.will_send(message("", "refusal"))
    task = ask_for_changes(site, office)
    site.poll()
    assert (task["state"], len(model.requests)) == ("failed", 2)
    assert office.heard()[-1] == {"event": "task", "unattended": True, **task}
    model.will(question("¿Qué asunto?"))
    assert office.answer(task)["state"] == "question"
    model.will(mail(subject="Jueves"))
    assert site.plan(office.answer(task, "Jueves")["run_id"])["revises"] == first["run_id"]


def test_redraft_cannot_move_to_another_scope(site, office, model):
    model.will(mail())
    office.ask()
    model.will_stray(deploy())
    assert ask_for_changes(site, office)["state"] == "failed"
    assert len(site.run_ids()) == 1


def test_board_and_redrafts_follow_a_renewal(site, office, model):
    model.will(mail())
    [task] = office.ask()
    manage.cancel(site.app, task["run_id"], "gabriel", "")
    assert office.board()[0]["state"] == "cancelled"
    renewed = renew(site.app, task["run_id"], "gabriel").run.id
    model.will(mail(subject="Otro"))
    assert site.plan(ask_for_changes(site, office)["run_id"])["revises"] == renewed


def test_runs_of_other_agents_are_left_to_them_whatever_they_call_themselves(site, office, model):
    model.will(mail())
    [task] = office.ask()
    key = site.plan(task["run_id"])["key"]
    others = [site.propose(), site.propose(proposer="assistant"), site.propose(proposer="assistant", key=key)]
    for run in others:
        site.reply(run, CHANGE)
    site.poll()
    assert {site.state(run) for run in others} == {"changes_requested"}
    assert (len(model.requests), office.board()) == (1, [task])
