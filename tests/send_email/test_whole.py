"""Another program's mail, by SMTP or through `gateway sendmail`: shown in full, and sent byte for byte."""

import os
import smtplib
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from email.utils import format_datetime
from pathlib import Path

import pytest

from gateway.config import load_settings
from gateway.core import limits, whole_mail
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.proposal import make_proposal
from gateway.doors.http.server import serve_api
from gateway.doors.smtp import serve_smtp
from gateway.flow.propose import propose
from gateway.mail.addressing import addressed_to
from gateway.setup.check_extras import check_smtp
from gateway.store.api_keys import Keys
from tests.bench import GATEWAY, HOST
from tests.bench.programs import MUTT
from tests.doors.support import free_port, new_key
from tests.record.moves import back_up, command
from tests.send_email.office import attachments
from tests.site import ANA, CARLA, GABRIEL, GAMA, SOFI, eventually, html_of, text_of

LOGO = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
INVITATION = "BEGIN:VCALENDAR\nSUMMARY:Launch party\nEND:VCALENDAR\n"
HEAD = f"From: {GATEWAY}\r\nTo: {SOFI}\r\nSubject: Launch\r\n"


class Port:
    def __init__(self, site, stack):
        self.site, self._stack, self.number = site, stack, free_port()
        site.configure(smtp={"listen": self.number, "scope": "mail"})
        self.key = new_key(site, "reports", ["mail"])

    def open(self):
        self._stack.enter_context(serve_smtp(self.site.app))
        return self

    def connect(self, login="reports"):
        client = smtplib.SMTP(HOST, self.number, "localhost", timeout=60)
        self._stack.callback(client.close)
        client.ehlo()
        if login:
            client.login(login, self.key)
        return client

    def send(self, raw, recipients=(SOFI,)):
        """The server's last answer."""
        client = self.connect()
        client.mail(GATEWAY)
        for recipient in recipients:
            client.rcpt(recipient)
        code, text = client.data(raw)
        return code, text.decode()


@pytest.fixture
def closed_port(office):
    with ExitStack() as stack:
        yield Port(office.site, stack)


@pytest.fixture
def port(closed_port):
    return closed_port.open()


def newsletter():
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Bcc"] = f"Ñandú News <{GATEWAY}>", f"Sofía <{SOFI}>", GAMA
    mail["Reply-To"], mail["Subject"], mail["List-Unsubscribe"] = "desk@example.net", "Lanzamiento", "<mailto:x@a.test>"
    mail.set_content("Mañana, a las nueve.\n.\n.hidden dot\n")
    mail.add_alternative('<style>p{color:red}</style><p>See you on Friday.</p><img src="cid:logo">', subtype="html")
    mail.get_payload()[1].add_related(LOGO, "image", "png", cid="<logo>")
    mail.add_attachment(INVITATION, subtype="calendar", filename="invite.ics")
    return mail


def frozen(site, raw, recipients=(SOFI,)):
    return propose(site.app, *whole_mail.proposal_of("mail", whole_mail.tidy(raw), recipients), "script").run.id


def prepared(site, raw, recipients=(SOFI,), **payload):
    proposal, files = whole_mail.proposal_of("mail", whole_mail.tidy(raw.encode()), recipients)
    proposal = make_proposal(proposal.given() | {"payload": proposal.payload | payload})
    return site.app.executor("send_email").prepare(site.app.settings.scopes["mail"], proposal, files).content


def sent(site):
    return [mail for mail in site.bench.accepted if mail.auth_user == GATEWAY and b"X-Approval-Gateway" not in mail.raw]


