"""What a run still needs, read off its log.

Nothing is queued in memory. After any kill the same log gives the same agenda, and since each notice
has a key, nobody is told the same thing twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from gateway.core import acknowledgements, limits, line, listings, reply_commands, states
from gateway.core.approval import held_until, hold_notice
from gateway.core.asks import PROPOSER, asker_of
from gateway.core.checks import Code
from gateway.core.events import (
    DkimKeys,
    Held,
    Judged,
    LateResult,
    LetGo,
    NoticeWritten,
    Paused,
    Recounted,
    ReplyAccepted,
    Withdrawn,
)
from gateway.core.notice_kinds import kind_of, kinds_where
from gateway.core.pause import PAUSED, Pause
from gateway.core.plan import Approver
from gateway.core.record import NEW_MACHINE
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.times import LONG_AGO, stamp

MARK = "mark"  # A notice that says nothing, and only has the chat's cards brought up to date.
POLICY_CHANGED = "policy_changed"  # The reason of a run that was cancelled since nobody could approve it any more.
STRANDED_FOR = timedelta(minutes=2)  # Before that, so that a slip in the config can be put right.
SECOND_THOUGHTS = timedelta(minutes=2)  # A loose stop that is taken back within it troubles no colleague.
REDRAFT_TIME = timedelta(minutes=2)  # If the assistant's new request comes within it, that is all that colleagues get.
# The reasons for which the gateway ends a run and asks again by itself, with what the new run's log says of each.
ASKS_AGAIN = {
    Code.BOUND_CHANGED.value: "Something that the request covered has changed.",
    POLICY_CHANGED: "Who must approve it has changed.",
    NEW_MACHINE: "The runs folder is new on this machine, and the earlier yes may have been spent.",
}


@dataclass(frozen=True)
class Due:
    key: str
    kind: str
    to: tuple[Approver, ...]
    at: datetime = LONG_AGO
    reply: Judged | None = None  # The reply that it answers.
    is_last: bool = False  # Of its kind, for this person.


def notices(run: Run) -> list[Due]:
    """The notices that are not yet written, each with the time from which it is due."""
    due = {item.key: item for item in (*_about_the_run(run), *_about_replies(run))}
    later = kinds_where(lambda kind: kind.waits_for_digest) if any(listings.owed(run)) else frozenset()
    return [item for key, item in due.items() if key not in run.notices and item.kind not in later]


def is_old_news(run: Run, due: Due, person: str) -> bool:
    """Whether the answer to the person's digest reply, or to their "go on", has already told them this."""
    if due.kind == "scheduled" and isinstance(cause := run.events[run.last["approved"].seq - 2], LetGo):
        return cause.person == person and cause.by_message not in cause.messages  # Else the assistant let it go.
    news = run.ending if due.kind == "receipt" else run.last.get("approved")
    return kind_of(due.kind).waits_for_digest and listings.has_told(run, person, news)


