"""The log's format: one JSON object a line, each naming the SHA-256 of the line before it."""

import json
from contextlib import suppress
from datetime import datetime

from gateway.core.errors import Damaged
from gateway.core.events import TYPES, Event
from gateway.core.jsontext import dump, sha256
from gateway.core.times import stamp

GENESIS = "0" * 64


def follow(previous: Event | None, at: datetime, event: Event) -> Event:
    seq, prev = (previous.seq + 1, previous.hash) if previous else (1, GENESIS)
    line = dump({"seq": seq, "at": stamp(at), "type": event.type, "prev": prev, "data": event.data})
    return _read(line, seq, prev)  # Read back, so that a live run sees just what a reloaded one will.


def parse_log(log: bytes) -> list[Event]:
    """The whole lines of `log`, with their chain checked. An unfinished last line is left out."""
    events: list[Event] = []
    for seq, line in enumerate(log.split(b"\n")[:-1], start=1):
        events.append(_read(line, seq, events[-1].hash if events else GENESIS))
    return events


def salvage(log: bytes) -> list[Event]:
    """Every line of a damaged log that still reads as an event, chained or not. Nothing may run on its word."""
    events = []
    for line in log.split(b"\n"):
        with suppress(Damaged, ValueError, KeyError, TypeError, RecursionError):
            fields = json.loads(line)
            events.append(_read(line, fields["seq"], fields["prev"]))
    return events


def follows(event: Event, seq: int, prev: str) -> bool:
    """For an event that was salvaged."""
    return event.seq == seq and json.loads(event.line)["prev"] == prev


def _read(line: bytes, seq: int, prev: str) -> Event:
    try:
        fields = json.loads(line)
        if fields["seq"] != seq:
            raise Damaged(f"events.jsonl line {seq} is out of order: it is numbered {fields['seq']}")
        if fields["prev"] != prev:
            raise Damaged(f"events.jsonl line {seq} does not follow from line {seq - 1}: one of them was altered")
        event = TYPES.get(name := str(fields["type"]), Event)(**fields["data"])
        event.type, event.seq, event.at = name, seq, datetime.fromisoformat(fields["at"])
        event.line, event.hash = line, sha256(line)
        return event
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Damaged(f"events.jsonl line {seq} is not an event") from None