@pytest.mark.promise(1, 6)
def test_mail_is_neither_changed_nor_hidden_nor_sent_twice(site, port):
    mail = newsletter()
    raw = mail.as_bytes(policy=mail.policy.clone(linesep="\r\n"))
    code, answer = port.send(raw, [SOFI, GAMA])
    (run,) = site.run_ids()
    assert (code, run in answer, sent(site)) == (250, True, [])
    rebuilt = newsletter()
    rebuilt["Date"], rebuilt["Message-ID"] = "Fri, 01 Jan 2027 09:00:00 +0000", "<again@example.org>"
    port.connect(GATEWAY).send_message(rebuilt)
    assert site.run_ids() == [run]

    site.poll()
    request = site.request(run)
    for shown in (text_of(request), html_of(request)):
        for words in ("Ñandú News", "Sofía", GAMA, "desk@example.net", "List-Unsubscribe", "See you on Friday."):
            assert words in shown
        for words in ("Mañana, a las nueve.", "invite.ics (text/calendar", "Launch party", "style", "part.png"):
            assert words in shown
    assert "<style>" not in html_of(request)

    assert site.approve(run) == "done"
    (left,) = sent(site)
    added = site.plan(run)["prepared"]["whole"]["added"]
    assert [line.partition(":")[0] for line in added.splitlines()] == ["Date", "Message-ID"]
    assert left.raw == added.encode() + raw.replace(f"Bcc: {GAMA}\r\n".encode(), b"")
    assert left.recipients == (SOFI, GAMA)
    assert (attachments(request)["message.eml"], attachments(request)["part.png"]) == (left.raw, LOGO)

    assert "duplicate lock will skip" in port.send(raw, [SOFI, GAMA])[1]
    site.poll()
    assert site.approve(max(set(site.run_ids()) - {run})) == "duplicate"
    assert len(sent(site)) == 1


@pytest.mark.slow
def test_verify_proves_the_bytes_and_notices_others(site, office):
    site.approve(run := frozen(site, newsletter().as_bytes()))
    assert "byte for byte" in site.cli("verify", run, check=True).stdout
    (copy,) = (site.runs / run / "mail").glob("*-sent.eml")
    copy.chmod(0o600)
    copy.write_bytes(copy.read_bytes().replace(b"desk@", b"evil@"))
    assert site.cli("verify", run).returncode != 0


@pytest.mark.promise(10)
def test_stop_before_the_start_is_not_lost_and_a_rebuilt_mail_does_not_wipe_it(site, office):
    run = frozen(site, newsletter().as_bytes())
    site.reply(run)
    site.reply(run, "wait, do not send it")
    site.poll()
    assert sent(site) == []
    again = frozen(site, newsletter().as_bytes())
    site.poll()
    assert (again, site.state(run), sent(site)) == (run, "pending", [])


@pytest.mark.slow
def test_edit_by_reply_does_not_pretend_to_change_a_frozen_message(site, office):
    site.reply(run := frozen(site, f"{HEAD}\r\nSee you on Friday.".encode()), 'change "Launch" to "Lunch"')
    site.poll()
    assert (site.state(run), site.run_ids(), sent(site)) == ("changes_requested", [run], [])


@pytest.mark.slow
def test_lock_holds_between_a_composed_and_a_whole_mail_until_the_approver_asks_again(site, office):
    office.send()
    run = frozen(site, f"{HEAD}\r\nThe launch is on Friday.".encode())
    site.reply(run, "send it again (allow_duplicate)")
    site.poll()
    assert site.approve(site.run(run).successor) == "done"
    assert len(office.inbox()) == 2


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (f"From: {ANA}\r\n\r\nHi", "must be From"),
        (f"From: {GATEWAY}, {ANA}\r\n\r\nHi", "must be From"),
        (f"{HEAD}Sender: {ANA}\r\n\r\nHi", "must be From"),
        (f"{HEAD}Subject: Other\r\n\r\nHi", "two Subject"),
        (f"{HEAD}Cc: not an address@\r\n\r\nHi", "Cc header"),
        (f"{HEAD}X-Approval-Gateway: held\r\n\r\nHi", "gateway's own"),
        (f"{HEAD}\r\napprove_abcdefghjkmnpqrstvwx", "token"),
        (f"{HEAD}X-Note: =?utf-8?q?approve=5Fabcdefghjkmnpqrstvwx?=\r\n\r\nHi", "token"),
        (f"{HEAD}Content-Type: text/html\r\n\r\nHi<!-- approve&#95;abcdefghjkmnpqrstvwx -->", "token"),
        (
            f"{HEAD}Content-Type: a/b\r\nContent-Transfer-Encoding: base64\r\n\r\nYXBwcm92ZV9hYmNkZWZnaGprbW5wcXJzdHZ3",
            "token",
        ),
        (f"{HEAD}Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\nNo end", "malformed"),
        (f"{HEAD}Content-Type: text/plain\r\nContent-Type: text/html\r\n\r\nHi", "twice"),
        (f"{HEAD}Content-Transfer-Encoding: x-uuencode\r\n\r\nHi", "encoded as"),
        (f"{HEAD}\r\nHi\0", "NUL"),
    ],
)
def test_mail_that_is_forged_ambiguous_or_has_a_token_is_refused(site, office, raw, cause):
    with pytest.raises(ProposalError, match=cause):
        prepared(site, raw)


