"""Every order of messages from two people, over two runs and a revision, judged by `oracle`.

There are too many for servers, so `Line` hands the pure core what the router and `flow.holds` would hand it, and the
walks cover those two. Orders that leave the core and the oracle in the same position are counted, and followed once.
The revision and the assistant's outcomes may fall between any two messages, and do not count as messages.
"""

import copy
import json
import random
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

import pytest

from gateway.core import decide, eventlog, events, line, stops, tokens
from gateway.core.approval import Approval, authorize
from gateway.core.checks import Case
from gateway.core.jsontext import dump, sha256
from gateway.core.plan import FORMAT, Action, Approver, Policy, hashed_bytes, plan_hash, terms_of
from gateway.core.reply import Citation, Place, Reply, Said
from gateway.core.run import MAIL, Run
from gateway.core.states import UNCLAIMED, State
from gateway.core.times import stamp
from gateway.core.verdict import Authentication, Objection, Reading, Stop, Verdict
from gateway.store.folder import PLAN, Change
from tests.stops.oracle import Account, Step

pytestmark = pytest.mark.promise(10)

PEOPLE = {name: Approver(id=name, emails=(f"{name}@example.com",)) for name in ("gabriel", "ana")}
REVISED, OTHER = LINES = ("A", "B")
BEGINNING, TICK, TOKEN = datetime(2027, 1, 4, tzinfo=UTC), timedelta(seconds=10), tokens.new_token()

YES, BARE = Reading(Verdict.APPROVE, "phrase"), Stop.SAID | Stop.OPENS | Stop.ALONE
READINGS = {
    "yes": YES,  # It answers the request.
    "informed yes": YES,  # It answers a mail that showed every doubt so far.
    "late yes": YES,  # It was written as soon as the request came.
    "thanks": Reading(Verdict.UNCLEAR, "only_courtesy"),
    "question": Reading(Verdict.UNCLEAR, "question"),
    "wait": Reading(Verdict.UNCLEAR, "wait", stop=BARE),
    "no": Reading(Verdict.REJECT, "phrase", stop=BARE),
    "stop everything": Reading(Verdict.REJECT, "phrase", stop=BARE | Stop.EVERYTHING),
    "words to pass on": Reading(Verdict.UNCLEAR, "wait", stop=Stop.SAID),
    "wait, among other words": Reading(Verdict.UNCLEAR, "wait", stop=Stop.SAID | Stop.OPENS),
    "wait, naming a run": Reading(Verdict.UNCLEAR, "wait", stop=Stop.SAID),
}
PLACES = {"loose": Place.LOOSE, "assistant": Place.ASSISTANT, "own mailbox": Place.OWN_MAILBOX}
IN_A_THREAD = ["yes", "informed yes", "late yes", "thanks", "question", "wait", "no", "stop everything"]
ELSEWHERE = {
    "loose": ["yes", "thanks", "question", "wait", "no", "go on"],
    "assistant": ["yes", "thanks", "question", "words to pass on", "wait"],
    "own mailbox": ["yes", "thanks", "question", "wait, among other words", "wait, naming a run", "wait"],
    "unheard": ["question", "wait"],
}
MESSAGES = [
    *(Step(person, "thread", says, name) for person in PEOPLE for name in LINES for says in IN_A_THREAD),
    *(Step(person, place, says) for person in PEOPLE for place in ELSEWHERE for says in ELSEWHERE[place]),
]
TO_THE_REPLACED = [step._replace(to_replaced=True) for step in MESSAGES if step.line == REVISED]
REVISION = Step(None, "agent", "revises", REVISED)
OUTCOMES = {person: [Step(person, "outcome", says) for says in ("is other business", "fails")] for person in PEOPLE}


class Kept(NamedTuple):
    said: Said
    read_at: datetime
    is_let_go: bool = False


@cache
def frozen_plan(quorum, run_id, revises):
    action = Action(kind="script", command=("./deploy.sh",))
    policy = Policy(approvers=tuple(PEOPLE.values()), quorum=quorum, expires_in=86400, timeout=60, action=action)
    document = {
        "format": FORMAT,
        "run_id": run_id,
        "decision_scope": "deploy",
        "summary": "Deploy the site",
        "proposer": "agent",
        "executor": "script",
        "created_at": stamp(BEGINNING),
        "expires_at": stamp(BEGINNING + timedelta(days=1)),
        "policy": policy.model_dump(mode="json"),
        "revises": revises,
        "payload": {},
        "files": [],
        "reply_token": TOKEN,
    }
    return document | {"plan_hash": plan_hash(document)}


