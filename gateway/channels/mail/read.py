"""Reading the mailbox to its end. A reply is stored before the cursor moves, and no one message stops the rest."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from gateway.channels.inbound import Later
from gateway.channels.mail import match, parked
from gateway.channels.mail.key_ring import KeyRing
from gateway.channels.mail.message import MailMessage
from gateway.channels.mail.record_copy import lost_in
from gateway.channels.route import route
from gateway.core.asks import asker_of
from gateway.core.errors import Damaged, NotFound, Unavailable
from gateway.core.headers import Headers
from gateway.core.jsontext import Json
from gateway.core.run import Run
from gateway.core.times import stamp
from gateway.flow.ports import FRESH_FOR, Context, Inbox
from gateway.flow.restore import recover
from gateway.mail.ports import UNFETCHED, Incoming, Interrupted, Mailbox

log = logging.getLogger(__name__)

_DELETE_IT = "If this lasts, delete the mail that your mail app cannot open, and empty Trash."


class MailReader:
    def __init__(self, context: Context, inbox: Inbox, mailbox: Mailbox, keys: KeyRing) -> None:
        self._inbox, self._mailbox, self._keys = inbox, mailbox, keys
        self._context, self._store = context, context.store

    def drain(self, *, everywhere: bool) -> None:
        """Read to the end. More may come meanwhile, so a slow look is repeated, as is a thorough one with news."""
        self._unpark()
        found, was_slow = self._look(everywhere=everywhere)
        while was_slow or (found and everywhere):
            found, was_slow = self._look(everywhere=False)

    def is_clear(self, run: Run) -> bool:
        """Try again, in order, the replies that could not be judged."""
        for file, deferred in list(run.unjudged.items()):
            mail = parked.incoming(self._store.folder(run.id).stored(run, file), deferred.data)
            if not self._route(mail, run.id):
                return False
        waiting = (parked.load(entry) for entry in parked.parked(self._store) if entry.key == parked.NO_RUN)
        writers = filter(None, (self._message(mail).writer(proven=False) for mail in waiting))
        is_parked = parked.holds(self._store, run.id) or any(
            run.has_asked(one) or asker_of(run) == one.id for one in writers
        )
        return not is_parked and not self._unfetched(stamp(run.terms.created_at))

    def trouble(self) -> Unavailable | None:
        """The outage, if the server withholds a mail or a folder. That holds back every older run."""
        if self._unfetched("") and (oldest := self._store.first_unclaimed_at()) and (found := self._unfetched(oldest)):
            detail, remedy = found[0]["detail"], found[0].get("remedy", _DELETE_IT)
            return Unavailable(f"{detail} It may be a stop, so no earlier request starts. {remedy}")
        return None

    def _look(self, *, everywhere: bool) -> tuple[bool, bool]:
        """Route new mail. Returns whether any was for us, and whether new mail of any kind made the look slow."""
        began, cursor, found = time.monotonic(), self._store.read_note("cursor"), False
        try:
            wanted = partial(match.is_wanted, self._context)
            news = self._mailbox.news(cursor, self._since, wanted, everywhere=everywhere)
            for mail in news.mail:
                found = True
                self._take(mail)
        except Interrupted as outage:
            if outage.cursor != cursor | {UNFETCHED: cursor.get(UNFETCHED, {})}:
                self._store.write_note("cursor", outage.cursor)
            raise
        if has_moved := news.cursor != cursor:
            self._store.write_note("cursor", news.cursor)
        return found, has_moved and time.monotonic() - began > FRESH_FOR

    def _unfetched(self, since: str) -> list[Json]:
        missed = self._store.read_note("cursor").get(UNFETCHED, {}).values()
        return [mail for mail in missed if mail["arrived_at"] >= since]

    def _since(self) -> datetime:
        """How far back a reply could be waiting, for a mailbox that has no cursor."""
        times = [self._store.first_unclaimed_at(), self._store.read_note("poll").get("at"), stamp(datetime.now(UTC))]
        return datetime.fromisoformat(min(filter(None, times)))

    def _take(self, mail: Incoming) -> None:
        if lost := lost_in(self._context, Headers(mail.raw), mail.labels):
            recover(self._context, lost)
            return
        try:
            route(self._inbox, self._message(mail))
        except Later as cause:
            log.warning("A mail will be judged later, and holds its writer's runs until then. %s", cause)
            if not parked.park(self._store, parked.NO_RUN, mail, marks_overflow=False):
                raise Unavailable(f"Too many mails wait to be judged. {cause}") from None

    def _message(self, mail: Incoming, kept_for: str | None = None) -> MailMessage:
        return MailMessage(self._context, self._keys, mail, kept_for)

    def _route(self, mail: Incoming, kept_for: str | None) -> bool:
        """Hand in a mail that was kept. Returns whether it has now been judged."""
        with suppress(Later):
            route(self._inbox, message := self._message(mail, kept_for))
            return not message.is_kept
        return False

    def _unpark(self) -> None:
        """Route the parked mail, so that a run that was restored hears what it missed before it can start."""
        for entry in parked.parked(self._store):
            with suppress(Damaged, NotFound, Later):
                kept_for = None if entry.key == parked.NO_RUN else self._store.folder(entry.key).read().id
                route(self._inbox, self._message(parked.load(entry), kept_for))
                entry.remove()
