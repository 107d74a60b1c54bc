"""Reading a mailbox that its owner reads too: by UID, read-only, and headers before bodies."""

import heapq
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from threading import Event
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from gateway.core import limits
from gateway.core.errors import Unavailable
from gateway.core.headers import OWN_MARK, RECORD_MARK, Headers
from gateway.core.jsontext import Json
from gateway.core.reply import A_MOMENT
from gateway.core.settings.mailbox import MailboxSettings, Server
from gateway.core.settings.providers import PROVIDERS
from gateway.core.settings.types import is_loopback
from gateway.core.times import stamp
from gateway.mail.imap_connection import Connection, cause_of, may_pass
from gateway.mail.imap_folders import Folder, folders, record_folder, special_folder
from gateway.mail.ports import ASIDE, NOTES, UNFETCHED, Credentials, Incoming, News

_OURS = f"{OWN_MARK} {RECORD_MARK}"
_HEADERS = f"BODY.PEEK[HEADER.FIELDS (FROM TO CC SUBJECT MESSAGE-ID IN-REPLY-TO REFERENCES CONTENT-TYPE {_OURS})]"
_HEADERS_AT_ONCE = 500
_BYTES_AT_ONCE = 2 * limits.MB
_KEPT_OF_OVERSIZED = 256 * limits.KB
_RENEW_IDLE = 240  # Seconds. RFC 2177 allows 29 minutes; home routers forget a silent connection far sooner.


