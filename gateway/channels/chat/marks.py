"""What a card should show by now, where cards can be edited. No I/O."""

from dataclasses import dataclass

from gateway.channels.chat import history
from gateway.channels.chat.gaps import UNHEARD
from gateway.core import states
from gateway.core.events import Held
from gateway.core.plan import Approver
from gateway.core.run import Run


@dataclass(frozen=True)
class Status:
    name: str  # "yes", "not_counted", "held", "unheard", or the state of a run that is past deciding.
    has_buttons: bool = False


def owed(run: Run, person: Approver, channel: str) -> Status | None:
    status, shown = _status(run, person), history.mark_of(run, person, channel)
    return None if status is None or (shown and shown.status == status.name) else status


def _status(run: Run, person: Approver) -> Status | None:
    """A tap can be lost and a typed word cannot, so a yes takes the buttons away: a stop is then typed."""
    if run.state not in states.UNCLAIMED:
        return Status(run.state.value)
    if person.id in run.counted:
        return Status("yes")
    if any(isinstance(doubt, Held) and doubt.person == person.id for doubt in run.doubts):
        return Status("held", has_buttons=True)
    if not (last := next((one for one in reversed(run.replies) if one.is_genuine and one.person == person.id), None)):
        return None
    if last.reading == UNHEARD:
        return Status(UNHEARD)
    return Status("not_counted" if last.verdict == "approve" else "held", has_buttons=True)
