"""No cell of the stop table can be taken out without the enumeration noticing."""

from dataclasses import replace
from functools import cache

import pytest

from gateway.core import stops
from gateway.core.verdict import Stop
from tests.stops.test_orders import explore

pytestmark = pytest.mark.promise(10)

ENDINGS = ("no", "stop everything")  # The core cannot even record one that does not hold.
EMPTY = {"possible": stops.Reach.NOTHING, "plain": stops.Reach.NOTHING, "plain_needs": Stop.ABSENT}
CELLS = [(place, cell) for place, row in stops.TABLE.items() for cell in EMPTY if getattr(row, cell) != EMPTY[cell]]


def faults():
    return "\n".join(explore(2, (1, 2), left_out=ENDINGS)[1])


faults_of_the_whole_table = cache(faults)


def faults_with(monkeypatch, place, **cells):
    assert not faults_of_the_whole_table()
    monkeypatch.setitem(stops.TABLE, place, replace(stops.TABLE[place], **cells))
    return faults()


@pytest.mark.slow
@pytest.mark.parametrize(("place", "cell"), CELLS)
def test_no_cell_can_be_emptied_unnoticed(monkeypatch, place, cell):
    expected = "has lost a yes" if cell == "plain_needs" else "could start over a stop"
    assert expected in faults_with(monkeypatch, place, **{cell: EMPTY[cell]})


def test_persons_own_mail_cannot_begin_to_hold_runs_unnoticed(monkeypatch):
    assert "has lost a yes" in faults_with(monkeypatch, stops.Place.OWN_MAILBOX, possible=stops.Reach.THEIR_YES)
