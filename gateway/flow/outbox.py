"""Everything that people are sent: the notices of runs, and the answers that belong to no run.

A message is stored before it is sent, so a resend is the same mail with the same Message-ID.
"""

import logging
from collections.abc import Callable, Set
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from gateway.core import agenda, events, states
from gateway.core.asks import Answer, standing
from gateway.core.audience import Audience, may_read
from gateway.core.errors import Damaged, GatewayError, OutcomeUnknown, Unavailable, Undeliverable
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.notice_kinds import kind_of
from gateway.core.run import MAIL, Notice, Run
from gateway.core.states import State
from gateway.flow import holds
from gateway.flow.ports import Context, Outlet
from gateway.flow.queues import Queues
from gateway.flow.recipients import mail_addresses, reachable
from gateway.flow.review import link_to_parent, review
from gateway.store.asks import Asks
from gateway.store.folder import RunFolder
from gateway.store.loose import LooseMessages

log = logging.getLogger(__name__)

_GIVE_UP_AFTER = timedelta(days=3)
_MOST_BLIND_SENDS = 3  # After so many that no server confirmed, very likely all arrived. More would be a flood.


def tell(
    context: Context, run_id: str, via: str, outlet: Outlet, *, wait: bool = False, queues: Queues | None = None
) -> str | None:
    """Write what the run owes, and send one channel's share. Returns what held something back, if anything did.

    Without `queues` a failure starts no wait, so the service makes its own first attempt at once.
    """
    queues = queues or Queues(context.backoff, via, backs_off=False)
    folder = context.store.folder(run_id)
    # A run's other channels have locks of their own, so that they never hold its mail.
    lock = folder.outbox_lock(wait=wait) if via == MAIL else context.store.lock_for(f"outbox-{via}", run_id, wait=wait)
    if lock is None:
        return None
    with lock:
        if via != MAIL and agenda.unsaved_keys(run := folder.read()):  # The mail's receipt is to cover the keys.
            return _send_unsent(context, folder, run, outlet, queues)
        trouble = _send_unsent(context, folder, _write_due(context, folder), outlet, queues)
        if (run := folder.read()).ending and agenda.notices(run):  # Sending can end a run, and that is news too.
            trouble = _send_unsent(context, folder, _write_due(context, folder), outlet, queues) or trouble
    return trouble


def has_answers(context: Context) -> bool:
    return Asks(context.store).has_unsent()


def send_answers(
    context: Context,
    outlet: Outlet,
    queues: Queues,
    wanted: Callable[[Answer], bool],
    dropped: dict[str, str] | None = None,
) -> str | None:
    """Send one channel's answers that are `wanted`. Returns the first cause for which an attempt failed, if any did.

    `dropped` gets the cause, by id, of each answer that was refused for good.
    """
    asks, via, trouble = Asks(context.store), queues.via, None
    if (lock := context.store.lock_for(f"answers-{via}", via, wait=False)) is None:
        return None
    with lock:
        for answer in filter(wanted, _unsent_answers(context, via)):
            written_for, answer.origin = answer.origin, reachable(context, answer.origin)
            with queues.turn(answer.id, {answer.origin.place["to"]}) as turn:
                if not turn.is_open:
                    continue
                try:
                    if answer.origin.channel != via:
                        raise Undeliverable("Their chat has left the config, and so have they.")
                    if answer.loose and (answer.origin != written_for or is_outdated(context, answer)):
                        LooseMessages(context.store).owe(answer.loose)
                    elif answer.maybe_sent < _MOST_BLIND_SENDS:
                        outlet.answer(answer)
                except Undeliverable as error:
                    log.error("The answer to %s is dropped. %s", answer.origin.person, error)
                    if dropped is not None:
                        dropped[answer.id] = str(error)
                except GatewayError as error:
                    turn.fail(error)
                    trouble = trouble or str(error)
                    answer.maybe_sent += isinstance(error, OutcomeUnknown)
                    if answer.maybe_sent or answer.parts_sent:
                        asks.update(answer)
                    continue
                asks.sent(answer)
    return trouble


def is_outdated(context: Context, answer: Answer) -> bool:
    """Whether a run has moved on since the answer told of it. The answer to a loose message is then worded again."""
    return not standing(context.store.readable(answer.as_of)).items() <= answer.as_of.items()


def _unsent_answers(context: Context, via: str) -> list[Answer]:
    """One channel's share, oldest first. The mail's share includes the answers whose channel is gone."""
    names = {channel.name for channel in context.channels}
    unsent = ((one, reachable(context, one.origin).channel) for one in Asks(context.store).unsent())
    return [one for one, channel in unsent if via == (channel if channel in names else MAIL)]


def _write_due(context: Context, folder: RunFolder) -> Run:
    run, now, channels = folder.read(), datetime.now(UTC), context.channels
    for due in agenda.notices(run):
        if due.at > now or _is_pointless(run, due.kind):
            continue
        if due.kind == "request":
            link_to_parent(context, run)
            run = holds.inherit(context, run)
        due = replace(due, to=tuple(one for one in due.to if may_read(context.settings, run, due.kind, one)))
        carriers, head = [channel for channel in channels if channel.carries(run, due)], run.events[-1].hash
        shows = run.events[-1].seq if kind_of(due.kind).shows_doubts and run.doubts else 0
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
                    file=change.store_message(due.kind, composed.raw, Audience.RUN) if composed else None,
                )
                change.record(written)
        run = change.run
    for notice in list(run.notices.values()):
        for gone in set(notice.unsent) - {channel.name for channel in channels}:
            run = _note_dropped(folder, notice, gone, "It was no longer needed.")
    return run


