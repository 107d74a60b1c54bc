"""Replies to a numbered list."""

import random
import time

import pytest

from gateway.core.verdict import Verdict
from gateway.replies import load_vocabulary
from gateway.replies.choices import read_choices
from gateway.replies.orders import asks_for_list

pytestmark = pytest.mark.promise(3)

CLEAR = {
    "approve 1 and 3": ({1, 3}, set()),
    "Approve 1, 3. Thanks!": ({1, 3}, set()),
    "approve #1 & #2": ({1, 2}, set()),
    "approve 1-3": ({1, 2, 3}, set()),
    "reject 1-3": (set(), {1, 2, 3}),
    "aprobar el 1 y el 3": ({1, 3}, set()),
    "Dale, apruebo 2": ({2}, set()),
    "1 y 3 ok": ({1, 3}, set()),
    "todos": ({1, 2, 3}, set()),
    "Todos, gracias": ({1, 2, 3}, set()),
    "sí, todos": ({1, 2, 3}, set()),
    "all": ({1, 2, 3}, set()),
    "approve all": ({1, 2, 3}, set()),
    "aprobar todo": ({1, 2, 3}, set()),
    "reject 2": (set(), {2}),
    "stop 2": (set(), {2}),
    "rechazar todos": (set(), {1, 2, 3}),
    "approve 1 and 3, reject 2": ({1, 3}, {2}),
    "approve 1 and reject 2": ({1}, {2}),
    "Approve: 1\nReject: 2": ({1}, {2}),
    "el 1 y el 3 sí, el 2 no": ({1, 3}, {2}),
    "1 ok, 2 no, y 3 sí. Gracias": ({1, 3}, {2}),
    "1. sí\n2. no\n3: sí": ({1, 3}, {2}),
    "sí al 1, no al 2": ({1}, {2}),
    "sí a todos": ({1, 2, 3}, set()),
    "el 2 no": (set(), {2}),
    "aprobar los 1 y 3": ({1, 3}, set()),
}
UNCLEAR = [
    *("approve all but 2", "todos menos el 2", "approve 1 tomorrow", "approve 1 if it is cheap", "approve 1?"),
    *("approve 1 or 2", "approve 1 and", "approve 4", "approve 0", "approve 1, reject 1", "approve all, reject 2"),
    *("approve 1.2", "approve 1 - 3", "approve 3-1", "approve all -2", "approve 1 (2)", "approve 1 at 2"),
    *("approve 1, 2 no", "approve 1, 2 rejected, 3", "approve no. 2", "no todos", "don't approve all", "si 2"),
    *("thanks all", "ok, thanks all", "hi all", "All,\nthanks", "gracias a todos", "todo bien", "all good"),
    *("aprobar los 3", "mandá las 2", "1 si 2 ok", "1 si\nestá bien", "1 sí, 2", "1 sí, no 2", "todos no", "1 sí?"),
    *("sí a las 3", "mandalo a todos", "1 sí, todos no", "1 sí, 1 no", "1 no sé", "1 sí, pero 2 no", "1 no, sí"),
    *("1 3", "2", "approve", "ok", "no", "stop", "wait", "don't reject 2", "approve 1 " + "and 2 " * 200, ""),
]
QUALIFIERS = [
    "but",
    "except",
    "menos",
    "salvo",
    "tomorrow",
    "mañana",
    "if",
    "cuando",
    "not",
    "no",
    "maybe",
    "only",
    "solo",
    "later",
    "wait",
    "?",
    "xyzzy",
    "7",
    "100",
]
HARMLESS = ["and", "y", ",", ".", "the", "el", "thanks", "gracias", "please", "#"]
CHOOSING = ["approve", "aprobar", "ok", "reject", "rechazar", "1", "2", "3", "all", "todos"]


def chosen(text, count=3):
    choices = read_choices(text, count, load_vocabulary())
    return choices.approve, choices.reject


@pytest.mark.parametrize("text", CLEAR)
def test_plain_choice_decides_just_what_it_names(text):
    assert chosen(text) == CLEAR[text]


@pytest.mark.parametrize("text", UNCLEAR, ids=lambda text: text[:30])
def test_anything_else_decides_nothing(text):
    assert chosen(text) == (set(), set())


def test_plain_answer_decides_a_list_of_one():
    assert [chosen(text, 1) for text in ("dale", "no", "ok but later")] == [({1}, set()), (set(), {1}), (set(), set())]


def test_qualifier_anywhere_in_a_yes_leaves_no_yes():
    for text in CLEAR:
        said = text.split(" ")
        for place in range(len(said) + 1):
            for word in QUALIFIERS:
                assert not chosen(qualified := " ".join([*said[:place], word, *said[place:]]))[0], qualified


@pytest.mark.slow
def test_word_that_is_no_verb_or_number_never_makes_a_yes():
    dice = random.Random(14)
    for _ in range(3000):
        said = dice.choices(CHOOSING * 3 + HARMLESS + QUALIFIERS, k=dice.randint(0, 6))
        before = chosen(" ".join(said))[0]
        said.insert(dice.randint(0, len(said)), dice.choice(QUALIFIERS + HARMLESS))
        assert chosen(" ".join(said))[0] <= before, said


@pytest.mark.slow
def test_any_text_is_read_quickly_and_within_the_list():
    dice, began = random.Random(7), time.process_time()
    pieces = [*CHOOSING, *HARMLESS, *"-–:/()\n\t\0\u202e\u0301١²👍", "1-99", "99-1", "9" * 50, " ", " ", " "]
    for _ in range(1000):
        choices = read_choices("".join(dice.choices(pieces, k=dice.choice([3, 10, 300]))), 3, load_vocabulary())
        assert choices.named <= {1, 2, 3}
        assert not choices.approve & choices.reject
        assert choices.reading(4).verdict is Verdict.UNCLEAR or choices.reading(4).reason == "not_named"
    assert chosen("1-99 " * 200) == chosen("approve 1 " * 1_000_000) == (set(), set())
    assert time.process_time() - began < 5


def test_only_the_word_itself_asks_for_the_list():
    texts = ("pending", "¿Pendientes?", "pendientes por favor", "pending invoice", "¿qué tengo pendiente?", "")
    assert [asks_for_list(text, load_vocabulary()) for text in texts] == [True] * 3 + [False] * 3
