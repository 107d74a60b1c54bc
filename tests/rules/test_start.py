"""The first moment at which an approved run may start."""

from datetime import timedelta

import pytest

from gateway.core import approval, events
from gateway.core.approval import Approval, NotYet, authorize
from gateway.core.run import MAIL
from gateway.core.times import LONG_AGO
from tests.rules.sketch import BEGINNING, HOUR, SECOND, Sketch

pytestmark = pytest.mark.promise(10)


def starts_after(sketch, time, today=None):
    assert authorize(sketch.wait(time - SECOND / 1000).case(today)) is NotYet.HELD
    return isinstance(authorize(sketch.wait(SECOND / 1000).case(today)), Approval)


def with_hold_notice(sketch):
    key = f"hold:{sketch.run.last['approved'].seq}"
    notice = events.NoticeWritten(key=key, kind="hold", to=["gabriel"], via=[MAIL], message_id=None, file=None)
    return sketch.record([notice]), events.NoticeSent(key=key, via=MAIL, to=["gabriel"])


def test_run_without_a_hold_does_not_wait_even_on_a_clock_that_was_set_back():
    sketch = Sketch().wait(HOUR).hear().wait(-HOUR)
    assert authorize(sketch.case()).by == ["gabriel"]
    assert (approval.held_until(sketch.run), approval.hold_notice(sketch.run)) == (LONG_AGO, None)


def test_tap_starts_nothing_before_it_has_stood(real_taps):
    sketch = Sketch()
    assert starts_after(sketch.hear(sketch.reply(gesture="tap")), timedelta(seconds=5))


def test_hold_that_the_config_gained_after_the_request_is_not_skipped():
    assert starts_after(Sketch().hear(), HOUR, {"hold": 3600})


def test_hold_does_not_run_out_before_its_notice_has_left():
    sketch, sent = with_hold_notice(Sketch(hold=3600).hear())
    assert authorize(sketch.wait(2 * HOUR).case()) is NotYet.HELD
    assert starts_after(sketch.record([sent]), HOUR)


def test_claim_that_was_handed_back_does_not_owe_a_second_hold_notice():
    sketch, sent = with_hold_notice(Sketch(hold=3600).hear())
    sketch.wait(HOUR).record([sent]).wait(HOUR)
    sketch.record([events.Claimed(by=["gabriel"], lease=None), events.Released(detail="The server was down.")])
    assert (approval.hold_notice(sketch.run), approval.held_until(sketch.run)) == (None, BEGINNING + HOUR)
