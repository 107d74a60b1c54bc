"""A mailbox over IMAP: reading it, waiting for its mail, and leaving copies and notes in it."""

import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from threading import Event

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError
from imapclient.imapclient import _literal

from gateway.core.errors import Unavailable, Undeliverable
from gateway.core.headers import Headers
from gateway.core.jsontext import Json
from gateway.core.settings.mailbox import MailboxSettings, Server
from gateway.core.settings.providers import PROVIDERS
from gateway.core.settings.types import is_loopback
from gateway.mail.imap_connection import Connection, cause_of, may_pass
from gateway.mail.imap_folders import own_prefix, special_folder
from gateway.mail.imap_reading import MailboxReading
from gateway.mail.imap_survey import Surveyor
from gateway.mail.ports import RECORD_FOLDER, Credentials, News
from gateway.store.rest import Rest

_RENEW_IDLE = 240  # Seconds. RFC 2177 allows 29 minutes; home routers forget a silent connection far sooner.
_PASSING = re.compile("SERVERBUG|ALREADYEXISTS|OVERQUOTA")
_FORBIDDEN = re.compile(r"(?i)noperm|permi|denied|read-only|not allowed")
_REMEDY = f'Let the account write to a folder "{RECORD_FOLDER}".'


class Imap:
    def __init__(self, settings: MailboxSettings, credentials: Credentials, rest: Rest) -> None:
        self._settings, self._credentials, self._rest = settings, credentials, rest
        self._connection = self._connect()
        self._surveyor = Surveyor(settings, self._connection)

    @property
    def search_cost(self) -> int:
        return self._surveyor.cost

    def news(
        self,
        cursor: Json,
        since: Callable[[], datetime],
        wanted: Callable[[Headers], bool],
        *,
        everywhere: bool = False,
    ) -> News:
        account = f"{self._credentials.username} {self._settings.imap_server.host}"
        return MailboxReading(self._connection, self._surveyor, account, cursor, since()).news(
            wanted, everywhere=everywhere
        )

    def watch(self, wake: Callable[[], None], stop: Event) -> None:
        def on_news() -> None:
            self._surveyor.expect_mail()
            wake()

        main = self._surveyor.layout.folders()[0]
        with closing(self._connect()) as connection, connection.use() as client:
            if client.has_capability("IDLE"):
                client.select_folder(main.name, readonly=True)
                while not stop.is_set():
                    _idle(client, on_news, stop)

    def file_sent(self, raw: bytes, message_id: str) -> None:
        settings = self._settings
        if settings.provider and (provider := PROVIDERS[settings.provider]).files_sent_mail and not settings.relay:
            host = settings.smtp_server.host
            if is_loopback(host) or host == Server.parse(provider.smtp, "smtp").host:
                return
        with closing(self._connect()) as connection, connection.use() as client:
            sent = special_folder(client.list_folders(), b"\\Sent")
            if sent is None:
                client.create_folder(sent := own_prefix(client) + "Sent")
            client.select_folder(sent, readonly=True)
            if not client.search(["HEADER", "Message-ID", message_id]):
                client.select_folder("INBOX", readonly=True)  # Courier adds nothing to a folder that is open read-only.
                _append(client, self._surveyor.quoted(sent), raw)

    def deposit(self, raw: bytes) -> None:
        """Append a note to the record's folder, in one round trip where the server has LITERAL+, and else two."""
        if (layout := self._surveyor.layout).has_record_folder:
            with suppress(Unavailable), self._connection.use() as client:  # The folder or the connection may be gone.
                _append(client, self._surveyor.quoted(layout.record_folder), raw)
                return
        layout = self._surveyor.list_again()
        with self._connection.use() as client:
            try:
                if not (has_folder := layout.has_record_folder):
                    has_folder = bool(client.create_folder(layout.record_folder))
                _append(client, self._surveyor.quoted(layout.record_folder), raw)
                return
            except IMAPClientError as error:
                # A refusal that may pass holds the start. Once it had passed, a new machine would trust the notes.
                cause = cause_of(error)
                if may_pass(error) or _PASSING.search(cause) or (has_folder and not _FORBIDDEN.search(cause)):
                    raise
        raise self._connection.heed(cause) or Undeliverable(f"The IMAP server takes no note: {cause}. {_REMEDY}")

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> Connection:
        return Connection(self._settings, self._credentials, self._rest)


def _append(client: IMAPClient, folder: bytes, raw: bytes) -> None:
    """IMAPClient's own `append` rewrites every line end, at five times the size, and makes no use of LITERAL+."""
    try:
        kind, text = client._raw_command(b"APPEND", [folder, b"(\\Seen)", _literal(raw)], uid=False)
    except IMAPClientAbortError as error:  # Without LITERAL+, that is also what it makes of a plain refusal.
        if "continuation response: ('NO'" not in str(error):
            raise
        kind, text = "NO", [str(error).partition("('NO', ")[2].removesuffix(")").encode()]
    if kind != "OK":
        raise IMAPClientError(f"append failed: {text[0].decode(errors='replace')}")


def _idle(client: IMAPClient, wake: Callable[[], None], stop: Event) -> None:
    client.idle()
    wake()  # A notice of mail that came just before IDLE sits in a buffer where idle_check never looks.
    until = time.monotonic() + _RENEW_IDLE
    while not stop.is_set() and (began := time.monotonic()) < until:
        if client.idle_check(timeout=1):
            wake()
        elif time.monotonic() - began < 0.5:
            break  # On a cut connection idle_check returns nothing, at once, for ever. idle_done will raise.
    if not stop.is_set():
        client.idle_done()
