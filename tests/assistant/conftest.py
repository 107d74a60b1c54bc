import json

import pytest

from gateway.assistant import commands, report
from tests.assistant.model import KEY, Model
from tests.assistant.phone import ASK, Phone
from tests.site import GABRIEL, GAMA, SOFI


class Office:
    """The assistant of a site, in this process."""

    def __init__(self, site):
        self.site = site

    def ask(self, text="mandale el correo a Sofi y a Gama", **given):
        return commands.ask(self.site.app, commands.Request(text, **given))["tasks"]

    def answer(self, task, text="", **given):
        return commands.answer(self.site.app, task["task_id"], commands.Request(text, **given))["tasks"][0]

    def delegate(self, task, material=()):
        return commands.delegate(self.site.app, task["task_id"], list(material))["tasks"][0]

    def board(self):
        return report.listing(self.site.app)

    def payload(self, task):
        return self.site.plan(task["run_id"])["payload"]

    def listen(self, then=":"):
        """Set a notify_command that records each event, and then runs a line of shell with it in $event."""
        self.site.script(f'event=$(cat); printf "%s\\n" "$event" >> events.log\n{then}', "tell.sh")
        self.site.configure(notify_command=["./tell.sh"])

    def heard(self, kind="task"):
        log = self.site.folder / "events.log"
        events = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [event for event in events if event["event"] == kind]


@pytest.fixture
def model(monkeypatch):
    with Model() as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield model


@pytest.fixture
def office(site, model):
    site.configure(
        people={
            "sofi": {"name": "Sofía Pérez", "emails": [SOFI]},
            "gamaliel": {"aliases": ["Gama"], "emails": [GAMA]},
        },
        scopes={"mail": {"approvers": [GABRIEL], "executor": "send_email"}},
    )
    return Office(site)


@pytest.fixture
def phone(site, office):
    site.configure(language="es", assistant={"ask_address": ASK, "users": [GABRIEL]})
    site.scope("mail", schedule_ahead="30d")
    return Phone(site)
