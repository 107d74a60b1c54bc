"""People and agents at work: each kind of run is proposed, and answered at once."""

import random
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count

from gateway.channels.mail import pending
from tests.bench import parse
from tests.site import ANA, CARLA, GABRIEL, RECORD_EFFECT, SOFI, Site

ANSWERS = [["approve"]] * 6 + [["approve", "approve"], ["reject"], ["hmm", "approve"], ["hmm", "no"]]


class Traffic:
    def __init__(self, site: Site, dice: random.Random) -> None:
        self.site, self.dice, self.numbers = site, dice, count()
        self.replies: dict[str, list[str]] = defaultdict(list)
        script = {"executor": "script", "command": ["./deploy.sh"]}
        site.script(f"sleep 0.05; {RECORD_EFFECT}; sleep 0.05")
        site.configure(groups={"finance": [ANA], "managers": [GABRIEL]})
        site.scope("mail", approvers=[GABRIEL], executor="send_email")
        site.scope("team", approvers=["finance"], require={"finance": 1, "managers": 1}, **script)
        site.scope("listed", approvers=[CARLA], **script)

    def one_more(self) -> None:
        kinds = [self.script, self.mail, self.scheduled, self.team, self.digest]
        self.dice.choices(kinds, weights=[8, 5, 3, 3, 1])[0]()

    def script(self) -> None:
        self._answer(self._propose())

    def mail(self) -> None:
        payload = {"to": [SOFI], "subject": "Hi", "text": f"Mail {next(self.numbers)}."}
        self._answer(self.site.propose(decision_scope="mail", payload=payload))

    def scheduled(self) -> None:
        self._answer(self._propose(not_before=datetime.now(UTC) + timedelta(seconds=10)))

    def team(self) -> None:
        run = self._propose(decision_scope="team")
        self._say(run, "approve", ANA)
        self._answer(run)

    def digest(self) -> None:
        for _ in range(3):
            self._propose(decision_scope="listed")
        (sent,) = (one for one in pending.send_all(self.site.app, str(datetime.now(UTC))) if one["to"] == CARLA)
        stored = max((self.site.runs / sent["run_ids"][0] / "mail").glob("*-digest.eml"))
        self.site.bench.reply(parse(stored.read_bytes()), "approve all", CARLA)
        for run in sent["run_ids"]:
            self.replies[run].append("approve")

    def _propose(self, **fields: object) -> str:
        return self.site.propose(payload={"n": next(self.numbers)}, **fields)

    def _answer(self, run: str) -> None:
        for text in self.dice.choice(ANSWERS):
            self._say(run, text, GABRIEL)

    def _say(self, run: str, text: str, user: str) -> None:
        self.site.reply(run, text, user)
        self.replies[run].append(text)


@contextmanager
def traffic(site: Site, dice: random.Random) -> Iterator[dict[str, list[str]]]:
    """Propose and answer until the block ends. Yields each run's replies."""
    people, stop = Traffic(site, dice), threading.Event()

    def flow() -> None:
        while not stop.wait(dice.uniform(0, 0.3)):
            people.one_more()

    thread = threading.Thread(target=flow)
    thread.start()
    try:
        yield people.replies
    finally:
        assert thread.is_alive(), "the traffic stopped by itself"
        stop.set()
        thread.join()
