"""The mailbox as a witness of the record, for a restore on a machine that shares nothing else with the old one.

Entries ride in a header: on each receipt, and on small notes that are put in a folder of their own. Gmail shows us the
receipts that we sent, so there only a change of keys or a pause needs a note.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

from gateway.core import record
from gateway.core.errors import Damaged, NotFound
from gateway.core.events import Event
from gateway.core.headers import RECORD_MARK, Headers
from gateway.flow.ports import Context
from gateway.flow.restore import is_lost
from gateway.letters.envelope import new_message_id
from gateway.mail.ports import NOTES, Mailbox
from gateway.store.record import entries_in
from gateway.store.runs import Store

_HEADER_BYTES = 60_000  # Servers refuse a mail with more than about 100 kB of headers.
_ADOPTED = timedelta(days=1)  # A step that is recorded this late is older than any backup that has the record.


def lost_in(context: Context, headers: Headers, labels: frozenset[str] | None = None) -> list[Event]:
    """The entries that this mail bears and the record lacks. With no `labels`, the entries that it may prove.

    A backup without `.state/` lacks the key to the seal. So where only the account itself can have
    put the mail, a step of one of our runs needs none.
    """
    is_own = labels is None or not labels.isdisjoint({NOTES, "SENT"})
    entries = map(context.store.record.unseal, headers.all(RECORD_MARK.lower()))
    return [
        entry
        for entry, is_sealed in entries
        if entry and (is_sealed or (is_own and _is_ahead_of_its_run(context.store, entry))) and is_lost(context, entry)
    ]


def _is_ahead_of_its_run(store: Store, entry: Event) -> bool:
    with suppress(Damaged, NotFound, AttributeError, TypeError):  # Anyone can write such a header.
        if isinstance(entry, record.RunStep):
            run = store.folder(entry.run_id).read()
            return run.terms.plan_hash == entry.plan_hash and bool(record.unaccounted(run, [entry.head]))
    return False


def deposit(context: Context, mailbox: Mailbox) -> None:
    """Leave what is new in the record with the mailbox. A proposal alone can wait for the next step."""
    store, settings = context.store, context.settings.mailbox
    store.sync_record()
    while True:
        start = end = store.read_note("witnessed").get("to", 0)
        fields: list[bytes] = []
        is_due = False
        for _, end, entry in entries_in(store.record.path, start):  # noqa: B007 (the last `end` is kept)
            is_change = isinstance(entry, record.KeyChange | record.PauseChange)
            if is_change or (_is_fresh_step(entry) and settings.provider != "gmail"):
                assert entry
                fields.append(store.record.header_for([entry]))
                is_due |= not (isinstance(entry, record.RunStep) and entry.step == "frozen")
                if sum(map(len, fields)) > _HEADER_BYTES:
                    is_due = True
                    break
        if end == start or (fields and not is_due):
            return
        if fields:
            mailbox.deposit(b"".join(fields) + _note(settings.address))
        store.write_note("witnessed", {"to": end})


def _is_fresh_step(entry: Event | None) -> bool:
    return isinstance(entry, record.RunStep) and entry.at - datetime.fromisoformat(entry.happened_at) < _ADOPTED


def _note(address: str) -> bytes:
    return (
        f"From: {address}\r\nSubject: Record of the approval gateway\r\nDate: {format_datetime(datetime.now(UTC))}\r\n"
        f"Message-ID: {new_message_id(address)}\r\nAuto-Submitted: auto-generated\r\n\r\n"
        "If the gateway is ever restored from a backup, this note tells it what had already run.\r\n"
        "Notes that are older than your oldest backup can be deleted.\r\n"
    ).encode()
