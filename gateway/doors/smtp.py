"""The submission port. A program sends its mail here as to any mail server, and each mail becomes a proposal."""

import asyncio
import logging
import re
import textwrap
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

from gateway.app import App
from gateway.client.errors import BadKey, OutOfScope
from gateway.core import limits, whole_mail
from gateway.core.errors import GatewayError, ProposalError, RateLimited
from gateway.core.masking import mask
from gateway.core.text import one_line
from gateway.core.validation import parse_address
from gateway.doors.http.agent import Agent, log_refusal
from gateway.listening import listen, server_tls
from gateway.store.api_keys import Keys

log = logging.getLogger(__name__)

_THREADS = 4
_CALLS = {"AUTH": 5, "*": 100_000}  # On one connection.
_REPLIES = {BadKey: "530 5.7.0", OutOfScope: "550 5.7.1", RateLimited: "451 4.7.1", ProposalError: "554 5.6.0"}
_LATER = "451 4.3.0"  # For a fault of the gateway's. The program keeps its mail, and tries again.


@contextmanager
def serve_smtp(app: App) -> Iterator[None]:
    settings = app.settings.smtp
    assert settings
    (host, port), tls = settings.listen, server_tls(settings, "smtp")
    with listen(host, port, "smtp.listen") as listener, ThreadPoolExecutor(_THREADS, "smtp") as threads:
        loop, handler, stopping = asyncio.new_event_loop(), _Handler(app, threads), asyncio.Event()

        def connection() -> SMTP:
            return _Connection(
                handler,
                data_size_limit=limits.FILES_BYTES,
                hostname=app.settings.mailbox.address.rpartition("@")[2],
                ident="approval gateway",
                tls_context=tls,
                require_starttls=not settings.is_local,
                auth_require_tls=not settings.is_local,
                authenticator=handler.log_in,
                command_call_limit=_CALLS,
                loop=loop,
            )

        async def serve() -> None:
            server = await loop.create_server(connection, sock=listener)
            await stopping.wait()
            server.close()
            await asyncio.to_thread(threads.shutdown)  # A mail that is being frozen still gets its answer.

        def run() -> None:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(serve())

        thread = threading.Thread(target=run, name="smtp.listen")
        thread.start()
        log.info("Mail for the scope %s is taken on smtp://%s:%d", settings.scope, host, port)
        try:
            yield
        finally:
            loop.call_soon_threadsafe(stopping.set)
            thread.join()


class _Connection(SMTP):
    line_length_limit = limits.FILES_BYTES  # Many programs end lines with a bare LF, and then all of it is one line.

    async def _handle_client(self) -> None:
        handler = self.event_handler
        handler.connections += 1
        try:
            if handler.connections <= limits.SMTP_CONNECTIONS:
                await super()._handle_client()
            else:
                await self.push("421 4.7.0 Too many connections. Try again later.")
                self._writer.close()
        finally:
            handler.connections -= 1


class _Handler:
    """aiosmtpd's hooks. The key and the config are read again at each step, so a change to either holds at once."""

    def __init__(self, app: App, threads: ThreadPoolExecutor) -> None:
        self._app, self._threads = app, threads
        self.connections = 0

    def log_in(self, server: SMTP, session: Session, envelope: Envelope, mechanism: str, given: Any) -> AuthResult:
        """The login is the key's name. It may also stay the mailbox's, which the program had before."""
        assert isinstance(given, LoginPassword)
        login, secret = (part.decode(errors="replace") for part in given)
        key = Keys(self._app.store).known(secret)
        is_known = bool(key and key.is_current and login.lower() in (key.name, *self._app.settings.mailbox.addresses))
        if not is_known:
            log_refusal(key, str(session.peer[0]) if session.peer else "nowhere")
        return AuthResult(success=is_known, handled=False, auth_data=secret)

    async def handle_MAIL(self, server: SMTP, session: Session, envelope: Envelope, address: str, options: Any) -> str:
        self._admit(session)
        if address != "<>" and address.lower() not in (ours := self._app.settings.mailbox.addresses):
            return _reply("553 5.7.1", f"The mail must be from {' or '.join(sorted(ours))}.")
        envelope.mail_from = address
        return "250 2.1.0 OK"

    async def handle_RCPT(self, server: SMTP, session: Session, envelope: Envelope, address: str, options: Any) -> str:
        if len(envelope.rcpt_tos) >= limits.RECIPIENTS:
            return f"452 4.5.3 Too many recipients. The limit is {limits.RECIPIENTS}."
        try:
            envelope.rcpt_tos.append(parse_address(address))
        except ValueError as error:
            return _reply("553 5.1.3", f"{error}.")
        return "250 2.1.5 OK"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        try:
            return await server.loop.run_in_executor(self._threads, self._propose, session, envelope)
        except Exception as error:  # Answered here, so that aiosmtpd forgets the envelope.
            return await self.handle_exception(error)

    async def handle_exception(self, error: Exception) -> str:
        for kind, code in _REPLIES.items():
            if isinstance(error, kind):
                return _reply(code, str(error))
        cause = error.__cause__ or error
        log.error(
            "A mail was not taken on smtp.listen: %s", cause, exc_info=not isinstance(cause, GatewayError | OSError)
        )
        return f"{_LATER} The gateway cannot take mail just now. Its log says why."

    def _admit(self, session: Session) -> tuple[Agent, str]:
        """Who proposes, and in which scope."""
        if not (session.authenticated and (key := Keys(self._app.store).find(str(session.auth_data)))):
            raise BadKey("Log in with the name and secret of an API key that is not revoked.")
        if (settings := self._app.settings.smtp) is None:
            raise GatewayError("[smtp] was removed from the config.")
        if settings.scope not in key.scopes:
            raise OutOfScope(f"This API key has no scope {settings.scope!r}.")
        return Agent(self._app, key), settings.scope

    def _propose(self, session: Session, envelope: Envelope) -> str:
        agent, scope = self._admit(session)
        # A client doubles the dot that starts a line. After a bare LF, aiosmtpd does not undo that.
        raw = whole_mail.tidy(re.sub(rb"(?<!\r)\n\.\.", b"\n.", envelope.original_content or b""))
        if len(raw) > limits.FILES_BYTES:
            return f"552 5.3.4 The mail is too large. The limit is {limits.in_words(limits.FILES_BYTES)}."
        agent.mails_at_once = False  # A slow mail server must not make the program give up.
        status = agent.censor(agent.propose(*whole_mail.proposal_of(scope, raw, envelope.rcpt_tos)))
        return _reply("250 2.0.0", f"{whole_mail.standing(status)} {status['warning'] or ''}")


def _reply(code: str, text: str) -> str:
    """One line of ASCII, within the 512 characters that RFC 5321 allows."""
    return textwrap.shorten(f"{code} {one_line(mask(text)).encode('ascii', 'backslashreplace').decode()}", 500)
