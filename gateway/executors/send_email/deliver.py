"""The real send, behind the duplicate lock.

Under one lock for all runs and processes: see who already has this body, reserve the rest on disk, send once, and
record what came of it. A kill at any point leaves the reservation standing, so doubt never leads to a second copy.

Recipients whom the server puts off are proven not to have the mail. So the claim is handed back for them alone, and
the next try passes every check again: a stop or an expiry in between holds.
"""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from gateway.core import events, whole_mail
from gateway.core.approval import Approval, Outcome
from gateway.core.audience import Audience
from gateway.core.errors import ConfigError, GatewayError, OutcomeUnknown, Unavailable, Undeliverable
from gateway.core.headers import OWN_MARK, Headers
from gateway.core.jsontext import Json, sha256
from gateway.core.masking import mask
from gateway.core.outgoing import Outgoing
from gateway.core.run import Run
from gateway.core.states import State
from gateway.executors.ports import Job
from gateway.letters import envelope
from gateway.letters.envelope import new_message_id
from gateway.letters.lookalikes import already_served
from gateway.mail.ports import Delivery, Session, Transport
from gateway.store import durable
from gateway.store.runs import Store

_PUT_OFF = "put_off"
_Fates = dict[str, Json]  # By recipient: a status and a detail.


def deliver(job: Job, store: Store, transport: Transport, window: timedelta) -> Outcome:
    plan = job.approval.plan
    mail, result = Outgoing.model_validate(plan.prepared), Json()
    with ExitStack() as held:
        try:
            result = _so_far(job.folder.read())
            session = held.enter_context(transport.open())
            held.enter_context(store.lock("send"))
            served = {} if plan.allow_duplicate else already_served(store, mail, window)
            settled = {address: {"status": "duplicate", "detail": f"run {id}"} for address, id in served.items()}
            settled |= {to: fate for to, fate in result.get("recipients", {}).items() if fate["status"] != _PUT_OFF}
            recipients = [address for address in mail.recipients if address not in settled]
            if not recipients:
                return Outcome(State.DONE if result else State.DUPLICATE, "", result | {"recipients": settled})
            raw, message_id = _reserve(job, mail, recipients)
        except (GatewayError, OSError) as error:
            return Outcome(State.APPROVED, mask(str(error)), result)

        state, detail, fates, delivery = _send(session, raw, recipients, plan.expires_at)
        if result and state is State.FAILED:  # As if the server had refused these at the first try.
            state = State.DONE
        result = result | {"recipients": {address: (settled | fates)[address] for address in mail.recipients}}
        # Still under the lock: the next sender must not take a reservation that came to nothing for a sent mail.
        if delivery:
            result["message_id"] = delivery.message_id or message_id
            _note(job, events.Delivered(recipients=delivery.accepted, message_id=result["message_id"]))
        elif state is not State.UNKNOWN:
            _note(job, events.Unsent(detail=detail))
    return Outcome(state, detail, result)


def _so_far(run: Run) -> Json:
    """The result of the earlier tries, if any of them reached somebody. Who has the mail is read off the log."""
    sent = {to: {"status": "sent", "detail": ""} for event in run.of_type(events.Delivered) for to in event.recipients}
    if not sent:
        return {}
    result = next((event.result for event in reversed(run.of_type(events.Released)) if event.result), {})
    return result | {"recipients": result.get("recipients", {}) | sent}


def _note(job: Job, fate: events.Event) -> None:
    def store() -> None:
        with job.folder.edit() as change:
            change.record(fate)

    durable.insist(store, f"The mail of {job.approval.plan.run_id} is {fate.type}")


def _reserve(job: Job, mail: Outgoing, recipients: list[str]) -> tuple[bytes, str]:
    """Store the mail before sending. A retry keeps the first try's id and date, and so has the same bytes."""
    earlier = job.folder.read().latest(events.Reserved)
    message_id = earlier.message_id if earlier else new_message_id(mail.sender.address)
    date = earlier.date if earlier else format_datetime(datetime.now(UTC))
    if mail.whole:
        headers = Headers(raw := mail.whole.added.encode() + job.approval.files[whole_mail.FILE])
        message_id, date = headers.message_id, headers.get("date")
    else:
        raw = to_bytes(job.approval, mail, message_id, date)
    with job.folder.edit() as change:
        if earlier and change.run.files[earlier.file] == sha256(raw):
            file = earlier.file
        else:
            file = change.store_message("sent", raw, Audience.RUN)
        change.record(
            events.Reserved(recipients=recipients, body=mail.body_sha256, message_id=message_id, date=date, file=file)
        )
    return raw, message_id


def _send(
    session: Session, raw: bytes, recipients: list[str], expires_at: datetime
) -> tuple[State, str, _Fates, Delivery | None]:
    """The state that follows, why, each recipient's fate, and the delivery if anyone got the mail."""

    def for_all(state: State, status: str, cause: object) -> tuple[State, str, _Fates, None]:
        detail = mask(str(cause))
        return state, detail, {address: {"status": status, "detail": detail} for address in recipients}, None

    if datetime.now(UTC) >= expires_at:  # Connecting, and waiting for the lock, take time.
        return for_all(State.APPROVED, _PUT_OFF, "The request expired before the mail could be sent.")
    try:
        delivery = session.send(raw, recipients)
    except OutcomeUnknown as error:
        return for_all(State.UNKNOWN, "unknown", error)
    except (Unavailable, ConfigError) as error:
        return for_all(State.APPROVED, _PUT_OFF, error)
    except Undeliverable as error:
        return for_all(State.FAILED, "refused", error)

    fates = {address: {"status": "sent", "detail": ""} for address in delivery.accepted}
    for address, rebuff in delivery.refused.items():
        fates[address] = {"status": _PUT_OFF if rebuff.temporary else "refused", "detail": rebuff.text}
    refusals = "; ".join(f"{address} ({rebuff.text})" for address, rebuff in delivery.refused.items())
    may_pass = any(rebuff.temporary for rebuff in delivery.refused.values())
    state = State.APPROVED if may_pass else State.DONE if delivery.accepted else State.FAILED
    return state, refusals and f"The mail server refused {refusals}.", fates, delivery if delivery.accepted else None


# The frozen mail as bytes. The same mail, id and date always give the same bytes.


_PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"></head><body>
{}
</body></html>
"""


def to_bytes(approval: Approval, mail: Outgoing, message_id: str, date: str) -> bytes:
    """The mail as it is sent. It is a person's mail, so it has no Auto-Submitted. Bcc is in the envelope only."""
    message = envelope.Mail(mail.text, None if mail.html is None else _PAGE.format(mail.html), approval.files)
    message.people("From", [mail.sender])
    if mail.to:
        message.people("To", mail.to)
    else:
        message["To"] = "undisclosed-recipients:;"
    if mail.cc:
        message.people("Cc", mail.cc)
    message.subject(mail.subject)
    message["Date"] = date
    message["Message-ID"] = message_id
    if mail.in_reply_to:
        message["In-Reply-To"] = mail.in_reply_to
    if mail.references:
        message["References"] = " ".join(mail.references)
    message[OWN_MARK] = approval.plan.run_id
    return message.as_bytes()
