"""Replies to a run whose folder is damaged or away. They wait in .state/parked, in order, for it to be restored.

So does a mail that answers no open run, while DNS is down.
"""

from datetime import datetime

from pydantic import BaseModel

from gateway.core import limits
from gateway.core.jsontext import Json
from gateway.core.times import stamp
from gateway.mail.ports import Incoming
from gateway.store import durable
from gateway.store.runs import Store
from gateway.store.state import Entry, Queue

NO_RUN = "ask"  # In place of a run, for a mail whose writer could not be proven while DNS was down.


class Facts(BaseModel, defer_build=True):
    """What `facts_of` gives. The mail follows in the entry's body, and the entry's key is the run's id."""

    arrived_at: str
    labels: list[str]
    cut_short: bool


def facts_of(mail: Incoming) -> Json:
    """What the server said of a mail. It is needed to judge the mail later, and is not in its bytes."""
    return {"arrived_at": stamp(mail.arrived_at), "labels": sorted(mail.labels), "cut_short": mail.cut_short}


def incoming(raw: bytes, facts: Json) -> Incoming:
    return Incoming(raw, datetime.fromisoformat(facts["arrived_at"]), frozenset(facts["labels"]), facts["cut_short"])


def park(store: Store, run_id: str, mail: Incoming, *, from_approver: bool = True, marks_overflow: bool = True) -> bool:
    """False if the run has as many parked mails as it may, and this mail was not kept.

    Nothing can be authenticated here, so a flood may bear an approver's name. A stop that it pushes out is not known,
    and so the run is then marked never to start.
    """
    if _queue(store).keys().count(run_id) >= limits.REFUSED_REPLIES_PER_RUN * (10 if from_approver else 1):
        if from_approver and marks_overflow:
            durable.replace(durable.make_folder(store.state / "parked") / f"{run_id}.overflow", b"")
        return False
    _queue(store).put(run_id, Facts(**facts_of(mail)), mail.raw)
    return True


def holds(store: Store, run_id: str) -> bool:
    return run_id in _queue(store) or (store.state / "parked" / f"{run_id}.overflow").exists()


def parked(store: Store) -> list[Entry[Facts]]:
    return list(_queue(store).entries())


def load(entry: Entry[Facts]) -> Incoming:
    return incoming(entry.body(), dict(entry.value))


def _queue(store: Store) -> Queue[Facts]:
    return Queue(store.state / "parked", Facts)