@dataclass(frozen=True)
class _Waiting:
    folder: Folder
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

    def news(
        self,
        cursor: Json,
        since: Callable[[], datetime],
        wanted: Callable[[Headers], bool],
        *,
        everywhere: bool = False,
    ) -> News:
        reused = self._connection.is_open
        try:
            return self._news(cursor, since, wanted, everywhere)
        except Unavailable:
            if not reused:
                raise
            return self._news(cursor, since, wanted, everywhere)  # Servers drop old connections; that is no outage.

    def watch(self, wake: Callable[[], None], stop: Event) -> None:
        connection = Connection(self._settings, self._credentials)
        try:
            with connection.use() as client:
                if client.has_capability("IDLE"):
                    client.select_folder(folders(client)[0].name, readonly=True)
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
                if client.search(["HEADER", "Message-ID", message_id]):
                    return
                if client.has_capability("MULTIAPPEND"):  # `append` rewrites every line end, at five times the size.
                    client.multiappend(sent, [{"msg": raw, "flags": [b"\\Seen"]}])
                else:
                    client.append(sent, raw, flags=[b"\\Seen"])
        finally:
            connection.close()

    def deposit(self, raw: bytes) -> None:
        with self._connection.use() as client:
            client.append(record_folder(client), raw, flags=[b"\\Seen"])

    def close(self) -> None:
        self._connection.close()

    def _news(
        self, cursor: Json, since: Callable[[], datetime], wanted: Callable[[Headers], bool], everywhere: bool
    ) -> News:
        with self._connection.use() as client:  # Each time: a server may make Junk on first use.
            places = folders(client, self._settings.folders, everywhere=everywhere)
        # A mail that came before every open request answers none of them.
        unfetched = {
            place: mail for place, mail in cursor.get(UNFETCHED, {}).items() if mail["arrived_at"] >= stamp(since())
        }
        moved = cursor | {UNFETCHED: unfetched}
        queues = []
        for folder in reversed(places):  # The main folder last: it stays selected, and its news is the freshest.
            key = f"{self._credentials.username} {self._settings.imap_server.host} {folder.name}"
            if found := self._new_uids(folder, cursor.get(key), since):
                validity, top, uids = found
                again = [
                    unfetched.pop(place) for place, mail in list(unfetched.items()) if mail["folder"] == folder.name
                ]
                uids = sorted({*uids, *(mail["uid"] for mail in again if mail["validity"] == validity)})
                sifted = self._sift(folder, validity, uids, wanted, unfetched)
                queues.append(
                    [_overdue(mail) if any(mail.uid == late["uid"] for late in again) else mail for mail in sifted]
                )
                moved[key] = [validity, top]
        waiting = list(heapq.merge(*reversed(queues), key=lambda mail: mail.arrived_at))
        return News(self._bodies(waiting, unfetched), moved)

    def _new_uids(self, folder: Folder, known: Any, since: Callable[[], datetime]) -> tuple[int, int, list[int]] | None:
        """The folder's UIDVALIDITY, the highest UID accounted for, and the UIDs to look at. None if it is shut."""
        with self._connection.use() as client:
            try:
                if self._selected and self._selected[:2] == (client, folder.name):
                    client.noop()  # Without it, the first search after a delivery omits the new mail.
                elif known and not folder.is_main:
                    status = client.folder_status(folder.name, ["UIDVALIDITY", "UIDNEXT"])
                    if [status[b"UIDVALIDITY"], status[b"UIDNEXT"] - 1] == known:
                        return known[0], known[1], []
                selected = self._select(client, folder)
            except IMAPClientError as error:
                if ASIDE in folder.labels and not may_pass(error):  # Such as a colleague's, listed and not shared.
                    return None
                raise
            validity, top = selected[b"UIDVALIDITY"], selected.get(b"UIDNEXT", 1) - 1
        seen = known[1] if known and known[0] == validity else None
        criteria: list[object] = [] if seen is None else ["UID", f"{seen + 1}:*"]
        # Months of filing may lie between two looks at a folder aside. The record's notes matter whatever their age.
        if (seen is None and NOTES not in folder.labels) or ASIDE in folder.labels:
            criteria += ["SINCE", (since() - timedelta(days=1)).date()]  # SINCE goes by the server's own midnight.
        with self._connection.use() as client:
            self._select(client, folder)
            # RFC 3501 section 6.4.8: "n:*" matches the last message even when n is higher.
            uids = sorted(uid for uid in client.search(criteria or "ALL") if uid > (seen or 0))
        return validity, max(top, seen or 0, *uids), uids

    def _sift(
        self, folder: Folder, validity: int, uids: list[int], wanted: Callable[[Headers], bool], unfetched: Json
    ) -> Iterator[_Waiting]:
        for start in range(0, len(uids), _HEADERS_AT_ONCE):
            with self._connection.use() as client:
                gmail = ["X-GM-LABELS"] if client.has_capability("X-GM-EXT-1") else []
            items = ["INTERNALDATE", "RFC822.SIZE", "FLAGS", _HEADERS, *gmail]
            fetched = self._fetch(folder, validity, uids[start : start + _HEADERS_AT_ONCE], items, unfetched)
            for uid, item in sorted(fetched.items()):
                labels = folder.labels | _system_labels((*item.get(b"X-GM-LABELS", ()), *item.get(b"FLAGS", ())))
                if "DRAFT" not in labels and wanted(Headers(body_of(item))):
                    yield _Waiting(folder, validity, uid, _arrival(item), item.get(b"RFC822.SIZE") or 0, labels)

    def _bodies(self, waiting: list[_Waiting], unfetched: Json) -> Iterator[Incoming]:
        for batch in _batches(waiting):
            oversized = batch[0].size > limits.INCOMING_MAIL_BYTES
            part = f"BODY.PEEK[]<0.{_KEPT_OF_OVERSIZED}>" if oversized else "BODY.PEEK[]"
            fetched = self._fetch(batch[0].folder, batch[0].validity, [mail.uid for mail in batch], [part], unfetched)
            for mail in batch:
                if mail.uid in fetched:
                    yield Incoming(body_of(fetched[mail.uid]), mail.arrived_at, mail.labels, oversized)

    def _fetch(
        self, folder: Folder, validity: int, uids: list[int], items: list[str], unfetched: Json
    ) -> dict[int, Any]:
        """Fetch mail by UID. A mail that the server withholds may be a stop, so it is noted and asked for again.

        Exchange now and then answers OK with no data, and gives the same mail a moment later.
        """
        fetched = {uid: item for uid, item in self._ask(folder, validity, uids, items)[0].items() if body_of(item)}
        for uid in (uid for uid in uids if uid not in fetched):
            alone, cause = self._ask(folder, validity, [uid], items)
            if body_of(alone.get(uid, {})):
                fetched[uid] = alone[uid]
                continue
            facts = self._ask(folder, validity, [uid], ["INTERNALDATE", "RFC822.SIZE"])[0].get(uid, {})
            facts = facts or self._ask(folder, validity, [uid], ["INTERNALDATE"])[0].get(uid, {})
            with self._connection.use() as client:
                self._select(client, folder)
                client.noop()
                if uid not in client.search(["UID", str(uid)]) or facts.get(b"RFC822.SIZE") == 0:
                    continue  # It was moved meanwhile, or has no words at all.
            unfetched[f"{folder.name} {uid}"] = {
                "folder": folder.name,
                "validity": validity,
                "uid": uid,
                "arrived_at": stamp(_arrival(facts) + timedelta(seconds=1)),  # At the latest.
                "detail": f"The IMAP server does not give the mail with UID {uid} in {folder.name}: {cause}.",
            }
        return fetched

    def _ask(self, folder: Folder, validity: int, uids: list[int], items: list[str]) -> tuple[dict[int, Any], str]:
        """What the server gave, and why it might be less than was asked for."""
        with self._connection.use() as client:
            if self._select(client, folder)[b"UIDVALIDITY"] != validity:
                raise Unavailable("The mailbox was renumbered while it was being read. The next poll starts over.")
            try:
                return dict(client.fetch(uids, items)), "it answers with no data"
            except IMAPClientError as error:
                self._connection.close()  # Dovecot hangs up over a mail that it cannot read.
                return {}, cause_of(error)

    def _select(self, client: IMAPClient, folder: Folder) -> Any:
        if not self._selected or self._selected[:2] != (client, folder.name):
            self._selected = None  # A SELECT that fails leaves no folder selected.
            self._selected = client, folder.name, client.select_folder(folder.name, readonly=True)
        return self._selected[2]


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


def _overdue(mail: _Waiting) -> _Waiting:
    """Date a mail that was fetched late just before its second, so it cannot pass for later than mail read first."""
    return replace(mail, arrived_at=mail.arrived_at - A_MOMENT)


def _arrival(item: dict[bytes, Any]) -> datetime:
    arrived: datetime = item.get(b"INTERNALDATE") or datetime.now(UTC)
    return arrived.astimezone(UTC)


def body_of(item: dict[bytes, Any]) -> bytes:
    return next((value or b"" for key, value in item.items() if key.startswith(b"BODY[")), b"")


def _system_labels(values: Sequence[object]) -> frozenset[str]:
    """The system labels among labels or flags, which begin with a backslash. Gmail marks a draft by label alone."""
    names = (value.lstrip(b"\\") for value in values if isinstance(value, bytes) and value.startswith(b"\\"))
    return frozenset(name.decode("latin-1").upper() for name in names) & {"SENT", "DRAFT", "SPAM", "TRASH", "INBOX"}
