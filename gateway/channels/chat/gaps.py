"""A provider drops what nobody fetches in time. What was dropped may have been a stop, so it counts as a doubt."""

from datetime import datetime

from gateway.channels.chat import history
from gateway.channels.chat.ports import Gap
from gateway.core.plan import Approver
from gateway.core.run import Run

UNHEARD = "unheard"  # How the gap is read, in the name of each person whom it concerns.


def may_have_lost_a_word(gap: Gap, run: Run, person: Approver, channel: str) -> bool:
    """Their card was out during the gap, so their last word on it may not be the one that we have."""
    card, stance = history.card_of(run, person, channel), run.stances.get(person.id)
    if not card or (stance and stance.reading == UNHEARD):
        return False
    since = max(gap.since, card.at, datetime.fromisoformat(stance.arrived_at) if stance else card.at)
    mark = history.mark_of(run, person, channel)
    return since < (min(gap.until, mark.at) if gap.only_taps and mark and not mark.has_buttons else gap.until)