@pytest.mark.parametrize("opening", ["(", "team:"])
def test_deeply_nested_header_is_refused_and_not_left_to_be_sent_again(opening):
    with pytest.raises(ProposalError, match="Cc header"):
        whole_mail.proposal_of("mail", f"{HEAD}Cc: {opening * 2000}{ANA}\r\n\r\nHi".encode(), [SOFI])


def test_payload_cannot_tell_the_scopes_rules_another_story(site, office):
    for lie in ({"subject": "Harmless"}, {"to": [], "bcc": [SOFI]}, {"text": "Harmless"}):
        with pytest.raises(ProposalError, match="the payload must be"):
            prepared(site, f"{HEAD}\r\nHi", **lie)


def test_mail_cannot_answer_a_request_or_pass_for_its_owners_message(site, office):
    request = site.request(site.propose())["Message-ID"]
    with pytest.raises(ProposalError, match="thread of a request"):
        prepared(site, f"{HEAD}In-Reply-To: {request}\r\n\r\napprove")
    site.configure(people={"owner": {"emails": [GATEWAY]}}, assistant={"users": ["owner"], "ask_address": CARLA})
    with pytest.raises(ProposalError, match="owner's message"):
        prepared(site, f"To: {CARLA}\r\n\r\nMail them all", [CARLA])


def test_nothing_that_the_preview_leaves_out_goes_unsaid(site, office):
    def found(raw):
        return {one["kind"]: one["text"] for one in prepared(site, raw)["findings"]}

    html = f"{HEAD}Content-Type: text/html\r\n\r\n"
    assert found(f"{html}<html><body><p class=a><b>Hi</b></p></body></html>") == {}
    assert found(f"{html}Hi<p hidden>Not really</p>") == {"unshown": "hidden="}
    assert found(f"{html}Hi<!--[if mso]>Pay now<![endif]-->") == {"unshown": "<!--[if]>"}
    assert "<svg>" in found(f"{html}Hi<svg><text>Pay now</text></svg>")["unshown"]
    assert found(f"{HEAD}Cc: {ANA}\r\n\r\nHi") == {"unsent": ANA}
    parts = "Psst\r\n--b\r\n\r\nHi\r\n--b\r\nContent-Type: text/x-amp-html\r\n\r\nPay now\r\n--b--\r\n"
    assert found(f"{HEAD}Content-Type: multipart/alternative; boundary=b\r\n\r\n{parts}") == {
        "inline": "part",
        "hidden_text": "Psst",
    }
    assert prepared(site, "To: The board:;\r\n\r\nHi")["whole"]["headers"] == ["To: The board:;"]
    shown = text_of(site.request(frozen(site, f"{HEAD}\r\nPay \u202e001".encode())))
    assert ("invisible" in shown, "<U+202E>" in shown) == (True, True)


def test_gmails_api_gets_the_headers_as_they_were_written():
    raw = f'To: "Pérez,  Sofi"   <{SOFI}>,\r\n\t{ANA}\r\nCc: undisclosed:;\r\nSubject: Hi\r\n\r\nHi\r\n'.encode()
    assert addressed_to(raw, [SOFI, ANA]) == raw
    assert addressed_to(raw, [SOFI, ANA, GAMA]) == raw.replace(b"\r\n\r\n", f"\r\nBcc: {GAMA}\r\n\r\n".encode())
    assert ANA.encode() not in addressed_to(raw, [SOFI])


@pytest.mark.promise(2)
def test_nobody_gets_in_without_a_live_key_for_the_scope(site, port):
    assert port.connect(login=None).mail(GATEWAY)[0] == 530
    for login, secret in (("reports", "guess"), ("other", port.key)):
        with pytest.raises(smtplib.SMTPAuthenticationError):
            port.connect(login=None).login(login, secret)
    (client := port.connect(login=None)).login("deployer", new_key(site, "deployer", ["deploy"]))
    assert client.mail(GATEWAY)[0] == 550
    client = port.connect()
    assert [client.mail(ANA)[0], client.mail(GATEWAY)[0], client.rcpt(SOFI)[0]] == [553, 250, 250]
    Keys(site.app.store).revoke("reports")
    assert (client.data(f"{HEAD}\r\nHi")[0], site.run_ids()) == (530, [])


