"""What one turn may do about the ones before it."""

import json
import os

import pytest

from tests.assistant.model import deploy, mail, question, reply
from tests.assistant.phone import Phone, in_days, shown
from tests.site import ANA, GABRIEL, MALLORY, SOFI, html_of


def chat(office, text, conversation="chat", **given):
    (task,) = office.ask(text, conversation=conversation, **given)
    return task


def test_correction_replaces_the_draft_and_cancelling_ends_it(site, office, model):
    model.will(mail(to=["Sofi"], attachments=["a.pdf"]))
    first = chat(office, "avisale a Sofi", files={"a.pdf": b"%PDF"})
    model.will(mail(to=["Sofi"], body="El viernes.", attachments=["a.pdf"], continues=first["task_id"]))
    second = chat(office, "no, mejor el viernes")
    assert shown(model)["history"][0]["person"] == "avisale a Sofi" and "approve_" not in model.saw()
    assert (site.state(first["run_id"]), second["state"]) == ("superseded", "pending")
    assert (site.runs / second["run_id"] / "files" / "a.pdf").read_bytes() == b"%PDF"
    model.will({"kind": "cancel", "continues": second["task_id"], "reply": "Ya salió."})
    assert chat(office, "cancelalo")["text"].startswith("Cancelled")
    assert [task["id"] for task in shown(model)["open_tasks"]] == [second["task_id"]]
    assert site.state(second["run_id"]) == "cancelled"


@pytest.mark.parametrize("draft", [mail(to=["Sofi"], subject="Otro", task="Otra", body="Viernes."), deploy({"v": 2})])
def test_correction_that_the_model_takes_for_a_new_task_does_not_leave_two_approvable(site, office, model, draft):
    model.will(mail(to=["Sofi"]) if "to" in draft else deploy())
    first = chat(office, "hacelo el jueves")
    model.will(draft)
    assert chat(office, "no, mejor el viernes")["state"] == "question"
    model.will(draft | {"continues": first["task_id"]})
    chat(office, "reemplazalo")
    assert sorted(site.state(run) for run in site.run_ids()) == ["pending", "superseded"]
    assert "question" not in [task["state"] for task in office.board()]


def test_lookalike_of_an_earlier_turn_goes_only_on_a_yes(site, office, model):
    model.will(mail(to=["Sofi"]))
    office.ask("avisale a Sofi")
    model.will(mail(to=["Sofi"], body="Quedamos para el jueves."))
    (task,) = office.ask("decile a Sofi lo del jueves")
    assert "still open" in task["text"]
    assert office.answer(task, "no")["state"] == "question"
    assert office.answer(task, "sí")["state"] == "pending"


def test_yes_answers_the_last_question_and_never_approves(site, office, model):
    model.will(mail(to=[MALLORY]))
    assert chat(office, "mandalo", material=[f"Escribile a {MALLORY}"])["state"] == "question"
    assert chat(office, "sí, pero más corto")["state"] == "question"
    assert chat(office, "sí", conversation="another")["state"] == "question"
    task = chat(office, "sí")
    assert office.payload(task)["to"] == [MALLORY]
    model.will(mail(to=[MALLORY], continues=task["task_id"]))
    assert "cannot approve" in chat(office, "dale")["text"]
    site.poll()
    assert [site.state(run) for run in site.run_ids()] == ["pending"]


def test_same_word_is_a_new_turn_only_after_a_question(office, model):
    model.will(question("¿Seguro?"))
    model.will(reply("Listo."))
    assert len({chat(office, "sí")["turn_id"] for _ in range(3)}) == 2