def _send_unsent(context: Context, folder: RunFolder, run: Run, outlet: Outlet, queues: Queues) -> str | None:
    via, trouble = queues.via, None
    for notice in [notice for notice in run.notices.values() if via in notice.unsent]:
        old = not kind_of(notice.kind).asks and datetime.now(UTC) - notice.at > _GIVE_UP_AFTER
        stale = old or _is_pointless(run, notice.kind)
        if via != MAIL and notice.kind == "request" and run.state is State.FROZEN and not stale:
            continue  # The mail goes first.
        to, kept = mail_addresses(context, run, notice) if via == MAIL and not stale else (notice.to, [])
        if stale:
            run = _note_dropped(folder, notice, via, "It was no longer needed.")
        elif to or via != MAIL:
            run, held_back = _take_turn(folder, run, replace(notice, to=to), outlet, queues, kept)
            trouble = trouble or held_back
        elif kept:
            trouble = trouble or f"The config no longer lists {', '.join(kept)}."
        else:
            run = _note_dropped(folder, notice, via, "Those who lack it have left the config.", outdated=True)
    return trouble


def _take_turn(
    folder: RunFolder, run: Run, notice: Notice, outlet: Outlet, queues: Queues, kept: list[str]
) -> tuple[Run, str | None]:
    """Send a notice to the recipients for whom it is next. Returns the run, and what held the rest back.

    The addresses in `kept` are not tried, and are still owed the notice afterwards.
    """
    via, recipients = queues.via, outlet.recipients(run, notice)
    # The state is in the name so that a receipt does not wait out an earlier trouble.
    with queues.turn(f"{run.id} {run.state} {notice.key}", recipients) as turn:
        if not turn.is_open:
            detail = f"It waits behind an earlier message to {', '.join(sorted(recipients))}."
            if queues.is_put_off(recipients):
                _note_deferred(folder, notice, via, Unavailable(detail))
            return run, detail
        try:
            sent = _given_up(run, notice, via, turn.waiting) or outlet.deliver(folder, run, notice, turn.waiting)
        except (Unavailable, OutcomeUnknown) as error:
            turn.fail(error)
            _note_deferred(folder, notice, via, error)
            return folder.read(), str(error)
        except GatewayError as error:
            return _note_dropped(folder, notice, via, str(error), is_failure=True), None
        turn.put_off = set(sent.retry) - turn.waiting
    still_owed: Json = {"retry": [*sent.retry, *kept]} if kept else {}
    run = _note_sent(folder, notice, events.NoticeSent(**sent.data | still_owed))
    return run, f"The server put off {', '.join(sent.retry)}." if sent.retry else None


def _given_up(run: Run, notice: Notice, via: str, waiting: Set[str]) -> events.NoticeSent | None:
    """What to record in place of one blind send too many. Recipients who were left out get attempts of their own."""
    earlier = sum(sent.key == notice.key and sent.unconfirmed for sent in run.of_type(events.NoticeSent))
    if via != MAIL or notice.maybe_sent < _MOST_BLIND_SENDS * (1 + earlier):
        return None
    to, retry = [one for one in notice.to if one not in waiting], [one for one in notice.to if one in waiting]
    return events.NoticeSent(key=notice.key, via=via, to=to, retry=retry, unconfirmed=True)


def _is_pointless(run: Run, kind: str) -> bool:
    over = run.state not in states.UNCLAIMED or datetime.now(UTC) >= run.terms.expires_at
    return over and kind_of(kind).asks


def _note_sent(folder: RunFolder, notice: Notice, sent: events.NoticeSent) -> Run:
    with folder.edit() as change:
        change.record(sent)
        if (notice.kind, sent.via, change.run.state) == ("request", MAIL, State.FROZEN):
            change.record(events.Mailed())
    return change.run


def _note_deferred(folder: RunFolder, notice: Notice, via: str, error: GatewayError) -> None:
    maybe_sent, detail = isinstance(error, OutcomeUnknown), mask(str(error))
    if maybe_sent or via not in notice.deferred:  # Once is enough for the log, however long the outage.
        with folder.edit() as change:
            change.record(events.NoticeDeferred(key=notice.key, via=via, detail=detail, maybe_sent=maybe_sent))


def _note_dropped(
    folder: RunFolder, notice: Notice, via: str, detail: str, *, is_failure: bool = False, outdated: bool = False
) -> Run:
    with folder.edit() as change:
        if via not in change.run.notices[notice.key].unsent:  # Another channel's thread saw to it.
            return change.run
        change.record(events.NoticeDropped(key=notice.key, via=via, detail=mask(detail), outdated=outdated))
        if is_failure and (notice.kind, via, change.run.state) == ("request", MAIL, State.FROZEN):
            cancelled = events.ENDINGS[State.CANCELLED]
            change.record(cancelled(by="gateway", reason=Undeliverable.code, detail=mask(detail)))
    if is_failure:
        log.warning("%s: the %s notice was not sent by %s: %s", change.run.id, notice.kind, via, detail)
    return change.run
