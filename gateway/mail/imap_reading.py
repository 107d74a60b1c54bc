"""One reading of a mailbox that its owner reads too: by UID, marking nothing, and headers before bodies."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any

from imapclient.datetime_util import format_criteria_date
from imapclient.exceptions import IMAPClientError
from imapclient.response_parser import parse_fetch_response

from gateway.core import limits
from gateway.core.errors import Unavailable
from gateway.core.headers import OWN_MARK, RECORD_MARK, Headers
from gateway.core.jsontext import Json
from gateway.core.reply import A_MOMENT
from gateway.core.text import one_line
from gateway.core.times import at_the_latest, stamp
from gateway.mail.imap_connection import Connection
from gateway.mail.imap_folders import Folder
from gateway.mail.imap_pipeline import Step, StepResult, pipeline
from gateway.mail.imap_survey import Surveyor
from gateway.mail.ports import (
    ASIDE,
    KEPT_OF_OVERSIZED,
    NOTES,
    SHUT,
    SYSTEM_LABELS,
    UNFETCHED,
    Incoming,
    Interrupted,
    News,
)

_OURS = f"{OWN_MARK} {RECORD_MARK}"
_HEADERS = f"BODY.PEEK[HEADER.FIELDS (FROM TO CC SUBJECT MESSAGE-ID IN-REPLY-TO REFERENCES CONTENT-TYPE {_OURS})]"
_HEADERS_AT_ONCE = 500
_BYTES_AT_ONCE = 2 * limits.MB
_FETCHES_AT_ONCE = 20
_FOR_GOOD = ("[NOPERM]", "[NONEXISTENT]")  # RFC 5530. Any other refusal may pass.
_ANY_TIME = stamp(datetime.max.replace(tzinfo=UTC))  # A folder that cannot be read may get a stop at any moment.


@dataclass(frozen=True)
class _Waiting:
    folder: Folder
    validity: int
    uid: int
    arrived_at: datetime
    size: int
    labels: frozenset[str]


@dataclass(frozen=True)
class _New:
    """The mail to look at in one folder."""

    folder: Folder
    validity: int
    top: int  # The highest UID that is accounted for once it has been.
    uids: list[int]


class MailboxReading:
    """A cursor has the UIDVALIDITY and highest UID of each folder, under the account's name and the folder's."""

    def __init__(self, connection: Connection, surveyor: Surveyor, account: str, cursor: Json, since: datetime) -> None:
        self._connection, self._surveyor, self._account, self._since = connection, surveyor, account, since
        # A mail that came before every open request answers none of them.
        self._missed = {key: one for key, one in cursor.get(UNFETCHED, {}).items() if one["arrived_at"] >= stamp(since)}
        self._unfetched = dict(self._missed)
        self._settled = dict(cursor)  # Past only the folders that have nothing for us.

    def news(self, wanted: Callable[[Headers], bool], *, everywhere: bool) -> News:
        with self._keeping_progress():
            found = list(self._new_mail(everywhere))
            queues = list(self._sift(found, wanted))
        moved = {self._key(new.folder): [new.validity, new.top] for new in found}
        waiting = list(heapq.merge(*reversed(queues), key=lambda mail: mail.arrived_at))
        return News(self._bodies(waiting), self._settled | moved | {UNFETCHED: self._unfetched})

    @contextmanager
    def _keeping_progress(self) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            raise Interrupted(error, self._settled | {UNFETCHED: self._missed | self._unfetched}) from None

    def _key(self, folder: Folder) -> str:
        return f"{self._account} {folder.name}"

    def _new_mail(self, everywhere: bool) -> Iterator[_New]:
        """Each folder that has mail to look at, the main one last. The others are settled, or noted as unread."""
        survey = self._surveyor.survey(self._search, everywhere=everywhere)
        main, *others = survey.folders
        if everywhere:
            self._settled[SHUT] = []
            for place, one in list(self._unfetched.items()):
                if "uid" not in one:
                    del self._unfetched[place]
                elif all(folder.name != one["folder"] for folder in survey.folders):  # Deleted, renamed or skipped.
                    del self._unfetched[place]
                    self._settled.pop(self._key(Folder(one["folder"])), None)  # If it comes back, it is read anew.
        again = {one.get("folder") for one in self._missed.values()}
        changed = [
            folder
            for folder in reversed(others)
            if folder.name in again or survey.ends.get(folder.name, ()) != self._settled.get(self._key(folder))
        ]
        steps = [self._surveyor.within(folder, self._search(folder)) for folder in changed]
        for folder, answer in zip(changed, pipeline(self._connection, steps), strict=True):
            yield from self._searched(folder, answer)
        yield from self._searched(main, survey.main)

    def _search(self, folder: Folder) -> bytes:
        _, seen = self._settled.get(self._key(folder), (None, 0))
        criteria = [b"UID %d:*" % (seen + 1)] if seen else []
        # Months of filing may lie between two looks at a folder aside. The record's notes matter whatever their age.
        if (not seen and NOTES not in folder.labels) or ASIDE in folder.labels:
            criteria.append(b"SINCE " + format_criteria_date(self._since - timedelta(days=1)))  # By the server's day.
        return b"UID SEARCH " + (b" ".join(criteria) or b"ALL")

    def _searched(self, folder: Folder, answer: StepResult, *, is_repeat: bool = False) -> Iterator[_New]:
        key, validity = self._key(folder), answer.number("UIDVALIDITY")
        if answer.error or validity is None:
            self._note_unread(folder, answer.error or "it tells no UIDVALIDITY")
            return
        known, seen = self._settled.get(key, (validity, 0))
        # RFC 3501 section 6.4.8: "n:*" matches the last message even when n is higher.
        uids = {uid for uid in _found(answer) if uid > seen}
        may_shift = answer.number("UIDNEXT") is None
        if known != validity:  # It was renumbered, so the search began at the wrong place.
            self._settled[key] = [validity, 0]
        if known != validity or (uids and may_shift and not is_repeat):
            again = self._search_firmly(folder) if may_shift else self._ask(folder, self._search(folder))
            yield from self._searched(folder, again, is_repeat=True)
            return
        top = max((answer.number("UIDNEXT") or 1) - 1, seen, *uids)
        for place, mail in list(self._unfetched.items()):
            if mail.get("folder") == folder.name and self._unfetched.pop(place).get("validity") == validity:
                uids.add(mail["uid"])
        if uids:
            yield _New(folder, validity, top, sorted(uids))
        else:
            self._settled[key] = [validity, top]

    def _search_firmly(self, folder: Folder) -> StepResult:
        """Search a folder that is open for writing, if the server allows that. No mail is marked as read by it.

        Courier, which tells no UIDNEXT, stores UIDs only then. One that it gave to a mere reader can pass to a later
        mail, which would lie behind the cursor unread.
        """
        _, search = self._surveyor.within(folder, self._search(folder))
        answer = next(pipeline(self._connection, [(b"SELECT " + self._surveyor.quoted(folder.name), search)]))
        return self._ask(folder, search) if answer.error else answer

    def _note_unread(self, folder: Folder, cause: str) -> None:
        name = one_line(folder.name, 100)
        if ASIDE not in folder.labels:
            raise self._connection.refusal(f"{cause} (for the folder {name})")
        if cause.upper().startswith(_FOR_GOOD) and self._key(folder) not in self._settled:
            self._settled[SHUT].append(name)  # Such as a colleague's, listed and not shared.
            return
        self._unfetched[f"{folder.name} *"] = {
            "folder": folder.name,
            "arrived_at": _ANY_TIME,
            "detail": f"The IMAP server does not give the mail in the folder {name}: {cause}.",
            "remedy": "If this lasts, and no reply can be there, name the folder in mailbox.skip_folders.",
        }

    def _sift(self, found: list[_New], wanted: Callable[[Headers], bool]) -> Iterator[list[_Waiting]]:
        """Each folder's mail that is wanted, judging by its headers."""
        gmail = " X-GM-LABELS" if found and self._connection.can("X-GM-EXT-1") else ""
        items = f"INTERNALDATE RFC822.SIZE FLAGS {_HEADERS}{gmail}"
        steps = [self._fetching(new.folder, uids, items) for new in found for uids in _chunks(new.uids)]
        answers = pipeline(self._connection, steps, _FETCHES_AT_ONCE)
        for new in found:
            folder, queue = new.folder, []
            for uids in _chunks(new.uids):
                for uid, item in sorted(self._complete(folder, new.validity, uids, items, next(answers)).items()):
                    labels = folder.labels | _system_labels((*item.get(b"X-GM-LABELS", ()), *item.get(b"FLAGS", ())))
                    if "DRAFT" not in labels and wanted(Headers(body_of(item))):
                        size = item.get(b"RFC822.SIZE") or 0
                        mail = _Waiting(folder, new.validity, uid, _arrival(item), size, labels)
                        is_late = any(f"{folder.name} {which}" in self._missed for which in (uid, "*"))
                        queue.append(_overdue(mail) if is_late else mail)
            if not queue:
                self._settled[self._key(folder)] = [new.validity, new.top]
            yield queue

    def _bodies(self, waiting: list[_Waiting]) -> Iterator[Incoming]:
        for batch in _batches(waiting):
            first, uids = batch[0], [mail.uid for mail in batch]
            oversized = first.size > limits.INCOMING_MAIL_BYTES
            part = f"BODY.PEEK[]<0.{KEPT_OF_OVERSIZED}>" if oversized else "BODY.PEEK[]"
            with self._keeping_progress():
                answer = self._fetch(first.folder, uids, part)
                fetched = self._complete(first.folder, first.validity, uids, part, answer)
            for mail in batch:
                if mail.uid in fetched:
                    yield Incoming(body_of(fetched[mail.uid]), mail.arrived_at, mail.labels, oversized)

    def _complete(
        self, folder: Folder, validity: int, uids: list[int], items: str, answer: StepResult
    ) -> dict[int, Any]:
        """The mail in the answer to a fetch. One that the server withholds may be a stop, so it is asked for again.

        Exchange now and then answers OK with no data, and gives the same mail a moment later.
        """
        given = self._given(answer, validity)
        fetched = {uid: given[uid] for uid in uids if body_of(given.get(uid, {}))}
        for uid in (uid for uid in uids if uid not in fetched):
            alone = self._fetch(folder, [uid], items)
            if body_of(item := self._given(alone, validity).get(uid, {})):
                fetched[uid] = item
                continue
            facts = self._given(self._fetch(folder, [uid], "INTERNALDATE RFC822.SIZE"), validity).get(uid, {})
            facts = facts or self._given(self._fetch(folder, [uid], "INTERNALDATE"), validity).get(uid, {})
            search = self._ask(folder, b"UID SEARCH UID %d" % uid)
            if not (search.error or uid in _found(search)) or facts.get(b"RFC822.SIZE") == 0:
                continue  # It was moved meanwhile, or has no words at all.
            cause = alone.error or "it answers with no data"
            self._unfetched[f"{folder.name} {uid}"] = {
                "folder": folder.name,
                "validity": validity,
                "uid": uid,
                "arrived_at": stamp(at_the_latest(_arrival(facts))),
                "detail": f"The IMAP server does not give the mail with UID {uid} in {folder.name}: {cause}.",
            }
        return fetched

    def _given(self, answer: StepResult, validity: int) -> dict[int, Any]:
        if answer.errors[0]:  # The folder did not open.
            raise self._connection.refusal(answer.error)
        if answer.number("UIDVALIDITY") not in (validity, None):
            raise Unavailable("The mailbox was renumbered while it was being read. The next poll starts over.")
        with suppress(IMAPClientError, ValueError):
            return dict(parse_fetch_response(answer.data.get("FETCH", []), normalise_times=False))
        return {}

    def _fetching(self, folder: Folder, uids: list[int], items: str) -> Step:
        return self._surveyor.within(folder, f"UID FETCH {','.join(map(str, uids))} ({items})".encode())

    def _fetch(self, folder: Folder, uids: list[int], items: str) -> StepResult:
        return next(pipeline(self._connection, [self._fetching(folder, uids, items)]))

    def _ask(self, folder: Folder, command: bytes) -> StepResult:
        return next(pipeline(self._connection, [self._surveyor.within(folder, command)]))


def _found(answer: StepResult) -> list[int]:
    return [int(word) for line in answer.data.get("SEARCH", ()) for word in line.split() if word.isdigit()]


def _chunks(uids: list[int]) -> list[list[int]]:
    return [uids[start : start + _HEADERS_AT_ONCE] for start in range(0, len(uids), _HEADERS_AT_ONCE)]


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
    """Backdate a mail that was fetched late by a moment, so it cannot outrank mail of the same second."""
    return replace(mail, arrived_at=mail.arrived_at - A_MOMENT)


def _arrival(item: dict[bytes, Any]) -> datetime:
    arrived: datetime = item.get(b"INTERNALDATE") or datetime.now(UTC)
    return arrived.astimezone(UTC)


def body_of(item: dict[bytes, Any]) -> bytes:
    return next((value or b"" for key, value in item.items() if key.startswith(b"BODY[")), b"")


def _system_labels(values: Sequence[object]) -> frozenset[str]:
    """The system labels among labels or flags, which begin with a backslash. Gmail marks a draft by label alone."""
    names = (value.lstrip(b"\\") for value in values if isinstance(value, bytes) and value.startswith(b"\\"))
    return frozenset(name.decode("latin-1").upper() for name in names) & SYSTEM_LABELS
