"""People and agents at work. Each thread sees one run at a time to its end, which bounds the backlog."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import TypeVar

from experiments.cases import Case, Said
from experiments.rig import freeze_only
from gateway.channels.digests import occasions
from gateway.channels.telegram import inbound
from gateway.core.errors import WrongState
from gateway.core.listings import MOST_ITEMS
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.flow import manage
from tests.bench import parse
from tests.chat.telegram import TOKEN, Sent, Telegram
from tests.site import ANA, CARLA, GABRIEL, GAMA, RECORD_EFFECT, SOFI, Site

ANSWERS = [["approve"]] * 6 + [["approve", "approve"], ["reject"], ["hmm", "approve"], ["hmm", "no"]]
CHAT_YESES = ("button", "approve", "👍")
_AT_ONCE, _PATIENCE = 16, 180
_AHEAD = timedelta(seconds=12)
_T = TypeVar("_T")


class _GivenUp(Exception):
    """The traffic is over, and what a person waits for has not come. The audit will say what."""


class Traffic:
    """Gama has a phone, if there is a Telegram. The others have only mail."""

    def __init__(self, site: Site, dice: random.Random, telegram: Telegram | None) -> None:
        self.site, self.dice, self.numbers = site, dice, count()
        self.cases: dict[str, Case] = {}
        self.over, self._typing, self._listing = threading.Event(), threading.Lock(), threading.Lock()
        script = {"executor": "script", "command": ["./deploy.sh"]}
        site.script(f"sleep 0.05; {RECORD_EFFECT}; sleep 0.05")
        site.configure(groups={"finance": [ANA], "managers": [GABRIEL]})
        site.scope("mail", approvers=[GABRIEL], executor="send_email")
        site.scope("team", approvers=["finance"], require={"finance": 1, "managers": 1}, **script)
        site.scope("listed", approvers=[CARLA], **script)
        site.scope("previewed", approvers=[GABRIEL], preview=["echo", "Nothing else changes."], **script)
        self.kinds: dict[str, tuple[int, Callable[[str], None]]] = {
            "script": (5, self.script),
            "previewed": (1, lambda kind: self._answer(self._propose(kind, "previewed"))),
            "mail": (4, self.mail),
            "scheduled": (2, self.scheduled),
            "groups": (2, self.groups),
            "digest": (1, self.digest),
            "one yes of two": (1, self.one_yes),
            "stop by mail, scheduled": (1, partial(self.stop_scheduled, "deploy", GABRIEL, in_chat=False)),
            "stop by mail, quorum": (2, partial(self.stop_short, "team", GABRIEL, in_chat=False)),
        }
        if telegram:
            os.environ["TELEGRAM_TOKEN"] = TOKEN
            self.phone = telegram.phone(number := telegram.addresses[0])
            site.configure(telegram={"api_url": telegram.url}, people={"gama": {"emails": [GAMA], "telegram": number}})
            site.scope("chat", approvers=[GAMA], **script)
            site.scope("pair", approvers=[GAMA, ANA], quorum=2, **script)
            self.kinds |= {
                "chat button": (2, partial(self.chat, "button")),
                "chat text": (2, partial(self.chat, "approve")),
                "chat reaction": (2, partial(self.chat, "👍")),
                "chat and mail": (2, self.chat_and_mail),
                "stop by chat, scheduled": (1, partial(self.stop_scheduled, "chat", GAMA, in_chat=True)),
                "stop by chat, quorum": (2, partial(self.stop_short, "pair", GAMA, in_chat=True)),
                "stop by mail, after a chat yes": (1, partial(self.stop_short, "pair", GAMA, in_chat=False)),
            }

    def one_more(self) -> None:
        (kind,) = self.dice.choices(list(self.kinds), [weight for weight, _ in self.kinds.values()])
        with suppress(_GivenUp):
            self.kinds[kind][1](kind)

    def script(self, kind: str) -> None:
        self._answer(self._propose(kind, "deploy"))

    def mail(self, kind: str) -> None:
        payload = {"to": [SOFI], "subject": "Hi", "text": f"Mail {next(self.numbers)}."}
        self._answer(self._propose(kind, "mail", payload=payload))

    def scheduled(self, kind: str) -> None:
        self._answer(self._propose(kind, "deploy", not_before=datetime.now(UTC) + _AHEAD))

    def groups(self, kind: str) -> None:
        self._mail(case := self._propose(kind, "team"), "approve", ANA)
        self._answer(case)

    def digest(self, kind: str) -> None:
        with self._listing:  # Or Carla's digest would list runs that another thread has yet to note.
            cases = [self._propose(kind, "listed") for _ in range(3)]
            (sent,) = (one for one in occasions.send_all(self.site.app, str(datetime.now(UTC))) if one["to"] == CARLA)
            first = self.site.run(sent["run_ids"][0])
            *_, file = (notice.file for notice in first.notices.values() if notice.kind == "digest")
            stored = self.site.app.store.folder(first.id).stored(first, file or "")
            reply = self.site.bench.reply(parse(stored), "approve all", CARLA)
            for run_id in sent["run_ids"][:MOST_ITEMS]:
                self.cases[run_id].said.append(Said(reply["Message-ID"], "approve all", True))
                self.cases[run_id].may_run = True
        for case in cases:
            self._see_through(case)

    def one_yes(self, kind: str) -> None:
        case = self._propose(kind, "team")
        self._mail(case, "approve", ANA)
        self._mail(case, "approve", ANA)
        self._see_through(case)

    def chat(self, yes: str, kind: str) -> None:
        case = self._propose(kind, "chat")
        case.may_run = self.dice.random() < 0.85
        case.may_stop = not case.may_run
        self._chat(case, yes if case.may_run else {"button": "reject button", "approve": "no", "👍": "👎"}[yes])
        self._see_through(case)

    def chat_and_mail(self, kind: str) -> None:
        case = self._propose(kind, "pair")
        self._mail(case, "approve", ANA)
        self._chat(case, self.dice.choice(CHAT_YESES))
        if self.dice.random() < 0.3:
            self._mail(case, "approve", GAMA)
        case.may_run = True
        self._see_through(case)

    def stop_scheduled(self, scope: str, user: str, kind: str, *, in_chat: bool) -> None:
        case = self._propose(kind, scope, not_before=(start := datetime.now(UTC) + _AHEAD))
        self._yes_then_stop(case, user, in_chat=in_chat)
        case.may_run = datetime.now(UTC) >= start  # The stop was late, so either ending is right.
        self._see_through(case)

    def stop_short(self, scope: str, user: str, kind: str, *, in_chat: bool) -> None:
        """The yes that would have made the quorum comes straight after the stop."""
        self._yes_then_stop(case := self._propose(kind, scope), user, in_chat=in_chat)
        self._mail(case, "approve", ANA)
        self._see_through(case)

    def _yes_then_stop(self, case: Case, user: str, *, in_chat: bool) -> None:
        if in_chat:  # Or a mailed yes could start the run before there is a card to stop it on.
            self._wait_for(partial(self._first_card, case.run_id))
        yes = self.dice.choice(CHAT_YESES) if user == GAMA and (not in_chat or self.dice.random() < 0.6) else None
        self._chat(case, yes) if yes else self._mail(case, "approve", user)
        time.sleep(self.dice.choice([0, 0, 1, 3]))
        stops = ["stop", "wait", *(["👎"] if in_chat else []), *(["no 👍"] if in_chat and yes == "👍" else [])]
        stop, case.may_stop = self.dice.choice(stops), True
        self._chat(case, stop) if in_chat else self._mail(case, stop, user)

    def _propose(self, kind: str, scope: str, **fields: object) -> Case:
        """Half of the requests and cards are left for the services to send."""
        fields = {"decision_scope": scope, "summary": "Deploy the site", "payload": {"n": next(self.numbers)}} | fields
        run_id = self.site.propose(**fields) if self.dice.random() < 0.5 else freeze_only(self.site, **fields)
        case = self.cases[run_id] = Case(kind, run_id)
        self._wait_for(lambda: self.site.state(run_id) is not State.FROZEN)
        return case

    def _answer(self, case: Case) -> None:
        for words in (answers := self.dice.choice(ANSWERS)):
            self._mail(case, words, GABRIEL)
        case.may_run, case.may_stop = answers[-1] == "approve", answers[-1] != "approve"
        self._see_through(case)

    def _mail(self, case: Case, words: str, user: str) -> None:
        case.said.append(Said(self.site.reply(case.run_id, words, user)["Message-ID"], words, words == "approve"))

    def _chat(self, case: Case, words: str) -> None:
        """On the first card that came, which is the one whose id a kill may have kept from the log."""
        card = self._wait_for(partial(self._first_card, case.run_id))
        with self._typing:  # Telegram's updates are queued in the order of their numbers.
            if words.endswith("button"):
                shown = Sent(card.message | {"reply_markup": card.request["reply_markup"]}, card.request)
                update = self.phone.press(shown, "approve" if words == "button" else "reject")
            elif words.isascii():
                update = self.phone.say(words, card)
            else:
                update = self.phone.react(card, None if words == "no 👍" else words)
        said = inbound.event({"update": update, "earliest": 0})
        case.said.append(Said(said.id, words, words in CHAT_YESES, inbound.message_id(card.message), said.content_id()))

    def _first_card(self, run_id: str) -> Sent | None:
        recent = self.phone.received[-50 * _AT_ONCE :]
        return next((sent for sent in recent if run_id in str(sent.request.get("reply_markup"))), None)

    def _see_through(self, case: Case) -> None:
        """People say yes again only where a lost card has called for it. What is left waiting, the agent withdraws."""

        def at_rest() -> Run | None:
            run = self.site.run(case.run_id)
            is_told = not any(notice.unsent for notice in run.notices.values())
            is_past = not run.terms.not_before or run.terms.not_before < datetime.now(UTC)
            waits = run.state is State.PENDING and is_told and is_past and case.is_heard(run)
            is_wanted = case.may_run and not case.may_stop
            return run if not run.is_open or (waits and (not is_wanted or case.was_disturbed(run))) else None

        while (run := self._wait_for(at_rest)).state in UNCLAIMED:
            time.sleep(2)  # A yes counts once it is plainly later than the doubt, and a wrong start has its chance.
            if case.may_run and not case.may_stop:
                case.asked_again += 1
                for person in run.asked:
                    self._mail(case, "approve", person.emails[0])
            elif self.site.state(run.id) is State.PENDING:
                with suppress(WrongState):
                    manage.cancel(self.site.app, run.id, "agent")

    def _wait_for(self, found: Callable[[], _T | None]) -> _T:
        while not (value := found()):
            if self.over.wait(self.dice.uniform(0.1, 0.7)):
                raise _GivenUp
        return value


@contextmanager
def traffic(site: Site, dice: random.Random, telegram: Telegram | None = None) -> Iterator[Traffic]:
    """Propose and answer until the block ends. The runs that are under way then need a service to see them through."""
    people, stop = Traffic(site, dice, telegram), threading.Event()

    def flow() -> None:
        while not stop.wait(dice.uniform(0, 1)):
            people.one_more()

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        threads = [pool.submit(flow) for _ in range(_AT_ONCE)]
        try:
            yield people
            stop.set()
            wait(threads, _PATIENCE)
        finally:
            stop.set()
            people.over.set()
    for thread in threads:
        thread.result()
