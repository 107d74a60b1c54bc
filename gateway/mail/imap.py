"""Reading a mailbox that its owner reads too: by UID, read-only, and headers before bodies."""

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from threading import Event
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from gateway.core import limits
from gateway.core.errors import ConfigError, Unavailable
from gateway.core.headers import OWN_MARK, Headers
from gateway.core.jsontext import Json
from gateway.core.settings.mailbox import MailboxSettings, Server
from gateway.core.settings.providers import PROVIDERS
from gateway.core.settings.types import is_loopback
from gateway.mail.imap_connection import Connection, cause_of
from gateway.mail.ports import Credentials, Incoming, News

Listing = Sequence[tuple[Sequence[bytes], bytes, str]]  # Each folder's flags, delimiter and name.

_HEADERS = f"BODY.PEEK[HEADER.FIELDS (FROM TO CC SUBJECT MESSAGE-ID IN-REPLY-TO REFERENCES CONTENT-TYPE {OWN_MARK})]"
_HEADERS_AT_ONCE = 500
_BYTES_AT_ONCE = 2 * limits.MB
_KEPT_OF_OVERSIZED = 256 * limits.KB
_RENEW_IDLE = 240  # Seconds. RFC 2177 allows 29 minutes; home routers forget a silent connection far sooner.
_NAMES = {
    b"\\Junk": ("junk", "spam", "junk email", "junk e-mail"),
    b"\\Archive": ("archive",),
    b"\\Sent": ("sent", "sent items", "sent messages"),
}


@dataclass(frozen=True)
class _Folder:
    name: str
    labels: frozenset[str] = frozenset()
    is_main: bool = False


@dataclass(frozen=True)
class _Waiting:
    folder: _Folder
    validity: int
    uid: int
    arrived_at: datetime
    size: int
    labels: frozenset[str]


class Imap:
    def __init__(self, settings: MailboxSettings, credentials: Credentials) -> None:
        self._settings = settings
        self._credentials = credentials
        self._connection = Connection(settings, credentials)
        self._selected: tuple[IMAPClient, str, Any] | None = None

    def news(self, cursor: Json, since: Callable[[], datetime], wanted: Callable[[Headers], bool]) -> News:
        reused = self._connection.is_open
        try:
            return self._news(cursor, since, wanted)
        except Unavailable:
            if not reused:
                raise
            return self._news(cursor, since, wanted)  # Servers drop old connections; that is no outage.

    def watch(self, wake: Callable[[], None], stop: Event) -> None:
        connection = Connection(self._settings, self._credentials)
        try:
            with connection.use() as client:
                if client.has_capability("IDLE"):
                    client.select_folder(_folders(client, ())[0].name, readonly=True)
                    while not stop.is_set():
                        _idle(client, wake, stop)
        finally:
            connection.close()

    def file_sent(self, raw: bytes, message_id: str) -> None:
        settings = self._settings
        if settings.provider and (provider := PROVIDERS[settings.provider]).files_sent_mail and not settings.relay:
            host = settings.smtp_server.host
            if is_loopback(host) or host == Server.parse(provider.smtp, "smtp").host:
                return
        connection = Connection(settings, self._credentials)
        try:
            with connection.use() as client:
                sent = special_folder(client.list_folders(), b"\\Sent")
                if sent is None:
                    client.create_folder(sent := "Sent")
                client.select_folder(sent, readonly=True)
                if not client.search(["HEADER", "Message-ID", message_id]):
                    client.append(sent, raw, flags=[b"\\Seen"])
        finally:
            connection.close()

    def close(self) -> None:
        self._connection.close()

    def _news(self, cursor: Json, since: Callable[[], datetime], wanted: Callable[[Headers], bool]) -> News:
        with self._connection.use() as client:
            folders = _folders(client, self._settings.folders)  # Each time: a server may make Junk on first use.
        moved: Json = {}
        queues = []
        for folder in reversed(folders):  # The main folder last: it stays selected, and its news is the freshest.
            key = f"{self._credentials.username} {self._settings.imap_server.host} {folder.name}"
            validity, top, uids = self._new_uids(folder, cursor.get(key), since)
            queues.append(list(self._sift(folder, validity, uids, wanted)))
            moved[key] = [validity, top]
        waiting = list(heapq.merge(*reversed(queues), key=lambda mail: mail.arrived_at))
        return News(self._bodies(waiting), moved)

    def _new_uids(self, folder: _Folder, known: Any, since: Callable[[], datetime]) -> tuple[int, int, list[int]]:
        """The folder's UIDVALIDITY, the highest UID accounted for, and the UIDs to look at."""
        with self._connection.use() as client:
            if self._selected and self._selected[:2] == (client, folder.name):
                client.noop()  # Without it, the first search after a delivery omits the new mail.
            elif known:
                status = client.folder_status(folder.name, ["UIDVALIDITY", "UIDNEXT"])
                if [status[b"UIDVALIDITY"], status[b"UIDNEXT"] - 1] == known and not folder.is_main:
                    return known[0], known[1], []
            selected = self._select(client, folder)
            validity, top = selected[b"UIDVALIDITY"], selected.get(b"UIDNEXT", 1) - 1
            if known and known[0] == validity:
                # RFC 3501 section 6.4.8: "n:*" matches the last message even when n is higher.
                uids = sorted(uid for uid in client.search(["UID", f"{known[1] + 1}:*"]) if uid > known[1])
                return validity, max(top, known[1], *uids), uids
        day = (since() - timedelta(days=1)).date()  # SINCE goes by the server's own midnight.
        with self._connection.use() as client:
            uids = sorted(client.search(["SINCE", day]))
        return validity, max([top, *uids]), uids

    def _sift(
        self, folder: _Folder, validity: int, uids: list[int], wanted: Callable[[Headers], bool]
    ) -> Iterator[_Waiting]:
        for start in range(0, len(uids), _HEADERS_AT_ONCE):
            with self._connection.use() as client:
                gmail = ["X-GM-LABELS"] if client.has_capability("X-GM-EXT-1") else []
                chunk = uids[start : start + _HEADERS_AT_ONCE]
                fetched = _fetch(client, folder, chunk, ["INTERNALDATE", "RFC822.SIZE", "FLAGS", _HEADERS, *gmail])
            for uid, item in sorted(fetched.items()):
                labels = folder.labels | _system_labels((*item.get(b"X-GM-LABELS", ()), *item.get(b"FLAGS", ())))
                if "DRAFT" not in labels and wanted(Headers(body_of(item))):
                    arrived = item.get(b"INTERNALDATE") or datetime.now(UTC)
                    yield _Waiting(folder, validity, uid, arrived.astimezone(UTC), item[b"RFC822.SIZE"], labels)

    def _bodies(self, waiting: list[_Waiting]) -> Iterator[Incoming]:
        for batch in _batches(waiting):
            oversized = batch[0].size > limits.INCOMING_MAIL_BYTES
            with self._connection.use() as client:
                if self._select(client, batch[0].folder)[b"UIDVALIDITY"] != batch[0].validity:
                    raise Unavailable("The mailbox was renumbered while it was being read. The next poll starts over.")
                part = f"BODY.PEEK[]<0.{_KEPT_OF_OVERSIZED}>" if oversized else "BODY.PEEK[]"
                fetched = _fetch(client, batch[0].folder, [mail.uid for mail in batch], [part])
            for mail in batch:
                if raw := body_of(fetched.get(mail.uid, {})):  # Else it was deleted meanwhile.
                    yield Incoming(raw, mail.arrived_at, mail.labels, oversized)

    def _select(self, client: IMAPClient, folder: _Folder) -> Any:
        if not self._selected or self._selected[:2] != (client, folder.name):
            self._selected = client, folder.name, client.select_folder(folder.name, readonly=True)
        return self._selected[2]


