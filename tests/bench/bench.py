"""The bench itself. The package's docstring describes how to use it."""

import logging
import smtplib
import socket
import ssl
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import trustme
from imapclient import IMAPClient

from gateway.demo.servers import BackgroundLoop
from tests.bench import mutt
from tests.bench.accounts import HOST, PASSWORD, USERS
from tests.bench.dovecot import Dovecot
from tests.bench.keys import DkimKey, KeyServer
from tests.bench.messages import addresses, compose_reply, on_the_wire, parse
from tests.bench.programs import DOVECOT
from tests.bench.smtp import SmtpFaults, Submission


class MailBench:
    """Use as `with MailBench() as bench:`; everything it starts or writes goes away on exit."""

    def __init__(self, *, dovecot=bool(DOVECOT), more_users=()):
        self.is_dovecot, self.users = dovecot, (*USERS, *more_users)
        self.accepted = []
        self.faults = SmtpFaults()
        self.dkim_key = DkimKey()
        self.dkim_key_pem = self.dkim_key.pem

    def __enter__(self):
        logging.getLogger("mail.log").setLevel(logging.ERROR)  # aiosmtpd warns at every login.
        with ExitStack() as stack:
            # Not $TMPDIR: Dovecot's Unix sockets need a short path, which its own users can reach.
            self.root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp")))
            self.root.chmod(0o755)
            self.ca_file = self.root / "ca.pem"
            tls, loop = self._issue_certificate(), stack.enter_context(BackgroundLoop())

            self.imap_port, self.imaps_port = reserve_ports(2, stack)
            self._store = self._open_store(loop, tls)
            stack.callback(self._store.stop)
            self._store.start()

            smtp = Submission(self, tls)
            stack.callback(lambda: loop.run(smtp.close()))
            self.smtp_port = loop.run(smtp.listen(implicit_tls=False))
            self.smtps_port = loop.run(smtp.listen(implicit_tls=True))

            records = {f"bench._domainkey.{user.partition('@')[2]}": self.dkim_key.record for user in self.users}
            self.dns = stack.enter_context(KeyServer(records))
            self.dns_port = self.dns.port
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def reset(self):
        self._store.empty()
        self._store.start()
        self.accepted.clear()
        self.faults = SmtpFaults()
        self.dns.reset()

    def send(self, message, as_user):
        """Return the refused recipients, as smtplib does."""
        raw = on_the_wire(message)
        with smtplib.SMTP(HOST, self.smtp_port, local_hostname="client.example", timeout=30) as smtp:
            if as_user:
                smtp.login(as_user, PASSWORD)
            return smtp.sendmail(as_user or "stranger@outside.example", addresses(raw, "To", "Cc"), raw)

    def reply(self, original, text, as_user):
        answer = compose_reply(original, text, as_user)
        self.send(answer, as_user)
        return answer

    def reply_with_mutt(self, user, text):
        if not self._store.read(user, "INBOX"):
            raise RuntimeError(f"{user} has no mail for mutt to answer")
        before = len(self.accepted)
        screen = mutt.reply(self, user, text)
        for mail in self.accepted[before:]:
            if mail.auth_user == user and b"User-Agent: Mutt" in mail.raw:
                return parse(mail.raw)
        raise RuntimeError(f"mutt sent nothing; its screen ended with {screen[-600:]!r}")

    def deliver(self, user, raw, folder="INBOX"):
        self._store.deliver(user, folder, [raw if isinstance(raw, bytes) else on_the_wire(raw)])

    def bulk_load(self, user, count=50_000, folder="INBOX"):
        self._store.fill(user, folder, count)
        with self.imap(user) as client:
            client.select_folder(folder)  # The server indexes the mail now, and not in the test's first poll.

    def messages(self, user, folder="INBOX"):
        return [parse(raw.replace(b"\r\n", b"\n")) for raw in self._store.read(user, folder)]

    def wait_for(self, user, predicate, timeout=10):
        deadline = time.monotonic() + timeout
        while not (matches := [message for message in self.messages(user) if predicate(message)]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"no matching mail for {user} within {timeout} s")
            time.sleep(0.01)
        return matches[0]

    def imap(self, user, *, tls=False):
        context = ssl.create_default_context(cafile=self.ca_file) if tls else None
        client = IMAPClient(HOST, self.imaps_port if tls else self.imap_port, ssl=tls, ssl_context=context, timeout=60)
        client.login(user, PASSWORD)
        return client

    def stop_imap(self):
        self._store.stop()

    def start_imap(self):
        self._store.start()

    def change_uidvalidity(self, user, folder="INBOX"):
        self._store.stop()
        self._store.renumber(user, folder)
        self._store.start()

    def dns_txt(self, name, timeout=5):
        """A `dnsfunc` for dkimpy."""
        record = self.dns.records.get(name.decode().rstrip("."))
        return record and record.encode()

    def _open_store(self, loop, tls):
        if self.is_dovecot:
            return Dovecot(self.root, self.imap_port, self.imaps_port, self.users)
        from tests.bench.fallback import Pymap  # slow to import

        return Pymap(loop, tls, self.imap_port, self.imaps_port, self.users)

    def _issue_certificate(self):
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate = authority.issue_cert(HOST, "localhost")
        authority.cert_pem.write_to_path(self.ca_file)
        certificate.private_key_and_cert_chain_pem.write_to_path(self.root / "server.pem")
        certificate.configure_cert(context)
        return context


def reserve_ports(count, stack):
    """On Linux a bound socket keeps its port from parallel tests, even during an outage, yet lets our server listen."""
    holders = [stack.enter_context(socket.socket()) for _ in range(count)]
    for holder in holders:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
    ports = [holder.getsockname()[1] for holder in holders]
    if sys.platform != "linux":
        for holder in holders:
            holder.close()
    return ports
