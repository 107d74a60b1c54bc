"""The rule against brute force: every way to seat every yes."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.rule import Need, Rule

PEOPLE = "abcde"
some = st.lists(st.sampled_from(PEOPLE), unique=True).map(tuple)
few = st.lists(st.sampled_from(PEOPLE), unique=True, max_size=2).map(tuple)
needs = st.builds(Need, count=st.integers(1, 2), people=some, group=st.none(), on_escalation=st.just(()))
rules = st.builds(
    Rule,
    tables=st.lists(st.lists(needs, min_size=1, max_size=3).map(tuple), min_size=1, max_size=2).map(tuple),
    barred=few,
    stand_ins=st.dictionaries(st.sampled_from(PEOPLE), few, max_size=2),
)


def empty_places(rule, table, yeses):
    def seats(yes):
        members = [yes, *(away for away, others in rule.stand_ins.items() if yes in others)]
        allowed = [member for member in members if yes not in rule.barred and member not in rule.barred]
        return [None, *((member, n) for member in allowed for n, need in enumerate(table) if member in need.people)]

    def is_fair(taken):
        fits = all(sum(n == index for _, n in taken) <= need.count for index, need in enumerate(table))
        return fits and len({member for member, _ in taken}) == len(taken)

    seatings = ([seat for seat in seating if seat] for seating in product(*map(seats, yeses)))
    return sum(need.count for need in table) - max(len(taken) for taken in seatings if is_fair(taken))


@settings(max_examples=400, deadline=None)
@given(rules, some)
@pytest.mark.slow
def test_the_arithmetic_agrees_with_brute_force(rule, yeses):
    others = [person for person in PEOPLE if person not in yeses]
    expected = {
        (empty, tuple(one for one in others if empty_places(rule, table, (*yeses, one)) < empty))
        for table in rule.tables
        if (empty := empty_places(rule, table, yeses))
    }
    assert set(rule.shortfalls(yeses, others)) == expected
    assert rule.is_met(yeses) == (not expected)
    for stand_in, away in rule.stood_in(yeses).items():
        assert all(stand_in in rule.stand_ins[one] and {one, stand_in}.isdisjoint(rule.barred) for one in away)


def test_someone_in_two_groups_makes_way_for_someone_in_one():
    rule = Rule(tables=((Need(count=1, people=("both", "clerk")), Need(count=1, people=("both",))),))
    assert not rule.is_met(["both"])
    assert rule.is_met(["both", "clerk"])


def test_a_stand_in_who_counts_in_their_own_right_is_not_recorded_as_another():
    rule = Rule(tables=((Need(count=1, people=("ana", "gama")),),), stand_ins={"ana": ("gama",)})
    assert rule.stood_in(["gama"]) == {}
