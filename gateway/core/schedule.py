"""`not_before`: from what a proposer wrote to one instant, or to the reason why it names none."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from gateway.core.errors import ProposalError
from gateway.core.text import one_line
from gateway.core.times import format_duration, stamp

WINDOW = timedelta(hours=1)  # How late a scheduled plan may still start, unless its proposal says.

_DAY = r"[2-8]\d{3}-\d\d-\d\d"
_MOMENT = re.compile(rf"{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d{{1,9}})?)? ?(Z|[+-]\d\d(:?[0-5]\d)?)?", re.ASCII)


def as_written(value: object) -> str:
    """A day and a time in one spelling, with its offset if it came with one. Raises ValueError."""
    text = str(value).strip().upper()
    if re.fullmatch(_DAY, text):
        raise ValueError(f'{text} is a day with no time; add one, as in "{text}T09:00"')
    if not _MOMENT.fullmatch(text):
        raise ValueError(
            f'{one_line(str(value), 40)!r} is not a time; write one such as "2027-01-05T09:00", which is local, '
            'or "2027-01-05T09:00-03:00"'
        )
    try:
        return datetime.fromisoformat(text[:11] + text[11:].replace(" ", "")).isoformat()
    except ValueError as error:
        raise ValueError(f"there is no such time as {text}: {error}") from None


def instant(written: str, timezone: str | None) -> datetime:
    """A written time as a moment in UTC. The machine's zone is never assumed: a server's is seldom its user's."""
    moment = datetime.fromisoformat(written)
    if moment.tzinfo:
        return moment.astimezone(UTC)
    if timezone is None:
        raise ProposalError(
            f"not_before is the local time {written}, and the config has no `timezone`. "
            f'Set that, or give an offset, as in "{written}-03:00".'
        )
    first, second = (moment.replace(tzinfo=ZoneInfo(timezone), fold=fold) for fold in (0, 1))
    if first.astimezone(UTC) > second.astimezone(UTC):  # PEP 495: in a gap, the folds come in reverse.
        raise ProposalError(f"not_before is {written}, which a clock change skips in {timezone}. Choose another time.")
    if first.utcoffset() != second.utcoffset():
        raise ProposalError(
            f"not_before is {written}, which is ambiguous: a clock change makes it come twice in {timezone}. "
            f'Write "{first.isoformat()}" for the first, or "{second.isoformat()}" for the second.'
        )
    return first.astimezone(UTC)


def refuse_untimely(start: datetime, now: datetime, ahead: timedelta, hold: float, window: timedelta) -> None:
    if start <= now:
        raise ProposalError(
            f"not_before is in the past: it names {stamp(start)}, and it is now {stamp(now)}. "
            "Give a later time, or leave it out to run on approval."
        )
    if start - now > ahead:
        raise ProposalError(
            f"not_before is more than {format_duration(ahead.total_seconds())} away, which is the scope's limit. "
            "Give an earlier time, or have the scope's `schedule_ahead` raised."
        )
    if (start + window - now).total_seconds() <= hold:
        raise ProposalError(
            f"It would expire before the scope's hold of {format_duration(hold)} is over. "
            "Give a later not_before, or a longer expires_in."
        )


def time_to_go(start: datetime | str | None, now: datetime) -> timedelta:
    moment = datetime.fromisoformat(start) if isinstance(start, str) else start
    return max(moment - now, timedelta()) if moment else timedelta()
