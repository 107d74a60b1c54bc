"""The bench's SMTP server: it applies faults, then signs, stamps, records and delivers."""

import asyncio
import re
import time
from dataclasses import dataclass, field

from aiosmtpd.smtp import SMTP, AuthResult

from tests.bench.accounts import AUTHSERV_ID, HOST, PASSWORD
from tests.bench.messages import addresses


@dataclass(frozen=True)
class AcceptedMail:
    """One submission, as the client sent it; `accepted_at` is time.time() just before delivery."""

    auth_user: str | None
    mail_from: str
    recipients: tuple[str, ...]
    raw: bytes
    accepted_at: float


@dataclass
class SmtpFaults:
    """The counters say how many of the next submissions suffer the fault."""

    tempfail_before_data: int = 0
    drop_after_accept: int = 0
    refused_recipients: set[str] = field(default_factory=set)
    full_mailboxes: set[str] = field(default_factory=set)
    put_off: list[str] = field(default_factory=list)  # Each attempt at a full mailbox.


class Submission:
    def __init__(self, bench, tls):
        self._bench, self._tls, self._listeners = bench, tls, []

    async def listen(self, *, implicit_tls):
        def session():
            starttls = None if implicit_tls else self._tls
            return SMTP(
                self, hostname=AUTHSERV_ID, tls_context=starttls, authenticator=self._log_in, auth_require_tls=False
            )

        listener = await asyncio.get_running_loop().create_server(
            session, HOST, 0, ssl=self._tls if implicit_tls else None
        )
        self._listeners.append(listener)
        return listener.sockets[0].getsockname()[1]

    async def close(self):
        for listener in self._listeners:
            listener.close()

    async def handle_MAIL(self, _server, _session, envelope, address, _options):
        if self._bench.faults.tempfail_before_data > 0:
            self._bench.faults.tempfail_before_data -= 1
            return "451 4.3.0 Try again later"
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if _owner(address) not in self._bench.users or address.lower() in self._bench.faults.refused_recipients:
            return "550 5.1.1 Recipient refused"
        if address.lower() in self._bench.faults.full_mailboxes:
            self._bench.faults.put_off.append(address)
            return "452 4.2.2 Mailbox full"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        raw, recipients = envelope.original_content, tuple(envelope.rcpt_tos)
        stamped = self._stamp(_without_our_results(raw), session.auth_data, envelope.mail_from.strip("<>"))
        # Recorded first, so that whoever sees the delivery sees the record.
        self._bench.accepted.append(AcceptedMail(session.auth_data, envelope.mail_from, recipients, raw, time.time()))
        for recipient in recipients:
            await asyncio.to_thread(self._bench.deliver, _owner(recipient), stamped)
        if self._bench.faults.drop_after_accept > 0 and server.transport:
            self._bench.faults.drop_after_accept -= 1
            server.transport.close()
        return "250 OK"

    def _log_in(self, _server, _session, _envelope, _mechanism, login):
        user = login.login.decode(errors="replace").lower()
        valid = user in self._bench.users and login.password == PASSWORD.encode()
        return AuthResult(success=valid, handled=False, auth_data=user if valid else None)

    def _stamp(self, raw, user, sender):
        authors = addresses(raw, "From")
        domain = authors[0].rpartition("@")[2] if authors else "invalid"
        results = f"dkim=none; spf=fail smtp.mailfrom={sender}; dmarc=fail header.from={domain}"
        if authors == [user]:
            results = f"dkim=pass header.d={domain}; spf=pass smtp.mailfrom={sender}; dmarc=pass header.from={domain}"
            raw = self._bench.dkim_key.sign(raw, domain)
        return f"Return-Path: <{sender}>\r\nAuthentication-Results: {AUTHSERV_ID}; {results}\r\n".encode() + raw


def _owner(address):
    """A plus address is another name for its owner's mailbox."""
    return re.sub(r"\+.*@", "@", address.lower())


def _without_our_results(raw):
    """RFC 8601 section 5: drop Authentication-Results that claim our authserv-id, and keep every other byte."""
    head, gap, body = raw.partition(b"\r\n\r\n")
    ours = re.compile(rb'(?i)authentication-results\s*:\s*"?%b(?![\w.-])' % re.escape(AUTHSERV_ID.encode()))
    fields = re.split(rb"\r\n(?![ \t])", head)
    return b"\r\n".join(f for f in fields if not ours.match(re.sub(rb"\([^)]*\)", b" ", f))) + gap + body
