"""Parsed events are cached, so all who read one line share one object."""

from datetime import UTC, datetime

import pytest

from gateway.core import eventlog, events
from gateway.core.errors import Damaged


def test_no_reader_can_change_an_event_for_the_next():
    event = eventlog.follow(None, datetime.now(UTC), events.Stored(path="a", sha256="0", size=1))
    with pytest.raises(TypeError, match="cannot be changed"):
        event.seq = 2
    assert eventlog.parse_log(event.line + b"\n")[0].seq == 1


@pytest.mark.parametrize("at", ["2027-01-05T09:00:00", "0001-01-01T00:00:00+23:00", "9999-12-31T23:00:00-23:00"])
def test_time_that_nothing_could_be_compared_with_is_damage_and_no_later_crash(at):
    line = eventlog.follow(None, datetime(2027, 1, 5, tzinfo=UTC), events.Stored(path="a", sha256="0", size=1)).line
    with pytest.raises(Damaged, match="not an event"):
        eventlog.parse_log(line.replace(b"2027-01-05T00:00:00.000Z", at.encode()) + b"\n")
