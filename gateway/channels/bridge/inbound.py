"""What a bridge hands back. Trusted here: that it has the secret, which the endpoint has checked. Its shape is not."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from gateway.channels.chat.ports import Gap, Kind, Message
from gateway.core import jsontext
from gateway.core.text import decode

_ID_CHARS = 200
_MILLISECONDS = 1e11  # As seconds, that would be the year 5138.
_KEYS = ("id", "from", "at", "quoting", "text", "reaction")


@dataclass(frozen=True)
class Beat:
    keeps_for: float  # Seconds for which the bridge's source keeps a message that it cannot hand on.


@dataclass(frozen=True)
class Handed:
    message: Message
    is_unsure: bool  # The bridge could not find out the sender's usual address.


def posted(raw: bytes) -> Handed | Beat:
    """What a bridge posted. Raises ValueError with a sentence for the bridge's author."""
    if "keeps_for" not in (document := _object(raw)) or "id" in document:
        return Handed(_message(document), document.get("unsure") is True)
    if type(seconds := document["keeps_for"]) not in (int, float) or not 10 <= seconds <= 10**7:
        raise ValueError('"keeps_for" must be from 10 to 10,000,000 seconds')
    return Beat(seconds)


def parse(raw: bytes) -> Message | Gap:
    """An event as it was stored."""
    return gap(*times) if (times := (document := _object(raw)).get("gap")) else _message(document)


def gap(since: float, until: float) -> Gap:
    raw = jsontext.dump({"gap": [since, until]}) + b"\n"
    return Gap(_time(until), _time(since), _time(until), False, raw)


def _object(raw: bytes) -> jsontext.Json:
    if not isinstance(document := jsontext.parse(decode(raw)), dict):
        raise ValueError("it must be one JSON object")
    return document


def _message(document: jsontext.Json) -> Message:
    """The message in a bridge's JSON. Unknown keys are dropped."""
    fields = {key: document[key] for key in _KEYS if document.get(key) is not None}
    given = [key for key in ("text", "reaction") if key in fields]
    if len(given) != 1 or not isinstance(content := fields[given[0]], str):
        raise ValueError('it needs either "text" or "reaction", as a string')
    content = content.encode(errors="replace").decode().strip()  # JSON allows lone surrogates.
    kind: Kind = "reaction" if given == ["reaction"] else "text" if content else "other"
    id, sender, at = _name(fields, "id"), _name(fields, "from"), _time(fields.get("at"))
    cites = _name(fields, "quoting") if fields.get("quoting", "") != "" else None
    return Message(id, f"bridge:{sender}", at, kind, content, cites, jsontext.dump(fields) + b"\n")


def printed_id(output: str) -> str | None:
    """The last line that `send_command` printed, with or without the quotes of JSON."""
    line = (output.strip().splitlines() or [""])[-1].strip().strip('"')
    return line if 0 < len(line) <= _ID_CHARS and line.isprintable() and line not in ("null", "None") else None


def _name(fields: jsontext.Json, key: str) -> str:
    value = fields.get(key)
    if type(value) not in (str, int) or not 0 < len(name := str(value).strip()) <= _ID_CHARS or not name.isprintable():
        raise ValueError(f'"{key}" must be a string of 1 to {_ID_CHARS} printable characters')
    return name


def _time(value: object) -> datetime:
    try:
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text := str(value).strip()):
            at = datetime.fromtimestamp(float(text) / (1000 if float(text) > _MILLISECONDS else 1), UTC)
        else:
            at = datetime.fromisoformat(text.upper())
        if at.tzinfo and 1970 <= at.year < 9999:
            return at.astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        pass
    raise ValueError('"at" must be Unix seconds, or a time with its offset, such as "2027-01-05T09:00:00Z"')
