"""Everything that can wait: notices, DKIM keys and the Sent folder. None of it ever delays a start."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from gateway.channels.mail import examine
from gateway.channels.mail.send import Post
from gateway.core import agenda
from gateway.core.errors import GatewayError, Unavailable
from gateway.core.jsontext import Json
from gateway.core.run import Run
from gateway.core.times import stamp
from gateway.flow import outbox
from gateway.flow.ports import Context
from gateway.flow.review import on_its_own
from gateway.service import health
from gateway.store.folder import RunFolder

log = logging.getLogger(__name__)

_GIVE_UP_AFTER = timedelta(days=1)


def catch_up(context: Context, go_on: Callable[[], bool] = lambda: True) -> GatewayError | None:
    """Do the paperwork that is due. Returns the error if the mail server cannot be reached, or puts mail off."""
    patience = context.patience
    sql = "SELECT created_at, run_id, state FROM runs WHERE tell_at <= ?"
    rows = sorted(map(tuple, context.store.index.query(sql, (stamp(datetime.now(UTC)),))))
    # Backing off is per state, so that a receipt does not wait out an earlier trouble.
    due = [(run_id, f"tell {state}") for _, run_id, state in rows if patience.ready(f"tell {state} {run_id}")]
    if not due:
        return None
    context.store.check_room()  # A notice whose sending cannot be recorded would be sent again and again.
    resting = None if patience.ready("sending") else Unavailable("The mail server was unreachable a moment ago.")
    with Post(context.transport, failure=resting) as post:
        for run_id, work in due:
            if not go_on():
                break
            with on_its_own(context, run_id, work):
                _attend_to(context, run_id, post, f"{work} {run_id}")
    if post.failure and not resting:
        patience.failed("sending")
        health.report_outage(context, "sending", post.failure)
    elif post.put_off:  # It may be that one mail alone, so the others are not made to wait.
        patience.forget("sending")
        health.report_outage(context, "sending", post.put_off)
    elif post.has_connected:
        patience.forget("sending")
        health.report_recovery(context, "sending")
    return None if resting else post.failure or post.put_off


def _attend_to(context: Context, run_id: str, post: Post, what: str) -> None:
    folder = context.store.folder(run_id)
    run = folder.read()
    # Keys come first, so that the chain's head in the receipt covers them.
    troubles = [_save_keys(context, folder, run), _file_sent(context, folder, run), outbox.tell(context, run_id, post)]
    trouble = next(filter(None, troubles), None)
    if trouble is None:
        context.patience.forget(what)
    elif not (post.failure or post.put_off):
        log.warning("%s: %s Trying again in %g s.", run_id, trouble, context.patience.failed(what))
    else:
        context.patience.failed(what)


def _save_keys(context: Context, folder: RunFolder, run: Run) -> str | None:
    for file in agenda.unsaved_keys(run):
        from gateway.mail.auth import DnsUnavailable, fetch_keys, verify_dkim

        raw, reply = folder.content(file) or b"", next(event for event in run.replies if event.data["file"] == file)
        try:
            keys = fetch_keys(raw, partial(examine.look_up_key, context))
        except DnsUnavailable as error:
            if datetime.now(UTC) - run.last["reply_accepted"].at < _GIVE_UP_AFTER:
                return f"Cannot save a DKIM key yet: {error}."
            keys = {}
        # So that `verify` can tell a signature that was broken on the way in from one that was broken since.
        found = verify_dkim(raw, reply.data["sender"], keys.get, tied_by=reply.data["tied_by"], at=reply.at)
        with folder.edit() as change:
            if file in agenda.unsaved_keys(change.run):
                change.record("dkim_keys", {"file": file, "keys": keys, "verified": found.passed})
    return None


def _file_sent(context: Context, folder: RunFolder, run: Run) -> str | None:
    if not agenda.unfiled(run):
        return None
    with context.store.lock("filing"):
        if not agenda.unfiled(folder.read()):
            return None
        sent, note = run.last["reserved"].data, Json()
        try:
            context.mailbox.file_sent(folder.stored(run, sent["file"]), sent["message_id"])
        except GatewayError as error:
            if datetime.now(UTC) - run.last["delivered"].at < _GIVE_UP_AFTER:
                return f"Cannot file the mail under Sent yet: {error}"
            note = {"detail": str(error)}
        with folder.edit() as change:
            change.record("filed", note)
    return None
