"""The stop rule at its edges: within one second, across two channels, and where a run has no yes yet."""

from dataclasses import replace

import pytest

from gateway.core import events, stops
from gateway.core.reply import Place
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.core.verdict import Command, Objection, Stop
from tests.rules.sketch import ANA, BEGINNING, GABRIEL, SECOND, WAIT, Sketch

pytestmark = pytest.mark.promise(10)


def is_held(sketch, said, read_at=None):
    return bool(stops.runs_to_hold(said, [sketch.run], read_at or sketch.now))


def test_stop_everything_is_not_weakened_by_standing_late_in_a_request_to_the_assistant():
    everything, mere = (replace(WAIT, stop=stop) for stop in (Stop.SAID | Stop.EVERYTHING, Stop.SAID))
    assert stops.objection_at(Place.ASSISTANT, everything) is Objection.PLAIN
    assert stops.objection_at(Place.ASSISTANT, mere, names_a_run=True) is Objection.POSSIBLE


def test_button_of_an_ended_run_is_not_taken_for_a_stop():
    sketch, pressed = Sketch(), replace(WAIT, command=Command.FAILED)
    assert stops.objection_to(sketch.run, pressed) is Objection.PLAIN
    sketch.record([events.ENDINGS[State.EXPIRED]()])
    assert stops.objection_to(sketch.run, pressed) is Objection.NONE


def test_message_overtakes_no_yes_that_may_be_later_within_its_channel_or_is_anothers():
    sketch = Sketch()
    older, said, same_second = sketch.reply(), sketch.wait(SECOND).said(), sketch.reply()
    assert stops.overtakes(said, sketch.run, older, read_together=False)
    assert not stops.overtakes(said, sketch.run, same_second, read_together=True)
    for other in (sketch.said(writer=ANA), sketch.said(objection=Objection.NONE)):
        assert not stops.overtakes(other, sketch.run, older, read_together=False)


@pytest.mark.parametrize("read_together", [False, True])
def test_two_channels_clocks_are_not_trusted_for_messages_of_one_look(read_together):
    sketch = Sketch()
    said, yes = sketch.said(channel="telegram"), sketch.wait(SECOND).reply()
    assert stops.overtakes(said, sketch.run, yes, read_together=read_together) == read_together


@pytest.mark.parametrize(("read_at", "stands"), [(BEGINNING, False), (BEGINNING + SECOND, True)])
def test_within_one_second_the_order_of_reading_decides_between_a_yes_and_a_stop(read_at, stands):
    sketch = Sketch().hear()
    assert is_held(sketch, sketch.said(), read_at) == stands
    assert stops.is_taken_back(sketch.said(), sketch.run, read_at) != stands


@pytest.mark.parametrize(
    ("approvers", "place", "holds"),
    [((ANA,), Place.ASSISTANT, True), ((GABRIEL,), Place.ASSISTANT, False), ((ANA,), Place.LOOSE, False)],
)
def test_second_thought_to_the_assistant_holds_a_draft_that_others_could_start(approvers, place, holds):
    sketch = Sketch({"proposer": "assistant", "requested_by": "gabriel"}, approvers=approvers)
    assert is_held(sketch, sketch.said(place)) == holds


def test_gap_in_a_chat_holds_a_run_whose_yes_may_be_waiting_for_dns():
    sketch = Sketch()
    assert not is_held(sketch, sketch.said(Place.UNHEARD))
    waiting = events.ReplyDeferred(file="mail/1-reply.eml", detail="No DNS.", arrived_at=stamp(BEGINNING))
    assert is_held(sketch.record([waiting]), sketch.said(Place.UNHEARD))
