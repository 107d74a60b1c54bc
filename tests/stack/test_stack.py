"""A team on real mail servers: its guide, a stop and a restore. IMAP_SERVER names the one that has the mailbox."""

import json
import os
import re
import shutil
import smtplib
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from imapclient import IMAPClient

from gateway.core import events
from gateway.core.settings.mailbox import Server
from gateway.store.folder import RunFolder
from tests.bench import AUTHSERV_ID, GATEWAY, PASSWORD, parse
from tests.bench.messages import compose_reply, filler, on_the_wire
from tests.guides.reader import Reader
from tests.site import ANA, CARLA, GABRIEL, eventually
from tests.stack import servers

pytestmark = pytest.mark.timeout(300)
GUIDE = Path(__file__).parents[2] / "docs" / "teams.md"
PATIENCE = 60  # Seconds.


class Team:
    def __init__(self, home, url):
        self.home, self.folder, self._server = home, home / "approvals", Server.parse(url, "imap")
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            "HOME": str(home),
            "LOGNAME": "billing",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        flags = f"--imap {url} --smtp {AUTHSERV_ID}:587 --ca-file {servers.CA_FILE} --authserv-id {AUTHSERV_ID}"
        self.reader = Reader(GUIDE, self.folder, self.env, flags)

    def gateway(self, *arguments):
        done = subprocess.run(["gateway", *arguments], cwd=self.folder, env=self.env, text=True, capture_output=True)
        print("$ gateway", *arguments, f"\n{done.stdout}{done.stderr}")
        assert done.returncode == 0
        return done.stdout

    def propose(self, summary, scope="refund", **payload):
        proposal = {"decision_scope": scope, "summary": summary, "requested_by": "gabriel", "payload": payload}
        (self.folder / "next.json").write_text(json.dumps(proposal))
        return re.search(r"run_id +(\S+)", self.gateway("propose", "next.json"))[1]

    def run(self, run_id):
        return RunFolder(self.folder / "runs" / run_id).read()

    def reply(self, user, subject, text="approve", through=(servers.PROVIDER, 587)):
        """Answer the request that `user` got, and return the reply's UIDs once the gateway's mailbox has it."""

        def requests():
            mails = (parse(path.read_bytes()) for path in (servers.MAILDIRS / user.partition("@")[0]).glob("new/*"))
            return [mail for mail in mails if mail["Subject"].startswith(f"[REVIEW] {subject}")]

        def has_arrived():
            imap.select_folder("INBOX", readonly=True)
            return imap.search(["HEADER", "Message-ID", reply["Message-ID"]])

        reply = compose_reply(eventually(requests, PATIENCE)[0], text, user)
        with smtplib.SMTP(*through, "laptop.example.com", timeout=PATIENCE) as smtp:
            smtp.sendmail(user, [GATEWAY], on_the_wire(reply))
        with self.imap() as imap:
            return eventually(has_arrived, PATIENCE)

    @contextmanager
    def imap(self):
        server, tls = self._server, ssl.create_default_context(cafile=servers.CA_FILE)
        with IMAPClient(server.host, server.port, ssl=server.implicit_tls, ssl_context=tls, timeout=PATIENCE) as client:
            client.login(GATEWAY, PASSWORD)
            yield client


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """It has followed the guide, and seen each line that the guide shows."""
    team = Team(tmp_path_factory.mktemp("home"), servers.start(os.environ["IMAP_SERVER"]))
    try:
        doctor = team.reader.start("--round-trip")
        team.reply(ANA, "Test")
        doctor.finish()
        team.reader.run("gateway propose")
        for user in (ANA, CARLA, GABRIEL):
            team.reply(user, "Refund order 1042")
            time.sleep(1)  # Within one second, Courier keeps no order of arrival.
        team.reader.finish()
    finally:
        print(*(terminal.text for terminal in team.reader.terminals[-1:]), servers.logs())
    yield team
    print(servers.logs())


def test_guide_ends_with_evidence_of_a_refund(team):
    assert "done" in (team.folder / "audit" / "runs.csv").read_text()
    replies = [parse(path.read_bytes()) for path in (team.folder / "audit").glob("*/mail/*.eml")]
    stamps = [" ".join(reply.get_all("Authentication-Results", [])) for reply in replies if reply["From"] == CARLA]
    assert [("dkim=pass" in stamp, "dmarc=pass" in stamp) for stamp in stamps] == [(True, True)]


