"""The runs folder, and whether a service is looking after it."""

import os
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gateway.core import limits, states
from gateway.core.errors import Damaged, NotFound, Unavailable
from gateway.core.findings import Finding, failure, ok, warning
from gateway.core.times import stamp
from gateway.executors.process import temporary_folder
from gateway.flow.ports import Context
from gateway.flow.restore import take_stock
from gateway.service.health import health
from gateway.store.hellos import Hellos
from gateway.store.index.queries import Row
from gateway.store.index.runs_table import DAMAGED, Mark
from gateway.store.pause import standing_pause
from gateway.store.runs import Store

# A run keeps its files twice: frozen, and encoded in the request.
_ROOM_FOR_A_RUN = 3 * limits.FILES_BYTES
_COMFORTABLE = 500 * limits.MB
_RESTORED_LATELY = timedelta(days=30)
_RECENT_RUNS = 200
_NAMED_RUNS = 5


def check_folder(root: Path) -> Iterator[Finding]:
    """Check the runs folder. Call this before opening the store, which mends the mode and writes as this user."""
    existing = next(path for path in (root, *root.parents) if path.exists())
    status = existing.stat()
    if existing == root and status.st_uid != os.geteuid() and (os.geteuid() == 0 or status.st_mode & 0o077):
        yield failure(
            "runs",
            f"{root} belongs to another user, who could not read what you wrote there.",
            "Run the gateway's commands as that user, or `chown -R` the folder.",
        )
    elif not existing.is_dir() or not os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        yield failure("runs", f"{existing} is not a folder that you can write.", "Check `runs` in the config.")
    elif existing == root and status.st_mode & 0o077 and any(root.glob("2*")):
        yield warning(
            "runs",
            f"{root} was open to other users, and plans hold reply tokens. It is being closed to them.",
            "Have whatever copies or restores it keep its mode, 700.",
        )
    else:
        yield ok("runs", f"{root} is yours alone.")


def check_space(root: Path) -> Iterator[Finding]:
    free = shutil.disk_usage(root).free
    if free >= _COMFORTABLE:
        yield ok("disk", f"{free / 1024 / limits.MB:.1f} GB is free.")
    else:
        report = failure if free < _ROOM_FOR_A_RUN else warning
        yield report(
            "disk", f"Only {limits.in_words(free)} is free.", "Free some space, or `gateway prune` ended runs."
        )


def check_temporary_folder() -> Iterator[Finding]:
    try:
        temporary_folder()
    except Unavailable as error:
        yield failure("temporary", str(error), "Until then no script, check or preview starts, and approved runs wait.")


def check_runs(store: Store) -> Iterator[Finding]:
    if pause := standing_pause(store):
        yield warning("paused", f"{pause} Nothing starts.", "Run `gateway resume`.")
    _read_again(store)
    if damaged := store.in_state(DAMAGED):
        yield failure(
            "damaged",
            f"Damaged, and left alone: {_listed(damaged)}.",
            "See `gateway verify RUN`. Restore the folder from a backup, or move it out of the runs folder.",
        )
    if missing := store.missing():
        remedy = "Put them back, or see `gateway verify --all`. `gateway prune` writes off old ones."
        yield warning("record", f"{len(missing)} run(s) of the record have no folder, such as {missing[-1]}.", remedy)
    if unknown := store.in_state(states.State.UNKNOWN):
        yield warning(
            "unknown",
            f"Started, with no known outcome: {_listed(unknown)}.",
            "Find out whether it took effect, then run `gateway resolve RUN done` or `gateway resolve RUN failed`.",
        )


def check_record(context: Context) -> Iterator[Finding]:
    take_stock(context)
    lost_at = max(context.store.kept(Mark.RESTORE).values(), default="")
    if lost_at > stamp(datetime.now(UTC) - _RESTORED_LATELY):
        remedy = "`gateway verify --all` names what was lost. Check `gateway key list` for keys that you had revoked."
        yield warning("record", f"The runs folder was restored, and lacks what happened up to {lost_at}.", remedy)


def check_notes(context: Context) -> Iterator[Finding]:
    """Check that the mailbox takes the notes from which a restore on a new machine learns what has run."""
    if cause := context.channels[0].refuses_notes():
        detail = "So after a move or a restore, whatever was approved and had not started is asked for again."
        yield warning("notes", f"The mailbox takes no notes of what has run. {detail}", cause)


def check_polling(context: Context) -> Iterator[Finding]:
    state = health(context)
    start = "Start `gateway serve`; `gateway service` keeps it running."
    if state["last_good_poll"] is None:
        waiting = context.store.in_state(*states.UNCLAIMED)
        unheard = f" {len(waiting)} run(s) wait for that." if waiting else ""
        yield warning("poll", f"The service has never read the mailbox.{unheard}", start)
    else:
        last = f"The last good poll was {_roughly(state['age_seconds'])} ago, at {state['last_good_poll']}"
        if state["reading"]:
            yield ok("poll", f"{last}.")
        else:
            remedy = f"{start} If cron runs `gateway poll`, set mailbox.poll_every to its interval."
            yield failure("poll", f"{last}: that is stale, and replies go unread.", remedy)
    if not state["sending"]:
        detail = f"{state['unsent_requests']} request(s) have not left, so nobody has been asked."
        yield failure("unsent", detail, "See `gateway list --state frozen`, and `gateway show` for the cause.")
    for part, outage in state["outages"].items():
        detail = f"{part.capitalize()} mail has failed since {outage['since']}: {outage['detail']}"
        yield warning("outage", detail, "The service keeps trying, and clears this when it succeeds.")


def check_hellos(context: Context) -> Iterator[Finding]:
    hellos, everyone = Hellos(context.store), context.settings.everyone_asked
    if silent := [id for id in dict.fromkeys(one.id for one in everyone) if not hellos.has_heard(id)]:
        detail = f"No answer to a hello yet from {', '.join(silent)}, so their first yes may not be heard."
        yield warning("hello", detail, "Run `gateway hello`, and have them reply from their usual mail app.")
    else:
        yield ok("hello", "Every approver has answered a hello.")


def _read_again(store: Store) -> None:
    """Read the open and recent runs, so that the index learns of damage. `gateway verify --all` reads every run."""
    for run_id in {row.run_id for row in store.newest(_RECENT_RUNS) + store.in_state(*states.OPEN)}:
        try:
            store.folder(run_id).read()
        except (Damaged, NotFound, PermissionError):
            store.touch(run_id)
    for row in store.in_state(DAMAGED):
        store.touch(row.run_id)  # Someone may have restored it.


def _listed(runs: list[Row]) -> str:
    run_ids = [row.run_id for row in runs]
    more = len(run_ids) - _NAMED_RUNS
    return ", ".join(run_ids[:_NAMED_RUNS]) + (f" and {more} more" if more > 0 else "")


def _roughly(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
