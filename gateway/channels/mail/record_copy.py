"""The mailbox as a witness of the record, for a restore on a machine that shares nothing else with the old one.

Entries ride in a header: on each receipt, and on small notes that are put in a folder of their own. Gmail shows us the
receipts that we sent, so there only a claim, a change of keys or a pause needs a note.
"""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from gateway.core import record
from gateway.core.errors import Damaged, NotFound, Undeliverable
from gateway.core.events import Claimed, Event, Frozen
from gateway.core.headers import RECORD_MARK, Headers
from gateway.flow.ports import WITNESS_LOCK, Context
from gateway.flow.restore import lost_among
from gateway.letters.envelope import new_message_id
from gateway.mail.ports import NOTES, Mailbox
from gateway.store.record import entries_in
from gateway.store.runs import Store

_NOTE = "witnessed"
_HEADER_BYTES = 60_000  # Servers refuse a mail with more than about 100 kB of headers.
_ADOPTED = timedelta(days=1)  # A step that is recorded this late is older than any backup that has the record.


def lost_in(context: Context, headers: Headers, labels: frozenset[str] | None = None) -> list[Event]:
    """The entries that this mail bears and the record lacks. With no `labels`, the entries that it may prove.

    A backup without `.state/` lacks the key to the seal. So where only the account itself can have
    put the mail, a step of one of our runs needs none.
    """
    is_own = labels is None or not labels.isdisjoint({NOTES, "SENT"})
    store = context.store
    entries = store.record.unseal(headers.all(RECORD_MARK.lower()))
    proven = [entry for entry, is_sealed in entries if is_sealed or (is_own and _is_ahead_of_its_run(store, entry))]
    return lost_among(context, proven)


def _is_ahead_of_its_run(store: Store, entry: Event) -> bool:
    with suppress(Damaged, NotFound, AttributeError, TypeError):  # Anyone can write such a header.
        if isinstance(entry, record.RunStep):
            run = store.folder(entry.run_id).read()
            return run.terms.plan_hash == entry.plan_hash and bool(record.unaccounted(run, [entry.head]))
    return False


def keep_up(context: Context, mailbox: Mailbox) -> None:
    """The service's chore: leave with the mailbox what no claim has taken along, such as an ending or a pause."""
    with context.store.lock(WITNESS_LOCK):
        context.store.sync_record()
        if "refused" not in context.store.read_note(_NOTE):  # Only a claim, or `doctor`, tries again.
            deposit(context, mailbox, math.inf)


def deposit(context: Context, mailbox: Mailbox, up_to: float) -> None:
    """See that the mailbox has the record up to a place in its file, unless the account takes no notes.

    Call it under `WITNESS_LOCK`. A note takes along all that is new, so the claims of a backlog share one.
    """
    store, settings = context.store, context.settings.mailbox
    while (start := _witnessed_to(store)) < up_to:
        end, fields, is_due = start, b"", False
        for _, end, entry in entries_in(store.record.path, start):  # noqa: B007 (the last `end` is kept)
            if entry and _goes_in_a_note(entry, on_gmail=settings.provider == "gmail"):
                fields += store.record.header_for([entry])
                # A proposal alone can wait for the next step.
                is_due |= not (isinstance(entry, record.RunStep) and entry.step == Frozen.type)
                if len(fields) > _HEADER_BYTES:
                    is_due = True
                    break
        if end == start or (fields and (not is_due or _leave(context, mailbox, fields))):
            return
        store.write_note(_NOTE, store.read_note(_NOTE) | {"to": end})


def refusal(context: Context, mailbox: Mailbox) -> str | None:
    """Why the account takes no notes, or None if it takes them. To find out, leave an empty one."""
    with context.store.lock(WITNESS_LOCK):
        return _leave(context, mailbox, b"")


def _leave(context: Context, mailbox: Mailbox, fields: bytes) -> str | None:
    """Leave one note. Returns the cause if the account refuses notes for good, and remembers that."""
    store, cause = context.store, None
    try:
        mailbox.deposit(fields + _note(context.settings.mailbox.address))
    except Undeliverable as error:
        cause = str(error)
    if (note := store.read_note(_NOTE)).get("refused") != cause:
        store.write_note(_NOTE, {"to": note.get("to", 0)} | ({"refused": cause} if cause else {}))
    return cause


def _witnessed_to(store: Store) -> int:
    place: int = store.read_note(_NOTE).get("to", 0)
    return place if place and place <= store.record.path.stat().st_size else 0


def _goes_in_a_note(entry: Event, *, on_gmail: bool) -> bool:
    if not isinstance(entry, record.RunStep):
        return isinstance(entry, record.KeyChange | record.PauseChange)
    is_fresh = entry.at - datetime.fromisoformat(entry.happened_at) < _ADOPTED
    return is_fresh and (entry.step == Claimed.type or not on_gmail)


def _note(address: str) -> bytes:
    return (
        f"From: {address}\r\nSubject: Record of the approval gateway\r\nDate: {format_datetime(datetime.now(UTC))}\r\n"
        f"Message-ID: {new_message_id(address)}\r\nAuto-Submitted: auto-generated\r\n\r\n"
        "If the gateway is ever restored from a backup, this note tells it what had already run.\r\n"
        "Notes that are older than your oldest backup can be deleted.\r\n"
    ).encode()