def _about_the_run(run: Run) -> Iterator[Due]:
    policy = run.terms.policy
    if run.state is State.FROZEN:
        yield Due("request", "request", policy.approvers)
    elif run.state is State.PENDING:
        mailed = run.last["mailed"].at
        if policy.remind_after is not None:
            yield Due("reminder", "reminder", tuple(run.missing), mailed + timedelta(seconds=policy.remind_after))
        if policy.escalate_after is not None:
            yield Due("escalation", "escalation", policy.escalate_to, mailed + timedelta(seconds=policy.escalate_after))
        if back := _fell_short(run):
            to = tuple(person for person in run.asked if person.id in run.counted)  # The rest are shown a doubt.
            yield Due(f"recount:{back.seq}", "recount", to)
        yield from _about_a_hold(run)
    elif run.state is State.APPROVED and (key := hold_notice(run) or _schedule_notice(run)):
        # An absence notice in answer to each of these would be a new doubt each time, and block the run for good.
        to = tuple(person for person in run.asked if not acknowledgements.is_spent(run, person.id))
        yield Due(key, key.partition(":")[0], tuple(person for person in to if not _missed_the_stop(run, person)))
    elif run.ending and not (goes_on(run) or contradiction(run)):
        # Nobody hears of a request that they never got, and a revision speaks for the run that it replaces.
        quiet = not {"mailed", "rolled_back"} & run.last.keys() or run.state is State.SUPERSEDED
        to = tuple(person for person in run.asked if not (quiet or is_followed_up(run, person)))
        may_be_followed = to and _is_redrafted(run) and not run.successor
        yield Due(f"ending:{run.state}", "receipt", to, run.ending.at + REDRAFT_TIME if may_be_followed else LONG_AGO)
    if run.state is State.APPROVED and (paused := run.latest(Paused)):
        yield Due(f"paused:{paused.seq}", "paused", tuple(person for person in run.asked if person.id in run.yeses))
    if run.state is State.APPROVED and policy.action.is_callers:
        yield from _about_the_claim(run)
    changes: list[Held | LetGo | None] = [run.latest(Held), run.latest(LetGo)]
    for change in filter(None, changes):
        if run.state in states.UNCLAIMED and (yes := run.last_yes(change.person)) and yes.seq < change.seq:
            yield Due(f"{MARK}:{change.seq}", MARK, ())
    if contradiction(run):
        yield Due("late_result", "late_result", run.asked)
    if "bounced" in run.last:
        yield Due("bounce", "bounce", ())


def is_followed_up(run: Run, person: Approver) -> bool:
    """Whether a new request, or the assistant, tells the person at once all that the receipt would."""
    if not run.ending or "delivered" in run.last:
        return False
    if run.successor:
        is_told = run.state in (State.CHANGES_REQUESTED, State.EXPIRED) or run.ending.reason == NEW_MACHINE
        is_told |= _is_redrafted(run)
        return bool(what_changed(run)) or (is_told and person in run.terms.policy.approvers)
    if run.ending.reason == "withdrawn":  # The assistant says what it has cancelled.
        return run.ending.by == person.id == asker_of(run)
    # A redraft may fail, and then only the writer hears of it. That will do for colleagues who were promised nothing.
    is_promised = run.yeses or "approved" in run.last or run.state is not State.CHANGES_REQUESTED
    return _is_redrafted(run) and (run.ending.by == person.id or not is_promised)


def _is_redrafted(run: Run) -> bool:
    """Whether the reply that ended the run has gone to the assistant."""
    last_word = run.stances.get(run.ending.by or "") if run.ending and run.ending.words is not None else None
    is_passed_on = run.state is State.CHANGES_REQUESTED or bool(last_word and last_word.loose)
    return is_passed_on and run.terms.proposer == PROPOSER


def _missed_the_stop(run: Run, person: Approver) -> bool:
    """Whether the run goes on after a colleague's stop, and the person's last news is still that it will run."""
    cause, address = run.events[run.last["approved"].seq - 2], person.emails[0]
    if not isinstance(cause, LetGo) or cause.person == person.id:
        return False
    told = [notice.kind for notice in run.of_type(NoticeWritten) if address in notice.to]
    return bool(told) and told[-1] in ("hold", "scheduled")


def _news_of_doubts_at(run: Run, person: Approver) -> datetime:
    """When to tell the person that the run is held: later, if its start is far off and the stop may be undone."""
    if run.doubts and isinstance(last := run.doubts[-1], Judged) and last.loose and last.person != person.id:
        doubt: Judged | Held = last  # The assistant has it, and may replace the run.
        if "approved" not in run.last:
            return doubt.at + REDRAFT_TIME
    elif run.doubts and "approved" in run.last and all(_is_loose(one, person) for one in run.doubts):
        doubt = run.doubts[0]
    else:
        return LONG_AGO
    start = max(run.terms.due_at, run.last["approved"].at + timedelta(seconds=run.terms.policy.hold))
    at = doubt.at + SECOND_THOUGHTS
    return at if at < start else LONG_AGO


def _is_loose(doubt: Judged | Held, reader: Approver) -> bool:
    return isinstance(doubt, Held) and not doubt.about and doubt.person != reader.id


def _schedule_notice(run: Run) -> str | None:
    """The key of the "scheduled" notice, if the run was approved ahead of its time."""
    approved, start = run.last["approved"], run.terms.not_before
    return f"scheduled:{approved.seq}" if start and approved.at < start and "claimed" not in run.last else None


