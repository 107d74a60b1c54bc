"""How strongly a message objects, whatever its verdict."""

import pytest

from gateway.core.verdict import Stop
from gateway.replies import load_vocabulary, read_reply, read_text
from gateway.replies.orders import is_mere_question
from tests.replies.clients import mail, request

pytestmark = pytest.mark.promise(10)

OBJECTIONS = {
    "none": ["gracias", "ok, received", "dale", "pending please", "¿pendientes?", "que siga todo"],
    "possible": ["I approved by mistake", "✋", "Milk, no sugar", "Don't forget Sofi", "give me the list", "para Sofi"],
    "plain": ["Wait, the amount is wrong", "We need it stopped.", "pará el mail", "one moment", "Attends, svp", "👎"],
}


@pytest.mark.parametrize(("words", "objection"), [(one, kind) for kind, all in OBJECTIONS.items() for one in all])
def test_objection_is_neither_missed_nor_made_up(words, objection):
    assert read_text(words).objection == objection


@pytest.mark.parametrize("words", ["Decile a Gama: esperá hasta el lunes", "Tell Sofi to cancel the order"])
def test_words_to_pass_on_do_not_open_with_a_stop(words):
    assert Stop.OPENS not in read_text(words).stop


@pytest.mark.parametrize("words", ["Stop everything", "Hola, pará todo", "don't send anything", "Alles stoppen"])
def test_stop_of_everything_is_not_taken_for_one_of_the_request_at_hand(words):
    assert Stop.EVERYTHING in read_text(words).stop


def test_asking_what_is_pending_is_told_from_asking_to_leave_it_pending():
    questions = ["¿qué tengo pendiente?", "hola, que hay pendiente", "¿Tengo algo programado?", "what's pending?"]
    stops = ["¿lo dejamos pendiente?", "queda pendiente", "esperá, ¿qué tengo pendiente?", "leave it pending?"]
    assert [text for text in questions + stops if is_mere_question(text, load_vocabulary())] == questions


def test_long_row_of_question_marks_does_not_crash_the_reader():
    words = "¿" * 1900 + " esperá"
    assert read_text(words).objection == read_reply(mail(words), [request()]).objection == "plain"
    assert read_text("¿¿¿pendientes???").command == read_text("¿pendientes?\n\n¿pendientes?").command == "list"
