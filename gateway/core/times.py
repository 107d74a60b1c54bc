"""Moments and durations, as they are stored and as people write them."""

import re
from datetime import UTC, datetime, timedelta

LONG_AGO = datetime.fromtimestamp(0, UTC)
NEVER = datetime(9999, 1, 1, tzinfo=UTC)

_YEAR = 366 * 86400  # Seconds. At its longest, so that nothing that must be kept for years goes a day early.
_SECONDS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds segundo segundos",
        60: "m min mins minute minutes minuto minutos",
        3600: "h hr hrs hour hours hora horas",
        86400: "d day days dia dias día días",
        604800: "w week weeks semana semanas",
        _YEAR: "y year years año años",
    }.items()
    for name in names.split()
}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)\s*([^\W\d]+)[\s,]*")


def stamp(moment: datetime) -> str:
    """RFC 3339 in UTC, of fixed width, so that stamps sort as text."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def at_the_latest(moment: datetime) -> datetime:
    """The end of the second that a provider gave as a message's time. Mail servers and chats round down."""
    return moment + timedelta(seconds=1)


def parse_duration(value: object, *, longest_years: int = 1) -> timedelta:
    """Read "90m", "1 day" or "1h 30m". A bare number is refused: nobody can tell its unit."""
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if text == "0":
        return timedelta()
    parts = _PART.findall(text) if len(text) < 100 else []
    if not parts or _PART.sub("", text) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f'{text[:40]!r} is not a duration; write a number and a unit, such as "90m" or "1 day"')
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if seconds > longest_years * _YEAR:
        raise ValueError(f"{text!r} is longer than {'a year' if longest_years == 1 else f'{longest_years} years'}")
    return timedelta(seconds=seconds)


def format_duration(seconds: float) -> str:
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= size and seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return f"{seconds:g} s"
