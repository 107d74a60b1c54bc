"""One installation of the gateway on the mail bench, driven as its users drive it.

The scope `deploy` runs a script that appends its run id to `effects.log`, so `site.effects()` is what really ran.
`propose`, `poll` and `serving` work in this process, which is quick; `cli` and `spawn` run the real command.
"""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager

import tomli_w

from gateway.app import App
from gateway.cli.serve import listening
from gateway.core import events
from gateway.core.proposal import make_proposal
from gateway.flow import execute
from gateway.flow.inbox import open_inbox
from gateway.flow.propose import propose
from tests.bench import AUTHSERV_ID, GATEWAY, HOST, parse
from tests.bench.messages import compose_reply

GABRIEL, ANA, CARLA = "gabriel@example.com", "ana@example.com", "carla@example.com"
SOFI, GAMA, MALLORY = "sofi@example.net", "gama@example.net", "mallory@example.net"
RECORD_EFFECT = 'echo "$GATEWAY_RUN_ID" >> effects.log'


def eventually(condition, timeout=20):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return value


def text_of(mail):
    return mail.get_body(("plain",)).get_content().replace("\r\n", "\n")


def html_of(mail):
    return mail.get_body(("html",)).get_content().replace("\r\n", "\n")


class Site:
    def __init__(self, bench, folder):
        self.bench, self.folder = bench, folder
        self.config_file, self.runs = folder / "gateway.toml", folder / "runs"
        self._cleanup = ExitStack()
        self._app = None
        folder.mkdir(parents=True)
        self.script(RECORD_EFFECT)
        self.config = {
            "timezone": "America/Argentina/Buenos_Aires",
            "mailbox": {
                "address": GATEWAY,
                "imap": f"imaps://{HOST}:{bench.imaps_port}",
                "smtp": f"smtp://{HOST}:{bench.smtp_port}",
                "password_env": "GATEWAY_PASSWORD",
                "ca_file": str(bench.ca_file),
                "authserv_id": AUTHSERV_ID,
                "dns_server": f"{HOST}:{bench.dns_port}",
                "poll_every": "1s",
            },
            "scopes": {"deploy": {"approvers": [GABRIEL], "executor": "script", "command": ["./deploy.sh"]}},
        }
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def configure(self, **changes):
        """Merge `changes` into gateway.toml; None removes a key. A change to the mailbox restarts the app."""
        _merge(self.config, changes)
        draft = self.folder / "gateway.toml.new"
        draft.write_text(tomli_w.dumps(self.config))
        draft.replace(self.config_file)
        if "mailbox" in changes:
            self.restart()

    def scope(self, name="deploy", **keys):
        self.configure(scopes={name: keys})

    def script(self, body, name="deploy.sh"):
        path = self.folder / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    @property
    def app(self):
        if self._app is None:
            self._app = self._cleanup.enter_context(App(self.config_file))
        return self._app

    def restart(self):
        """Forget everything that is not on disk, back-offs included."""
        if self._app is not None:
            self._app.close()
        self._app = None

    def propose(self, files=None, proposer="agent", **fields):
        """Returns the run id. `files` maps names to bytes."""
        proposal = {"decision_scope": "deploy", "summary": "Deploy the site", "payload": {"version": "1.4.2"}} | fields
        return propose(self.app, make_proposal(proposal), files or {}, proposer).run.id

    def poll(self):
        self.app.service().poll()

    @contextmanager
    def serving(self):
        with App(self.config_file) as app:
            service = app.service()
            with listening(app, service):
                thread = threading.Thread(target=service.serve)
                thread.start()
                try:
                    yield service
                finally:
                    service.stop()
                    thread.join()

    def cli(self, *arguments, **options):
        command = [sys.executable, "-m", "gateway", *map(str, arguments)]
        return subprocess.run(command, **{"cwd": self.folder, "capture_output": True, "text": True} | options)

    def spawn(self, *arguments, **options):
        """Start the command and leave it running. It is killed when the test ends."""
        command = [sys.executable, "-m", "gateway", *map(str, arguments)]
        pipes = {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = self._cleanup.enter_context(subprocess.Popen(command, **pipes | options))
        self._cleanup.callback(process.kill)
        return process

    def lapsed(self, **fields):
        """A run whose time is over, unnoticed. Its renewal gets the usual time, and does not lapse unsent."""
        self.scope(expires_in="1s")
        run_id = self.propose(**fields)
        self.scope(expires_in=None)
        time.sleep(1)
        return run_id

    def mails(self, run_id, user=GABRIEL):
        """What `user` has received from the gateway about the run, oldest first."""
        return [mail for mail in self.bench.messages(user) if mail["X-Approval-Gateway"] == run_id]

    def request(self, run_id):
        return parse(next((self.runs / run_id / "mail").glob("*-request.eml")).read_bytes())

    def draft_reply(self, run_id, text="approve", user=GABRIEL, **headers):
        """A reply to the request, unsent. Keywords replace headers (In_Reply_To); None removes one."""
        reply = compose_reply(self.request(run_id), text, user)
        for name, value in headers.items():
            del reply[name.replace("_", "-")]
            if value is not None:
                reply[name.replace("_", "-")] = value
        return reply

    def reply(self, run_id, text="approve", user=GABRIEL, **headers):
        reply = self.draft_reply(run_id, text, user, **headers)
        self.bench.send(reply, user)
        return reply

    def approve(self, run_id):
        """Reply "approve", poll, and return the run's state."""
        self.reply(run_id)
        self.poll()
        return self.state(run_id)

    def run(self, run_id):
        return self.app.store.folder(run_id).read()

    def state(self, run_id):
        return self.run(run_id).state

    def run_ids(self):
        return sorted(path.name for path in self.runs.glob("2*"))

    def indexed(self, condition):
        """The runs whose row in the index meets an SQL condition, oldest first."""
        found = self.app.store.index.query(f"SELECT created_at, run_id FROM runs WHERE {condition}")
        return [run_id for _, run_id in sorted(map(tuple, found))]

    def claim(self, run_id):
        with open_inbox(self.app) as inbox:
            claim = execute.claim(inbox, run_id)
        if isinstance(claim, execute.WorkerClaim):
            execute.ensure_recorded(self.app, claim)
        return claim

    def plan(self, run_id):
        return json.loads((self.runs / run_id / "plan.json").read_text())

    def result(self, run_id):
        return json.loads((self.runs / run_id / "publish-result.json").read_text())

    def refusals(self, run_id):
        return [event.data["reason"] for event in self.run(run_id).of_type(events.ReplyRefused)]

    def effects(self):
        path = self.folder / "effects.log"
        return path.read_text().split() if path.exists() else []


def _merge(into, changes):
    for key, value in changes.items():
        if value is None:
            into.pop(key, None)
        elif isinstance(value, dict) and key != "schema":
            _merge(into.setdefault(key, {}), value)
        else:
            into[key] = value
