"""The log's format: one JSON object a line, each naming the SHA-256 of the line before it."""

import json
from datetime import datetime
from functools import lru_cache
from operator import index

from gateway.core.errors import Damaged
from gateway.core.events import TYPES, Event
from gateway.core.jsontext import dump, sha256
from gateway.core.times import LONG_AGO, NEVER, stamp

GENESIS = "0" * 64

_LONGEST_KEPT = 4096  # Bytes.


def follow(previous: Event | None, at: datetime, event: Event, *, more: bool = False) -> Event:
    seq, prev = (previous.seq + 1, previous.hash) if previous else (1, GENESIS)
    fields = {"seq": seq, "at": stamp(at), "type": event.type, "prev": prev, "data": event.data}
    line = dump(fields | {"more": True} if more else fields)
    return _chained(line, seq, prev)  # Read back, so that a live run sees just what a reloaded one will.


def parse_log(log: bytes) -> list[Event]:
    """The whole lines of `log`, with their chain checked. An unfinished last line is left out."""
    events: list[Event] = []
    for seq, line in enumerate(log.split(b"\n")[:-1], start=1):
        events.append(_chained(line, seq, events[-1].hash if events else GENESIS))
    return events


def salvage(log: bytes) -> list[Event]:
    """Every line of a damaged log that still reads as an event, chained or not. Nothing may run on its word."""
    return [event for line in log.split(b"\n") if line and (event := _read(line))]


def follows(event: Event, seq: int, prev: str) -> bool:
    return event.seq == seq and event.prev == prev


def _chained(line: bytes, seq: int, prev: str) -> Event:
    if not (event := _read(line)):
        raise Damaged(f"events.jsonl line {seq} is not an event")
    if event.seq != seq:
        raise Damaged(f"events.jsonl line {seq} is out of order: it is numbered {event.seq}")
    if event.prev != prev:
        raise Damaged(f"events.jsonl line {seq} does not follow from line {seq - 1}: one of them was altered")
    return event


def _read(line: bytes) -> Event | None:
    """Parse a log line, through a cache: every step reads its run's log again, and events are immutable."""
    return _parse(line) if len(line) > _LONGEST_KEPT else _parsed_lately(line)


def _parse(line: bytes) -> Event | None:
    try:
        fields = json.loads(line.decode())
        event = TYPES.get(name := str(fields["type"]), Event)(**fields["data"])
        vars(event).update(type=name, seq=index(fields["seq"]), at=datetime.fromisoformat(fields["at"]))
        vars(event).update(prev=fields["prev"], more="more" in fields, line=line, hash=sha256(line))
        return event if LONG_AGO <= event.at <= NEVER else None  # A time without an offset raises TypeError.
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


_parsed_lately = lru_cache(maxsize=1024)(_parse)
