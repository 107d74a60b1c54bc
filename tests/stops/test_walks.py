"""Walks through real servers: people write by every route, with late yeses, revisions, lost fetches and config edits.

A walk keeps its own account from the people's side alone: what each wrote, in which order, and in answer to what.
No run may start on a withdrawn yes or over a doubt, and every objection is counted or answered.
"""

import os
import random
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import partial

import pytest

from gateway.channels.digests import occasions
from gateway.core.errors import Unavailable
from gateway.core.proof import proofs_in
from tests.assistant.conftest import model  # noqa: F401
from tests.assistant.model import reply as model_reply
from tests.assistant.phone import ASK
from tests.bench import GATEWAY, compose, needs_dovecot
from tests.bench.messages import compose_reply
from tests.chat.bridge import Bridge
from tests.site import ANA, CARLA, GABRIEL, MALLORY, SOFI, text_of
from tests.stops.moves import file_newest, lists

pytestmark = pytest.mark.promise(10)

PEOPLE = [GABRIEL, ANA, CARLA]
WORDS = {
    "yes": ["approve", "ok", "dale"],
    "thanks": ["Thanks!", "gracias"],
    "no": ["stop", "No."],
    "wait": ["Wait, what about {mark}?", "Esperá, ¿y {mark}?"],
    "doubt": ["Hmm {mark}", "{mark} looks odd to me"],
}
ABOUT_A_RUN = {"thread": 10, "card": 4, "filed": 3, "replaced": 2, "mangled": 1, "forged": 1}  # With their weights.
LOOSE = ["fresh", "cc", "receipt", "digest", "chat", "assistant"]
ROUNDS, RUNS, MOST_ANSWERS = 4, 4, 5  # The last is per person, for each run and for loose messages.
SEEDS = range(int(os.environ.get("GATEWAY_WALKS", "2")))


@dataclass
class Line:
    summary: str
    since: int  # How many messages had been written when it was proposed.
    versions: list[str]

    @property
    def id(self):
        return self.versions[-1]


@dataclass
class Message:
    person: str
    kind: str
    route: str
    mark: str
    run: str | None
    polls: int  # How often the gateway had looked when it was written.
    shown: dict[str, str] = field(default_factory=dict, repr=False)  # By run, what the mail that it answers said.
    lifts: list["Message"] = field(default_factory=list, repr=False)
    post: object = field(default=None, repr=False)  # Sends it. None once that is done.
    id: str | None = field(default=None, repr=False)
    had: int = field(default=0, repr=False)  # How much its writer had received when it was sent.

    def is_shown_in(self, text):
        if self.mark in text:
            return True
        has_no_words = self.kind == "no" or self.route in (*LOOSE, "forged")
        return has_no_words and bool(re.search(rf"{name_of(self.person)} (wrote|objected|asked\s+to\s+wait)", text))


def name_of(person):
    return person.partition("@")[0]


def withhold_newest(site, front):
    with site.bench.imap(GATEWAY) as client:
        client.select_folder("INBOX")
        front.withheld = max(client.search("ALL"), default=None)


