"""Noticing that the runs folder is new on this machine, where the mailbox cannot say what ran before it came.

A folder that was moved here cannot be told from a backup that was put back, except by the record's notes in the
mailbox. Where the account takes no notes, a yes from before the folder came may be spent, so we ask again.
"""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from gateway.core.jsontext import sha256
from gateway.core.record import NEW_MACHINE
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.flow.ports import Context
from gateway.flow.review import cancel_if_in
from gateway.store.record import entries_in
from gateway.store.runs import Store

_NOTE = "arrival"


def note_arrival(store: Store) -> None:
    """Note when the folder came here, if it is not where it was last seen."""
    note, place = store.read_note(_NOTE), _place(store)
    if note.get("place") != place:
        came = (not note and _copy_began(store)) or stamp(datetime.now(UTC))
        had_no_notes = "refused" in store.read_note("witnessed")
        store.write_note(_NOTE, {"place": place, "came": came, "had_no_notes": had_no_notes})


def note_first_reading(store: Store) -> None:
    """Call when every channel has been read. A yes that waited for us is then older by our own clock too."""
    if (note := store.read_note(_NOTE)) and "read" not in note:
        store.write_note(_NOTE, note | {"read": stamp(datetime.now(UTC))})


def end_if_yes_may_be_spent(context: Context, run: Run) -> None:
    """Before a claim: end a run whose yes is older than the folder's arrival, unless the mailbox is a witness."""
    note = context.store.read_note(_NOTE)
    if run.state is not State.APPROVED or stamp(run.terms.created_at) >= note.get("came", ""):
        return
    if all(min(stamp(yes.at), yes.arrived_at) > note.get("read", "9999") for yes in run.yeses.values()):
        return
    if note["had_no_notes"] or context.channels[0].refuses_notes():
        detail = "The runs folder is new on this machine, and the mailbox cannot say whether this had already run."
        cancel_if_in(context, run.id, {State.APPROVED}, NEW_MACHINE, detail)


def _place(store: Store) -> str:
    """A value that no copy of the folder shares, and that neither a restart nor a fresh home changes."""
    machine = b""
    with suppress(OSError):
        machine = Path("/etc/machine-id").read_bytes()
    status = store.record.key_status()
    return sha256(machine + f"{status.st_ino} {status.st_ctime_ns}".encode())


def _copy_began(store: Store) -> str | None:
    """Since when this machine has kept a copy of the record. That dates a folder that has no note yet."""
    with suppress(OSError, RuntimeError):
        if copy := store.record.copy:
            return next((stamp(entry.at) for _, _, entry in entries_in(copy) if entry), None)
    return None
