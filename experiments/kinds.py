"""The kinds of run in the soak. Each method plays one from its proposal to its end, and notes what may come of it."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from typing import Any

from experiments.cases import Case, Said
from experiments.clients import Clients
from experiments.moves import Moves, Person, is_told
from experiments.phones import NO_THUMB, BridgePhone, Phone
from gateway.channels.digests import occasions
from gateway.core.listings import MOST_ITEMS
from gateway.core.states import State
from gateway.store.loose import LooseMessages
from tests.bench import GATEWAY, compose, parse
from tests.bench.messages import on_the_wire
from tests.site import ANA, CARLA, GABRIEL, SOFI, text_of
from tests.stops.moves import press, write

# Prints the file that the payload names.
PREVIEW = """cat "targets/$(grep -o 'target-[0-9]*' | head -n 1)" """
_ANSWERS = [["approve"]] * 6 + [["approve", "approve"], ["reject"], ["hmm", "approve"], ["hmm", "no"]]
_NOES = {"approve button": "reject button", "approve": "no", "👍": "👎"}
# None is a no or a change, which would end the run of a person who has just one card.
_PLAIN_STOPS, _POSSIBLE_STOP = ("Wait, I am checking {}", "Hold on, {} is on the phone"), "Hmm, about {}"
_OBJECTION = "Wait, the auditors are still checking this."
_AHEAD = timedelta(seconds=20)


class Kinds(Moves):
    _listing = threading.Lock()

    def answered(self, kind: str, scope: str) -> None:
        self._answer(self.propose(kind, scope))

    def composed_mail(self, kind: str) -> None:
        payload = {"to": [SOFI], "subject": "Hi", "text": f"Mail {next(self.numbers)}."}
        self._answer(self.propose(kind, "mail", payload=payload))

    def whole_mail(self, kind: str, clients: Clients) -> None:
        """Some programs try once more after the run has gone ahead. A second run would be one that nobody noted."""
        mail = compose(GATEWAY, SOFI, "Report", f"Report {next(self.numbers)}.")
        run_id, tries = clients.submit(on_the_wire(mail), SOFI)
        self._answer(case := self.follow(Case(kind, run_id, message_id=mail["Message-ID"], tries=tries)))
        if case.may_run and self.dice.random() < 0.3:
            case.tries += clients.submit(on_the_wire(mail), SOFI)[1]

    def scheduled(self, kind: str) -> None:
        self._answer(self.propose(kind, "deploy", not_before=datetime.now(UTC) + _AHEAD))

    def groups(self, kind: str) -> None:
        self.mail(case := self.propose(kind, "team"), "approve", ANA)
        self._answer(case)

    def digest(self, kind: str) -> None:
        with self._listing:  # Or Carla's digest would list runs that another thread has yet to note.
            cases = [self.propose(kind, "listed") for _ in range(3)]
            (sent,) = (one for one in occasions.send_all(self.site.app, str(datetime.now(UTC))) if one["to"] == CARLA)
            first = self.site.run(sent["run_ids"][0])
            *_, file = (notice.file for notice in first.notices.values() if notice.kind == "digest")
            stored = self.site.app.store.folder(first.id).stored(first, file or "")
            reply = self.site.bench.reply(parse(stored), "approve all", CARLA)
            for run_id in sent["run_ids"][:MOST_ITEMS]:
                self.cases[run_id].said.append(Said(reply["Message-ID"], "approve all", True))
                self.cases[run_id].may_run = True
        for case in cases:
            self.see_through(case)

    def one_yes(self, kind: str) -> None:
        case = self.propose(kind, "team")
        self.mail(case, "approve", ANA)
        self.mail(case, "approve", ANA)
        self.see_through(case)

    def in_chat(self, kind: str, person: Person, yes: str) -> None:
        case = self.propose(kind, person.alone)
        case.may_run = self.dice.random() < 0.85
        case.may_stop = not case.may_run
        self.chat(case, yes if case.may_run else _NOES[yes], person.phone)
        self.see_through(case)

    def chat_and_mail(self, kind: str, person: Person) -> None:
        case = self.propose(kind, person.with_ana)
        self.mail(case, "approve", ANA)
        self.chat(case, self.dice.choice(person.phone.yeses), person.phone)
        if self.dice.random() < 0.3:
            self.mail(case, "approve", person.mail)
        case.may_run = True
        self.see_through(case)

    def stop(self, kind: str, person: Person, *, is_scheduled: bool, in_chat: bool) -> None:
        """A yes, and then a stop in the run's thread or on its card."""

        def yes_then_stop(case: Case) -> None:
            if in_chat:  # Or a mailed yes could start the run before there is a card to stop it on.
                self.first_card(case, person.phone)
            yes = self._yes(case, person, in_chat=bool(person.phone) and (not in_chat or self.dice.random() < 0.6))
            stops = ["stop", "wait", *["👎"] * in_chat, *[NO_THUMB] * (in_chat and yes.words == "👍")]
            stop = self.dice.choice(stops)
            self.chat(case, stop, person.phone) if in_chat else self.mail(case, stop, person.mail)
            if isinstance(person.phone, BridgePhone) and yes.card and self.dice.random() < 0.5:
                person.phone.deliver_again(yes)

        self.see_through(self._interrupted(kind, person, yes_then_stop, is_scheduled=is_scheduled))

    def loose_stop(self, kind: str, person: Person, *, goes_on: bool) -> None:
        """A yes, and then a fresh mail or a chat message that quotes no card. The person has no other open run."""
        private, earlier = f"secret{next(self.numbers)}x", len(self.site.bench.accepted)
        self.private[private], kept = person.mail, LooseMessages(self.site.app.store).kept
        last = kept.last()

        def yes_then_stop(case: Case) -> None:
            stop = self.dice.choice([*_PLAIN_STOPS, _POSSIBLE_STOP])
            # A yes on a lost card would leave nothing for a possible objection to hold, or for "go on" to restore.
            self._yes(case, person, in_chat=bool(person.phone) and stop in _PLAIN_STOPS and not goes_on)
            if goes_on:  # Nor is a yes restored that the stop has overtaken.
                self.until(case, lambda run: case.is_heard(run) and is_told(run))
            if person.phone:
                said = person.phone.write(stop.format(private), None)
            else:
                said = Said(write(self.site, stop.format(private), "", person.mail)["Message-ID"], stop, False)
            case.said.append(replace(said, loose="stop"))

        case = self._interrupted(kind, person, yes_then_stop, is_scheduled=self.dice.random() < 0.3)
        self.wait_for(lambda: any(private in one.value.quote for one in kept.entries(last)))  # Or it holds their next.
        if goes_on and not case.is_late:
            answer = self.wait_for(lambda: self._answer_that_quotes(private, person, earlier))
            self.until(case, lambda run: case.is_heard(run) and (run.terms.not_before or run.frozen.at) < _now())
            time.sleep(2)  # A wrong start has its chance.
            case.held_until, case.may_run, case.may_stop = _now(), True, False
            said = self._go_on_in_chat(answer, person.phone) if person.phone else self._go_on_by_mail(answer, person)
            case.said.append(replace(said, card=None, loose="go on"))
        self.see_through(case)

    def revised(self, kind: str, *, is_approved_anew: bool) -> None:
        """Ana approves, and Gabriel asks for changes. Her yes to the first version then comes a second time."""
        self.mail(first := self.propose(kind, "team"), "approve", ANA)
        self.mail(first, "Change the date to Friday", GABRIEL)
        first.may_stop = True
        self.until(first, lambda run: run.state is State.CHANGES_REQUESTED)
        second = self.propose(kind, "team", revises=first.run_id)
        self.mail(first, "approve", ANA)
        for user in (GABRIEL, ANA) if is_approved_anew else (GABRIEL,):
            self.mail(second, "approve", user)
        second.may_run = is_approved_anew
        self.see_through(second)
        self.see_through(first)

    def objection_in_line(self, kind: str) -> None:
        """Ana objects to the first version, just before or after the second. Only a yes that saw that may start it."""
        first, is_before = self.propose(kind, "either"), self.dice.random() < 0.5
        if is_before:
            self.mail(first, _OBJECTION, ANA)
        second = self.propose(kind, "either", revises=first.run_id)
        if not is_before:
            self.mail(first, _OBJECTION, ANA)
        second.may_run = _OBJECTION in text_of(self.site.request(second.run_id))
        first.may_stop, second.may_stop = True, not second.may_run
        self.mail(second, "approve", GABRIEL)
        self.see_through(second)
        self.see_through(first)

    def changed_preview(self, kind: str, person: Person) -> None:
        """The gateway must ask again, and the new run must wait for a yes of its own."""
        target = self.site.folder / "targets" / f"target-{next(self.numbers)}"
        target.write_text("3 files would go.\n")

        def yes_then_change(case: Case) -> None:
            self._yes(case, person, in_chat=False)
            target.with_suffix(".new").write_text("3,000 files would go.\n")
            target.with_suffix(".new").replace(target)

        is_scheduled, payload = self.dice.random() < 0.5, {"target": target.name}
        first = self._interrupted(kind, person, yes_then_change, is_scheduled=is_scheduled, payload=payload)
        if successor := self.until(first, lambda run: run.successor or "claimed" in run.last).successor:
            second = self.follow(Case(kind, successor, may_run=self.dice.random() < 0.5))
            self.mail(first, "approve", person.mail)
            for asked in self.until(first, first.is_heard).asked if second.may_run else ():
                self.mail(second, "approve", asked.emails[0])
            self.see_through(second)
        self.see_through(first)

    def _interrupted(
        self, kind: str, person: Person, yes_then_stop: Callable[[Case], None], *, is_scheduled: bool, **fields: object
    ) -> Case:
        """A run that only the stop keeps from starting: its time comes, or Ana's yes follows straight after."""
        start = _now() + _AHEAD if is_scheduled else None
        case = self.propose(kind, person.alone if start else person.with_ana, not_before=start, **fields)
        yes_then_stop(case)
        case.may_stop, case.may_run = True, bool(start and _now() >= start)  # If it was late, either ending is right.
        if not start:
            self.mail(case, "approve", ANA)
        return case

    def _yes(self, case: Case, person: Person, *, in_chat: bool) -> Said:
        if in_chat:
            self.chat(case, self.dice.choice(person.phone.yeses), person.phone)
        else:
            self.mail(case, "approve", person.mail)
        time.sleep(self.dice.choice([0, 0, 1, 3]))
        return case.said[-1]

    def _answer(self, case: Case) -> None:
        for words in (answers := self.dice.choice(_ANSWERS)):
            self.mail(case, words, GABRIEL)
        case.may_run, case.may_stop = answers[-1] == "approve", answers[-1] != "approve"
        self.see_through(case)

    def _answer_that_quotes(self, word: str, person: Person, earlier: int) -> Any:
        if person.phone:
            return next((sent for sent in person.phone.received() if word in sent.text), None)
        theirs = (one.raw for one in self.site.bench.accepted[earlier:] if person.mail in one.recipients)
        answers = (parse(raw) for raw in theirs if b"X-Approval-Gateway: held" in raw)
        return next((mail for mail in answers if word in text_of(mail)), None)

    def _go_on_in_chat(self, answer: Any, phone: Phone) -> Said:
        ways = [("go on", None), ("go on", answer), *[("go_on button", answer)] * (phone.channel == "telegram")]
        return phone.write(*self.dice.choice(ways))

    def _go_on_by_mail(self, answer: EmailMessage, person: Person) -> Said:
        if self.dice.random() < 0.5:
            return Said(press(self.site, answer, person.mail)["Message-ID"], "go on button", False)
        return Said(self.site.bench.reply(answer, "go on", person.mail)["Message-ID"], "go on", False)


def _now() -> datetime:
    return datetime.now(UTC)
