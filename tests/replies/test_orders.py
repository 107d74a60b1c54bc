"""How strongly a message objects, whatever its verdict. The phrases are invented and model-labelled."""

import pytest

from gateway.core.reply import Place
from gateway.core.stops import objection_at
from gateway.core.verdict import Stop
from gateway.replies import load_vocabulary, read_reply, read_text
from gateway.replies.choices import read_choices
from gateway.replies.orders import is_mere_question, names_the_act
from tests.replies.clients import CLIENTS, mail, request

pytestmark = pytest.mark.promise(10)

OBJECTIONS = {
    "none": ["gracias", "ok, received", "dale", "pending please", "¿pendientes?", "que siga todo"],
    "possible": ["I approved by mistake", "😬", "Milk, no sugar", "Don't forget Sofi", "give me the list", "para Sofi"],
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


STOPS = """
    aborta|abortar|alto|alto ahí|basta|ya basta|detente|deténganse|espérate|pérate|párale|suspéndelo|aguántame
    |esperaa|noo|waitt|nvm|ok no|ok wait|yeah no|vale, espera|absolutely not|melhor cancelar
    |espera un toque|wait a minute|un segundito
    |no lo mandes xfa|no lo mandes x favor|que no salga|q no se envíe|no los manden todavía|✋|✋🏽|ok 🛑|🙅‍♀️|⏸️"""
STOPS_OF_ALL = """
    paralo todo|páralo todo|detenlo todo|aborta todo|para con todo|no manden nada|cancela los dos|frená las dos
    |cancelalos a todos|que no se mande nada|no mandes ninguno de los dos|no lo mandes, ni el otro|no a todo
    |kill everything|don't send any of them|cancel both|stop all of it|stop this and the other one|reject both
    |Stop! Both of them|put everything on hold|annule les deux|beide stoppen"""
NO_STOPS = """
    aprobado todo|precio alto|basta con eso, dale|basta con una copia|uno para los dos|qué paralelo|un toque más formal
    |ok no problem|send both|both|todo|que salga todo|pera|noon|Palo Alto office|un rato"""
OWN_NOTES = """
    cancela los dos turnos del dentista|kill all the weeds|no manden nada de comida|esperame en la esquina
    |Detente en la farmacia|ok, cancel the gym|basta de harinas|que no falte vino"""


def phrases(table):
    return [phrase.strip() for phrase in table.split("|")]


def readings(table):
    """Each phrase as a chat message, and as a mail in one client's layout, in rotation."""
    layouts = list(CLIENTS.values())
    for number, words in enumerate(phrases(table)):
        yield words, read_text(words)
        yield words, read_reply(layouts[number % len(layouts)](words, request()), [request()])


@pytest.mark.parametrize("place", [Place.LOOSE, Place.ASSISTANT, Place.OWN_MAILBOX])
def test_colloquial_stop_is_not_taken_for_a_remark(place):
    found = readings(f"{STOPS}|{STOPS_OF_ALL}")
    assert [words for words, reading in found if objection_at(place, reading) != "plain"] == []


def test_stop_of_everything_in_ordinary_words_is_not_taken_for_one_of_the_request_at_hand():
    assert [words for words, reading in readings(STOPS_OF_ALL) if Stop.EVERYTHING not in reading.stop] == []


@pytest.mark.parametrize("sign", ["⏸️", "⏳"])
def test_sign_to_wait_under_a_yes_below_the_quote_is_not_taken_for_decoration(sign):
    assert read_reply(CLIENTS["mutt"](f"ok\n{sign}", request()), [request()]).objection != "none"


def test_stop_of_one_request_does_not_hold_the_others():
    table = f"{STOPS}|stop, thanks all|no, todo bien|no lo mandes a todos|drop both paragraphs"
    table += "|No, gracias, eso es todo|Change the subject, and don't do all caps"
    assert [words for words, reading in readings(table) if Stop.EVERYTHING in reading.stop] == []


def test_words_to_pass_on_do_not_stop_everything_and_a_stop_beside_them_is_not_lost():
    relayed = """Tell Sofi to cancel both rooms
        |Avisale a Sofi que no haga nada hasta el lunes|Dile a Sofi que cancele la otra reserva"""
    own = """Tell Sofi I'm late. And stop everything|I ask you to cancel both|I need you to stop everything
        |Tell Sofi that I'm late and stop everything|Email to Sofi was wrong stop everything
        |ahora no quiero que salga"""
    found = {(words in own, objection_at(Place.ASSISTANT, reading)) for words, reading in readings(f"{relayed}|{own}")}
    assert found == {(False, "possible"), (True, "plain")}
    assert all(Stop.EVERYTHING in reading.stop for _, reading in readings("tell the agent to cancel everything"))


def test_words_that_only_look_like_a_stop_are_not_taken_for_one():
    assert [words for words, reading in readings(NO_STOPS) if reading.objection == "plain"] == []
    assert [words for words, reading in readings(OWN_NOTES) if Stop.ALONE in reading.stop] == []


@pytest.mark.parametrize("words", ["reject all", "rechazar todos", "no a todos"])
def test_rejecting_all_of_a_list_is_not_taken_for_a_stop_beyond_it(words):
    choices = read_choices(words, 2, load_vocabulary())
    assert (choices.reject, Stop.EVERYTHING in choices.otherwise.stop) == ({1, 2}, False)


def test_choice_without_a_verb_is_not_taken_for_an_order_to_act():
    orders = phrases("approve 2|approve all|aprobar todos|dale, apruebo el 1|send 1 and 2|ok to send 1|1 aprobado")
    bare = phrases("todos|all|sí, todos|yes to all|ok to all|1 y 2 ok|el 1 sí, el 2 no|1 looks good|dale todos")
    assert [words for words in orders + bare if names_the_act(words, load_vocabulary())] == orders


def test_asking_what_is_pending_is_told_from_asking_to_leave_it_pending():
    questions = ["¿qué tengo pendiente?", "hola, que hay pendiente", "¿Tengo algo programado?", "what's pending?"]
    stops = ["¿lo dejamos pendiente?", "queda pendiente", "esperá, ¿qué tengo pendiente?", "leave it pending?"]
    assert [text for text in questions + stops if is_mere_question(text, load_vocabulary())] == questions


def test_long_row_of_question_marks_does_not_crash_the_reader():
    words = "¿" * 1900 + " esperá"
    assert read_text(words).objection == read_reply(mail(words), [request()]).objection == "plain"
    assert read_text("¿¿¿pendientes???").command == read_text("¿pendientes?\n\n¿pendientes?").command == "list"
