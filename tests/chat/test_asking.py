"""The chat as a way to the assistant."""

import pytest

from tests.assistant.model import mail, question, reply
from tests.chat.telegram import Telegram
from tests.site import GABRIEL, SOFI

one_provider = pytest.mark.parametrize("chat", [Telegram], indirect=True, ids=["telegram"])


@pytest.fixture(autouse=True)
def assistant(site, model, phone):
    site.configure(
        assistant={"users": ["gabriel"]},
        people={"sofi": {"emails": [SOFI]}},
        scopes={"mail": {"approvers": [GABRIEL], "executor": "send_email"}},
    )


@pytest.mark.slow
def test_request_is_answered_in_the_chat_and_a_yes_to_its_question_approves_no_card(site, chat, gabriel, model):
    other = site.propose()
    model.will(question("¿El jueves?"))
    model.will(mail(to=["Sofi"]))
    gabriel.say("mandale un saludo a Sofi")
    site.poll()
    assert gabriel.wait_for("¿El jueves?")
    yes = gabriel.say("sí")
    site.poll()
    chat.deliver(yes)
    site.poll()
    assert (site.run(other).replies, len(site.run_ids()), "¿El jueves?" in str(model.saw())) == ([], 2, True)
    gabriel.react(gabriel.cards[-1])
    site.poll()
    assert len(site.bench.messages(SOFI)) == 1


@one_provider
@pytest.mark.parametrize(
    ("words", "state"),
    [
        ("frená todo", "pending"),
        ("che, esperá que falta algo", "pending"),
        ("me arrepentí", "pending"),
        ("¿qué hora es?", "approved"),
    ],
)
def test_what_could_be_a_stop_stops_first_and_a_plain_request_does_not(site, gabriel, model, words, state):
    site.scope(hold="1h")
    run = site.propose()
    model.will(reply("Bueno."))
    gabriel.press(gabriel.cards[0])
    gabriel.say(words)
    site.poll()
    assert (site.state(run), "Bueno." in "".join(gabriel.texts)) == (state, True)


@one_provider
def test_yes_to_the_only_card_is_no_request_and_a_colleague_is_no_user(site, gabriel, ana, model):
    run = site.propose()
    gabriel.say("dale")
    ana.say("mandale un saludo a Sofi")
    site.poll()
    assert (list(site.run(run).yeses), list(site.runs.glob(".state/asks/known/*"))) == (["gabriel"], [])
