"""A whole mail provider on loopback, for the demo: real SMTP in front of real IMAP, with no account or network."""

import asyncio
import logging
import secrets
import threading
from collections.abc import Coroutine, Iterable
from contextlib import ExitStack
from email.parser import BytesHeaderParser
from email.utils import getaddresses
from typing import Any, Self, TypeVar

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

from gateway.demo.imap import HOST, MemoryImap


class LocalMail:
    """Use as `with LocalMail(addresses) as mail:`. Each address is a login, and all share `mail.password`."""

    authserv_id = "mx.demo.invalid"
    imap_url: str
    smtp_url: str

    def __init__(self, addresses: Iterable[str]) -> None:
        self.password = secrets.token_urlsafe(12)
        self._users = frozenset(address.lower() for address in addresses)

    def __enter__(self) -> Self:
        logging.getLogger("mail.log").setLevel(logging.ERROR)  # aiosmtpd warns of its own deprecations at each login.
        with ExitStack() as stack:
            loop = stack.enter_context(BackgroundLoop())
            imap = MemoryImap(self._users, self.password)
            self.imap_url = f"imap://{HOST}:{loop.run(imap.listen())}"
            stack.callback(lambda: loop.run(imap.close()))
            smtp = _Submission(self._users, self.password, imap)
            self.smtp_url = f"smtp://{HOST}:{loop.run(smtp.listen())}"
            stack.callback(lambda: loop.run(smtp.close()))
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()


class _Submission:
    """The SMTP side. aiosmtpd finds the `handle_` methods by name."""

    def __init__(self, users: frozenset[str], password: str, imap: MemoryImap) -> None:
        self._users, self._password, self._imap = users, password.encode(), imap

    async def listen(self) -> int:
        def session() -> SMTP:
            return SMTP(self, hostname=LocalMail.authserv_id, authenticator=self._log_in, auth_require_tls=False)

        self._listener = await asyncio.get_running_loop().create_server(session, HOST, 0)
        return int(self._listener.sockets[0].getsockname()[1])

    async def close(self) -> None:
        self._listener.close()

    def _log_in(
        self, _server: SMTP, _session: Session, _envelope: Envelope, _how: str, login: LoginPassword
    ) -> AuthResult:
        user = login.login.decode(errors="replace").lower()
        valid = user in self._users and secrets.compare_digest(login.password, self._password)
        return AuthResult(success=valid, handled=False, auth_data=user if valid else None)

    async def handle_RCPT(
        self, _server: SMTP, session: Session, envelope: Envelope, address: str, _options: list[str]
    ) -> str:
        if not session.authenticated:
            return "530 5.7.0 Log in first"
        if address.lower() not in self._users:
            return "550 5.1.1 No such mailbox"
        envelope.rcpt_tos.append(address.lower())
        return "250 OK"

    async def handle_DATA(self, _server: SMTP, session: Session, envelope: Envelope) -> str:
        raw = envelope.original_content or b""
        stamped = _results(raw, str(session.auth_data)) + raw
        for recipient in dict.fromkeys(envelope.rcpt_tos):
            await self._imap.deliver(recipient, stamped)
        return "250 OK"


def _results(raw: bytes, user: str) -> bytes:
    """The provider's verdict on the sender, which passes only for mail from the user who logged in."""
    values = [str(value) for value in BytesHeaderParser().parsebytes(raw).get_all("From", [])]
    is_genuine = [address.lower() for _, address in getaddresses(values)] == [user]
    verdict = f"pass header.from={user.rpartition('@')[2]}" if is_genuine else "fail"
    return f"Authentication-Results: {LocalMail.authserv_id}; dmarc={verdict}\r\n".encode()


# An asyncio loop in a background thread, for servers that blocking code starts and stops.


T = TypeVar("T")


class BackgroundLoop:
    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="local-mail", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.run(self._end_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _end_tasks(self) -> None:
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await self._loop.shutdown_default_executor()
