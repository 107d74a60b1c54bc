"""Reading the mailbox to its end. A reply is stored before the cursor moves, and no one message stops the rest."""

import logging
import time
from contextlib import suppress
from datetime import UTC, datetime

from gateway.channels.mail import asking, digest_reply, match, parked, pending
from gateway.channels.mail.examine import examine
from gateway.channels.mail.keys import KeyRing
from gateway.channels.mail.witness import lost_in
from gateway.core import events
from gateway.core.asks import Ask, asker_of
from gateway.core.errors import Damaged, GatewayError, NotFound, Unavailable
from gateway.core.headers import Headers
from gateway.core.run import Run
from gateway.core.times import stamp
from gateway.core.verdict import Reading
from gateway.flow.inbox import FRESH_FOR
from gateway.flow.ports import Context, Inbox
from gateway.flow.restore import recover
from gateway.mail.auth import DnsUnavailable
from gateway.mail.ports import UNFETCHED, Incoming, Mailbox
from gateway.store.asks import Asks
from gateway.store.rows import Mark

log = logging.getLogger(__name__)

_ASK = "ask"  # In place of a run, for a request to the gateway or the assistant that waits for DNS.


class Reader:
    def __init__(self, context: Context, inbox: Inbox, mailbox: Mailbox, keys: KeyRing) -> None:
        self._inbox, self._mailbox, self._keys = inbox, mailbox, keys
        self._context, self._store = context, context.store

    def drain(self, *, everywhere: bool) -> None:
        """More may come while we read. So a slow look is repeated, and before a claim so is any that finds a reply."""
        self._unpark()
        found, was_slow = self._look(everywhere=everywhere)
        while was_slow or (found and everywhere):
            found, was_slow = self._look(everywhere=False)

    def settle(self, run: Run) -> bool:
        """Try again, in order, the replies that could not be judged."""
        for file, deferred in list(run.unjudged.items()):
            mail = parked.incoming(self._store.folder(run.id).stored(run, file), deferred.data)
            try:
                run = self._submit(run, mail, Headers(mail.raw))
            except DnsUnavailable:
                return False
        is_parked = parked.holds(self._store, run.id) or (asker_of(run) and parked.holds(self._store, _ASK))
        return not is_parked and not self._unfetched(stamp(run.terms.created_at))

    def trouble(self) -> Unavailable | None:
        """A mail that the server does not give holds back the runs that it could be about: those that are older."""
        if self._unfetched("") and (oldest := self._store.first_unclaimed_at()) and (found := self._unfetched(oldest)):
            return Unavailable(
                f"{found[0]} It may be a stop, so no earlier request starts. "
                "If this lasts, delete the mail that your mail app cannot open, and empty Trash."
            )
        return None

    def _look(self, *, everywhere: bool) -> tuple[bool, bool]:
        """Whether it found mail for us, and whether new mail, ours or not, kept it busy for long."""
        began, cursor, found = time.monotonic(), self._store.recall("cursor"), False
        news = self._mailbox.news(cursor, self._since, self._is_wanted, everywhere=everywhere)
        for mail in news.mail:
            found = True
            self._take_or_park(mail)
        if has_moved := news.cursor != cursor:
            self._store.remember("cursor", news.cursor)
        return found, has_moved and time.monotonic() - began > FRESH_FOR

    def _is_wanted(self, headers: Headers) -> bool:
        return match.is_wanted(self._context, headers) or bool(asking.writer(self._context, headers))

    def _unfetched(self, since: str) -> list[str]:
        missed = self._store.recall("cursor").get(UNFETCHED, {}).values()
        return [mail["detail"] for mail in missed if mail["arrived_at"] >= since]

    def _since(self) -> datetime:
        """Without a cursor, how far back a reply could be waiting."""
        times = [self._store.first_unclaimed_at(), self._store.recall("poll").get("at"), stamp(datetime.now(UTC))]
        return datetime.fromisoformat(min(filter(None, times)))

    def _take_or_park(self, mail: Incoming) -> None:
        try:
            headers = Headers(mail.raw)
            if lost := lost_in(self._context, headers, mail.labels):
                recover(self._context, lost)
                return
            run_ids = match.locate(self._context, headers, mail)
            run_ids, choices = digest_reply.spread(self._context, run_ids, headers, mail)
            if (choices or not run_ids) and self._asks_for_digest(
                mail, headers, choices.otherwise if choices else None
            ):
                run_ids = [] if choices else match.may_stop(self._context, headers, mail)
                if not run_ids:
                    return
            ask, run_ids = (None, run_ids) if run_ids else self._about_no_run(mail, headers)
        except (GatewayError, OSError):
            raise
        except Exception:  # Anyone can send us anything. It stays in the mailbox, and the polling goes on.
            log.exception("A mail that arrived at %s could not be matched to any run", stamp(mail.arrived_at))
            return
        for run_id in run_ids:
            try:
                self._take(run_id, mail, headers)
            except (Damaged, NotFound) as error:
                listed = any(headers.sender in person.emails for person in self._context.settings.everyone_asked)
                asked = bool(self._store.find(Mark.APPROVER, headers.sender, limit=1))
                if parked.park(self._store, run_id, mail, from_approver=listed or asked):
                    self._store.touch(run_id)
                    log.error("%s A reply to it is kept in .state/parked until it is restored.", error)
        if ask:  # Last, so that whatever it may stop is stopped first.
            Asks(self._store).hand_in(ask)

    def _asks_for_digest(self, mail: Incoming, headers: Headers, reading: Reading | None) -> bool:
        try:
            return pending.take(self._context, self._keys, mail, headers, reading)
        except DnsUnavailable as error:
            log.warning("A mail that asks what is pending will be judged later. %s", error)
            parked.park(self._store, _ASK, mail, from_approver=False)
            return True

    def _about_no_run(self, mail: Incoming, headers: Headers) -> tuple[Ask | None, list[str]]:
        """What it asks of the assistant, if anything, and the runs that it may stop."""
        try:
            if found := asking.examine(self._context, self._keys, mail, headers):
                return found
        except DnsUnavailable as error:
            log.warning("A mail to the assistant will be judged later. %s", error)
            parked.park(self._store, _ASK, mail, from_approver=False)
        return None, match.may_stop(self._context, headers, mail)

    def _take(self, run_id: str, mail: Incoming, headers: Headers) -> None:
        folder = self._store.folder(run_id)
        run = folder.read()
        if run.reply_file(mail.raw):
            return
        cause = "An earlier reply is still waiting."
        try:
            if not (run.unjudged and run.terms.policy.person(headers.sender)):  # Approvers' replies keep their order.
                self._submit(run, mail, headers)
                return
        except DnsUnavailable as error:
            cause = str(error)
        except (GatewayError, OSError):
            raise
        except Exception as error:  # A fault of ours. The reply might be a "stop", so it holds its run, and no other.
            log.exception("%s: a reply could not be read", run_id)
            cause = f"The gateway failed on it ({type(error).__name__})."
        with folder.edit() as change:
            file = change.store_message("reply", mail.raw)
            change.record(events.ReplyDeferred(file=file, detail=cause, **parked.facts_of(mail)))
        log.warning("%s: a reply is stored and will be judged later. %s", run_id, cause)

    def _submit(self, run: Run, mail: Incoming, headers: Headers) -> Run:
        reply, evidence = examine(self._context, self._keys, run, mail, headers)
        return self._inbox.submit(run.id, reply, mail.raw, *evidence)

    def _unpark(self) -> None:
        """A run that was restored from a backup hears what it missed before it can start."""
        for run_id, path in parked.parked(self._store):
            with suppress(Damaged, NotFound, DnsUnavailable):
                if run_id == _ASK:
                    asking.examine(self._context, self._keys, mail := parked.load(path), Headers(mail.raw))
                    pending.take(self._context, self._keys, mail, Headers(mail.raw))
                    self._take_or_park(mail)
                else:
                    self._store.folder(run_id).read()
                    self._take(run_id, mail := parked.load(path), Headers(mail.raw))
                path.unlink()
