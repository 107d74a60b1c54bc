"""A webhook's payload, taken apart into events that each stand alone.

Trusted here: that Meta sent it, which the webhook has checked. Its shape is not.
"""

import json
import logging
from collections.abc import Iterator
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import Any

from gateway.channels.chat.ports import Failure, Gap, Incoming, Kind, Message
from gateway.channels.whatsapp.numbers import Numbers
from gateway.core.jsontext import Json, dump

log = logging.getLogger(__name__)

_NOT_WRITTEN_BY_ANYONE = ("system", "request_welcome")
_PAIRS = (("contacts", "user_id", "wa_id"), ("statuses", "recipient_user_id", "recipient_id"))  # An id, and its number.
_MALFORMED = (ValueError, LookupError, TypeError, OverflowError, OSError, RecursionError)


def split(body: bytes, phone_number_id: str, numbers: Numbers) -> list[Incoming]:
    """The events for our number. Raises ValueError if `body` is not JSON; one malformed event spoils no other."""
    try:
        document = json.loads(body)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    events: list[Incoming] = []
    for item in _items(document, phone_number_id, numbers):
        try:
            events.append(_event({"phone_number_id": phone_number_id, **item}))
        except ValueError as error:
            log.warning("A WhatsApp event was skipped: %s.", error)
    return events


def parse(raw: bytes) -> Incoming:
    return gap(*item["gap"]) if "gap" in (item := dict(json.loads(raw))) else _event(item)


def gap(since: float, until: float) -> Gap:
    began, ended = (datetime.fromtimestamp(time, UTC) for time in (since, until))
    return Gap(ended, began, ended, False, dump({"gap": [since, until]}) + b"\n")


def _event(item: Json) -> Message | Failure:
    try:
        raw = dump(json.loads(json.dumps(item, sort_keys=True))) + b"\n"
        fields = item.get("message") or item["status"]
        id, at = _string(fields, "id"), datetime.fromtimestamp(int(fields["timestamp"]), UTC)
    except _MALFORMED:
        raise ValueError("it is malformed") from None
    if not id:
        raise ValueError("it has no id")
    if not MINYEAR < at.year < MAXYEAR:  # An hour before or after it must be a time too.
        raise ValueError("its time is out of range")
    if "status" in item:
        code = next((_at(error, "code") for error in _list(fields, "errors")), None)
        return Failure(id, _string(fields, "recipient_id"), at, code if isinstance(code, int) else None, raw)
    person = _string(item, "number") or _string(fields, "from")
    return Message(id, person, at, *_content(fields), _cites(fields), raw, is_unproven="unproven" in item)


def _items(document: object, phone_number_id: str, numbers: Numbers) -> Iterator[Json]:
    values = [_at(change, "value") for entry in _list(document, "entry") for change in _list(entry, "changes")]
    # One app can serve several numbers.
    values = [value for value in values if _at(value, "metadata", "phone_number_id") == phone_number_id]
    for key, user_id, number in _PAIRS:
        for each in (each for value in values for each in _list(value, key)):
            numbers.learn(_string(each, user_id), _string(each, number))
    for value in values:
        for each in (each for each in _list(value, "messages") if _at(each, "type") not in _NOT_WRITTEN_BY_ANYONE):
            writer = {} if _string(each, "from") else numbers.identify(_string(each, "from_user_id"), _cites(each))
            yield {"message": each, **writer}
        yield from ({"status": each} for each in _list(value, "statuses") if _at(each, "status") == "failed")


def _cites(message: object) -> str | None:
    return _string(message, "reaction", "message_id") or _string(message, "context", "id") or None


def _content(message: Json) -> tuple[Kind, str]:
    passed_on = _at(message, "context", "forwarded") or _at(message, "context", "frequently_forwarded")
    if passed_on or "group_id" in message:  # Someone else's words, or words for someone else.
        return "other", ""
    match message.get("type"):
        case "interactive":
            return "button", _string(message, "interactive", "button_reply", "id")
        case "button":
            return "button", _string(message, "button", "payload")
        case "reaction":
            return "reaction", _string(message, "reaction", "emoji")
        case "text" if words := _string(message, "text", "body"):
            return "text", words
    return "other", ""


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: object, key: str) -> list[Any]:
    return found if isinstance(found := _at(value, key), list) else []


def _string(value: object, *path: str) -> str:
    found = _at(value, *path)
    return found.encode(errors="replace").decode() if isinstance(found, str) else ""  # JSON allows lone surrogates.
