"""Dates as people write them after --since and --until. Without an offset they are in this machine's time zone."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from gateway.core.text import one_line
from gateway.core.times import parse_duration, stamp

_DAYS_AGO = {"today": 0, "hoy": 0, "yesterday": 1, "ayer": 1}
_DAY = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %m %Y", "%m %d %Y")
_MONTH = ("%Y %m", "%b %Y", "%B %Y")


def since(text: str) -> str:
    """The first moment that `text` names, as a stamp."""
    return _span(text)[0]


def until(text: str) -> str:
    """The first moment after the period that `text` names: a day, a month or a year is included whole."""
    return _span(text)[1]


def _span(text: str) -> tuple[str, str]:
    try:
        spans = {(stamp(start), stamp(end)) for start, end in _readings(text.strip())}
    except (ValueError, OverflowError):  # At the ends of the calendar.
        spans = set()
    if len(spans) == 1:
        return spans.pop()
    fault = "could be day-month or month-day" if spans else "is not a date"
    raise ValueError(f'{one_line(text, 40)!r} {fault}; write 2026-08-09, "2026-08-09 14:00", yesterday or 7d')


def _readings(text: str) -> list[tuple[datetime, datetime]]:
    now, day = datetime.now().astimezone(), timedelta(days=1)
    if text.lower() in _DAYS_AGO:
        start = datetime.combine(now.date(), time()) - _DAYS_AGO[text.lower()] * day
        return [(start, start + day)]
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", re.sub(r"[-/.,\s]+", " ", text))
    if days := _parse(words, _DAY):
        return [(start, start + day) for start in days]
    if months := _parse(words, _MONTH):
        return [(start, (start + 31 * day).replace(day=1)) for start in months]
    if years := _parse(words, ("%Y",)):
        return [(start, start.replace(year=start.year + 1)) for start in years]
    with suppress(ValueError):
        return [(moment := datetime.fromisoformat(text.upper()), moment)]
    with suppress(ValueError):
        return [(moment := now - parse_duration(text.lower().removesuffix("ago")), moment)]
    return []


def _parse(words: str, layouts: tuple[str, ...]) -> list[datetime]:
    found = []
    for layout in layouts:
        with suppress(ValueError):
            found.append(datetime.strptime(words, layout))  # noqa: DTZ007 (`stamp` takes it as local time)
    return found