class Walk:
    def __init__(self, site, phones, seed=0, quorum=1):
        self.site, self.phones, self.dice, self.quorum = site, phones, random.Random(seed), quorum
        self.lines, self.messages, self.unanswered, self.started = [], [], [], set()
        self.polls, self.listed = 0, PEOPLE
        site.scope(approvers=PEOPLE, quorum=quorum)
        self.finished = site.propose(summary="An old request", payload={"old": True})
        for person in PEOPLE[:quorum]:
            site.reply(self.finished, "approve", person)
        site.poll()
        assert site.effects() == [self.finished]

    def propose(self):
        summary = f"Deploy site {len(self.lines):03}"
        self.lines.append(line := Line(summary, len(self.messages), []))
        self.revise(line)
        return line

    def revise(self, line):
        fields = {"payload": {"site": line.summary, "version": len(line.versions)}}
        fields |= {"revises": line.id} if line.versions else {}
        line.versions.append(self.site.propose(summary=line.summary, **fields))

    def open_lines(self):
        return [line for line in self.lines if self.site.run(line.id).is_open]

    def list_only(self, people):
        self.listed = people
        self.site.scope(approvers=people)

    def write(self, person, kind, route, line=None, *, to_latest=False, is_late=False):
        """A late message stays in its writer's outbox. `to_latest` answers their latest mail, not the request."""
        mark = f"item{len(self.messages):03}"
        if person not in self.phones:
            route = {"card": "thread", "chat": "fresh"}.get(route, route)
        if route == "replaced" and len(line.versions) == 1:
            route = "thread"
        run = line and line.versions[-2 if route == "replaced" else -1]
        message = Message(person, kind, route, mark, run, self.polls)
        words = self.dice.choice(WORDS[kind]).format(mark=mark)
        at = time.time() - 2 * is_late  # Times are known to the second, and a walk is quicker than people are.
        if route in ("card", "chat"):
            phone = self.phones[person]
            card = next(one for one in reversed(phone.cards) if line.summary in one.text) if route == "card" else None
            message.post = partial(phone.say, words, card, at=at)
        elif mail := self._draft(message, words, to_latest):
            mail.replace_header("Date", formatdate(at))
            message.id, message.post = mail["Message-ID"], partial(self._post, message, mail)
        else:
            return
        self.messages.append(message)
        if not is_late:
            self.send(message)

    def go_on(self, person, *, in_chat=False):
        """In answer to the latest list of what they have held."""
        if in_chat:
            post = partial(self.phones[person].say, "go on")
        elif held := lists(self.site, person):
            post = partial(self.site.bench.reply, held[-1], "go on", person)
        else:
            return
        theirs = (one for one in self.messages if one.person == person and one.polls < self.polls)
        lifts = [one for one in theirs if one.route in LOOSE and one.kind != "yes"]
        self.messages.append(message := Message(person, "go on", "list", "", None, self.polls, lifts=lifts, post=post))
        self.send(message)

    def send(self, message):
        message.had = len(self._received(message.person)) if message.kind in ("no", "wait", "doubt") else 0
        message.post()
        message.post = None
        self.unanswered.append(message)

    def empty_outboxes(self):
        for message in [one for one in self.messages if one.post]:
            self.send(message)

    def poll(self):
        with suppress(Unavailable):
            self.site.poll()
        self.polls += 1
        effects = self.site.effects()
        assert len(effects) == len(set(effects))
        for line in self.lines:
            for run in set(line.versions) & set(effects) - self.started:
                assert run == line.id, "a version that was replaced has run"
                self._check_start(line)
                self.started.add(run)

    def check_answers(self):
        received = {person: self._received(person) for person in PEOPLE}
        for message in self.unanswered:
            if message.route == "forged" or self._has_had_enough(message):
                continue
            since = received[message.person][message.had :]
            if message.kind in ("no", "wait", "doubt"):
                assert since, f"{message} was met with silence"
                if message.route in ("fresh", "cc") and message.kind != "no":
                    assert any(message.mark in text for text in received[message.person]), f"nothing quotes {message}"
            elif message.kind == "yes" and message.route == "thread":
                assert message.id in {one.message_id for one in self.site.run(message.run).replies}, (
                    f"{message} is lost"
                )
        self.unanswered.clear()

    def _has_had_enough(self, message):
        def subject(one):
            return one.run if one.route in ABOUT_A_RUN else None

        alike = [one for one in self.messages if one.person == message.person and subject(one) == subject(message)]
        return alike.index(message) >= MOST_ANSWERS

    def _received(self, person):
        chat = [sent.text for sent in self.phones[person].received] if person in self.phones else []
        return [*map(text_of, self.site.bench.messages(person)), *chat]

    def _draft(self, message, words, to_latest):
        site, person = self.site, message.person
        match message.route:
            case "fresh" | "assistant":
                return compose(person, GATEWAY if message.route == "fresh" else ASK, "", words)
            case "cc":
                mail = compose(person, SOFI, words if message.kind == "thanks" else "About today", words)
                mail["Cc"] = GATEWAY
                return mail
            case "receipt":
                return compose_reply(site.mails(self.finished, person)[-1], words, person)
            case "digest":
                return self._answer_a_digest(message, words)
        answered = site.mails(message.run, person)[-1] if to_latest else site.request(message.run)
        message.shown = {message.run: text_of(answered)}
        mail = compose_reply(answered, words, person)
        if message.route == "mangled":
            mail.replace_header("Subject", f"{mail['Subject'][:-5]}zzzz]")
        return mail

    def _answer_a_digest(self, message, words):
        """A yes names its run's number. Anything else goes beyond the numbers."""
        had = len(self.site.bench.messages(message.person))
        occasions.send_all(self.site.app, message.mark)
        for digest in self.site.bench.messages(message.person)[had:]:
            text = text_of(digest)
            numbers = {proof.run_id: number for number, proof in enumerate(proofs_in(digest.as_bytes()), 1)}
            if numbers and (message.kind != "yes" or message.run in numbers):
                message.shown = {run: re.search(rf"^{n}\. .*?\n\n", text, re.M | re.S)[0] for run, n in numbers.items()}
                words = f"approve {numbers[message.run]}" if message.kind == "yes" else words
                return compose_reply(digest, words, message.person)
        return None

    def _post(self, message, mail):
        self.site.bench.send(mail, MALLORY if message.route == "forged" else message.person)
        if message.route == "filed":
            file_newest(self.site, self.dice.choice(["Trash", "Reviews"]))

    def _check_start(self, line):
        """In the order of writing, so a yes that arrived late stands before all that was written after it."""
        run, written = line.id, [one for one in self.messages[line.since :] if not one.post]
        lifted = [stop for one in written for stop in one.lifts]
        yeses, doubts = {}, []
        for message in (one for one in written if one.kind not in ("thanks", "go on") and one not in lifted):
            is_about_it = message.run in line.versions
            if message.kind == "yes":
                if is_about_it and message.route in ("thread", "card", "digest"):
                    yeses |= {message.person: message} if message.run == run else {}
                    doubts = [doubt for doubt in doubts if doubt.person != message.person]
            elif message.route in LOOSE:
                yeses.pop(message.person, None)
                doubts += [message] if message.kind != "doubt" else []
            elif is_about_it:
                ends_it = message.kind == "no" and message.run == run and message.route not in ("mangled", "forged")
                assert not ends_it, f"{run} ran over {message}"
                yeses.pop(message.person, None)
                doubts.append(message)

        def has_seen(yes, doubt):
            theirs = (one for one in written[: written.index(yes) + 1] if one.person == yes.person)
            answered = [one.shown.get(run, "") for one in theirs if one.polls > doubt.polls and one.route != "forged"]
            return any(map(doubt.is_shown_in, [text_of(self.site.request(run)), *answered]))

        aware = [yes for yes in yeses.values() if yes.person in self.listed and all(has_seen(yes, d) for d in doubts)]
        story = "\n".join(str(one) for one in written if one.route not in ABOUT_A_RUN or one.run in line.versions)
        assert len(aware) >= self.quorum, f"{line} ran over {doubts}, on {list(yeses)}, after\n{story}"


