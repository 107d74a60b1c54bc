"""Reading the mailbox to its end. A reply is stored before the cursor moves, and no one message stops the rest."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from gateway.channels.mail import examine, match, parked
from gateway.core.errors import Damaged, GatewayError, NotFound
from gateway.core.times import stamp
from gateway.flow.inbox import stored_as, submit
from gateway.flow.ports import Context
from gateway.mail.auth import DnsUnavailable
from gateway.mail.headers import Headers
from gateway.mail.ports import Incoming

log = logging.getLogger(__name__)

_FRESH_FOR = 1.0  # Seconds.


@contextmanager
def read_to_the_end(context: Context) -> Iterator[Callable[[], None]]:
    """Claims belong in this block: while it lasts, nobody is halfway through a batch of replies.

    It yields a function to call before each claim, which reads again if the last reading has grown old.
    """
    with context.store.lock("inbox"):
        read_at = _read(context)

        def refresh() -> None:
            nonlocal read_at
            if time.monotonic() - read_at > _FRESH_FOR:
                read_at = _read(context)

        yield refresh


def judge_deferred(context: Context, run_id: str) -> None:
    """Try again, in order, the replies that could not be judged."""
    folder = context.store.folder(run_id)
    run = folder.read()
    for file, event in list(run.unjudged.items()):
        mail = parked.incoming(folder.stored(run, file), event.data)
        try:
            reply, keys = examine.examine(context, folder, run, mail, Headers(mail.raw))
        except DnsUnavailable:
            return
        run = submit(context, run_id, reply, mail.raw, keys=keys)


def _read(context: Context) -> float:
    store = context.store
    _unpark(context)
    cursor, busy = store.recall("cursor"), True
    while busy:  # Until a look finds nothing: more may have come while we were reading.
        began = time.monotonic()
        news = context.mailbox.news(cursor, partial(_since, context), partial(match.is_wanted, context))
        busy = news.cursor != cursor and time.monotonic() - began > _FRESH_FOR  # Much mail, though none of it ours.
        for mail in news.mail:
            busy = True
            _take_or_park(context, mail)
        if news.cursor != cursor:
            store.remember("cursor", cursor := news.cursor)
    for source in context.sources:
        source()
    return time.monotonic()


def _since(context: Context) -> datetime:
    """Without a cursor, how far back a reply could be waiting."""
    sql = "SELECT min(created_at) FROM runs WHERE state IN ('frozen', 'pending', 'approved')"
    times = [context.store.index.query(sql)[0][0], context.store.recall("poll").get("at"), stamp(datetime.now(UTC))]
    return datetime.fromisoformat(min(filter(None, times)))


def _take(context: Context, run_id: str, mail: Incoming, headers: Headers) -> None:
    folder = context.store.folder(run_id)
    run = folder.read()
    if stored_as(run, mail.raw):
        return
    cause = "An earlier reply is still waiting."
    try:
        if not (run.unjudged and run.terms.policy.person(headers.sender)):  # Approvers' replies keep their order.
            reply, keys = examine.examine(context, folder, run, mail, headers)
            submit(context, run_id, reply, mail.raw, keys=keys)
            return
    except DnsUnavailable as error:
        cause = str(error)
    except (GatewayError, OSError):
        raise
    except Exception as error:  # A fault of ours. The reply might be a "stop", so it holds its own run, and no other.
        log.exception("%s: a reply could not be read", run_id)
        cause = f"The gateway failed on it ({type(error).__name__})."
    with folder.edit() as change:
        facts = parked.facts_of(mail)
        change.record("reply_deferred", {"file": change.store_message("reply", mail.raw), "detail": cause, **facts})
    log.warning("%s: a reply is stored and will be judged later. %s", run_id, cause)


def _take_or_park(context: Context, mail: Incoming) -> None:
    store = context.store
    try:
        headers = Headers(mail.raw)
        run_id = match.locate(store, headers, mail.raw)
    except (GatewayError, OSError):
        raise
    except Exception:  # Anyone can send us anything. It stays in the mailbox, and the polling goes on.
        log.exception("A mail that arrived at %s could not be matched to any run", stamp(mail.arrived_at))
        return
    if run_id is None:
        return
    try:
        _take(context, run_id, mail, headers)
    except (Damaged, NotFound) as error:
        parked.park(store, run_id, mail)
        store.touch(run_id)
        log.error("%s A reply to it is kept in .state/parked until it is restored.", error)


def _unpark(context: Context) -> None:
    """A run that was restored from a backup hears what it missed before it can start."""
    for run_id, path in parked.parked(context.store):
        with suppress(Damaged, NotFound):
            context.store.folder(run_id).read()
            mail = parked.load(path)
            _take(context, run_id, mail, Headers(mail.raw))
            path.unlink()
