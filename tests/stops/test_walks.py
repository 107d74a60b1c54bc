"""Seeded walks: several people write anything, in any order, with lost fetches and config edits in between.

The walk keeps its own account from the people's side alone: what each wrote, and what lay in their inbox at the time.
No run may start on a withdrawn yes or over a doubt, and every message is counted or answered.
"""

import itertools
import os
import random
from dataclasses import dataclass, field

import pytest

from gateway.core.errors import Unavailable
from tests.bench import GATEWAY, needs_dovecot
from tests.site import ANA, CARLA, GABRIEL, MALLORY, text_of
from tests.stops.moves import file_newest

PEOPLE = [GABRIEL, ANA, CARLA]
WORDS = {
    "yes": ["approve", "ok", "dale"],
    "thanks": ["Thanks!"],
    "no": ["stop", "No."],
    "doubt": ["Wait, what about {mark}?", "Is {mark} an automated message?", "Hmm {mark}", "Esperá, ¿y {mark}?"],
}
ROUNDS, RUNS, MOST_MESSAGES = 5, 5, 5  # The last is per person and run, since answers are bounded.
SEEDS = range(int(os.environ.get("GATEWAY_WALKS", "2")))


@dataclass
class Message:
    person: str
    kind: str
    mark: str
    route: str
    had_read: str = field(repr=False)


class Thread:
    def __init__(self, site, number, quorum):
        self.site, self.quorum, self.id = site, quorum, site.propose(payload={"n": number})
        self.messages, self.unanswered = [], {}

    def inbox(self, person):
        return [text_of(mail) for mail in self.site.mails(self.id, person)]

    def write(self, dice, mark, kind=None, route=None):
        person = dice.choice(PEOPLE)
        kind = kind or dice.choices(list(WORDS), [10, 3, 1, 5])[0]
        route = route or dice.choices(["reply", "filed", "mangled", "forged"], [10, 3, 2, 1])[0]
        if sum(message.person == person for message in self.messages) == MOST_MESSAGES:
            return
        mangled = {"Subject": f"Re: {self.site.request(self.id)['Subject'][:-5]}zzzz]"} if route == "mangled" else {}
        reply = self.site.draft_reply(self.id, dice.choice(WORDS[kind]).format(mark=mark), person, **mangled)
        self.site.bench.send(reply, MALLORY if route == "forged" else person)
        if route == "filed":
            file_newest(self.site, dice.choice(["Trash", "Reviews"]))
        if route != "forged":
            inbox = self.inbox(person)
            self.messages.append(Message(person, kind, mark, route, "".join(inbox)))
            self.unanswered[person] = self.messages[-1], reply["Message-ID"], len(inbox)

    def check_start(self, listed):
        yeses, doubts = {}, []
        for message in self.messages:
            assert message.kind != "no" or message.route == "mangled", f"it ran over {message}"
            if message.kind != "yes":
                yeses.pop(message.person, None)
                doubts += [message] if message.kind != "thanks" else []
            elif message.route == "reply":
                yeses[message.person] = message
                doubts = [doubt for doubt in doubts if doubt.person != message.person]
        signs = [doubt.mark if doubt.kind == "doubt" else f"{doubt.person} wrote" for doubt in doubts]
        aware = [yes for yes in yeses.values() if yes.person in listed and all(sign in yes.had_read for sign in signs)]
        assert len(aware) >= self.quorum, f"it ran after {self.messages}"

    def check_answers(self):
        run = self.site.run(self.id)
        counted = {reply.message_id for reply in run.replies if not reply.reason and reply.verdict != "unclear"}
        for person, (message, message_id, before) in self.unanswered.items():
            needs_none = message_id in counted or (
                not run.is_open and (message.kind == "thanks" or message.route == "filed")
            )
            assert needs_none or len(self.inbox(person)) > before, f"{message} was met with silence"
        self.unanswered.clear()


@needs_dovecot
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_no_run_starts_over_a_stop_and_nobody_is_met_with_silence(site, front, seed):
    dice, marks, quorum = random.Random(seed), (f"item{number:03}" for number in itertools.count()), 1 + seed % 2
    site.scope(approvers=PEOPLE, quorum=quorum)
    threads, started = [Thread(site, number, quorum) for number in range(RUNS)], set()

    def poll(listed):
        try:
            site.poll()
        except Unavailable:
            # Arrival is known to the second, so a yes fetched late may pass for an answer to this poll's mail.
            for thread in threads:
                for message, _, _ in thread.unanswered.values():
                    message.had_read = "".join(thread.inbox(message.person))
        for thread in threads:
            if thread.id in site.effects() and thread.id not in started:
                thread.check_start(listed)
                started.add(thread.id)

    for _ in range(ROUNDS):
        for _ in range(2 * RUNS):
            dice.choice([thread for thread in threads if site.run(thread.id).is_open] or threads).write(
                dice, next(marks)
            )
        listed = dice.sample(PEOPLE, 2) if dice.random() < 0.3 else PEOPLE
        site.scope(approvers=listed)
        front.lose = dice.choice([0, 0, 1, 3, 12])
        poll(listed)
        # A last word right behind the yeses, where it is hardest to hear.
        thread = dice.choice([thread for thread in threads if site.run(thread.id).is_open] or threads)
        for _ in range(2 * quorum):
            thread.write(dice, next(marks), "yes", "reply")
        thread.write(dice, next(marks), "doubt", dice.choice(["reply", "filed"]))
        with site.bench.imap(GATEWAY) as client:
            client.select_folder("INBOX")
            front.withheld = max(client.search("ALL"), default=None) if dice.random() < 0.5 else None
        poll(listed)
        front.withheld = None
        front.lose = 0
        site.restart()  # A new process searches every folder, and has no back-off to wait out.
        poll(listed)
        for thread in threads:
            thread.check_answers()
        site.scope(approvers=PEOPLE)
        threads += [
            Thread(site, next(marks), quorum) for _ in range(RUNS - sum(site.run(one.id).is_open for one in threads))
        ]
    assert started
    assert len(site.effects()) == len(started)
