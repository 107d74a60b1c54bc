"""A kill at every step in turn, from a mail to the assistant to its answer."""

import itertools

import pytest

from tests.assistant.model import mail, reply
from tests.faults.test_every_step import sabotage  # noqa: F401
from tests.site import GABRIEL, text_of

pytestmark = [pytest.mark.promise(7), pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def warm(site, phone, model):
    """So that the saboteur has loaded the SDK before it forks."""
    site.configure(assistant={"turns_per_hour": 1000})
    model.will(mail(to=["Gama"]), reply("Hola."))
    phone.send(phone.write("hola"))


@pytest.mark.parametrize("then", ["asks", "corrects", "cancels"])
def test_kill_proposes_nothing_twice_and_loses_no_message(site, phone, office, model, warm, sabotage, then):  # noqa: F811
    for step in itertools.count():
        draft = mail(to=["Sofi"], subject=f"Paso {step}", body=f"Paso {step}.", task=f"Paso {step}")
        message = phone.forward(f"paso {step}")
        if then != "asks":
            model.will(draft)
            phone.say(message)
            change = draft | {"body": "El viernes."} if then == "corrects" else {"kind": "cancel"}
            draft, message = change | {"continues": office.board()[-1]["task_id"]}, phone.reply("mejor no")
        runs, mails = set(site.run_ids()), {each["Message-ID"] for each in site.bench.messages(GABRIEL)}
        model.will(draft)
        phone.send(message)
        if not sabotage("kill", step):
            break
        site.restart()
        site.poll()
        site.poll()
        new = set(site.run_ids()) - runs
        assert len(new) == (then != "cancels") and set(phone.open_runs()[1:]) == new, step
        # The request, and for a stop the list of what it holds; or one answer that says both. A mail may come again.
        told = {each["Message-ID"]: each for each in site.bench.messages(GABRIEL) if each["Message-ID"] not in mails}
        lists = told.keys() & {each["Message-ID"] for each in site.mails("held")}
        if then == "cancels":
            assert ["Cancelado" in text_of(each) for each in told.values()] == [True], step
        else:
            assert (len(told.keys() - lists), len(lists) <= (then != "asks")) == (1, True), step
        for run in new:
            site.reply(run, "no")
        site.poll()
        site.bench.reset()
        site.restart()  # The reset has deleted folders that the gateway had listed.
    assert step >= 20