def special_folder(listing: Listing, use: bytes) -> str | None:
    return next(iter(_special_folders(listing, use)), None)


def _special_folders(listing: Listing, use: bytes) -> list[str]:
    """By their RFC 6154 attribute, since names are translated; then by their usual names."""
    real = [
        (flags, name)
        for flags, _, name in listing
        if not {b"\\noselect", b"\\nonexistent"} & {f.lower() for f in flags}
    ]
    named = [name for _, name in real if name.lower().removeprefix("inbox.") in _NAMES.get(use, ())]
    return list(dict.fromkeys([name for flags, name in real if use in flags] + named))


def _folders(client: IMAPClient, further: Sequence[str]) -> list[_Folder]:
    """Where a reply can be, the main folder first. Gmail's All Mail has everything but spam and trash."""
    listing = client.list_folders()
    everything = special_folder(listing, b"\\All") if client.has_capability("X-GM-EXT-1") else None
    found = [_Folder(everything or "INBOX", frozenset(() if everything else {"INBOX"}), is_main=True)]
    found += [_Folder(name, frozenset({"SPAM"})) for name in _special_folders(listing, b"\\Junk")]
    found += [] if everything else [_Folder(name) for name in _special_folders(listing, b"\\Archive")]
    for name in further:
        if not any(name == listed for _, _, listed in listing):
            raise ConfigError(f"The mailbox has no folder {name!r}. Check mailbox.folders.")
        if all(name != folder.name for folder in found):
            found.append(_Folder(name))
    return found


def _fetch(client: IMAPClient, folder: _Folder, uids: list[int], items: list[str]) -> dict[int, Any]:
    """A mail that the server cannot give is never skipped, since it may be a "stop"."""
    try:
        return dict(client.fetch(uids, items))
    except IMAPClientError as error:
        raise Unavailable(
            f"The IMAP server did not give the new mail in {folder.name}, from UID {uids[0]} on: {cause_of(error)}. "
            "Nothing starts until it does. If this lasts, move the mail that your mail app cannot open to Trash."
        ) from None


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


def _batches(waiting: list[_Waiting]) -> Iterator[list[_Waiting]]:
    """Runs of mail from one folder, bounded in size. A large mail comes alone."""
    for _, run in groupby(waiting, key=lambda mail: mail.folder):
        batch: list[_Waiting] = []
        size = 0
        for mail in run:
            if batch and (size + mail.size > _BYTES_AT_ONCE or len(batch) == _HEADERS_AT_ONCE):
                yield batch
                batch, size = [], 0
            batch.append(mail)
            size += mail.size
        yield batch


def body_of(item: dict[bytes, Any]) -> bytes:
    return next((value or b"" for key, value in item.items() if key.startswith(b"BODY[")), b"")


def _system_labels(values: Sequence[object]) -> frozenset[str]:
    """Gmail marks a draft by label alone, others by flag. Anyone's own labels have no backslash."""
    names = (value.lstrip(b"\\") for value in values if isinstance(value, bytes) and value.startswith(b"\\"))
    return frozenset(name.decode("latin-1").upper() for name in names) & {"SENT", "DRAFT", "SPAM", "TRASH", "INBOX"}
