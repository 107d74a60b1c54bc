import smtplib
import socket
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from gateway.demo.servers import LocalMail
from gateway.mail.auth import Trust, authenticate

GATEWAY, YOU = "gateway@example.org", "you@example.com"


@pytest.fixture
def mail():
    with LocalMail([GATEWAY, YOU]) as mail:
        yield mail


def address(url):
    return urlsplit(url).hostname, urlsplit(url).port


def send(mail, login, author, to=(GATEWAY,), extra=""):
    raw = f"{extra}From: {author}\r\nTo: {', '.join(to)}\r\nSubject: Hi\r\n\r\n.Sí\r\n".encode()
    with smtplib.SMTP(*address(mail.smtp_url), local_hostname="localhost", timeout=10) as smtp:
        if login:
            smtp.login(login, mail.password)
        smtp.sendmail(author, list(to), raw)
    return raw


def inbox(mail, user):
    client = IMAPClient(*address(mail.imap_url), ssl=False, timeout=10)
    client.login(user, mail.password)
    client.select_folder("INBOX")
    return client


def received(mail, user):
    with inbox(mail, user) as client:
        return [found[b"BODY[]"] for found in client.fetch(client.search(), ["BODY.PEEK[]"]).values()]


def test_mail_reaches_every_recipient_unaltered(mail):
    raw = send(mail, YOU, YOU, to=(GATEWAY, YOU))
    stamp = f"Authentication-Results: {mail.authserv_id}; dmarc=pass header.from=example.com\r\n".encode()
    assert received(mail, GATEWAY) == received(mail, YOU) == [stamp + raw]


def test_only_the_logged_in_author_is_authenticated(mail):
    send(mail, YOU, YOU)
    send(
        mail, GATEWAY, YOU, extra=f"Authentication-Results: {mail.authserv_id}; dmarc=pass header.from=example.com\r\n"
    )
    verdicts = [authenticate(raw, YOU, Trust(mail.authserv_id), {}.get).passed for raw in received(mail, GATEWAY)]
    assert verdicts == [True, False]


def test_mail_without_a_login_or_a_mailbox_is_refused(mail):
    with pytest.raises(smtplib.SMTPRecipientsRefused, match="Log in first"):
        send(mail, None, YOU)
    with pytest.raises(smtplib.SMTPRecipientsRefused, match="No such mailbox"):
        send(mail, YOU, YOU, to=("nobody@example.net",))
    assert received(mail, GATEWAY) == []


def test_wrong_password_is_refused(mail):
    mail.password = "wrong"
    with pytest.raises(smtplib.SMTPAuthenticationError):
        send(mail, YOU, YOU)
    with pytest.raises(LoginError):
        inbox(mail, YOU)


def test_idle_never_aborts_on_half_a_line(mail):
    with inbox(mail, GATEWAY) as client:
        for count in range(1, 31):
            client.idle()
            sender = threading.Thread(target=send, args=(mail, YOU, YOU))
            sender.start()
            assert (count, b"EXISTS") in client.idle_check(timeout=10)
            sender.join()
            client.idle_done()


def test_nothing_outlives_the_servers():
    threads = set(threading.enumerate())
    with LocalMail([YOU]) as mail:
        inbox(mail, YOU)
    assert set(threading.enumerate()) <= threads
    for url in (mail.imap_url, mail.smtp_url):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address(url))


def test_stopping_with_open_sessions_prints_nothing():
    script = f"""
import smtplib
from tests.demo.test_servers import LocalMail, address, inbox, send
with LocalMail([{GATEWAY!r}, {YOU!r}]) as mail:
    send(mail, {YOU!r}, {YOU!r})
    (idler := inbox(mail, {YOU!r})).idle()
    lingerer = smtplib.SMTP(*address(mail.smtp_url), local_hostname="localhost")
"""
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60, cwd=root)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
