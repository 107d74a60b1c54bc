"""The real send, behind the duplicate lock.

Under one lock for all runs and processes: see who already has this body, reserve the rest on disk, send once, and
record what came of it. A kill at any point leaves the reservation standing, so doubt never leads to a second copy.
"""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from gateway.core import duplicates, events
from gateway.core.approval import Outcome
from gateway.core.errors import ConfigError, GatewayError, OutcomeUnknown, Unavailable, Undeliverable
from gateway.core.jsontext import Json, sha256
from gateway.core.outgoing import Outgoing
from gateway.core.states import State
from gateway.core.tokens import redact
from gateway.executors.ports import Job
from gateway.executors.send_email import wire
from gateway.letters.envelope import new_message_id
from gateway.mail.ports import Delivery, Session, Transport
from gateway.store import durable
from gateway.store.rows import Mark
from gateway.store.runs import Store

_Fates = dict[str, Json]  # By recipient: a status and a detail.


def deliver(job: Job, store: Store, transport: Transport, window: timedelta) -> Outcome:
    plan = job.approval.plan
    mail = Outgoing.model_validate(plan.prepared)
    with ExitStack() as held:
        try:
            session = held.enter_context(transport.open())
            held.enter_context(store.lock("send"))
            skipped = {} if plan.allow_duplicate else _already_served(store, mail, window)
            recipients = [address for address in mail.recipients if address not in skipped]
            if not recipients:
                return Outcome(State.DUPLICATE, "", {"recipients": skipped})
            raw, message_id = _reserve(job, mail, recipients)
        except (GatewayError, OSError) as error:
            return Outcome(State.APPROVED, redact(str(error)))

        state, detail, fates, delivery = _send(session, raw, recipients, plan.expires_at)
        result: Json = {"recipients": {address: (skipped | fates)[address] for address in mail.recipients}}
        # Still under the lock: the next sender must not take a reservation that came to nothing for a sent mail.
        if delivery:
            result["message_id"] = delivery.message_id or message_id
            _note(job, events.Delivered(recipients=delivery.accepted, message_id=result["message_id"]))
        elif state is not State.UNKNOWN:
            _note(job, events.Unsent(detail=detail))
    return Outcome(state, detail, result)


def _note(job: Job, fate: events.Event) -> None:
    def store() -> None:
        with job.folder.edit() as change:
            change.record(fate)

    durable.insist(store, f"The mail of {job.approval.plan.run_id} is {fate.type}")


def _already_served(store: Store, mail: Outgoing, window: timedelta) -> _Fates:
    since = datetime.now(UTC) - window
    return {
        address: {"status": "duplicate", "detail": f"run {run_id}"}
        for address in mail.recipients
        for run_id in store.find(Mark.SENT, duplicates.fingerprint(address, mail.body_sha256), since, limit=1)
    }


def _reserve(job: Job, mail: Outgoing, recipients: list[str]) -> tuple[bytes, str]:
    """A retry keeps the first try's id and date. That makes it the same bytes, which are stored only once."""
    earlier = job.folder.read().latest(events.Reserved)
    message_id = earlier.message_id if earlier else new_message_id(mail.sender.address)
    date = earlier.date if earlier else format_datetime(datetime.now(UTC))
    raw = wire.to_bytes(job.approval, mail, message_id, date)
    with job.folder.edit() as change:
        if earlier and change.run.files[earlier.file] == sha256(raw):
            file = earlier.file
        else:
            file = change.store_message("sent", raw)
        change.record(
            events.Reserved(recipients=recipients, body=mail.body_sha256, message_id=message_id, date=date, file=file)
        )
    return raw, message_id


def _send(
    session: Session, raw: bytes, recipients: list[str], expires_at: datetime
) -> tuple[State, str, _Fates, Delivery | None]:
    """The state that follows, why, each recipient's fate, and the delivery if anyone got the mail."""

    def for_all(state: State, status: str, cause: object) -> tuple[State, str, _Fates, None]:
        detail = redact(str(cause))
        return state, detail, {address: {"status": status, "detail": detail} for address in recipients}, None

    if datetime.now(UTC) >= expires_at:  # Connecting, and waiting for the lock, take time.
        return for_all(State.APPROVED, "refused", "The request expired before the mail could be sent.")
    try:
        delivery = session.send(raw, recipients)
    except OutcomeUnknown as error:
        return for_all(State.UNKNOWN, "unknown", error)
    except (Unavailable, ConfigError) as error:
        return for_all(State.APPROVED, "refused", error)
    except Undeliverable as error:
        return for_all(State.FAILED, "refused", error)

    fates = {address: {"status": "sent", "detail": ""} for address in delivery.accepted}
    fates |= {address: {"status": "refused", "detail": rebuff.text} for address, rebuff in delivery.refused.items()}
    refusals = "; ".join(f"{address} ({rebuff.text})" for address, rebuff in delivery.refused.items())
    detail = refusals and f"The mail server refused {refusals}."
    if delivery.accepted:
        return State.DONE, detail, fates, delivery
    may_pass = any(rebuff.temporary for rebuff in delivery.refused.values())
    return State.APPROVED if may_pass else State.FAILED, detail, fates, None