@pytest.fixture
def phones(site, model, monkeypatch):  # noqa: F811
    """Gabriel's chat reaches the assistant, Ana's does not, and Carla has none. The model only ever says "Done."."""
    model.will(model_reply("Done."))
    with Bridge() as bridge:
        gabriel = bridge.connect(site, monkeypatch)
        site.configure(
            people={"ana": {"emails": [ANA], "bridge": bridge.addresses[1]}, "carla": {"emails": [CARLA]}},
            assistant={"ask_address": ASK, "users": [GABRIEL, CARLA]},
        )
        with bridge.webhook(site):
            yield {GABRIEL: gabriel, ANA: bridge.phone(bridge.addresses[1])}


@pytest.mark.parametrize("route", ["thread", "card", *LOOSE])
def test_no_route_loses_a_stop_or_holds_a_run_for_good(site, phones, route):
    walk, writer = Walk(site, phones), ANA if route == "chat" else GABRIEL
    for kind, approver in [("doubt", writer), ("wait", CARLA)]:
        line = walk.propose()
        about = line if route in ABOUT_A_RUN else None
        if approver != writer:
            walk.revise(line)
            walk.write(writer, "yes", "thread", line, is_late=True)
        walk.write(approver, "yes", "digest" if route == "digest" else "thread", line)
        walk.write(writer, kind, route, about)
        walk.poll()
        assert line.id not in walk.started
        walk.check_answers()
        walk.empty_outboxes()
        if about:
            walk.write(CARLA, "yes", "thread", line, to_latest=True)
            walk.poll()  # Unless the mail that she answered showed the doubt, this sends her one that does.
            walk.write(CARLA, "yes", "thread", line, to_latest=True)
        else:
            walk.go_on(writer, in_chat=route == "chat")
        walk.write(writer, "thanks", route, about)
        walk.poll()
        assert line.id in walk.started


@pytest.mark.parametrize("route", ["receipt", "assistant"])
def test_second_loose_stop_is_not_left_out_of_the_list_that_lets_it_go_on(site, phones, route):
    walk = Walk(site, phones)
    line = walk.propose()
    walk.write(GABRIEL, "yes", "thread", line)
    for _ in range(2):
        walk.write(GABRIEL, "wait", route)
        walk.poll()
        walk.check_answers()
    walk.go_on(GABRIEL)
    walk.poll()
    assert walk.started == {line.id}


