"""JSON that means one thing only. What canonical JSON (RFC 8785) would alter is refused.

The one addition is an integer beyond 2^53, which is written with all its digits. No other value has that form: a float
that RFC 8785 would write so is refused.
"""

import hashlib
import json
import math
from decimal import Decimal
from typing import Any

import rfc8785

from gateway.core import limits

Json = dict[str, Any]

_LARGEST_EXACT_FLOAT = 2**53 - 1
_MOST_DIGITS = 39  # Enough for 128 bits.
_LINE_BREAKS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}
_TOO_DEEP = f"it is nested more than {limits.PROPOSAL_DEPTH} levels deep"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def canonical(value: Any) -> bytes:
    try:
        return rfc8785.dumps(value)
    except rfc8785.IntegerDomainError:
        if isinstance(value, dict):
            keys = sorted(value, key=lambda key: key.encode("utf-16be"))
            return b"{%b}" % b",".join(canonical(key) + b":" + canonical(value[key]) for key in keys)
        return b"%d" % value if isinstance(value, int) else b"[%b]" % b",".join(map(canonical, value))


def digest(value: Any) -> str:
    return sha256(canonical(value))


def dump(value: Any, *, indent: int | None = None) -> bytes:
    """Readable UTF-8. Without `indent` it is one line, by any definition of a line."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, allow_nan=False)
    return (text if text.isascii() else text.translate(_LINE_BREAKS)).encode(errors="backslashreplace")


def parse(text: str) -> Any:
    """Like `json.loads`, but raises ValueError where that would pick one reading in silence."""
    try:
        return json.loads(text, object_pairs_hook=_object, parse_float=_float, parse_int=_int, parse_constant=_float)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})") from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def check(value: Any, where: str = "", depth: int = 0) -> None:
    """Raise ValueError, naming the place, unless `value` survives canonical JSON unchanged."""
    if depth > limits.PROPOSAL_DEPTH:
        raise ValueError(_TOO_DEEP)
    place = where[:80] or "the value"
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise ValueError(f"{place} has the key {key!r}, which is not a string")
            check(key, where, depth)
            check(item, f"{place}.{key}" if where else key, depth + 1)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            check(item, f"{where}[{index}]", depth + 1)
    elif isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError(f"{place} holds half of a surrogate pair, which is not text") from None
    elif isinstance(value, int):
        if abs(value) >= 10**_MOST_DIGITS:
            raise ValueError(f"{place} has more than {_MOST_DIGITS} digits; send it as a string")
    elif isinstance(value, float):
        # RFC 8785 writes 1e20 out as an integer, which no longer reads back as the same number.
        if _LARGEST_EXACT_FLOAT < abs(value) < 1e21:
            raise ValueError(f"{place} is a float beyond 2^53, which may have lost digits; send it as an integer")
        if not math.isfinite(value):
            raise ValueError(f"{place} is {value}, which JSON cannot hold")
    elif value is not None:
        raise ValueError(f"{place} is of type {type(value).__name__}, which JSON cannot hold")


def _object(pairs: list[tuple[str, Any]]) -> Json:
    result: Json = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"it has the duplicate key {key[:80]!r}; keep one")
        result[key] = value
    return result


def _int(text: str) -> int:
    if len(text.lstrip("-")) > _MOST_DIGITS:
        raise ValueError(f"the integer {text[:30]}… has more than {_MOST_DIGITS} digits; send it as a string")
    return int(text)


def _float(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"it holds {text[:30]}, which JSON cannot hold")
    try:
        # Some encoders print a double to 17 digits; that still names the same number.
        exact = Decimal(text) in (Decimal(repr(number)), Decimal(f"{number:.17g}"))
    except ArithmeticError:
        exact = False
    if not exact:
        raise ValueError(f"the number {text[:30]} would be rounded to {number!r}; send it as a string")
    return number