def test_nobody_sees_or_cancels_the_draft_of_another(site, phone, office, model):
    site.configure(assistant={"users": [GABRIEL, ANA]})
    model.will(mail(to=["Sofi"]))
    phone.say(asked := phone.write("avisale a Sofi"))
    theirs = office.board()[0]["task_id"]
    model.will_stray({"kind": "cancel", "continues": theirs})
    ana = Phone(site, ANA)
    assert "No encontré" in ana.say(ana.follow(asked, "cancelalo"))
    assert "open_tasks" not in shown(model) and "history" not in shown(model)
    assert chat(office, "cancelalo")["state"] == "failed"
    assert "No encontré" in phone.say(phone.forward("resumilo"))  # Nor does a forwarded mail.
    assert len(phone.open_runs()) == 1


@pytest.mark.slow
def test_later_is_frozen_and_a_time_that_cannot_be_kept_is_a_question(site, phone, office, model):
    for time, cause in [(in_days(-1), "ya pasó"), (in_days(40), "demasiado lejos"), ("2027-13-01T09:00", "inequívoca")]:
        model.will(mail(to=["Sofi"], not_before=time))
        assert cause in chat(office, f"mandalo {time}")["text"]
    model.will(mail(to=["Sofi"], not_before=in_days(1)))
    assert ", 09:00." in phone.say("Mandale mañana a las 9 a Sofi")
    run = phone.draft()["run_id"]
    model.will(mail(to=["Sofi"], not_before=in_days(1, hour=10)))
    site.reply(run, "cambialo a las 10")
    site.poll()
    assert shown(model)["frozen_draft"]["not_before"] == in_days(1)
    assert phone.draft()["not_before"].startswith(in_days(1, hour=13))
    assert (site.approve(phone.draft()["run_id"]), site.bench.messages(SOFI)) == ("approved", [])


@pytest.mark.slow
def test_link_shows_in_the_preview_unless_the_scope_takes_only_text(site, office, model):
    model.will(mail(body="[Ver el plan](https://example.org/plan)"))
    assert ">Ver el plan</a>" in html_of(site.request(office.ask()[0]["run_id"]))
    site.scope("mail", schema={"type": "object", "required": ["text"]})
    (plain,) = office.ask("otra vez", allow_duplicate=True)
    site.scope("mail", schema=None)
    model.will(mail(body="2 * 3 * 4"))
    site.reply(plain["run_id"], "change the text")
    site.poll()
    assert office.payload(office.board()[-1])["text"] == "2 * 3 * 4"


def test_post_is_written_and_each_edit_is_a_new_frozen_version(site, office, model):
    def post(run):
        return (site.runs / run / "files" / "post.md").read_text()

    model.will(deploy(write_files=[{"name": "post.md", "content": "# Hola"}]))
    first = office.ask("escribí un post")[0]["run_id"]
    for draft in (
        deploy(write_files=[{"name": "post.md", "content": "# Chau"}]),
        deploy({"version": "2"}, attachments=["post.md"]),
    ):
        model.will(draft)
        site.reply(office.board()[0]["run_id"], "change the title")
        site.poll()
    assert shown(model)["frozen_draft"]["text_files"] == {"post.md": "# Chau"}
    assert (post(first), post(office.board()[0]["run_id"]), office.board()[0]["round"]) == ("# Hola", "# Chau", 2)
    model.will(deploy(write_files=[{"name": "../post.md", "content": "x"}]))
    assert "not a plain name" in office.ask("otro")[0]["text"]


@pytest.mark.parametrize(("flags", "variables"), [(["--allow-duplicate"], {}), ([], {"PLANT_MAIL_IGUAL": "1"})])
@pytest.mark.slow
def test_deliberate_repeat_is_passed_on(site, office, model, flags, variables):
    model.will(mail(to=["Sofi"]))
    site.approve(chat(office, "avisale a Sofi")["run_id"])
    done = site.cli("ask", "avisale a Sofi", "--json", "--conversation", "chat", *flags, env=os.environ | variables)
    assert site.approve(json.loads(done.stdout)["tasks"][0]["run_id"]) == "done"
    assert len(site.bench.messages(SOFI)) == 2 and "history" in shown(model)
