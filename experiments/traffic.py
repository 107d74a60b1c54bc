"""Who is at work in the soak, and at what. Each thread sees one run at a time to its end, which bounds the backlog."""

import os
import random
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

from experiments import goals
from experiments.clients import Clients
from experiments.kinds import PREVIEW, Kinds
from experiments.moves import GivenUp, Person
from experiments.phones import SEND, Bridge, BridgePhone, TelegramPhone
from experiments.services import Ports
from gateway.store.api_keys import Keys
from tests.chat.bridge import SECRET
from tests.chat.telegram import TOKEN, Telegram
from tests.site import ANA, CARLA, GABRIEL, GAMA, RECORD_EFFECT, Site

BEA, DORA = "bea@example.com", "dora@example.com"
# A loose stop holds all of its writer's runs, so these people have one run at a time.
LONERS = {way: [f"{way}{n}@example.com" for n in (1, 2)] for way in ("mail", "telegram", "bridge")}
MORE_USERS = (BEA, DORA, *(user for users in LONERS.values() for user in users))
_AT_ONCE, _PATIENCE = 20, 180
_SCRIPT = {"executor": "script", "command": ["./deploy.sh"]}


class Kind(NamedTuple):
    weight: int
    play: Callable[[str], None]
    goal: goals.Goal = goals.done