STAMP = "Date: Fri, 01 Jan 2027 09:00:00 +0000\r\nMessage-ID: <once@example.org>\r\n"


@pytest.mark.promise(6, 10)
@pytest.mark.slow
@pytest.mark.parametrize(("words", "code", "state"), [("approve", 250, "done"), ("no", 554, "rejected")])
def test_retry_that_comes_after_the_answer_asks_nobody_again(site, port, words, code, state):
    port.send(raw := f"{STAMP}{HEAD}\r\nHi")
    (run,) = site.run_ids()
    assert site.state(run) == "frozen"  # The 250 did not wait for the mail server.
    site.poll()
    site.reply(run, words)
    site.poll()
    answer = port.send(raw)
    assert (answer[0], f"{run}, which is {state}" in answer[1], site.run_ids()) == (code, True, [run])
    assert "held for approval" in port.send(raw.replace("once@", "anew@"))[1]


@pytest.mark.promise(5, 8)
@pytest.mark.slow
def test_mail_verifies_in_an_export_and_is_not_sent_again_after_a_restore(site, office, tmp_path):
    run = frozen(site, raw := newsletter().as_bytes())
    restore = back_up(site)
    site.approve(run)
    assert command("export", tmp_path / "out", "--config", site.config_file)[0] == 0
    assert command("verify", tmp_path / "out", "--strict")[0] == 0
    restore()
    site.poll()
    assert (site.state(run), site.approve(frozen(site, raw)), len(sent(site))) == ("done", "duplicate", 1)


@pytest.mark.slow
def test_too_large_too_many_and_too_fast_each_get_their_own_answer(site, port):
    client = port.connect()
    assert client.mail(GATEWAY, [f"SIZE={limits.FILES_BYTES + 1}"])[0] == 552
    client.mail(GATEWAY)
    assert [client.rcpt(f"r{n}@example.net")[0] for n in range(101)] == [250] * 100 + [452]
    assert port.send(f"{HEAD}\r\n".encode() + (b"x" * 998 + b"\r\n") * 27_000)[0] == 552
    assert port.send(f"From: {ANA}\r\n\r\nHi")[0] == 554
    site.configure(max_requests_per_hour=1)
    assert [port.send(f"{HEAD}\r\n{text}")[0] for text in ("One", "Two", "One")] == [250, 451, 250]
    with pytest.raises(smtplib.SMTPConnectError, match="421"):
        for _ in range(limits.SMTP_CONNECTIONS + 1):
            port.connect(login=None)


@pytest.mark.slow
def test_bare_line_feeds_neither_double_a_dot_nor_count_as_one_long_line(site, port):
    body = "A line\n" * 300 + ".\n.profile\n"
    assert port.send(f"{HEAD}\r\n{body}".encode())[0] == 250
    assert site.plan(site.run_ids()[0])["prepared"]["text"].rstrip() == body.rstrip()


@pytest.mark.slow
def test_port_speaks_starttls_and_is_not_opened_beyond_loopback_without_it(site, closed_port):
    site.configure(smtp={"listen": f"0.0.0.0:{closed_port.number}"})
    with pytest.raises(ConfigError, match="tls_cert"):
        load_settings(site.config_file)
    pem = str(site.bench.root / "server.pem")
    site.configure(smtp={"tls_cert": pem, "tls_key": pem})
    client = closed_port.open().connect(login=None)
    assert (client.has_extn("auth"), client.docmd("AUTH", "LOGIN")[0]) == (False, 530)
    client.starttls(context=ssl.create_default_context(cafile=site.bench.ca_file))
    client.login("reports", closed_port.key)
    assert client.sendmail(GATEWAY, [SOFI], f"{HEAD}\r\nHi") == {}


def test_doctor_names_the_login_or_its_lack(site, closed_port):
    assert [(one.status, "reports" in one.detail) for one in check_smtp(site.app.settings, site.app.store)] == [
        ("ok", True)
    ]
    Keys(site.app.store).revoke("reports")
    assert [one.status for one in check_smtp(site.app.settings, site.app.store)] == ["warning"]