def test_reading_leaves_the_inbox_unread_and_its_numbers_fixed(team):
    def look():
        with team.imap() as imap:
            return imap.select_folder("INBOX", readonly=True)[b"UIDVALIDITY"], imap.search("SEEN")

    validity, _ = look()
    time.sleep(1.1)  # Courier makes one up from the clock, until it has stored one.
    assert look() == (validity, [])


def test_yes_that_the_approvers_provider_did_not_send_is_refused(team):
    run = team.propose("Refund order 1", order=1, cents=100)
    team.reply(CARLA, "Refund order 1 ", through=(servers.COMPANY, 25))
    team.gateway("poll")
    assert [refused.reason for refused in team.run(run).of_type(events.ReplyRefused)] == ["unauthenticated"]
    assert team.run(run).state == "pending"


def test_stop_that_a_rule_filed_away_is_heard_before_the_start(team):
    run = team.propose("Refund order 2", order=2, cents=100)
    team.reply(CARLA, "Refund order 2 ")
    stop = team.reply(CARLA, "Refund order 2 ", "No, stop")
    with team.imap() as imap:
        prefix = imap.namespace().personal[0][0]
        for name in [*(f"Client {number}" for number in range(40)), "Dirección"]:
            imap.create_folder(prefix + name)
        imap.select_folder("INBOX")
        imap.copy(stop, prefix + "Dirección")
        imap.delete_messages(stop)
        imap.expunge()
    team.gateway("poll")
    assert (team.run(run).state, "claimed" in team.run(run).last) == ("rejected", False)


@pytest.mark.skipif(os.environ.get("IMAP_SERVER") != "courier", reason="Only Courier gives a UID to a second mail.")
def test_stop_is_heard_though_the_mail_before_it_was_deleted(team):
    run, inbox = team.propose("Refund order 4", order=4, cents=100), servers.MAILDIRS / "gateway"
    (inbox / "new" / "2000000000.news.stack").write_bytes(filler(GATEWAY, 1))
    team.gateway("poll")
    next(inbox.glob("*/2000000000.news.*")).unlink()
    team.reply(CARLA, "Refund order 4 ", "No, stop")
    team.gateway("poll")
    assert team.run(run).state == "rejected"


def test_service_sends_an_approved_mail_and_files_it_once(team):
    config = team.folder / "gateway.toml"
    if os.environ["IMAP_SERVER"] == "courier":  # Its IDLE looks for mail only once a minute.
        config.write_text(config.read_text().replace("[mailbox]", '[mailbox]\npoll_every = "1s"'))
    run = team.propose("Tell Carla", "send_email", to=[CARLA], subject="Launch", text="It is on Friday.")
    with subprocess.Popen(["gateway", "serve"], cwd=team.folder, env=team.env) as service:
        try:
            team.reply(ANA, "Launch")
            eventually(lambda: "filed" in team.run(run).last, PATIENCE)
        finally:
            service.terminate()
    with team.imap() as imap:
        (sent,) = (name for _, _, name in imap.list_folders() if name.endswith("Sent"))
        assert (team.run(run).state, imap.select_folder(sent)[b"EXISTS"]) == ("done", 1)


def test_backup_on_a_new_machine_does_not_refund_twice(team):
    script, runs = team.folder / "refund.py", team.folder / "runs"
    script.write_text(script.read_text() + f"open({str(team.home / 'paid')!r}, 'a').write('once')\n")
    run = team.propose("Refund order 3", order=3, cents=100)
    backup = shutil.copytree(runs, team.home / "backup", ignore=shutil.ignore_patterns(".cache"))
    team.reply(CARLA, "Refund order 3 ")
    team.gateway("poll")
    assert team.run(run).state == "done"

    shutil.rmtree(runs)
    shutil.rmtree(team.home / ".local/state/gateway")  # Only the mailbox knows now.
    shutil.copytree(backup, runs)
    team.gateway("poll")
    assert (team.run(run).state in ("done", "unknown"), (team.home / "paid").read_text()) == (True, "once")
