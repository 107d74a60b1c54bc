"""Replies to a run whose folder is damaged or away. They wait in .state/parked, in order, for it to be restored."""

import json
from datetime import datetime
from pathlib import Path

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


def park(store: Store, run_id: str, mail: Incoming) -> None:
    """One file: a line of facts, then the mail."""
    number = 1 + max((int(path.name.split(".")[0]) for _, path in parked(store)), default=0)
    path = durable.make_folder(store.state / "parked") / f"{number:06}.{run_id}.reply"
    durable.replace(path, dump(facts_of(mail)) + b"\n" + mail.raw)


def parked(store: Store) -> list[tuple[str, Path]]:
    return [(path.name.split(".")[1], path) for path in sorted((store.state / "parked").glob("[0-9]*.*.reply"))]


def load(path: Path) -> Incoming:
    facts, _, raw = path.read_bytes().partition(b"\n")
    return incoming(raw, json.loads(facts))
