"""A payload in words. A field is shown whole or not at all: what does not fit is attached."""

import json
import re
from dataclasses import dataclass

from gateway.core.jsontext import Json
from gateway.core.plan import Plan
from gateway.core.text import visible
from gateway.letters.wording import Wording

_INLINE_CHARS = 2000
_INLINE_LINES = 40
_SHORT_FIELD = 200
_BULK_ITEMS = 10_000
_PLAIN_KEY = re.compile(r"[\w.-]+( [\w.-]+)*")
_LOOKS_LIKE_JSON = re.compile(r'true|false|null|-?[\d.eE+-]+|["\[{(].*', re.DOTALL)


@dataclass(frozen=True)
class ShownField:
    name: str
    lines: list[str]


def entries(say: Wording, plan: Plan) -> list[ShownField]:
    """The payload's fields, under the titles of the scope's schema and with its defaults for what was left out."""
    titles = {key: label["title"] for key, label in plan.labels.items() if "title" in label}

    def name(key: str) -> str:  # A stray key must not pass for another field's title.
        return titles.get(key) or (_json(key) if key in titles.values() else _name(key))

    def lines(key: str, value: object) -> list[str]:
        shown, is_default = _lines(say, value), key in plan.filled or key not in plan.payload
        return [say("value.default", value=shown[0])] if is_default and len(shown) == 1 else shown

    missing = {key: label for key, label in plan.labels.items() if key not in plan.payload}
    only_shown = {key: label["default"] for key, label in missing.items() if "default" in label}  # Formats 1 and 2.
    return [ShownField(name(key), lines(key, value)) for key, value in (plan.payload | only_shown).items()]


def inline_entries(say: Wording, plan: Plan) -> tuple[list[ShownField], bool]:
    """The entries to print in the request, and whether they are the whole payload."""
    every = entries(say, plan)
    if fits([f"{entry.name}: {line}" for entry in every for line in entry.lines]):
        return every, True
    short = [entry for entry in every if len(entry.lines) == 1 and len(entry.name + entry.lines[0]) <= _SHORT_FIELD]
    return short[:8], False


def fits(lines: list[str]) -> bool:
    return len(lines) <= _INLINE_LINES and sum(map(len, lines)) <= _INLINE_CHARS


def as_attachment(payload: Json) -> bytes:
    indent = None if _is_bulk(payload) else 2
    text = _json(payload, indent)
    return (text if visible(text) == text else json.dumps(payload, indent=indent)).encode() + b"\n"


def hides_any(value: object) -> bool:
    """Whether any string in a JSON value has characters that hide or reorder text."""
    if isinstance(value, dict):
        return hides_any([*value, *value.values()])
    if isinstance(value, list):
        return any(map(hides_any, value))
    return isinstance(value, str) and visible(value) != value


def _lines(say: Wording, value: object) -> list[str]:
    if isinstance(value, str) and "\n" in value.strip():
        return value.replace("\r\n", "\n").split("\n")
    if not (isinstance(value, dict | list) and value):
        return [_word(say, value)]
    if _is_bulk(value):
        return [_json(value)]
    if isinstance(value, dict):
        return [line for key, item in value.items() for line in _nested(f"{_name(key)}:", say, item)]
    if all(not isinstance(item, dict | list) for item in value):
        words = [_word(say, item) for item in value]
        if not any("," in word for word in words) and len(joined := ", ".join(words)) <= _SHORT_FIELD:
            return [joined]
    return [line for item in value for line in _nested("-", say, item)]


def _nested(lead: str, say: Wording, value: object) -> list[str]:
    first, *rest = lines = _lines(say, value)
    if isinstance(value, str) and rest:  # Marked, so that text cannot pass for further fields.
        return [lead, *(f"  | {line}" for line in lines)]
    if lead == "-" or not (rest or (isinstance(value, dict) and value)):
        return [f"{lead} {first}", *(f"  {line}" for line in rest)]
    return [lead, *(f"  {line}" for line in lines)]


def _word(say: Wording, value: object) -> str:
    """A value in words. Strings stand bare, unless "1" could pass for 1, or white space at an end would be hidden."""
    yes, no = say("value.yes"), say("value.no")
    if isinstance(value, str):
        is_plain = value not in ("", yes, no) and value == value.strip() and "\n" not in value
        return value if is_plain and not _LOOKS_LIKE_JSON.fullmatch(value) else _json(value)
    if isinstance(value, bool):
        return yes if value else no
    return _json(value) if isinstance(value, int | float) else say("value.none" if value is None else "value.empty")


def _name(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else _json(key)


def _is_bulk(value: object) -> bool:
    """Whether a value has so many items that it stays on one line. Indenting can make it thirty times larger."""
    return _json(value).count(",") > _BULK_ITEMS


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
