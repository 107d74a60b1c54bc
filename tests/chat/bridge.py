"""A bridge as a user would write one: a shell script that sends, and posts to /v1/bridge."""

import itertools
import json
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from tests.chat.parts import Screen, free_endpoint
from tests.site import GABRIEL

SECRET = "a-secret-for-the-bridge-alone"
SEND = """[ -e down ] && { echo "no session" >&2; exit 1; }
cat >> sent.jsonl; id=$(wc -l < sent.jsonl)
while [ -e hang ]; do sleep 0.05; done
echo "out-$((id))"
"""
_serial = itertools.count(1)


@dataclass
class Sent:
    id: str
    request: dict

    @property
    def text(self):
        return self.request["text"]

    @property
    def is_card(self):
        return "\nExpires " in self.text


class Phone(Screen):
    def __init__(self, bridge, address):
        self.bridge, self.address = bridge, address

    @property
    def received(self):
        lines = (self.bridge.folder / "sent.jsonl").read_text().split("\n")[:-1]
        everything = (Sent(f"out-{number}", json.loads(line)) for number, line in enumerate(lines, 1))
        return [sent for sent in everything if sent.request["to"] == self.address]

    def react(self, sent, emoji="👍", **options):
        return self.write({"quoting": sent.id, "reaction": emoji or ""}, **options)

    def say(self, text, quoting=None, **options):
        return self.write({"quoting": quoting and quoting.id, "text": text}, **options)

    def write(self, content, *, at=None, send=True):
        message = {"id": f"in-{next(_serial)}", "from": self.address, "at": at or time.time(), **content}
        if send:
            self.bridge.deliver(message).raise_for_status()
        return message


class Bridge:
    name, addresses = "bridge", ("5491155550142", "5491155550143", "5491155550199")

    def __enter__(self):
        self.listen = free_endpoint()
        self.client = httpx.Client(base_url=f"http://{self.listen}", trust_env=False, timeout=30, verify=False)
        return self

    def __exit__(self, *_):
        self.client.close()

    def connect(self, site, monkeypatch):
        self.folder = site.folder
        monkeypatch.setenv("GATEWAY_BRIDGE_SECRET", SECRET)
        site.script(SEND, "send.sh")
        (site.folder / "sent.jsonl").touch()
        site.configure(
            bridge={"send_command": ["./send.sh"], "listen": self.listen},
            people={"gabriel": {"emails": [GABRIEL], "bridge": self.addresses[0]}},
        )
        return self.phone(self.addresses[0])

    def webhook(self, site):
        return next(channel for channel in site.app.channels if channel.name == "bridge").listen(lambda: None)

    def phone(self, address):
        return Phone(self, address)

    def deliver(self, message, secret=SECRET):
        return self.client.post("/v1/bridge", json=message, headers={"Authorization": f"Bearer {secret}"})

    def outage(self):
        return self._while("down")

    def hanging(self):
        return self._while("hang")

    @contextmanager
    def _while(self, name):
        (self.folder / name).touch()
        try:
            yield
        finally:
            (self.folder / name).unlink()
