"""When a digest is sent: on `gateway digest`, at `digest_at`, and to an approver who writes "pending"."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from gateway.channels.digests import write
from gateway.channels.digests.letter import write_note, yet_to_start
from gateway.core.asks import Answer, Origin, Point, ask_id, standing
from gateway.core.jsontext import Json
from gateway.core.plan import Approver
from gateway.core.run import MAIL
from gateway.flow import outbox
from gateway.flow.ports import Context
from gateway.letters.wording import Wording
from gateway.store.asks import Asks

_DAILY, _ALLOWANCES = "digests-daily", "allowances"  # Notes in .state/.
_MOST_AN_HOUR = 6  # Digests that one person can ask for.
MOST_A_DAY = 5  # Answers of one kind, to one person, that belong to no run and have no news.


def send_all(context: Context, occasion: str) -> list[Json]:
    """A digest for everyone who has something waiting. `trouble` says why one has yet to leave."""
    with context.store.lock(write.LOCK):
        written = [(one, runs, write.write(context, one, runs, occasion)) for one, runs in write.waiting(context)]
    return [
        {"to": one.emails[0], "run_ids": write.counted(context, one, runs, sender), "trouble": _send(context, sender)}
        for one, runs, sender in written
        if sender
    ]


def send_daily(context: Context) -> None:
    """Send the digests for the latest `digest_at` time that has come. A machine that slept catches up, once."""
    settings = context.settings
    now = datetime.now(UTC).astimezone(ZoneInfo(settings.timezone) if settings.timezone else None)
    come = [f"{now:%Y-%m-%d} {time}" for time in settings.digest_at if time <= f"{now:%H:%M}"]
    if come and max(come) > context.store.read_note(_DAILY).get("sent", ""):
        send_all(context, max(come))
        context.store.write_note(_DAILY, {"sent": max(come)})


def answer_pending(context: Context, person: Approver, origin: Origin, message_id: str) -> None:
    """Answer a "pending" on any channel with a digest, once for each message. Call this under the inbox lock."""
    if not (left := allowance(context, f"digest {person.id}", message_id, _MOST_AN_HOUR, timedelta(hours=1))):
        return
    say = Wording(context.settings)
    remarks = [say("digest.enough")] * (left == 1)
    theirs = next((one for one in write.waiting(context) if one[0].is_same(person)), None)
    with context.store.lock(write.LOCK):
        sender = theirs and write.write(context, *theirs, message_id, remarks)
    approved, later = ([], []) if sender else yet_to_start(context, person)
    if origin.channel == MAIL and not sender:
        letter = write_note(context.settings, origin, say("digest.none"), later + remarks)
        remark(context, origin, message_id, mail=letter.raw, about=approved)
    elif origin.channel != MAIL:
        has_chat = theirs and origin.channel in theirs[0].chats  # Else all of it is older than their chat address.
        lines = [] if sender and has_chat else [say("card.see_mail" if sender else "digest.none"), *later]
        if lines or remarks:
            remark(context, origin, message_id, *lines, *remarks, about=approved)


def allowance(
    context: Context, name: str, message_id: str, most: int = MOST_A_DAY, within: timedelta = timedelta(days=1)
) -> int:
    """How many more answers of a kind someone may have, this one included. A robot may be asking, and would go on.

    Call it under the inbox lock.
    """
    now, known = time.time(), context.store.read_note(_ALLOWANCES)
    used = {
        id: at for id, at in known.get(name, {}).items() if id != message_id and 0 <= now - at < within.total_seconds()
    }
    if left := max(0, most - len(used)):
        context.store.write_note(_ALLOWANCES, known | {name: used | {message_id: now}})
    return left


def remark(
    context: Context, origin: Origin, message_id: str, *lines: str, mail: bytes | None = None, about: Sequence[str] = ()
) -> None:
    """Leave the one answer to a message, where it belongs to no run. `about` are the runs whose state it tells."""
    id, points = ask_id(origin.channel, origin.person, f"remark {message_id}"), [Point(text=line) for line in lines]
    as_of = standing(context.store.readable(about))
    Asks(context.store).post(Answer(id=id, origin=origin, points=points, mail=mail, as_of=as_of))


def inform(context: Context, origin: Origin, message_id: str, topic: str, **values: object) -> None:
    """Leave a remark with the headline and the text that the wording has for this topic."""
    say = Wording(context.settings)
    headline, text = say(f"{topic}.headline"), say(f"{topic}.text", **values)
    mail = write_note(context.settings, origin, headline, [text]).raw if origin.channel == MAIL else None
    remark(context, origin, message_id, headline, text, mail=mail)


def _send(context: Context, run_id: str) -> str | None:
    with context.channels[0].outlet() as outlet:
        return outbox.tell(context, run_id, MAIL, outlet, wait=True)
