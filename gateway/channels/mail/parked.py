"""Replies to a run whose folder is damaged or away. They wait in .state/parked, in order, for it to be restored.

So does a mail that answers no open run, while DNS is down.
"""

import json
from datetime import datetime
from pathlib import Path

from gateway.core import limits
from gateway.core.jsontext import Json, dump
from gateway.core.times import stamp
from gateway.mail.ports import Incoming
from gateway.store import durable
from gateway.store.runs import Store


def facts_of(mail: Incoming) -> Json:
    """What the server said of a mail. It is needed to judge the mail later, and is not in its bytes."""
    return {"arrived_at": stamp(mail.arrived_at), "labels": sorted(mail.labels), "cut_short": mail.cut_short}


def incoming(raw: bytes, facts: Json) -> Incoming:
    return Incoming(raw, datetime.fromisoformat(facts["arrived_at"]), frozenset(facts["labels"]), facts["cut_short"])


def park(store: Store, run_id: str, mail: Incoming, *, from_approver: bool = True, marks_overflow: bool = True) -> bool:
    """One file: a line of facts, then the mail. False if the run has as many as it may, and this one was not kept.

    Nothing can be authenticated here, so a flood may bear an approver's name. A stop that it pushes out is not known,
    and so the run is then marked never to start.
    """
    waiting, folder = parked(store), durable.make_folder(store.state / "parked")
    if sum(run == run_id for run, _ in waiting) >= limits.REFUSED_REPLIES_PER_RUN * (10 if from_approver else 1):
        if from_approver and marks_overflow:
            durable.replace(folder / f"{run_id}.overflow", b"")
        return False
    number = 1 + max((int(path.name.split(".")[0]) for _, path in waiting), default=0)
    durable.replace(folder / f"{number:06}.{run_id}.reply", dump(facts_of(mail)) + b"\n" + mail.raw)
    return True


def holds(store: Store, run_id: str) -> bool:
    return any(run == run_id for run, _ in parked(store)) or (store.state / "parked" / f"{run_id}.overflow").exists()


def parked(store: Store) -> list[tuple[str, Path]]:
    return [(path.name.split(".")[1], path) for path in sorted((store.state / "parked").glob("[0-9]*.*.reply"))]


def load(path: Path) -> Incoming:
    facts, _, raw = path.read_bytes().partition(b"\n")
    return incoming(raw, json.loads(facts))