class Traffic:
    def __init__(self, site: Site, dice: random.Random, telegram: Telegram, ports: Sequence[Ports]) -> None:
        self._site, self._dice, self._telegram, self._deck = site, dice, telegram, list[str]()
        self._dealing, self.crashes = threading.Lock(), list[str]()
        self._set_up()
        self.moves = Kinds(site, dice)
        self.clients = Clients(ports, Keys(site.app.store).add("reports", ["mail"])[1], dice, self.moves.wait_for)
        self._bridge = Bridge(site.folder, self.clients)
        self.kinds = self._by_mail() | self._in_chats() | self._loose()

    def one_more(self) -> None:
        """The kinds are dealt from a shuffled deck, so that a short soak has them all."""
        with self._dealing:
            if not self._deck:
                self._deck = [name for name, kind in self.kinds.items() for _ in range(kind.weight)]
                self._dice.shuffle(self._deck)
            name = self._deck.pop()
        try:
            self.kinds[name].play(name)
        except GivenUp:
            pass
        except Exception:
            self.crashes.append(f"A run of the kind '{name}' broke off: {traceback.format_exc()}")

    def _set_up(self) -> None:
        site = self._site
        os.environ.update(TELEGRAM_TOKEN=TOKEN, GATEWAY_BRIDGE_SECRET=SECRET)
        site.script(f"sleep 0.05; {RECORD_EFFECT}; sleep 0.05")
        site.script(SEND, "send.sh")
        site.script(PREVIEW, "preview.sh")
        (site.folder / "targets").mkdir()
        site.configure(groups={"finance": [ANA], "managers": [GABRIEL]})
        site.scope("mail", approvers=[GABRIEL], executor="send_email")
        site.scope("team", approvers=["finance"], require={"finance": 1, "managers": 1}, **_SCRIPT)
        site.scope("either", approvers=[GABRIEL, ANA], **_SCRIPT)
        site.scope("listed", approvers=[CARLA], **_SCRIPT)
        site.scope("previewed", approvers=[GABRIEL], preview=["echo", "Nothing else changes."], **_SCRIPT)
        chats = {"telegram": {"api_url": self._telegram.url}, "bridge": {"send_command": ["./send.sh"]}}
        site.configure(smtp={"scope": "mail"}, **chats)

    def _person(self, mail: str, way: str = "mail", **scope: object) -> Person:
        number, person = 5491155550100 + len(self._site.config["scopes"]), Person(mail)
        if way != "mail":
            is_telegram = way == "telegram"
            phone = TelegramPhone(self._telegram, number) if is_telegram else BridgePhone(self._bridge, str(number))
            person = Person(mail, phone)
            self._site.configure(people={person.alone: {"emails": [mail], way: number if is_telegram else str(number)}})
        self._site.scope(person.alone, approvers=[mail], **_SCRIPT, **scope)
        self._site.scope(person.with_ana, approvers=[mail, ANA], quorum=2, **_SCRIPT, **scope)
        return person

    def _by_mail(self) -> dict[str, Kind]:
        play, gabriel, dora = self.moves, self._person(GABRIEL), self._person(DORA, preview=["./preview.sh"])
        stop = partial(play.stop, person=gabriel, in_chat=False)
        return {
            "script": Kind(3, partial(play.answered, scope="deploy")),
            "previewed": Kind(1, partial(play.answered, scope="previewed")),
            "changed preview": Kind(2, partial(play.changed_preview, person=dora), goals.asked_anew),
            "mail": Kind(2, play.composed_mail),
            "SMTP port": Kind(3, partial(play.whole_mail, clients=self.clients), goals.done_after_a_retry),
            "scheduled": Kind(1, play.scheduled),
            "groups": Kind(1, play.groups),
            "digest": Kind(1, play.digest),
            "revised": Kind(1, partial(play.revised, is_approved_anew=True)),
            "revised, with an old yes": Kind(1, partial(play.revised, is_approved_anew=False), goals.revision_waited),
            "revised over an objection": Kind(2, play.objection_in_line, goals.held_by_its_line),
            "one yes of two": Kind(1, play.one_yes, goals.held_back),
            "stop by mail, scheduled": Kind(1, partial(stop, is_scheduled=True), goals.held_back),
            "stop by mail, quorum": Kind(1, partial(stop, is_scheduled=False), goals.held_back),
        }

    def _in_chats(self) -> dict[str, Kind]:
        kinds = {}
        for way, mail in (("telegram", GAMA), ("bridge", BEA)):
            person, done = self._person(mail, way), goals.done_after_a_retry if way == "bridge" else goals.done
            stop = partial(self.moves.stop, person=person)
            for yes in person.phone.yeses:
                kinds[f"{way}, {yes}"] = Kind(2, partial(self.moves.in_chat, person=person, yes=yes), done)
            kinds[f"{way} and mail"] = Kind(1, partial(self.moves.chat_and_mail, person=person))
            for name, weight, is_scheduled, in_chat in (
                (f"stop by {way}, scheduled", 1, True, True),
                (f"stop by {way}, quorum", 2, False, True),
                (f"stop by mail, after a yes by {way}", 1, False, False),
            ):
                kinds[name] = Kind(weight, partial(stop, is_scheduled=is_scheduled, in_chat=in_chat), goals.held_back)
        return kinds

    def _loose(self) -> dict[str, Kind]:
        kinds = {}
        for way, users in LONERS.items():
            idle = SimpleQueue[Person]()
            for user in users:
                idle.put(self._person(user, way))
            play = partial(self._loose_stop, idle=idle)
            kinds[f"loose stop by {way}"] = Kind(1, partial(play, goes_on=False), goals.held_by_a_loose_stop)
            kinds[f"loose stop by {way}, then go on"] = Kind(1, partial(play, goes_on=True), goals.done_once_let_go)
        return kinds

    def _loose_stop(self, kind: str, idle: SimpleQueue[Person], *, goes_on: bool) -> None:
        with suppress(Empty):
            self.moves.loose_stop(kind, person := idle.get_nowait(), goes_on=goes_on)
            idle.put(person)


@contextmanager
def flowing(traffic: Traffic) -> Iterator[None]:
    """Propose and answer until the block ends. The runs that are under way then need a service to see them through."""
    stop = threading.Event()

    def flow() -> None:
        while not stop.wait(traffic.moves.dice.uniform(0, 1)):
            traffic.one_more()

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        threads = [pool.submit(flow) for _ in range(_AT_ONCE)]
        try:
            yield
            stop.set()
            wait(threads, _PATIENCE)
        finally:
            stop.set()
            traffic.moves.over.set()