@cache
def hashed_plan(content):
    return hashed_bytes(json.loads(content))


class Line:
    """One line of runs in memory, with the loose messages as far as they concern it."""

    def __init__(self, quorum):
        self.quorum, self.now = quorum, BEGINNING
        self.versions, self.contents, self.kept, self.in_hand = [], {}, [], []
        self._freeze()

    @property
    def run(self):
        return self.versions[-1]

    def spreads(self, step):
        return stops.is_loose_too(self.versions[0 if step.to_replaced else -1], READINGS[step.says], self.versions)

    def after(self, step, *, is_mine, spreads):
        later = copy.copy(self)
        later.versions, later.now = list(self.versions), self.now + TICK
        later._take(step, is_mine, spreads)
        return later

    def could_start(self):
        """What a claim asks."""
        run = self.run
        if not isinstance(authorize(self._case(run)), Approval):
            return False
        missed = [one for one in self._loose() if not one.is_let_go and one.said.sha256 not in run.heard]
        is_held = any(stops.runs_to_hold(one.said, [run], one.read_at) for one in (*missed, *self.in_hand))
        return not is_held and not any(line.inherited(run, self.versions))

    def position(self):
        """All that the core's next decisions can depend on, with order in place of times and hashes."""
        run, asking = self.run, frozenset(one.said.writer.id for one in self.in_hand)
        heard, loose = run.heard, {one.said.sha256 for one in self.kept}
        if run.state not in UNCLAIMED:
            passed_on = frozenset((one.person, run.message_of(one) in loose) for one in line.objections(run))
            return len(self.versions), asking, passed_on

        def of_loose(one):
            said, yes = one.said, run.last_yes(one.said.writer.id)
            order = said.written_at > self.asked_at, yes and said.written_at > yes.when.written_at
            has_ended = one.is_let_go, stops.is_taken_back(said, run, one.read_at)
            return said.writer.id, stops.reach(said.place, said.objection), has_ended, order

        saw = [max([self.shown, *(one.saw for one in run.replies if one.person == person)]) for person in PEOPLE]
        stopped = [*(one for one in run.replies if one.takes_back), *run.of_type(events.Held)]
        return (
            len(self.versions),
            asking,
            run.state,
            frozenset(person for person in PEOPLE if run.last_yes(person)),
            frozenset((one.person, run.message_of(one) in loose, *(one.seq <= n for n in saw)) for one in run.doubts),
            frozenset(one.person for one in stopped if one.seq > self.shown),
            frozenset(of_loose(one) for one in self._loose() if one.said.sha256 not in heard),
            frozenset(map(of_loose, self.in_hand)),
        )

    def _take(self, step, is_mine, spreads):
        if step.place == "agent":
            if is_mine:
                self._freeze()
        elif step.place == "outcome":
            theirs = [one for one in self.in_hand if one.said.writer.id == step.person]
            self.in_hand = [one for one in self.in_hand if one not in theirs]
            for one in theirs if step.says == "fails" else ():
                self._hold(one)
        elif step.says == "go on":
            self._let_go(step.person)
        elif step.place == "unheard":
            if stops.runs_to_hold(self._said(step, Place.UNHEARD).said, [self.run], self.now):
                self._submit(step)
        elif step.place == "thread":
            if spreads:
                self._hold(self._said(step, Place.LOOSE), but=is_mine and not step.to_replaced)
            if is_mine:
                self._submit(step)
        elif (one := self._said(step, PLACES[step.place])).said.place is Place.ASSISTANT:
            if one.said.objection is Objection.PLAIN:
                self._hold(one)
            elif one.said.objection is Objection.POSSIBLE:
                self.in_hand = [*self.in_hand, one]
        else:
            self._hold(one)

    def _freeze(self):
        parent = self.run.id if self.versions else None
        if parent:
            ending = [events.ENDINGS[State.SUPERSEDED](by="agent")] * self.run.is_open
            self._record(-1, lambda _: [*ending, events.Succeeded(run_id="second", how="revised", by="agent")])
        plan = frozen_plan(self.quorum, "second" if parent else "first", parent)
        frozen = events.Frozen(terms=terms_of(plan), token_sha256=tokens.fingerprint(TOKEN), after_loose=len(self.kept))
        self.versions.append(Run.replay([eventlog.follow(None, self.now, frozen)]))
        self._record(-1, lambda _: [events.Mailed()], {PLAN: dump(plan)})
        self._inherit()
        self.asked_at, self.shown = self.now, self.run.events[-1].seq if self.run.doubts else 0

    def _said(self, step, place):
        objection = stops.objection_at(place, READINGS[step.says], names_a_run="naming" in step.says)
        when = {"channel": MAIL, "arrived_at": self.now, "written_at": self.now}
        said = Said(writer=PEOPLE[step.person], place=place, objection=objection, sha256=sha256(self._raw), **when)
        return Kept(said, self.now)

    def _hold(self, one, *, but=False):
        if stops.reach(one.said.place, one.said.objection) is not stops.Reach.NOTHING:
            self.kept = [*self.kept, one]
            if not but and stops.runs_to_hold(one.said, [self.run], one.read_at):
                self._note(one.said)

    def _note(self, said):
        when = {"channel": said.channel, "arrived_at": stamp(said.arrived_at), "written_at": stamp(said.written_at)}
        held = events.Held(person=stops.writer_in(self.run, said.writer), message=said.sha256, **when)
        self._record(-1, lambda run: decide.hold(run, held))

    def _submit(self, step):
        index, writer = 0 if step.to_replaced else -1, PEOPLE[step.person]
        run = self.versions[index]
        saw = run.events[-1].seq if step.says == "informed yes" else 0 if step.to_replaced else self.shown
        reply = Reply(
            channel=MAIL,
            message_id=stamp(self.now),
            sender=writer.emails[0],
            arrived_at=self.now,
            written_at=self.asked_at + TICK / 2 if step.says == "late yes" else self.now,
            citation=Citation(token=TOKEN, plan_hash=run.terms.plan_hash, saw=saw),
            reading=READINGS[step.says],
            authentication=Authentication(True, "dmarc"),
            writer=writer,
        )
        is_overtaken = False
        for one in self._loose() if reply.reading is YES and not step.to_replaced else ():
            if stops.overtakes(one.said, run, reply, read_together=False):
                if one.is_let_go or stops.is_taken_back(one.said, run, one.read_at):
                    is_overtaken |= one.said.sha256 not in run.heard
                else:
                    self._note(one.said)
        file = f"mail/{len(run.files):03}-reply.eml"

        def decided(run):
            return decide.decide(replace(self._case(run), is_overtaken=is_overtaken), reply, file)

        self._record(index, decided, {file: self._raw})
        if self.versions[index].replies[-1].holds:
            self._inherit()

    def _let_go(self, person):
        theirs = [one.said.sha256 for one in self.kept if one.said.writer.id == person]
        word = events.LetGo(person=person, messages=theirs, by_message=sha256(self._raw))
        self._record(-1, lambda run: decide.let_go(self._case(run), word))
        self.kept = [one._replace(is_let_go=True) if one.said.sha256 in theirs else one for one in self.kept]

    def _inherit(self):
        for held in list(line.inherited(self.run, self.versions)):
            self._record(-1, lambda run, held=held: decide.hold(run, held))

    def _record(self, index, decided, files=None):
        run = self.versions[index]  # Other orders go on from this one, so the change is made to a copy.
        parts = {name: part.copy() for name, part in vars(run).items() if isinstance(part, list | dict | set)}
        change = Change(replace(run, **parts))
        change.now, self.versions[index] = self.now, change.run
        for path, content in (files or {}).items():
            change.store(path, content)
            self.contents = self.contents | {run.id: self.contents.get(run.id, {}) | {path: content}}
        for event in decided(change.run):
            change.record(event)

    def _case(self, run):
        case = Case(run, self.now, run.terms.policy, self.contents[run.id], look_began=self.now)
        vars(case)["hashed"] = hashed_plan(self.contents[run.id][PLAN])  # Else a third of the time goes on this.
        return case

    def _loose(self):
        return self.kept[self.run.frozen.after_loose :]

    @property
    def _raw(self):
        return stamp(self.now).encode()


