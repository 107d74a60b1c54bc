"""What an agent and the people do to one run. Each move is noted in the run's `Case`."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any, TypeVar

from experiments.cases import Case, Said
from experiments.phones import Phone
from experiments.rig import freeze_only
from gateway.core.errors import WrongState
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.flow import manage
from tests.site import Site

_T = TypeVar("_T")


class GivenUp(Exception):
    """The traffic is over, and what a person waits for has not come. The audit will say what."""


@dataclass(frozen=True)
class Person:
    """Each has two scopes: `alone`, where their yes is enough, and `with_ana`, which needs Ana's too."""

    mail: str
    phone: Phone | None = None

    @property
    def alone(self) -> str:
        return self.mail.partition("@")[0]

    @property
    def with_ana(self) -> str:
        return f"{self.alone}-and-ana"


class Moves:
    def __init__(self, site: Site, dice: random.Random) -> None:
        self.site, self.dice, self.numbers, self.over = site, dice, count(), threading.Event()
        self.cases: dict[str, Case] = {}
        self.private: dict[str, str] = {}  # A word that occurs in just one loose message, with its writer's address.

    def propose(self, kind: str, scope: str, **fields: object) -> Case:
        """Half of the requests and cards are left for the services to send."""
        summary = f"Deploy site {(number := next(self.numbers))} now"
        fields = {"decision_scope": scope, "summary": summary, "payload": {"n": number}} | fields
        run_id = self.site.propose(**fields) if self.dice.random() < 0.5 else freeze_only(self.site, **fields)
        return self.follow(Case(kind, run_id, summary))

    def follow(self, case: Case) -> Case:
        """Note a run, and wait for its request."""
        self.cases[case.run_id] = case
        self.until(case, lambda run: run.state is not State.FROZEN)
        return case

    def mail(self, case: Case, words: str, user: str) -> None:
        case.said.append(Said(self.site.reply(case.run_id, words, user)["Message-ID"], words, words == "approve"))

    def chat(self, case: Case, words: str, phone: Phone) -> None:
        case.said.append(phone.write(words, self.first_card(case, phone)))

    def first_card(self, case: Case, phone: Phone) -> Any:
        """The one whose id a kill may have kept from the log."""
        return self.wait_for(
            lambda: next((sent for sent in phone.received() if case.summary in sent.text and sent.is_card), None)
        )

    def see_through(self, case: Case) -> None:
        """People say yes again only where a lost card has called for it. What is left waiting, the agent withdraws."""
        is_wanted = case.may_run and not case.may_stop

        def is_at_rest(run: Run) -> bool:
            is_past = not run.terms.not_before or run.terms.not_before < datetime.now(UTC)
            waits = run.state is State.PENDING and is_told(run) and is_past and case.is_heard(run)
            return not run.is_open or (waits and (not is_wanted or case.was_disturbed(run)))

        while (run := self.until(case, is_at_rest)).state in UNCLAIMED:
            time.sleep(2)  # A yes counts once it is plainly later than the doubt, and a wrong start has its chance.
            if is_wanted:
                case.asked_again += 1
                for person in run.asked:
                    self.mail(case, "approve", person.emails[0])
            elif self.site.state(run.id) is State.PENDING:
                with suppress(WrongState):
                    manage.cancel(self.site.app, run.id, "agent")
        case.ended = time.monotonic()

    def until(self, case: Case, is_so: Callable[[Run], object]) -> Run:
        return self.wait_for(lambda: run if is_so(run := self.site.run(case.run_id)) else None)

    def wait_for(self, found: Callable[[], _T | None]) -> _T:
        while not (value := found()):
            if self.over.wait(self.dice.uniform(0.2, 1.2)):
                raise GivenUp
        return value


def is_told(run: Run) -> bool:
    return not any(notice.unsent for notice in run.notices.values())