def _about_a_hold(run: Run) -> Iterator[Due]:
    """Notices of a hold, for people who may think that the run will start and whom no answer tells otherwise."""
    approved, elsewhere = run.last.get("approved"), [doubt for doubt in run.doubts if isinstance(doubt, Held)]
    was_announced = approved and any(f"{kind}:{approved.seq}" in run.notices for kind in ("hold", "scheduled"))
    for person in (person for person in run.asked if person.id not in run.yeses):
        own = next((held for held in elsewhere if held.person == person.id), None)
        if run.last_yes(person.id) and own and own.about:  # What they wrote about another version took their yes.
            yield Due(f"on_hold:{person.id}:{own.seq}", "on_hold", (person,))
        elif (
            approved and was_announced and not (own and not own.about) and not acknowledgements.is_spent(run, person.id)
        ):
            theirs = (reply for reply in run.replies if reply.person == person.id and reply.seq > approved.seq)
            if not any(reply.takes_back for reply in theirs):
                yield Due(f"on_hold:{person.id}:{approved.seq}", "on_hold", (person,), _news_of_doubts_at(run, person))


def _fell_short(run: Run) -> Withdrawn | Recounted | None:
    """The change of config since which the run's yeses need another to set them going."""
    if run.is_stranded:
        return None
    if (back := run.latest(Withdrawn)) and back.reason == "recount":
        return back
    recounted, yeses = run.latest(Recounted), run.counted
    is_after = recounted and all(yes.seq < recounted.seq for yes in yeses.values())
    return recounted if is_after and run.rule.is_met(yeses) else None


def _about_the_claim(run: Run) -> Iterator[Due]:
    """Notices for a `caller` run: the agent's side hears when it may claim, and people hear if it does not."""
    approved = run.last["approved"]
    claimable = max(approved.at, held_until(run))
    yield Due(f"approved:{approved.seq}", "approved", (), claimable)
    # Once for the run, not for each approval: an absence notice in answer must not lead to another.
    yield Due("unclaimed", "unclaimed", run.asked, claimable + timedelta(seconds=run.terms.policy.timeout))


def _about_replies(run: Run) -> Iterator[Due]:
    for answer in acknowledgements.owed(run):
        yield Due(answer.key, answer.kind, (answer.person,), reply=answer.reply, is_last=answer.is_last)
    for person in run.asked if run.state is State.PENDING else ():
        if (yes := run.yeses.get(person.id)) and (doubts := run.unheeded(yes)):
            key, is_answer = f"doubt:{person.id}:{max(event.seq for event in (yes, *doubts))}", yes.seq > doubts[0].seq
            yield Due(key, "doubt", (person,), LONG_AGO if is_answer else _news_of_doubts_at(run, person), reply=yes)
        elif yes and (let_go := run.latest(LetGo)):  # They were asked for another yes, which is no longer needed.
            shown = (notice for key, notice in run.notices.items() if key.startswith(f"doubt:{person.id}:"))
            if any(yes.seq < notice.seq < let_go.seq for notice in shown) and let_go.person != person.id:
                yield Due(f"progress:{person.id}:{let_go.seq}", "progress", (person,), reply=yes)


def read_too_late(run: Run) -> bool:
    """A yes came in time, and the run expired only because the gateway was not there to act on it."""
    if run.state is not State.EXPIRED or "claimed" in run.last or (run.ending and run.ending.reason == PAUSED):
        return False
    heard = [event for event in run.replies if event.is_genuine]
    if any(event.verdict in ("reject", "changes") for event in heard):
        return False
    late = {event.person: event for event in heard if event.reason == Code.EXPIRED}
    if late:
        return any(reply.verdict == "approve" and reply.in_time for reply in late.values())
    # It was approved and never started. For `caller` that means that the caller has gone.
    moves = [event.type for event in run.events if event.type in states.TRANSITIONS]
    return moves[-2:] == [State.APPROVED, State.EXPIRED] and not run.terms.policy.action.is_callers