class Core:
    """The first line to reach a position stands for all that reach it. `known` has one for each position."""

    def __init__(self, line, known):
        self.line, self.could_start, self._known, self._next = line, line.could_start(), known, {}

    def after(self, step, is_mine, spreads):
        if (move := (step, spreads)) not in self._next:
            later = self.line.after(step, is_mine=is_mine, spreads=spreads)
            if (position := later.position()) not in self._known:
                self._known[position] = Core(later, self._known)
            self._next[move] = self._known[position]
        return self._next[move]


class Pair:
    """A line as the core and the oracle each have it. `known` has one for each pair."""

    def __init__(self, core, account, known):
        self.core, self.account, self._known, self._next, self._spreads = core, account, known, {}, {}
        self.is_revised, self.asking = len(core.line.versions) > 1, {one.said.writer.id for one in core.line.in_hand}
        if core.could_start:
            self.fault = None if account.may_start else "could start over a stop"
        else:
            self.fault = "has lost a yes" if account.must_start else None

    def spreads(self, step):
        if step not in self._spreads:
            self._spreads[step] = self.core.line.spreads(step), self.account.spreads(step)
        return self._spreads[step]

    def after(self, step, is_mine, spreads):
        if step.line and not is_mine and spreads == (False, False):
            return self
        if not (later := self._next.get((step, spreads))):
            core = self.core.after(step, is_mine, spreads[0])
            account = self.account.after(step, is_mine=is_mine, spreads=spreads[1])
            later = self._known.get((core, account)) or Pair(core, account, self._known)
            self._known[core, account] = self._next[step, spreads] = later
        return later


