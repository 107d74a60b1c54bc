"""Sending over SMTP, one command at a time, so that "not sent" is never confused with "perhaps sent"."""

import base64
import os
import re
import smtplib
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gateway.core.errors import ConfigError, GatewayError, OutcomeUnknown, Unavailable, Undeliverable
from gateway.core.masking import mask
from gateway.core.settings.mailbox import MailboxSettings
from gateway.core.text import one_line
from gateway.mail.ports import Credentials, Delivery, Rebuff
from gateway.mail.tls import tls_context, untrusted, what_to_check


class Smtp:
    def __init__(self, settings: MailboxSettings, credentials: Credentials) -> None:
        self._settings = settings
        self._server = settings.smtp_server
        self._credentials = credentials

    @contextmanager
    def open(self) -> Iterator["SmtpSession"]:
        client = self._connect()
        try:
            yield SmtpSession(client, self._settings.address, str(self._server))
        finally:
            with suppress(OSError):  # A bad answer to QUIT says nothing about what was sent.
                client.quit()
            client.close()

    def _connect(self) -> smtplib.SMTP:
        server, timeout = self._server, self._settings.timeout.total_seconds()
        secret, context = self._credentials.secret(), tls_context(self._settings.ca_file)
        name = self._settings.address.rpartition("@")[2]  # smtplib's default looks up, and tells, this machine's name.
        client: smtplib.SMTP | None = None
        try:
            if server.implicit_tls:
                client = smtplib.SMTP_SSL(server.host, server.port, name, timeout=timeout, context=context)
            else:
                client = smtplib.SMTP(server.host, server.port, name, timeout=timeout)
                client.ehlo_or_helo_if_needed()
                if client.has_extn("starttls"):
                    client.starttls(context=context)
                elif not server.may_be_clear:
                    raise ConfigError(f"{server} does not offer STARTTLS. Use smtps:// in mailbox.smtp.")
            client.ehlo_or_helo_if_needed()
            self._log_in(client, secret)
        except (OSError, GatewayError) as error:
            if client is not None:
                client.close()
            raise self._explain(error, secret) from None
        return client

    def _log_in(self, client: smtplib.SMTP, secret: str) -> None:
        user = self._credentials.username
        if not client.has_extn("auth"):
            return  # A relay that trusts this machine. If it does not, it refuses the mail.
        if self._credentials.is_oauth:
            # On failure the server sends its reason as a challenge, and expects an empty line back.
            greeting = f"user={user}\x01auth=Bearer {secret}\x01\x01"
            client.auth("XOAUTH2", lambda challenge=None: greeting if challenge is None else "")
        elif (user + secret).isascii():
            client.login(user, secret)
        else:  # smtplib encodes logins as ASCII; RFC 4616 says UTF-8.
            if "PLAIN" in client.esmtp_features["auth"].upper().split():
                code, text = client.docmd("AUTH", "PLAIN " + _encoded(f"\0{user}\0{secret}"))
            else:  # Exchange offers only LOGIN.
                code, text = client.docmd("AUTH", "LOGIN")
                for answer in (user, secret):
                    if code == 334:
                        code, text = client.docmd(_encoded(answer))
            if code != 235:
                raise smtplib.SMTPAuthenticationError(code, text)

    def _explain(self, error: Exception, secret: str) -> GatewayError:
        if isinstance(error, GatewayError):
            return error
        if isinstance(error, ssl.SSLCertVerificationError):
            return untrusted(self._server, error)
        if isinstance(error, smtplib.SMTPResponseException) and 400 <= error.smtp_code < 600:
            rebuff = _rebuff(error.smtp_code, os.fsencode(error.smtp_error).replace(os.fsencode(secret), b"***"))
            if rebuff.temporary or not isinstance(error, smtplib.SMTPAuthenticationError):
                return Unavailable(f"SMTP server {self._server} turned the gateway away: {rebuff.text}")
            refusal = f"refused the login of {self._credentials.username}: {rebuff.text.rstrip('.')}"
            return ConfigError(f"SMTP server {self._server} {refusal}. {self._credentials.refused()}")
        remedy = what_to_check("smtp", self._server, error)
        return Unavailable(f"Cannot reach SMTP server {self._server}: {one_line(str(error), 200)}. {remedy}")


class SmtpSession:
    def __init__(self, client: smtplib.SMTP, address: str, server: str) -> None:
        self._client = client
        self._address = address
        self._server = server

    def send(self, raw: bytes, recipients: Sequence[str]) -> Delivery:
        client = self._client
        needs = {"size": f"SIZE={len(raw)}"} | ({} if raw.isascii() else {"8bitmime": "BODY=8BITMIME"})
        needs |= {} if raw[: raw.find(b"\r\n\r\n")].isascii() else {"smtputf8": "SMTPUTF8"}
        options = [option for extension, option in needs.items() if client.has_extn(extension)]
        try:
            self._expect(250, client.mail(self._address, options))
            answers = {recipient: client.rcpt(recipient) for recipient in recipients}
            refused = {to: _rebuff(*answer) for to, answer in answers.items() if answer[0] not in (250, 251)}
            accepted = [recipient for recipient in recipients if recipient not in refused]
            if not accepted:
                self._reset()
                return Delivery([], refused)
            self._expect(354, client.docmd("DATA"))
        except OSError as error:
            raise Unavailable(f"SMTP server {self._server} hung up before the mail was sent: {error}.") from None

        body = re.sub(rb"(?m)^\.", b"..", raw)  # RFC 5321 section 4.5.2.
        try:
            client.send(body + (b".\r\n" if body.endswith(b"\r\n") else b"\r\n.\r\n"))
            answer = client.getreply()
        except OSError as error:
            raise OutcomeUnknown(f"SMTP server {self._server} went silent after it got the mail: {error}.") from None
        if not 400 <= answer[0] < 600 and answer[0] != 250:
            raise OutcomeUnknown(f"SMTP server {self._server} got the mail and gave no clear answer.")
        self._expect(250, answer)
        return Delivery(accepted, refused)

    def _expect(self, code: int, answer: tuple[int, bytes]) -> None:
        if answer[0] != code:
            self._reset()
            rebuff = _rebuff(*answer)
            failure = Unavailable if rebuff.temporary else Undeliverable
            raise failure(f"SMTP server {self._server} refused the mail: {rebuff.text}")

    def _reset(self) -> None:
        with suppress(OSError):
            self._client.rset()


def _rebuff(code: int, text: bytes) -> Rebuff:
    passes = code < 500 or text.startswith(b"5.4.5")  # RFC 3463: congestion. Gmail means its daily limit.
    return Rebuff(passes, mask(one_line(f"{code} {text.decode(errors='replace')}", 300)))


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()