def contradiction(run: Run) -> LateResult | None:
    """The worker's report, if it came after a person had settled the run, and says otherwise."""
    late = run.latest(LateResult)
    return late if late and late.state != run.state else None


def never_claimed(run: Run) -> bool:
    """Whether the run expired with all its approvals, because its caller did not come back."""
    moves = [event.type for event in run.events if event.type in states.TRANSITIONS]
    return moves[-2:] == [State.APPROVED, State.EXPIRED] and run.terms.policy.action.is_callers


def wants_renewal(run: Run) -> bool:
    """Whether the gateway itself is to ask again, as a new run."""
    settled = run.successor or {"not_renewed", "rolled_back"} & run.last.keys()
    read_late = read_too_late(run) and not run.terms.renewed_by_gateway
    recalled = recalled_for(run) and "delivered" not in run.last and not is_objected_to(run)
    if what_changed(run):  # Only a caller knows what it would act on now, so its claim asks again.
        recalled = may_follow_change(run) and not run.terms.policy.action.is_callers
    return not settled and bool(read_late or recalled)


def what_changed(run: Run) -> Sequence[str]:
    """The bound things whose change ended the run."""
    return run.ending.changed if run.ending else ()


def may_follow_change(run: Run) -> bool:
    """Whether a change ended the run, and the gateway may ask about the new state of things."""
    is_spent = run.terms.changes_in_a_row >= limits.CHANGES_IN_A_ROW or "delivered" in run.last
    return bool(what_changed(run)) and not (is_spent or run.successor or is_objected_to(run))


def goes_on(run: Run) -> bool:
    """Whether the run's ending is not the last word: the gateway has still to ask again, or to see to a wish."""
    return wants_renewal(run) or reply_commands.waiting(run) is not None


def give_up_at(run: Run) -> datetime | None:
    """When a run that nobody can approve any more is ended."""
    return run.last["recounted"].at + STRANDED_FOR if run.is_stranded else None


def has_left_for_good(run: Run, person: Approver, now: datetime) -> bool:
    """Whether the config has lacked someone who was asked for longer than a slip would last."""
    recounted = run.latest(Recounted)
    return recounted is not None and person.id in recounted.void and now >= recounted.at + STRANDED_FOR


def recalled_for(run: Run) -> str | None:
    """The reason of the run's ending, if it is one for which the gateway asks again."""
    if what_changed(run):
        return Code.BOUND_CHANGED
    return run.ending.reason if run.ending and run.ending.reason in ASKS_AGAIN else None


def is_objected_to(run: Run) -> bool:
    """Whether an objection stands. The gateway then does not ask other people again by itself."""
    return bool(line.objections(run))


def knows_of(run: Run, pause: Pause) -> bool:
    """Whether the run's log already says that this pause holds it back."""
    paused = run.latest(Paused)
    return bool(paused and paused.since == stamp(pause.since))


def unsaved_keys(run: Run) -> list[ReplyAccepted]:
    """Signed approvals whose DKIM keys are not yet in the log."""
    saved = {keys.file for keys in run.of_type(DkimKeys)}
    approvals = (reply for reply in run.of_type(ReplyAccepted) if reply.verdict == "approve")
    return [reply for reply in approvals if reply.signed and reply.file not in saved]


def unfiled(run: Run) -> bool:
    """The plan was a mail, it went out, and it is not yet known to be in the Sent folder."""
    return "delivered" in run.last and "filed" not in run.last


def act_at(run: Run) -> datetime | None:
    """When the run next needs a step that must follow a reading of the mailbox."""
    if run.unjudged or goes_on(run):
        return LONG_AGO
    ends_at = min(run.terms.expires_at, give_up_at(run) or run.terms.expires_at)
    if run.state is State.APPROVED and not run.terms.policy.action.is_callers:
        return min(held_until(run), ends_at)
    return ends_at if run.state in states.UNCLAIMED else None


def tell_at(run: Run) -> datetime | None:
    """When the run next needs paperwork."""
    unsent = any(notice.unsent for notice in run.notices.values())
    if unsent or unsaved_keys(run) or unfiled(run) or any(listings.owed(run)):
        return LONG_AGO
    return min((due.at for due in notices(run)), default=None)