def beginning(quorums):
    return tuple(Pair(Core(Line(quorum), {}), Account(frozenset(PEOPLE), quorum), {}) for quorum in quorums)


def follow(world, step):
    spreads = world[LINES.index(step.line)].spreads(step) if step.place == "thread" else (False, False)
    return world[0].after(step, step.line == REVISED, spreads), world[1].after(step, step.line == OTHER, spreads)


def messages_in(world):
    return MESSAGES + TO_THE_REPLACED * world[0].is_revised


def happenings_in(world):
    return [REVISION] * (not world[0].is_revised) + [
        step for person in sorted(world[0].asking) for step in OUTCOMES[person]
    ]


def explore(depth, quorums, left_out=()):
    """The number of orders of up to `depth` messages, and the faults among them, each with its shortest order."""
    start = beginning(quorums)
    orders, faults, total = {start: ()}, {}, 0

    def advance(worlds, steps_in):
        reached = Counter()
        for world, count in worlds.items():
            for step in (step for step in steps_in(world) if step.says not in left_out):
                later = follow(world, step)
                if not (later[0].fault or later[1].fault):
                    reached[later] += count
                    if later not in orders:
                        orders[later] = (*orders[world], step)
                    continue
                for name, one in zip(LINES, later, strict=True):
                    if one.fault and one not in faults:
                        faults[one] = f"{name} {one.fault} after: {'; '.join(map(str, (*orders[world], step)))}"
        return reached

    level = Counter([start])
    for written in range(depth + 1):
        latest = level = advance(level, messages_in) if written else level
        while latest := advance(latest, happenings_in):
            level.update(latest)
        total += level.total()
    return total, list(faults.values())


def check_every_order(depth, quorums):
    total, faults = explore(depth, quorums)
    print(f"{total:,} orders")
    starts = [fault for fault in faults if "over a stop" in fault]
    assert not starts, "\n".join([f"{len(starts)} positions could start over a stop. The first:", *starts[:12]])
    assert not faults, "\n".join([f"{len(faults)} positions have lost a yes. The first:", *faults[:12]])
    assert total > len(MESSAGES) ** depth


def test_no_order_of_two_messages_starts_a_run_over_a_stop_or_costs_a_yes():
    check_every_order(2, (1, 2))


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("quorums", [(1, 2), (2, 1)], ids=str)
def test_no_order_of_five_messages_starts_a_run_over_a_stop_or_costs_a_yes(quorums):
    check_every_order(5, quorums)


@pytest.mark.parametrize("samples", [150, pytest.param(4000, marks=pytest.mark.slow)])
def test_no_order_is_skipped_for_another_that_only_looks_the_same(samples):
    """`Line.position` must leave out nothing that the core goes by. So orders are also played with nothing merged."""
    dice, starts = random.Random(0), [beginning((1, 2)), beginning((2, 1))]
    for _ in range(samples):
        world, order = dice.choice(starts), []
        alone = [one.core.line for one in world]
        for _ in range(7):
            step = dice.choice((dice.random() < 0.2 and happenings_in(world)) or messages_in(world))
            spreads = step.place == "thread" and alone[LINES.index(step.line)].spreads(step)
            alone = [one.after(step, is_mine=step.line == LINES[n], spreads=spreads) for n, one in enumerate(alone)]
            world, order = follow(world, step), [*order, str(step)]
            for one, merged in zip(alone, world, strict=True):
                assert (one.position(), one.could_start()) == (merged.core.line.position(), merged.core.could_start), (
                    order
                )
