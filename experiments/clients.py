"""Programs that hand something to a service's port, and try again at either service until one acknowledges it.

A kill cuts few connections at the worst moment, so they also hang up by themselves: after the last byte, unanswered.
"""

import http.client
import json
import random
import re
import smtplib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TypeVar

from experiments.services import Ports
from tests.bench import GATEWAY, HOST
from tests.chat.bridge import SECRET

_HANGS_UP = 0.3  # The share of tries.
_TIMEOUT = 60
_T = TypeVar("_T")


class _HungUp(Exception):
    """The client left without reading the answer."""


class Clients:
    def __init__(self, ports: Sequence[Ports], key: str, dice: random.Random, wait_for: Callable) -> None:
        self._ports, self._key, self._dice, self._wait_for = ports, key, dice, wait_for
        self.cuts = Counter[str]()

    def submit(self, raw: bytes, to: str) -> tuple[str, int]:
        """Send a mail to the SMTP port. Returns its run's id, and how often it was handed over."""

        def attempt(ports: Ports, handed_over: Callable[[], None]) -> str:
            with closing(smtplib.SMTP(HOST, ports.smtp, "client.example", _TIMEOUT)) as smtp:
                smtp.login(GATEWAY, self._key)
                answers = [smtp.mail(GATEWAY), smtp.rcpt(to), smtp.docmd("DATA")]
                assert [code for code, _ in answers] == [250, 250, 354], answers
                smtp.send(raw + b".\r\n")
                handed_over()
                code, text = smtp.getreply()
            assert code == 250, text
            return re.findall(r" as ([\w-]+)", text.decode())[0]

        return self._insist("SMTP", attempt)

    def post(self, message: dict[str, object]) -> int:
        """Send a chat message to the bridge's port. Returns how often it was handed over."""

        def attempt(ports: Ports, handed_over: Callable[[], None]) -> bool:
            with closing(http.client.HTTPConnection(HOST, ports.bridge, _TIMEOUT)) as connection:
                connection.request("POST", "/v1/bridge", json.dumps(message), {"Authorization": f"Bearer {SECRET}"})
                handed_over()
                answer = connection.getresponse()
                assert answer.status == 200, answer.read()
            return True

        return self._insist("bridge", attempt)[1]

    def _insist(self, door: str, attempt: Callable[[Ports, Callable[[], None]], _T]) -> tuple[_T, int]:
        tries = 0

        def handed_over() -> None:
            nonlocal tries
            tries += 1
            if self._dice.random() < _HANGS_UP:
                time.sleep(self._dice.uniform(0, 0.05))
                raise _HungUp

        def once() -> _T | None:
            for ports in self._dice.sample(self._ports, len(self._ports)):
                before = tries
                try:
                    return attempt(ports, handed_over)
                except _HungUp:
                    self.cuts[f"{door} by the client"] += 1
                except (ConnectionError, smtplib.SMTPServerDisconnected, http.client.HTTPException):
                    self.cuts[f"{door} by a kill"] += tries - before
            return None

        return self._wait_for(once), tries
