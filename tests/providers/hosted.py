"""A site whose mailbox is at a stand-in provider."""

import json
import threading

import requests
from typer.testing import CliRunner

from gateway import cli
from gateway.mail.gmail.consent import ask_consent
from gateway.mail.microsoft import MicrosoftLogin
from gateway.setup.doctor import examine
from tests.bench import GATEWAY, HOST
from tests.bench.messages import compose_reply, on_the_wire, parse
from tests.site import GABRIEL


class Hosted:
    """A `Site`, with the provider's side of it."""

    def __init__(self, site, account):
        self.site, self.account = site, account

    def __getattr__(self, name):
        return getattr(self.site, name)

    def be_own_approver(self):
        self.site.scope(approvers=[GATEWAY])

    def doctor(self, status):
        """The checks that end so."""
        return [finding.check for finding in examine(self.site.config_file) if finding.status == status]

    def sent(self, run_id):
        """The gateway's mails about the run, as its account holds them."""
        return [message for message in self.account.messages if message["X-Approval-Gateway"] == run_id]

    def answer(self, run_id, text="approve", user=GABRIEL):
        return compose_reply(parse(self.sent(run_id)[0].raw), text, user)

    def reply(self, run_id, text="approve"):
        return self.account.receive(self.answer(run_id, text))

    def self_reply(self, run_id, text="approve", labels=("SENT", "INBOX", "UNREAD")):
        return self.account.add(on_the_wire(self.answer(run_id, text, GATEWAY)), *labels)


class OnGmailApi(Hosted):
    def __init__(self, site, account, google):
        super().__init__(site, account)
        self.google, self.token_file = google, site.folder / "secrets" / "token.json"
        (site.folder / "client.json").write_text(json.dumps(google.client_secrets()))
        keys = {"auth": "oauth", "client_secrets_file": "client.json", "token_file": "secrets/token.json"}
        unused = dict.fromkeys(["imap", "smtp", "password_env", "authserv_id"])
        site.configure(mailbox={"provider": "gmail", "api_url": google.url} | keys | unused)

    def visit(self, url):
        """What a browser does with the consent address, once the owner has clicked."""
        assert url.startswith(f"https://{HOST}:")
        threading.Thread(target=requests.get, args=[url], kwargs={"verify": self.bench.ca_file, "timeout": 30}).start()

    def authorize(self, *unticked):
        self.google.unticked = set(unticked)
        ask_consent(self.app.settings, self.visit)


# At Microsoft.


def sign_in(microsoft):
    MicrosoftLogin(microsoft.app.settings).ask_consent(lambda instructions: None, device_code=True)


def approve(microsoft, run):
    reply = microsoft.answer(run).as_bytes()
    stamp = (
        b"Authentication-Results: spf=pass smtp.mailfrom=example.com; dmarc=pass action=none header.from=example.com"
    )
    microsoft.account.add(stamp + b"\n" + reply, "INBOX")
    microsoft.poll()


def authorize(microsoft, *flags):
    arguments = ["authorize", "--config", str(microsoft.config_file), *flags]
    return CliRunner().invoke(cli.app, arguments, catch_exceptions=False).output
