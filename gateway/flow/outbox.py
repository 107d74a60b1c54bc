"""Telling people. A notice is stored before it is sent, so a resend is the same mail with the same Message-ID."""

import logging
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from gateway.channels.mail.send import Post
from gateway.core import agenda, states
from gateway.core.agenda import Due
from gateway.core.errors import ConfigError, Damaged, GatewayError, Unavailable
from gateway.core.jsontext import Json
from gateway.core.run import Notice, Run
from gateway.core.states import State
from gateway.core.tokens import redact
from gateway.flow.ports import Context
from gateway.flow.review import link_to_parent, policy_of, review
from gateway.letters import background
from gateway.mail.ports import OutcomeUnknown, Undeliverable
from gateway.store.folder import RunFolder

log = logging.getLogger(__name__)

MAIL = "mail"
UNDELIVERABLE = "undeliverable"
_GIVE_UP_AFTER = timedelta(days=3)
_MOST_BLIND_SENDS = 3


def tell(context: Context, run_id: str, post: Post, *, wait: bool = False) -> str | None:
    """Write and send whatever the run owes. Returns what held something back, if anything did."""
    folder = context.store.folder(run_id)
    lock = folder.outbox_lock(wait=wait)
    if lock is None:
        return None
    with lock:
        run = _write_due(context, folder)
        trouble = _send_unsent(context, folder, run, post)
        if (run := folder.read()).ending and agenda.notices(run):  # Sending can end a run, and that is news too.
            trouble = _send_unsent(context, folder, _write_due(context, folder), post) or trouble
    return trouble


def _write_due(context: Context, folder: RunFolder) -> Run:
    run, now = folder.read(), datetime.now(UTC)
    for due in agenda.notices(run):
        if due.at > now or _is_pointless(run, due.kind):
            continue
        if due.kind == "request":
            link_to_parent(context, run)
        try:
            record, raw = _compose(context, folder, run, due)
        except Damaged:
            if (run := review(context, run.id)).is_open:
                raise
            break
        with folder.edit() as change:
            if any(still.key == due.key for still in agenda.notices(change.run)):
                change.record("notice", record | {"file": raw and change.store_message(due.kind, raw)})
        run = change.run
    return run


def _compose(context: Context, folder: RunFolder, run: Run, due: Due) -> tuple[Json, bytes | None]:
    from gateway import letters

    settings = context.settings
    if today := policy_of(context, run.terms.decision_scope):  # Someone who was removed hears no more.
        due = replace(due, to=tuple(person for person in due.to if today.person(person.emails[0])))
    to = agenda.addresses(due.to)
    archive = [address for address in settings.audit_bcc if address not in to] if due.kind == "receipt" else []
    letter = None
    if to or archive:
        asks = due.kind in ("request", "escalation")
        known = background.gather(context, run) if asks else letters.Background()
        letter = letters.write(settings, folder, run, due, to or archive, known)
    via = [channel.name for channel in context.channels if channel.carries(run, due.kind)]
    record = {
        "key": due.key,
        "kind": due.kind,
        "to": to + archive,
        "via": [MAIL, *via] if letter else via,
        "message_id": letter and letter.message_id,
        "head": run.events[-1].hash,
    }
    return record, letter.raw if letter else None


def _send_unsent(context: Context, folder: RunFolder, run: Run, post: Post) -> str | None:
    channels = {channel.name: channel for channel in context.channels}
    troubles: dict[str, str] = {}  # A channel that fails is left alone for the rest, which keeps its notices in order.
    for notice in list(run.notices.values()):
        for via in list(notice.unsent):
            old = notice.kind not in agenda.QUESTIONS and datetime.now(UTC) - notice.at > _GIVE_UP_AFTER
            stale = old or _is_pointless(run, notice.kind)
            if via in troubles or (notice.kind == "request" and MAIL in troubles and not stale):
                continue
            try:
                if stale or (via != MAIL and via not in channels):
                    raise Undeliverable("It was no longer needed.")
                sent = _mail(folder, run, notice, post) if via == MAIL else channels[via].deliver(folder, run, notice)
            except GatewayError as error:
                if isinstance(error, Unavailable | OutcomeUnknown) or (via == MAIL and isinstance(error, ConfigError)):
                    troubles[via] = str(error)
                    _note_deferred(folder, notice, via, error)
                else:
                    run = _note_dropped(folder, notice, via, str(error), is_failure=not stale)
            else:
                run = _note_sent(folder, notice, via, sent)
                if sent.get("retry"):
                    troubles[f"{via} {notice.key}"] = f"The server put off {', '.join(sent['retry'])}."
    return next(iter(troubles.values()), None)


def _mail(folder: RunFolder, run: Run, notice: Notice, post: Post) -> Json:
    assert notice.file is not None
    if notice.maybe_sent >= _MOST_BLIND_SENDS:  # Very likely they all arrived. More would be a flood.
        return {"to": notice.to, "unconfirmed": True}
    delivery = post.send(folder.stored(run, notice.file), notice.to)
    refused = {address: rebuff.text for address, rebuff in delivery.refused.items()}
    retry = [address for address, rebuff in delivery.refused.items() if rebuff.temporary]
    if not delivery.accepted:
        causes = "; ".join(f"{address} ({text})" for address, text in refused.items())
        raise (Unavailable if retry else Undeliverable)(f"The mail server refused {causes}.")
    renamed = [delivery.message_id] if delivery.message_id else []
    return {"to": delivery.accepted, "refused": refused, "retry": retry, "message_ids": renamed}


def _is_pointless(run: Run, kind: str) -> bool:
    over = run.state not in states.UNCLAIMED or datetime.now(UTC) >= run.terms.expires_at
    return over and kind in agenda.QUESTIONS


def _note_sent(folder: RunFolder, notice: Notice, via: str, sent: Json) -> Run:
    with folder.edit() as change:
        change.record("notice_sent", {"key": notice.key, "via": via, **sent})
        if (notice.kind, via, change.run.state) == ("request", MAIL, State.FROZEN):
            change.record("mailed")
    return change.run


def _note_deferred(folder: RunFolder, notice: Notice, via: str, error: GatewayError) -> None:
    maybe_sent = isinstance(error, OutcomeUnknown)
    if maybe_sent or via not in notice.deferred:  # Once is enough for the log, however long the outage.
        with folder.edit() as change:
            detail = redact(str(error))
            change.record(
                "notice_deferred", {"key": notice.key, "via": via, "detail": detail, "maybe_sent": maybe_sent}
            )


def _note_dropped(folder: RunFolder, notice: Notice, via: str, detail: str, *, is_failure: bool) -> Run:
    with folder.edit() as change:
        change.record("notice_dropped", {"key": notice.key, "via": via, "detail": redact(detail)})
        if is_failure and (notice.kind, via, change.run.state) == ("request", MAIL, State.FROZEN):
            change.record(State.CANCELLED, {"by": "gateway", "reason": UNDELIVERABLE, "detail": redact(detail)})
    if is_failure:
        log.warning("%s: the %s notice was not sent by %s: %s", change.run.id, notice.kind, via, detail)
    return change.run
