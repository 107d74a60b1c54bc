"""Telling people. A notice is stored before it is sent, so a resend is the same mail with the same Message-ID."""

import logging
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from gateway.core import agenda, events, states
from gateway.core.errors import Damaged, GatewayError, OutcomeUnknown, Unavailable, Undeliverable
from gateway.core.run import MAIL, Notice, Run
from gateway.core.states import State
from gateway.core.tokens import redact
from gateway.flow import holds
from gateway.flow.ports import Context, Outlet
from gateway.flow.review import link_to_parent, review
from gateway.store.folder import RunFolder

log = logging.getLogger(__name__)

_GIVE_UP_AFTER = timedelta(days=3)


def tell(context: Context, run_id: str, via: str, outlet: Outlet, *, wait: bool = False) -> str | None:
    """Write what the run owes, and send one channel's share. Returns what held something back, if anything did."""
    folder = context.store.folder(run_id)
    # A run's other channels have locks of their own, so that they never hold its mail.
    lock = folder.outbox_lock(wait=wait) if via == MAIL else context.store.lock_for(f"outbox-{via}", run_id, wait=wait)
    if lock is None:
        return None
    with lock:
        if via != MAIL and agenda.unsaved_keys(run := folder.read()):  # The mail's receipt is to cover the keys.
            return _send_unsent(folder, run, via, outlet)
        trouble = _send_unsent(folder, _write_due(context, folder), via, outlet)
        if (run := folder.read()).ending and agenda.notices(run):  # Sending can end a run, and that is news too.
            trouble = _send_unsent(folder, _write_due(context, folder), via, outlet) or trouble
    return trouble


def _write_due(context: Context, folder: RunFolder) -> Run:
    run, now, channels = folder.read(), datetime.now(UTC), context.channels
    for due in agenda.notices(run):
        if due.at > now or _is_pointless(run, due.kind):
            continue
        if due.kind == "request":
            link_to_parent(context, run)
            run = holds.inherit(context, run)
        if scope := context.settings.scopes.get(run.terms.decision_scope):
            # Someone who was removed hears no more, unless they have written: then they learn what came of it.
            wrote = {reply.person for reply in run.replies if reply.is_genuine}
            listed = {email for person in context.settings.everyone_in(scope) for email in person.emails}
            due = replace(due, to=tuple(one for one in due.to if one.emails[0] in listed or one.id in wrote))
        carriers, head = [channel for channel in channels if channel.carries(run, due)], run.events[-1].hash
        shows = run.events[-1].seq if due.kind in agenda.SHOW_DOUBTS and run.doubts else 0
        try:
            composed = next(filter(None, (channel.compose(folder, run, due) for channel in carriers)), None)
        except Damaged:
            if (run := review(context, run.id)).is_open:
                raise
            break
        with folder.edit() as change:
            if any(still.key == due.key for still in agenda.notices(change.run)):
                written = events.NoticeWritten(
                    key=due.key,
                    kind=due.kind,
                    to=composed.to if composed else [],
                    via=[channel.name for channel in carriers],
                    message_id=composed.message_id if composed else None,
                    head=head,
                    shows=shows,
                    file=change.store_message(due.kind, composed.raw) if composed else None,
                )
                change.record(written)
        run = change.run
    for notice in list(run.notices.values()):
        for gone in set(notice.unsent) - {channel.name for channel in channels}:
            run = _note_dropped(folder, notice, gone, "It was no longer needed.", is_failure=False)
    return run


def _send_unsent(folder: RunFolder, run: Run, via: str, outlet: Outlet) -> str | None:
    trouble = None
    for notice in [notice for notice in run.notices.values() if via in notice.unsent]:
        old = notice.kind not in agenda.QUESTIONS and datetime.now(UTC) - notice.at > _GIVE_UP_AFTER
        stale = old or _is_pointless(run, notice.kind)
        if via != MAIL and notice.kind == "request" and run.state is State.FROZEN and not stale:
            continue  # The mail goes first.
        try:
            if stale:
                raise Undeliverable("It was no longer needed.")
            sent = outlet.deliver(folder, run, notice)
        except (Unavailable, OutcomeUnknown) as error:
            _note_deferred(folder, notice, via, error)
            return trouble or str(error)  # The rest waits, which keeps the notices in order.
        except GatewayError as error:
            run = _note_dropped(folder, notice, via, str(error), is_failure=not stale)
        else:
            run = _note_sent(folder, notice, sent)
            if sent.retry:
                trouble = trouble or f"The server put off {', '.join(sent.retry)}."
    return trouble


def _is_pointless(run: Run, kind: str) -> bool:
    over = run.state not in states.UNCLAIMED or datetime.now(UTC) >= run.terms.expires_at
    return over and kind in agenda.QUESTIONS


def _note_sent(folder: RunFolder, notice: Notice, sent: events.NoticeSent) -> Run:
    with folder.edit() as change:
        change.record(sent)
        if (notice.kind, sent.via, change.run.state) == ("request", MAIL, State.FROZEN):
            change.record(events.Mailed())
    return change.run


def _note_deferred(folder: RunFolder, notice: Notice, via: str, error: GatewayError) -> None:
    maybe_sent, detail = isinstance(error, OutcomeUnknown), redact(str(error))
    if maybe_sent or via not in notice.deferred:  # Once is enough for the log, however long the outage.
        with folder.edit() as change:
            change.record(events.NoticeDeferred(key=notice.key, via=via, detail=detail, maybe_sent=maybe_sent))


def _note_dropped(folder: RunFolder, notice: Notice, via: str, detail: str, *, is_failure: bool) -> Run:
    with folder.edit() as change:
        if via not in change.run.notices[notice.key].unsent:  # Another channel's thread saw to it.
            return change.run
        change.record(events.NoticeDropped(key=notice.key, via=via, detail=redact(detail)))
        if is_failure and (notice.kind, via, change.run.state) == ("request", MAIL, State.FROZEN):
            cancelled = events.ENDINGS[State.CANCELLED]
            change.record(cancelled(by="gateway", reason=Undeliverable.code, detail=redact(detail)))
    if is_failure:
        log.warning("%s: the %s notice was not sent by %s: %s", change.run.id, notice.kind, via, detail)
    return change.run
