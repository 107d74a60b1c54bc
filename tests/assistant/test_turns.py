"""One request is one turn, with one worker, and one run for each thing that it asks for."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.assistant.board import Board
from gateway.core.errors import WrongState
from tests.assistant.model import deploy, error, mail, question, reply
from tests.record.moves import command
from tests.site import ANA, GABRIEL, GAMA, SOFI, eventually

REQUEST = "mandale el correo a Sofi y a Gama"


def received(site, *users):
    return [len(site.bench.messages(user)) for user in users]


@pytest.mark.slow
def test_ask_started_twice_at_once_sends_one_mail_to_each(site, office, model):
    gate = model.will(mail(), mail(), held=True)
    first = site.spawn("ask", REQUEST, "--json")
    second = site.spawn("ask", REQUEST, "--json", "--key", "second")
    # The key is noted as the second caller is admitted.
    eventually(lambda: model.requests and len(list(site.runs.glob(".state/board/requests/[!.]*"))) == 2, 90)
    gate.set()
    answers = [json.loads(process.communicate()[0]) for process in (first, second)]
    assert [first.returncode, second.returncode] == [0, 0]
    assert answers[0]["tasks"] == answers[1]["tasks"]
    assert sorted(answer["is_new"] for answer in answers) == [False, True]
    [task] = answers[0]["tasks"]
    assert (len(model.requests), site.run_ids(), received(site, GABRIEL)) == (1, [task["run_id"]], [1])
    assert site.approve(task["run_id"]) == "done"
    assert received(site, SOFI, GAMA) == [1, 1]
    assert [task["state"] for task in office.board()] == ["done"]


def test_three_tasks_get_three_answers_from_one_worker(site, office, model):
    office.listen()
    model.will(mail(), reply("Viernes."), question("¿A qué cliente?"))
    tasks = office.ask()
    assert [(task["kind"], task["state"]) for task in tasks] == [
        ("proposal", "pending"),
        ("answer", "answered"),
        ("question", "question"),
    ]
    assert (len(model.requests), {task["worker"] for task in tasks}) == (1, {"turn"})
    assert office.board() == tasks
    assert [event["text"] for event in office.heard()] == ["Correo de la reunión", "Viernes.", "¿A qué cliente?"]


@pytest.mark.parametrize(
    ("tasks", "readers"),
    [
        ([mail(), mail(["gama", SOFI], task="Otro tema", summary="Otro", subject="Otro")], [SOFI, GAMA]),
        ([mail(["Sofi"]), mail(body="Nos vemos\nel jueves. ")], [SOFI, GAMA]),
        ([mail(["Sofi"]), mail(["Gama"], subject="Otro"), mail()], [SOFI, GAMA]),
    ],
    ids=["other labels", "overlap", "joined by a third"],
)
def test_same_mail_under_two_tasks_makes_one_run(site, office, model, tasks, readers):
    model.will(*tasks)
    [task] = office.ask()
    assert site.run_ids() == [task["run_id"]]
    assert office.payload(task)["to"] == readers


@pytest.mark.promise(9)
@pytest.mark.parametrize(
    ("tasks", "addressed"),
    [
        ([mail(["Sofi"]), mail(["Gama"])], [{"to": [SOFI]}, {"to": [GAMA]}]),
        ([mail(["Sofi"], cc=[ANA]), mail(["Gama"], cc=[ANA])], [{"to": [SOFI], "cc": [ANA]}, {"to": [GAMA]}]),
        ([mail(["Sofi"]), mail(["Gama"], bcc=["Sofi"])], [{"to": [GAMA], "bcc": [SOFI]}]),
        ([mail(), mail(["Sofi"], bcc=["Gama"])], [{"to": [SOFI], "bcc": [GAMA]}]),
    ],
    ids=["one each", "one copy of both", "blind in the wider", "blind in the later"],
)
def test_people_whom_the_drafts_kept_apart_are_not_shown_to_each_other(office, model, tasks, addressed):
    model.will(*tasks)
    payloads = [office.payload(task) for task in office.ask(f"con copia a {ANA}")]
    assert [{key: one[key] for key in ("to", "cc", "bcc") if key in one} for one in payloads] == addressed


def test_mails_are_not_joined_if_that_would_show_a_file_to_the_wrong_person(office, model):
    apart = [mail([name]) for name in ("Sofi", "Gama")]
    slip = {"subject": "Recibo", "body": "Va tu recibo.", "task": "Recibos", "cc": [ANA]}
    model.will(*apart, *(mail([name], attachments=[f"{name}.pdf"], **slip) for name in ("Sofi", "Gama")))
    *mailed, asked = office.ask(f"con copia a {ANA}", files={"Sofi.pdf": b"s", "Gama.pdf": b"g"})
    assert ([office.payload(task)["to"] for task in mailed], asked["state"]) == ([[SOFI], [GAMA], [SOFI]], "question")


def test_mail_repeated_in_other_words_is_proposed_only_if_the_person_says_so(site, office, model):
    body = "Hola, les confirmo que la reunión de equipo pasa al jueves a las tres."
    same_subject = mail(["Gama"], subject="reunión.", body="Será el jueves.", task="Avisar del día")
    same_words = mail(subject="Jueves", body=body.replace("confirmo", "aviso"), task="Avisar de la hora")
    model.will(mail(body=body), same_subject, same_words, mail(subject="Cambio", body="Va el jueves."))
    first, *repeats = office.ask()
    assert ([task["state"] for task in repeats], site.run_ids()) == (["question"] * 3, [first["run_id"]])
    model.will(same_subject)
    assert office.answer(repeats[0], "sí")["state"] == "pending"


def test_joining_two_mails_keeps_a_blind_copy_blind(office, model):
    model.will(mail(["Sofi"]), mail(["Sofi"], bcc=["Gama"]))
    payload = office.payload(*office.ask())
    assert (payload["to"], payload["bcc"]) == ([SOFI], [GAMA])


def test_same_script_under_two_summaries_makes_one_run_and_other_work_is_not_swallowed(site, office, model):
    model.will(
        deploy(),
        deploy(task="Ship it"),
        deploy({"version": "2"}),
        mail(),
        mail(subject="Otro", body="Otra cosa.", task="Otro"),
    )
    assert len(office.ask()) == len(site.run_ids()) == 4


def test_same_text_is_one_turn_only_with_the_same_material_and_for_a_while(site, office, model):
    model.will(reply("Listo."))
    first = office.ask("Qué día es")
    assert office.ask("  qué  DÍA es\n", key="other") == first
    office.ask("Qué día es", material=["notas"])
    office.ask("Qué día es", files={"a.txt": b"a"})
    assert len(model.requests) == 3
    site.configure(assistant={"repeat_window": "0"})
    assert office.ask("Qué día es", key="other") == office.ask("Qué día era", key="other") == first
    assert office.ask("Qué día es") != first


@pytest.mark.slow
def test_kill_after_the_freeze_is_resumed_by_the_service_or_by_ask_without_proposing_twice(site, office, model):
    office.listen("[ -e killed ] || { touch killed; kill -9 $PPID; }")
    site.configure(assistant={"repeat_window": "0"})
    model.will(mail(), deploy(attachments=["notes.txt"]))
    (notes := site.folder / "notes.txt").write_text("as attached")
    assert site.cli("ask", REQUEST, "--attach", notes).returncode == -9
    notes.unlink()
    [frozen] = site.run_ids()
    assert [(task["state"], task["run_id"]) for task in office.board()] == [("working", None)] * 2
    # Without the record it is another installation, and not this one gone back in time.
    shutil.copytree(site.runs, as_killed := site.folder / "as-killed", ignore=shutil.ignore_patterns("record*"))

    with Board(site.app.store).attend(office.board()[0]["turn_id"]):  # As `ask` does, before it takes the work.
        site.poll()
    assert site.run_ids() == [frozen]

    site.scope("mail", schema={"required": ["cc"]})  # The stored draft no longer fits, yet its run exists.
    site.poll()
    first, second = office.board()
    assert (first["run_id"], second["state"]) == (frozen, "pending")
    assert (len(site.run_ids()), len(model.requests), received(site, GABRIEL)) == (2, 1, [2])
    assert (site.runs / second["run_id"] / "files/notes.txt").read_text() == "as attached"

    site.configure(runs=str(as_killed), scopes={"mail": {"schema": None}})
    site.restart()
    first, second = office.ask(files={"notes.txt": b"as attached"})
    assert (first["run_id"], second["state"]) == (frozen, "pending")
    assert (len(list(as_killed.glob("2*"))), len(model.requests)) == (2, 1)


def test_unfinished_turn_is_joined_however_old_and_the_service_leaves_it_to_its_worker(site, office, model):
    site.configure(assistant={"repeat_window": "0"})
    gate = model.will(mail(), held=True)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(office.ask)
        eventually(lambda: model.requests, 60)
        site.poll()
        second = pool.submit(office.ask, key="second")
        eventually(lambda: len(list(site.runs.glob(".state/board/requests/[!.]*"))) == 2)
        gate.set()
    assert first.result() == second.result()
    assert len(model.requests) == len(site.run_ids()) == 1


def test_delegated_worker_sees_its_task_alone_and_cannot_redo_the_others(site, office, model):
    model.will(mail(task="Escribirle a Sofi del presupuesto"), question("¿Qué versión?", "Deploy the site"))
    mailed, asked = office.ask("lo del presupuesto, y publicá", material=["historial: lo del presupuesto"])
    model.will(mail(task="Escribirle a Sofi del presupuesto", body="Con otras palabras."), deploy(), reply("Hola"))
    done = office.delegate(asked, ["versión 1.4.2"])
    assert "presupuesto" not in model.saw()
    assert "Deploy the site" in model.saw() and "versión 1.4.2" in model.saw()
    assert sorted([mailed["run_id"], done["run_id"]]) == site.run_ids()
    assert office.payload(done) == {"version": "1.4.2"}
    assert "Decir qué día es" in done["note"]
    assert office.delegate(asked) == done
    with pytest.raises(WrongState, match="nothing is left to delegate"):
        office.delegate(mailed)


def test_task_that_the_model_titled_with_the_whole_request_does_not_carry_it_to_a_delegate(office, model):
    model.will(mail(["Nadie"], task=REQUEST), reply("Viernes.", task=REQUEST))
    office.delegate(office.ask()[0])
    assert len(model.requests) == 2
    assert REQUEST not in model.saw()


def test_first_worker_cannot_propose_what_was_delegated_while_the_model_wrote(site, office, model):
    gate = model.will(mail(body="Del primero."), deploy(), held=True)
    model.will(mail(body="Del delegado."))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(office.ask)
        eventually(lambda: model.requests, 60)
        task = office.delegate(*office.board())
        gate.set()
    assert first.result() == [task]
    assert site.run_ids() == [task["run_id"]]
    assert office.payload(task)["markdown"] == "Del delegado."


def test_first_worker_passes_over_a_drafted_task_that_was_delegated(site, office, model):
    office.listen("[ -e held ] || { touch held; until [ -e go ]; do sleep 0.05; done; }")
    model.will(mail(), deploy())
    with ThreadPoolExecutor() as pool:
        first = pool.submit(office.ask)
        eventually((site.folder / "held").exists, 60)
        task = office.delegate(office.board()[1])
        (site.folder / "go").touch()
    assert first.result()[1] == task
    assert (task["state"], len(site.run_ids()), len(office.heard())) == ("pending", 2, 2)


def test_answered_task_does_not_mail_again_those_whom_another_task_mailed(site, office, model):
    model.will(mail(["Sofi"]), question("¿A quién?", "Uno"), question("¿A quién?", "Otro"))
    mailed, one, other = office.ask()
    model.will(mail(["Sofi"], task="Uno"))
    merged = office.answer(one, "a Sofi")
    assert merged["run_id"] == mailed["run_id"]
    assert mailed["task_id"] in merged["note"]
    model.will(mail(["Sofi", ANA], task="Otro"))
    assert office.payload(office.answer(other, f"a Sofi y a {ANA}"))["to"] == [ANA]
    assert len(site.run_ids()) == 2


def test_answer_delivered_twice_is_taken_once(site, office, model):
    model.will(question("¿Qué digo?"))
    [task] = office.ask()
    model.will(question("¿Algo más?"))
    assert office.answer(task, "hola", key="m2") == office.answer(task, "hola", key="m2")
    model.will(mail())
    assert office.answer(task, "no") == office.answer(task, "No")
    assert (len(model.requests), len(site.run_ids())) == (3, 1)
    with pytest.raises(WrongState, match="waits for no answer"):
        office.answer(task, "mejor otra cosa")


def test_failed_request_stays_whole_and_is_split_when_asked_again(site, office, model):
    site.configure(assistant={"retries": 0, "repeat_window": "0"})
    model.will_send(error("overloaded_error", "Overloaded"), 529)
    [task] = office.ask()
    assert (task["task"], task["state"]) == (REQUEST, "failed")
    site.poll()
    model.will(mail(), reply("Viernes."))
    assert [task["state"] for task in office.ask()] == ["pending", "answered"]
    assert (len(office.board()), len(model.requests)) == (2, 2)


def test_prune_takes_old_requests_and_their_files_but_none_that_is_still_wanted(site, office, model):
    for answer in (mail(), question("¿A qué cliente?"), mail(subject="Otra"), mail(subject="De nuevo")):
        model.will(answer)
    (sent,), (asked,), (waiting,) = office.ask(files={"a.txt": b"private"}), office.ask("avisale"), office.ask("otro")
    site.approve(sent["run_id"])
    prune = ["prune", "--config", site.config_file, "--older-than"]
    assert "request(s)" not in command(*prune, "1d", "--yes")[1]
    assert ("1 run(s) and 1 request(s)" in command(*prune, "0")[1], len(office.board())) == (True, 3)
    command(*prune, "0", "--yes")
    assert [task["task_id"] for task in office.board()] == [asked["task_id"], waiting["task_id"]]
    left = b"".join(path.read_bytes() for path in (site.runs / ".state/board").rglob("*") if path.is_file())
    assert (b"private" in left, REQUEST.encode() in left) == (False, False)
    assert office.ask(files={"a.txt": b"private"})[0]["state"] == "pending"
