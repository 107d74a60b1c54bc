"""What a target is, and the checks and mutations that several share."""

import json
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

TESTS = Path(__file__).parents[2] / "tests"

_SHORT, _LONG = 8_000, 64_000  # Bytes. Linear work takes 8 times as long on the second, and quadratic work 64 times.
_ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**37 - 1, 2**63, 10**30, 1e308, float("inf"), float("nan")),
    *("", " ", "0", "\0", "\ud800", "\u2028", "a\nb", "x" * 300, [], {}, [[]], [None], [{}], {"": {}}),
    *("2027-01-05T09:00:00", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"),
]


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], None]
    seeds: Sequence[bytes]
    longest: int = 8192
    is_json: bool = False  # Then whole values are changed too, since few changed bytes leave JSON valid.


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def takes_linear_time(work: Callable[[bytes], object], data: bytes, *, one_in: int) -> None:
    """For some inputs, repeat a piece until the whole is long, and compare the times. The input decides which piece."""
    random = Random(zlib.crc32(data))
    if not data or random.randrange(one_in):
        return
    start = random.randrange(len(data))
    piece = data[start : start + random.choice((1, 1, 2, 3, 5, 8, 13, 40))]

    def seconds(size: int) -> float:
        began = time.process_time()
        work(data[:start] + piece * (size // len(piece)) + data[start:])
        return time.process_time() - began

    short, long = seconds(_SHORT), seconds(_LONG)
    assert long < max(0.5, 30 * short), f"{piece!r} at {start} took {short:.2f} s, and 8 times as much {long:.2f} s"


def with_other_value(data: bytes, random: Random) -> bytes | None:
    """Lines of JSON, with one value dropped, or replaced by an odd one or by another of the same line."""
    lines = data.split(b"\n")
    at = random.randrange(len(lines))
    try:
        places = list(_places(document := json.loads(lines[at])))
        (holder, key), (other, name) = random.choice(places), random.choice(places)
        if random.random() < 0.2:
            del holder[key]
        else:
            holder[key] = random.choice(_ODD_VALUES) if random.random() < 0.7 else other[name]
        lines[at] = json.dumps(document).encode()
    except (ValueError, IndexError, RecursionError):
        return None
    return b"\n".join(lines)


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