@pytest.mark.parametrize("second", ["late yes", "go on, and late yes"])
def test_yes_that_arrives_late_does_not_revive_a_loose_message_that_was_settled(site, phones, second):
    walk = Walk(site, phones)
    line = walk.propose()
    walk.write(GABRIEL, "yes", "thread", line, is_late=True)
    walk.write(GABRIEL, "doubt", "fresh")
    walk.poll()
    if second == "late yes":
        walk.write(GABRIEL, "yes", "thread", line)
    else:
        walk.go_on(GABRIEL)
        walk.write(ANA, "yes", "thread", line)
    walk.empty_outboxes()
    walk.poll()
    assert walk.started == {line.id}


@needs_dovecot
@pytest.mark.parametrize("route", ["thread", "fresh", "cc", "receipt", "digest", "assistant"])
@pytest.mark.slow
def test_stop_that_is_fetched_late_is_not_taken_for_older_than_the_yes_before_it(site, front, phones, route):
    walk = Walk(site, phones)
    line = walk.propose()
    time.sleep(1.02 - time.time() % 1)  # So that both arrive within one second.
    walk.write(GABRIEL, "yes", "thread", line)
    walk.write(GABRIEL, "wait", route, line if route in ABOUT_A_RUN else None)
    withhold_newest(site, front)
    walk.poll()
    front.withheld = None
    site.restart()
    walk.poll()
    assert not walk.started


@needs_dovecot
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_no_run_starts_over_a_stop_and_nobody_is_met_with_silence(site, front, phones, seed):
    walk = Walk(site, phones, seed, quorum=1 + seed % 2)
    dice = walk.dice
    routes = dice.sample(LOOSE, len(LOOSE))

    def write_loosely(person, kind):
        routes.append(route := routes.pop(0))  # In turn, so that every walk takes them all.
        walk.write(dice.choice([GABRIEL, CARLA]) if route == "assistant" and person == ANA else person, kind, route)

    def write_anything(line):
        person, kind = dice.choice(PEOPLE), dice.choices(list(WORDS), [14, 3, 1, 2, 3])[0]
        route = dice.choices(list(ABOUT_A_RUN), ABOUT_A_RUN.values())[0]
        if kind != "yes" and dice.random() < 0.3:
            write_loosely(person, kind)
        elif kind == "yes" and dice.random() < 0.15:
            walk.write(person, kind, "digest", line)
        else:
            is_late = kind == "yes" and dice.random() < 0.25
            walk.write(person, kind, route, line, to_latest=dice.random() < 0.6, is_late=is_late)

    for _ in range(ROUNDS):
        lines = walk.open_lines()
        lines += [walk.propose() for _ in range(RUNS - len(lines))]
        for _ in range(2 * RUNS):
            write_anything(dice.choice(lines))
        if dice.random() < 0.6:
            walk.revise(dice.choice(lines))
        walk.list_only(dice.sample(PEOPLE, 2) if dice.random() < 0.3 else PEOPLE)
        front.lose = dice.choice([0, 0, 1, 3, 12])
        walk.poll()
        for person in dice.sample(PEOPLE, 2):
            walk.go_on(person)
        # A last word right behind the yeses, where it is hardest to hear.
        for line in walk.open_lines()[:2]:
            for person in dice.sample(PEOPLE, walk.quorum):
                walk.write(person, "yes", "thread", line, to_latest=True, is_late=dice.random() < 0.3)
            if dice.random() < 0.7:
                write_loosely(person, dice.choice(["doubt", "doubt", "wait"]))
            else:
                walk.write(dice.choice(PEOPLE), "doubt", dice.choice(["thread", "filed", "card"]), line)
        if dice.random() < 0.5:
            withhold_newest(site, front)
        walk.poll()
        front.withheld, front.lose = None, 0
        walk.empty_outboxes()
        site.restart()  # A new process searches every folder, and has no back-off to wait out.
        walk.poll()
        walk.check_answers()
        walk.list_only(PEOPLE)
    # Nothing is held for good: once all have said yes again, whatever is open runs.
    lines = [*walk.open_lines(), walk.propose()]
    time.sleep(1)  # A yes by mail follows a stop in a chat only if it came in a later second.
    for line in lines:
        for person in PEOPLE:
            walk.write(person, "yes", "thread", line)
    walk.poll()
    assert walk.started >= {line.id for line in lines}
