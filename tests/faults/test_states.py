"""The transition table: every pair, and seeded walks through it with the real store."""

import itertools
import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from gateway.core import states
from gateway.core.approval import Outcome
from gateway.core.errors import WrongState
from gateway.core.reply import Citation, Reply
from gateway.core.states import State
from gateway.core.verdict import Authentication, Reading, Verdict
from gateway.flow import execute, manage
from gateway.flow.inbox import open_inbox
from gateway.flow.review import review
from tests.site import ANA, GABRIEL, MALLORY

pytestmark = pytest.mark.promise(5)


def test_no_pair_outside_the_table_is_allowed():
    for state, event in itertools.product(State, states.TRANSITIONS):
        if event not in states.NEXT.get(state, {}):
            with pytest.raises(WrongState):
                states.after(state, event)


def test_table_has_one_way_to_start_and_only_the_promised_ways_back():
    moves = {(state, to) for state, row in states.NEXT.items() for to in row.values()}
    assert {state for state, to in moves if to is State.RUNNING} == {State.APPROVED}
    order = [State.FROZEN, State.PENDING, State.APPROVED, State.RUNNING]
    back = {
        (state, to)
        for state, to in moves
        if to in order and (state not in order or order.index(to) < order.index(state))
    }
    assert back == {(State.APPROVED, State.PENDING), (State.RUNNING, State.APPROVED)}
    assert set(states.NEXT) == states.OPEN | {State.UNKNOWN}


class Walk:
    """Does things to one run at random, and keeps its own account of what that should allow."""

    def __init__(self, site, dice, number):
        self.site, self.dice = site, dice
        site.scope(expires_in="1h")
        self.id = site.propose(payload={"n": number})
        self.yeses, self.claim, self.effects, self.over, self.count = set(), None, 0, False, itertools.count()

    def reply(self):
        sender = self.dice.choice([GABRIEL, ANA] * 4 + [MALLORY])
        verdict = self.dice.choice([Verdict.APPROVE] * 14 + [Verdict.UNCLEAR] * 2 + list(Verdict))
        genuine, number = self.dice.random() < 0.9, str(next(self.count))
        citation, reading = Citation(answers_us=True), Reading(verdict, "walk")
        reply = Reply("mail", number, sender, datetime.now(UTC), None, citation, reading, Authentication(genuine, "x"))
        undecided = self.site.state(self.id) in states.UNCLAIMED
        with open_inbox(self.site.app) as inbox:
            inbox.submit(self.id, reply, number.encode())
        if undecided and not genuine and sender != MALLORY and verdict not in (Verdict.APPROVE, Verdict.AUTOMATIC):
            self.yeses.discard(sender)  # It has the token, so it holds.
        if undecided and genuine and sender != MALLORY and verdict is not Verdict.AUTOMATIC:
            (self.yeses.add if verdict is Verdict.APPROVE else self.yeses.discard)(sender)
            self.over |= verdict in (Verdict.REJECT, Verdict.CHANGES)

    def start(self):
        claim = self.site.claim(self.id)
        allowed = self.yeses == {GABRIEL, ANA} and not self.over and not self.effects
        assert isinstance(claim, execute.WorkerClaim) == allowed
        if allowed:
            self.claim, self.effects = claim, 1

    def finish(self):
        if self.claim:
            state = self.dice.choice([State.DONE, State.FAILED, State.UNKNOWN, State.DUPLICATE, State.APPROVED])
            if execute.record(self.site.app, self.id, self.claim.ticket, Outcome(state)).state is State.APPROVED:
                self.effects = 0  # Proven not to have happened.
            self.claim.worker.release()
            self.claim = None

    def lose_worker(self):
        if self.claim:
            self.claim.worker.release()
        execute.notice_lost_worker(self.site.app, self.id)

    def interfere(self):
        was_unclaimed = self.site.state(self.id) in states.UNCLAIMED
        with suppress(WrongState):
            match self.dice.randrange(5):
                case 0:
                    manage.cancel(self.site.app, self.id, "me")
                case 1:
                    self.site.propose(summary="Revised", revises=self.id)
                case 2:
                    self.site.scope(expires_in="1ms")
                    review(self.site.app, self.id)
                    self.site.scope(expires_in="1h")
                case 3:
                    (self.site.runs / self.id / "plan.json").write_text("{}")
                    review(self.site.app, self.id)
                case 4:
                    was_unclaimed = False
                    manage.resolve(self.site.app, self.id, self.dice.choice([State.DONE, State.FAILED]), "me")
        self.over |= was_unclaimed


@pytest.mark.parametrize("walks", [20, pytest.param(50, marks=pytest.mark.slow)])
def test_no_walk_starts_a_run_twice_or_without_a_standing_quorum(site, walks):
    site.configure(max_requests_per_hour=1000)
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    dice, reached = random.Random(7), set()
    for number in range(walks):
        walk = Walk(site, dice, number)
        moves = [walk.reply] * 8 + [walk.start] * 4 + [walk.finish] * 3 + [walk.lose_worker, walk.interfere]
        for _ in range(24):
            dice.choice(moves)()
            reached.add(site.state(walk.id))  # Reading replays the whole log against the table.
        walk.lose_worker()
    assert reached >= (set(State) - {State.FROZEN} if walks == 50 else {State.DONE})
