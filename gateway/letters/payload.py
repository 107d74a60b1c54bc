"""Showing a payload, and how it differs from an earlier one. What does not fit is attached, never cut."""

import difflib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from gateway.core.jsontext import Json, digest
from gateway.core.plan import Plan
from gateway.core.text import visible

_INLINE_CHARS = 2000
_INLINE_LINES = 40
_SHORT_FIELD = 200
_INDENTED_ITEMS = 50_000
_DIFFABLE_LINES = 5000  # difflib is quadratic at worst.
_PLAIN_KEY = re.compile(r"[\w.-]+( [\w.-]+)*")
_LOOKS_LIKE_JSON = re.compile(r'true|false|null|-?[\d.eE+-]+|["\[{].*', re.DOTALL)


@dataclass(frozen=True)
class Entry:
    name: str
    lines: list[str]


def fields(payload: Json) -> list[Entry]:
    return [Entry(key if _PLAIN_KEY.fullmatch(key) else _json(key), _lines(value)) for key, value in payload.items()]


def inline_fields(payload: Json) -> tuple[list[Entry], bool]:
    """The fields to print, and whether they are the whole payload. A field is printed whole or not at all."""
    every = fields(payload)
    if fits([f"{field.name}: {line}" for field in every for line in field.lines]):
        return every, True
    short = [field for field in every if len(field.lines) == 1 and len(field.name + field.lines[0]) <= _SHORT_FIELD]
    return short[:8], False


def fits(lines: list[str]) -> bool:
    return len(lines) <= _INLINE_LINES and sum(map(len, lines)) <= _INLINE_CHARS


def as_attachment(payload: Json) -> bytes:
    indent = _indent(_json(payload))
    text = _json(payload, indent)
    return (text if visible(text) == text else json.dumps(payload, indent=indent)).encode() + b"\n"


def hides_text(content: bytes) -> bool:
    """Whether a text file has characters that its reader will not see."""
    return hides_any(_text_of(content))


def hides_any(value: object) -> bool:
    if isinstance(value, dict):
        return hides_any([*value, *value.values()])
    if isinstance(value, list):
        return any(map(hides_any, value))
    return isinstance(value, str) and visible(value) != value


def diff(old: Plan, old_files: Mapping[str, bytes], new: Plan, new_files: Mapping[str, bytes]) -> list[str]:
    before, after = _outline(old, old_files), _outline(new, new_files)
    changes = difflib.unified_diff(before, after, n=0, lineterm="")
    return [f"{line[0]} {line[1:]}" for line in list(changes)[2:] if not line.startswith("@@")]


def _outline(plan: Plan, files: Mapping[str, bytes]) -> list[str]:
    """A plan as lines that each say where they belong. Bulk that is too long to compare stands as its digest."""
    lines = [f"scope: {plan.decision_scope}", f"summary: {plan.summary}", *(f"risk: {risk}" for risk in plan.risks)]
    lines += ["allow_duplicate: true"] if plan.allow_duplicate else []
    content = [f"{field.name}: {line}" for field in fields(dict(sorted(plan.payload.items()))) for line in field.lines]
    lines += content if len(content) <= _DIFFABLE_LINES else [f"payload: {digest(plan.payload)[:12]}"]
    for file in plan.files:
        lines.append(f"{file.name}: {file.size} B, {file.sha256[:12]}")
        text = (_text_of(files.get(file.name, b"")) or "").splitlines()
        lines += [f"{file.name}: {line}" for line in text] if len(lines) + len(text) <= _DIFFABLE_LINES else []
    return [line.replace("\n", " ") for line in lines]


def _lines(value: object) -> list[str]:
    """Strings stand bare, unless that would let "1" pass for 1, or hide white space at their ends."""
    if isinstance(value, str) and "\n" in value.strip():
        return value.replace("\r\n", "\n").split("\n")
    if isinstance(value, str) and value and value == value.strip() and not _LOOKS_LIKE_JSON.fullmatch(value):
        return [value]
    compact = _json(value)
    return [compact] if len(compact) <= 60 else _json(value, _indent(compact)).split("\n")


def _indent(compact: str) -> int | None:
    """Bulk stays on one line: indenting can make deep data thirty times its size."""
    return 2 if compact.count(",") <= _INDENTED_ITEMS else None


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def _text_of(content: bytes) -> str | None:
    try:
        return content.decode("utf-8-sig") if len(content) < 1_000_000 and b"\0" not in content else None
    except UnicodeDecodeError:
        return None
