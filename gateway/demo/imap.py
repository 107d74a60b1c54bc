"""A real IMAP server on loopback that keeps its mail in memory: pymap, embedded. Use it from one event loop."""

import asyncio
import ssl
from argparse import Namespace
from collections.abc import Iterable
from contextlib import AsyncExitStack, closing, suppress
from datetime import UTC, datetime
from functools import cached_property
from io import BytesIO

from proxyprotocol.sock import SocketInfoLocal
from pymap.backend.dict import Config, Login
from pymap.backend.dict.filter import FilterSet
from pymap.backend.dict.mailbox import MailboxSet
from pymap.concurrent import Subsystem
from pymap.context import connection_exit
from pymap.imap import IMAPConnection
from pymap.imap.state import ConnectionState
from pymap.parsing.message import AppendMessage
from pymap.parsing.response import Response
from pymap.user import UserMetadata
from pysasl import SASLAuth
from pysasl.hashing import Cleartext

HOST = "127.0.0.1"


class _Config(Config):
    @property
    def greeting(self) -> bytes:
        return b"Ready"  # pymap's own greeting looks up this machine's name, which can hang without a network.

    @cached_property
    def tls_auth(self) -> SASLAuth:
        return SASLAuth.defaults()  # Slow: it scans every installed package for mechanisms.


class _Connection(IMAPConnection):
    async def write_response(self, resp: Response) -> None:
        """Write whole lines. pymap writes them in pieces, and imapclient aborts IDLE on half a line."""
        whole = BytesIO()
        await resp.async_write(whole)
        with suppress(ConnectionError):
            self.writer.write(whole.getvalue())
            await self.writer.drain()


class MemoryImap:
    """An IMAP server in memory. With a `tls` context, it offers STARTTLS and can also listen for implicit TLS."""

    def __init__(self, users: Iterable[str], password: str, tls: ssl.SSLContext | None = None) -> None:
        self._config = _Config(
            Namespace(proxy_protocol=None),
            host=HOST,
            port=0,
            demo_data=False,
            demo_user="",
            demo_password="",
            tls_enabled=tls is not None,
            ssl_context=tls or ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
            hash_context=Cleartext(),
            cpu_subsystem=Subsystem.for_asyncio(),
            invalid_user_sleep=0,
        )
        self._login = Login(self._config)
        self._listeners: list[asyncio.Server] = []
        self._sessions: dict[asyncio.Task[None], asyncio.StreamWriter] = {}
        for user in users:
            self._login.users_dict[user] = UserMetadata(self._config, user, password=password)
            self._config.set_cache[user] = (MailboxSet(), FilterSet())

    def folders(self, user: str) -> MailboxSet:
        return self._config.set_cache[user][0]

    async def deliver(self, user: str, raw: bytes, folder: str = "INBOX") -> None:
        mailbox = await self.folders(user).get_mailbox(folder)
        await mailbox.append(AppendMessage(raw, datetime.now(UTC), frozenset()), recent=True)

    async def listen(self, port: int = 0, *, implicit_tls: bool = False) -> int:
        """Start listening, by default on a free port, and return the port."""
        tls = self._config.ssl_context if implicit_tls else None
        listener = await asyncio.start_server(self._accept, HOST, port, ssl=tls)
        self._listeners.append(listener)
        return int(listener.sockets[0].getsockname()[1])

    async def close(self) -> None:
        """Stop listening and cut every session. The mail stays."""
        while self._listeners:
            self._listeners.pop().close()
        for writer in self._sessions.values():
            writer.transport.abort()
        await asyncio.gather(*self._sessions, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio holds tasks only weakly, so pymap's stock service loses sessions on Python 3.13 and later.
        session = asyncio.create_task(self._serve(reader, writer))
        self._sessions[session] = writer
        session.add_done_callback(self._sessions.pop)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = _Connection(self._config.commands, self._config, reader, writer, SocketInfoLocal(writer))
        async with AsyncExitStack() as stack:
            connection_exit.set(stack)
            with closing(connection), suppress(OSError):
                await connection.run(ConnectionState(self._login, self._config))
