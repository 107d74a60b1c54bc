"""Parsed events are cached, so all who read one line share one object."""

from datetime import UTC, datetime

import pytest

from gateway.core import eventlog, events


def test_no_reader_can_change_an_event_for_the_next():
    event = eventlog.follow(None, datetime.now(UTC), events.Stored(path="a", sha256="0", size=1))
    with pytest.raises(TypeError, match="cannot be changed"):
        event.seq = 2
    assert eventlog.parse_log(event.line + b"\n")[0].seq == 1
