"""Only verified data reaches an executor: it takes an `Approval`, and only `authorize` builds one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from gateway.core import decide, events
from gateway.core.checks import Case, Refusal
from gateway.core.jsontext import Json
from gateway.core.plan import Plan
from gateway.core.run import MAIL, Run
from gateway.core.states import State
from gateway.core.times import LONG_AGO

GESTURE_WAIT = timedelta(seconds=5)  # A tap or a reaction is easily made by mistake, and as quickly taken back.


@dataclass(frozen=True)
class Approval:
    """The very bytes that were checked. Nothing reads the folder again between check and use."""

    plan: Plan
    hashed: bytes
    files: Mapping[str, bytes]
    by: list[str]


@dataclass(frozen=True)
class Outcome:
    """What came of a claim. `APPROVED` hands the claim back: the executor has proof that nothing happened."""

    state: State
    detail: str = ""
    result: Json = field(default_factory=dict)


class NotYet(StrEnum):
    NOT_APPROVED = "it is not approved"
    NO_QUORUM = "too few of its approvals still count"
    UNREAD = "a later reply has yet to be judged"
    HELD = "it is on hold, or its time has not come"
    PAUSED = "the gateway is paused"


def authorize(case: Case) -> Approval | Refusal | NotYet:
    """Check everything again, just before the claim."""
    run = case.run
    if run.state is not State.APPROVED:
        return NotYet.NOT_APPROVED
    if fault := decide.standing_fault(case):
        return fault
    if not decide.has_quorum(case):
        return NotYet.NO_QUORUM
    if run.unjudged:
        return NotYet.UNREAD
    assert case.current, "without its scope, a run has neither standing nor quorum"
    if case.now < held_until(run, case.current.hold):
        return NotYet.HELD
    if case.pause and case.pause.until is None:
        return NotYet.PAUSED
    plan = Plan.model_validate(case.document)
    files = {file.name: case.contents[f"files/{file.name}"] for file in plan.files}
    return Approval(plan, case.hashed, files, decide.approvers(case))


def held_until(run: Run, hold_today: float = 0) -> datetime:
    """The first moment at which an approved run may start."""
    return max(run.terms.not_before or LONG_AGO, hold_ends(run, hold_today), gesture_settles(run))


def gesture_settles(run: Run) -> datetime:
    """When the last tap or reaction that set the run going has stood for long enough."""
    words: list[events.Judged | events.LetGo] = [*run.yeses.values(), *run.of_type(events.LetGo)]
    return max((word.at + GESTURE_WAIT for word in words if word.gesture), default=LONG_AGO)


def hold_ends(run: Run, hold_today: float = 0) -> datetime:
    """When the scope's hold is over. The hold counts from when its notice left by mail; until then it never ends."""
    approved, hold = run.last["approved"], timedelta(seconds=max(run.terms.policy.hold, hold_today))
    if not hold:  # The approval's time then plays no part: a clock that was set back must not delay the start.
        return LONG_AGO
    if not (key := hold_notice(run)):
        return approved.at + hold
    notice = run.notices.get(key)
    has_left = notice and MAIL in notice.sent_at and MAIL not in notice.unsent
    return notice.sent_at[MAIL] + hold if notice and has_left else run.terms.expires_at


def hold_notice(run: Run) -> str | None:
    """The key of the hold notice, if the run has a hold to sit out. A claim that was handed back has ended the hold."""
    approved = run.last["approved"]
    is_over = any(isinstance(event, events.Claimed) for event in run.events[approved.seq :])
    return f"hold:{approved.seq}" if run.terms.policy.hold and not is_over else None
