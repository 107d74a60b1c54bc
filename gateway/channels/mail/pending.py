"""When a digest is sent: on `gateway digest`, at `digest_at`, and to an approver who writes "pending"."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from gateway.channels.mail import digests, match
from gateway.channels.mail.examine import trust_of
from gateway.channels.mail.keys import KeyRing
from gateway.channels.vocabulary import vocabulary_of
from gateway.core.errors import Undeliverable
from gateway.core.headers import OWN_MARK, Headers
from gateway.core.jsontext import Json, sha256
from gateway.core.plan import Approver
from gateway.core.run import MAIL, Run
from gateway.core.times import stamp
from gateway.core.verdict import Reading, Verdict
from gateway.flow import outbox
from gateway.flow.digest import waiting
from gateway.flow.ports import Context
from gateway.letters.digest import write_nothing_waits
from gateway.letters.wording import Wording
from gateway.mail.auth import authenticate
from gateway.mail.ports import Incoming, Transport
from gateway.replies import read_reply
from gateway.replies.choices import asks_for_list

log = logging.getLogger(__name__)

_ASKED, _DAILY = "digests-asked", "digests-daily"  # Notes in .state/.
_MOST_AN_HOUR = 6
_REMEMBERED = timedelta(days=1)


def send_all(context: Context, occasion: str) -> list[Json]:
    """A digest for everyone who has something waiting. `trouble` says why one has yet to leave."""
    with context.store.lock(digests.LOCK):
        written = [(one, runs, digests.write(context, one, runs, occasion)) for one, runs in waiting(context)]
    return [
        {"to": one.emails[0], "run_ids": digests.counted(context, one, runs, sender), "trouble": _send(context, sender)}
        for one, runs, sender in written
        if sender
    ]


def send_daily(context: Context) -> None:
    """For the latest of today's times that has come. So a machine that slept through one catches up, once."""
    settings = context.settings
    now = datetime.now(UTC).astimezone(ZoneInfo(settings.timezone) if settings.timezone else None)
    come = [f"{now:%Y-%m-%d} {time}" for time in settings.digest_at if time <= f"{now:%H:%M}"]
    if come and max(come) > context.store.recall(_DAILY).get("sent", ""):
        send_all(context, max(come))
        context.store.remember(_DAILY, {"sent": max(come)})


def take(context: Context, ring: KeyRing, mail: Incoming, headers: Headers, reading: Reading | None = None) -> bool:
    """Whether it asks for a digest, which it is then owed. A reply comes with its `reading`. Raises DnsUnavailable."""
    settings = context.settings
    person = next((person for person in settings.everyone_asked if headers.sender in person.emails), None)
    if not person or OWN_MARK in headers or not match.is_for_us(settings, headers, "to"):
        return False
    if not _says_pending(context, mail, headers, reading):
        return False
    # To must be signed, or any such mail that the person ever wrote could be sent on to us.
    proof = authenticate(mail.raw, headers.sender, trust_of(settings), ring.look_up, labels=mail.labels, tied_by="to")
    if not proof.passed:
        log.warning("A mail from %s that asks what is pending is ignored. %s", headers.sender, proof.detail)
    elif datetime.now(UTC) - mail.arrived_at < _REMEMBERED:
        _note(context, person, headers.message_id or sha256(mail.raw), mail.arrived_at)
    return True


def send_asked(context: Context, transport: Transport) -> None:
    store = context.store
    if all(asked["done"] for asked in store.recall(_ASKED).values()):
        return
    with store.lock("pending-answers"):
        for id, asked in store.recall(_ASKED).items():
            if not asked["done"]:
                _answer(context, transport, id, asked)
                with store.lock(_ASKED):
                    store.remember(_ASKED, store.recall(_ASKED) | {id: asked | {"done": True}})


def _says_pending(context: Context, mail: Incoming, headers: Headers, reply: Reading | None) -> bool:
    vocabulary = vocabulary_of(context.settings)
    reading = reply or read_reply(mail.raw, [], vocabulary)
    if reading.verdict is Verdict.AUTOMATIC or reading.reason == "forward":
        return False
    # Further words may be a stop in a reply, or work for the assistant. Elsewhere they are taken for a signature.
    is_exact = reply or context.settings.assistant.ask_address in headers.addresses("to")
    texts = [reading.words if is_exact else reading.words.partition("\n")[0]]
    texts += [headers.subject] if not reply and not (is_exact and reading.words) else []
    return any(asks_for_list(text, vocabulary) for text in texts)


def _note(context: Context, person: Approver, id: str, at: datetime) -> None:
    store = context.store
    with store.lock(_ASKED):
        known = store.recall(_ASKED)
        kept = {id: one for id, one in known.items() if one["at"] > stamp(at - 2 * _REMEMBERED) or not one["done"]}
        since = stamp(at - timedelta(hours=1))
        left = _MOST_AN_HOUR - sum(one["person"] == person.id and one["at"] > since for one in kept.values())
        if id not in known and left > 0:
            asked = {"person": person.id, "to": person.emails[0], "at": stamp(at), "is_last": left == 1, "done": False}
            store.remember(_ASKED, kept | {id: asked})


def _answer(context: Context, transport: Transport, id: str, asked: Json) -> None:
    remarks = [Wording(context.settings)("digest.enough")] * asked["is_last"]
    theirs: Sequence[tuple[Approver, list[Run]]] = [one for one in waiting(context) if one[0].id == asked["person"]]
    with context.store.lock(digests.LOCK):
        sender = digests.write(context, *theirs[0], id, remarks) if theirs else None
    if sender:
        _send(context, sender)
        return
    letter = write_nothing_waits(context.settings, asked["to"], [id] if id.startswith("<") else [], remarks)
    try:
        with transport.open() as session:
            session.send(letter.raw, [asked["to"]])
    except Undeliverable as error:
        log.warning("%s was not told that nothing waits: %s", asked["to"], error)


def _send(context: Context, run_id: str) -> str | None:
    with context.channels[0].outlet() as outlet:
        return outbox.tell(context, run_id, MAIL, outlet, wait=True)