@pytest.mark.slow
def test_example_script_works_against_the_real_service(site, closed_port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, closed_port.number)) == 0

    service = site.spawn("serve")
    eventually(is_listening, 60)
    script = Path(__file__).parents[2] / "examples" / "any_mail" / "report.py"
    command = [sys.executable, script, f"{HOST}:{closed_port.number}", GATEWAY, SOFI]
    subprocess.run(command, env={"SMTP_PASSWORD": closed_port.key}, check=True)
    eventually(lambda: site.state(site.run_ids()[0]) == "pending", 60)
    site.reply(site.run_ids()[0])
    (mail,) = eventually(lambda: site.bench.messages(SOFI), 60)
    assert (mail["Reply-To"], list(attachments(mail))) == ("sales@example.org", ["sales.csv"])
    closed_port.connect()  # An idle client must not keep the service from stopping.
    service.terminate()
    assert (service.wait(60), "Traceback" in service.stderr.read()) == (0, False)


@pytest.mark.slow
@pytest.mark.skipif(not MUTT, reason="mutt is not installed")
@pytest.mark.parametrize("way", ["smtp", "sendmail"])
def test_real_mutt_can_send_through_it(site, port, tmp_path, way):
    site.script(f'exec "{sys.executable}" -m gateway sendmail "$@"', "sendmail")
    ways = {
        "smtp": f'set smtp_url="smtp://reports@{HOST}:{port.number}/" smtp_pass="{port.key}" ssl_force_tls=no',
        "sendmail": f'set sendmail="{site.folder}/sendmail -oem -oi"',
    }
    (tmp_path / "muttrc").write_text(f'{ways[way]}\nset from="{GATEWAY}" hostname=example.org copy=no charset=utf-8\n')
    (tmp_path / "logo.png").write_bytes(LOGO)
    command = [
        MUTT,
        "-n",
        "-F",
        tmp_path / "muttrc",
        "-s",
        "Añejo",
        "-b",
        GAMA,
        "-a",
        tmp_path / "logo.png",
        "--",
        SOFI,
    ]
    environment = os.environ | {"HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    subprocess.run(command, input="Hola, Sofía.\n".encode(), env=environment, cwd=site.folder, check=True, timeout=60)
    site.poll()
    assert site.approve(site.run_ids()[0]) == "done"
    (mail,) = site.bench.messages(GAMA)
    assert (mail["Subject"], mail["Bcc"], text_of(mail).strip()) == ("Añejo", None, "Hola, Sofía.")
    assert attachments(mail) == {"logo.png": LOGO}


@pytest.mark.slow
def test_sendmail_takes_the_usual_flags_and_exits_as_its_callers_expect(site, office):
    raw = f"To: {SOFI}\nBcc: {GAMA}\nSubject: Backup\n\nDone.\n.\nAll of it.\n"
    done = site.cli("sendmail", "-ti", "-FCron", "-f", GATEWAY, "-B8BITMIME", "-oem", "--", ANA, input=raw)
    (run,) = site.run_ids()
    assert (done.returncode, done.stdout + done.stderr) == (0, f"Not sent yet: held for approval as {run}\n")
    assert site.approve(run) == "done"
    (left,) = sent(site)
    assert set(left.recipients) == {SOFI, GAMA, ANA}
    assert left.raw.endswith(
        f"From: Cron <{GATEWAY}>\r\nTo: {SOFI}\r\nSubject: Backup\r\n\r\nDone.\r\n.\r\nAll of it.\r\n".encode()
    )

    assert site.cli("sendmail", input=raw).returncode == os.EX_DATAERR
    assert site.cli("sendmail", "--not-before", "2000-01-01T09:00", GABRIEL, input=raw).returncode == os.EX_DATAERR
    assert site.cli("sendmail", SOFI, input="No headers at all\n").returncode == 0
    site.configure(max_requests_per_hour=1)
    assert site.cli("sendmail", SOFI, input="Once more\n").returncode == os.EX_TEMPFAIL


@pytest.mark.slow
def test_sendmail_works_from_another_machine_and_a_scheduled_mail_is_dated_for_then(site, office, tmp_path):
    site.configure(http={"listen": (number := free_port())})
    remote = {"GATEWAY_URL": f"http://{HOST}:{number}", "GATEWAY_API_KEY": new_key(site, "cron", ["mail"])}
    later = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=3)
    with serve_api(site.app):
        options = {"input": f"{HEAD}\r\nHi", "env": remote, "cwd": tmp_path, "check": True}
        site.cli("sendmail", "-t", "--not-before", later.isoformat(), **options)
    (run,) = site.run_ids()
    assert (site.approve(run), sent(site)) == ("approved", [])
    assert f"Date: {format_datetime(later)}" in site.plan(run)["prepared"]["whole"]["added"]
