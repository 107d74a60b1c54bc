"""Nobody who was asked is met with silence: what each message that did not simply count is told in return.

Robots and strangers get no answer. A robot with no headers to show it passes for a person, so answers are bounded.
The one exception is the news that an approval is gone: it takes a new yes each time, so it makes no loop.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.core import listings, reply_commands, states
from gateway.core.checks import Code
from gateway.core.events import Judged, Withdrawn
from gateway.core.notice_kinds import KINDS, kind_of
from gateway.core.plan import Approver
from gateway.core.record import RESTORED
from gateway.core.run import Notice, Run
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.core.verdict import YES_NOW, Verdict

# How a press of a card's changes button is read. The chat asks for the words, so it earns no help.
CHANGES_TO_COME = "changes_to_come"

_KNOWS_THE_REQUEST = ("not_automatic", "not_our_own", "token_matches", "addressed_to_gateway")


class Acknowledgement(NamedTuple):
    key: str
    kind: str
    person: Approver
    reply: Judged
    is_last: bool  # Of its kind, for this person.


def owed(run: Run) -> Iterator[Acknowledgement]:
    """The answers that the run's replies have earned. Replies that were read together get one of each kind."""
    earned: dict[tuple[str, Approver], Judged] = {}
    said_yes: set[str | None] = set()
    took_effect: set[Judged] = set()
    for reply in run.replies:
        # A reply to a digest gets one answer for all its runs: see `listings.owed`.
        is_answered = listings.is_by_mail(reply) or reply.loose
        withdraws = reply.takes_back and reply.person in said_yes
        took_effect |= {reply} if withdraws or _undid_approval(run, reply) else set()
        if not is_answered and (kind := _earned(run, reply, withdraws=withdraws)):
            earned |= {(kind, person): reply for person in _readers(run, reply)}
        if reply.takes_back:
            said_yes.discard(reply.person)
        elif reply.verdict == Verdict.APPROVE and not reply.reason:
            said_yes.add(reply.person)
    for (kind, person), reply in earned.items():
        told, spare = _told(run, kind, person.id), left(run, kind, person.id)
        last_told = told[-1].seq if told else 0
        is_owed = any(one.person == person.id and one.seq > last_told for one in took_effect)
        # Format 1 wrote no `genuine`, and answered once. What it left unanswered is long past.
        if not told or ((spare or is_owed) and last_told < reply.seq and reply.genuine is not None):
            yield Acknowledgement(
                f"{kind}:{person.id}:{reply.seq}", kind, person, reply, is_last=spare == 1 and not is_owed
            )


def unexplained(run: Run) -> list[Judged]:
    """The refused yeses whose writers were not yet told why when the run started. Its receipt tells them."""
    last = {reply.person: reply for reply in run.replies if reply.is_genuine and reply.person not in run.yeses}
    return [
        reply
        for person, reply in last.items()
        if run.state in states.CLAIMED and reply.verdict == Verdict.APPROVE and reply.reason
        if reply.checks["still_undecided"] == "pass" and not listings.is_by_mail(reply)
        if all(one.seq < reply.seq for kind in ("not_counted", "withdrawn") for one in _told(run, kind, person or ""))
    ]


def answered_by(run: Run, key: str) -> Judged | None:
    """The reply to which the notice with this key is the answer, if it is one."""
    kind, seq = key.partition(":")[0], key.rpartition(":")[2]
    return next((reply for reply in run.replies if str(reply.seq) == seq), None) if kind_of(kind).most else None


def left(run: Run, kind: str, person: str) -> int:
    """How many more answers of this kind they can get about the run. The last says that it is the last."""
    return max(0, KINDS[kind].most - len(_told(run, kind, person)))


def is_spent(run: Run, person: str) -> bool:
    """Whether the person has had all their help with no yes to show: very likely a robot is answering."""
    return person not in run.yeses and not left(run, "help", person)


def _readers(run: Run, reply: Judged) -> list[Approver]:
    """Who is told about a reply: its writer or, for an unknown address, all who were asked."""
    asked = [person for person in run.asked if reply.person in (person.id, None)]
    is_heard = reply.person and reply.is_genuine and (reply.holds or reply.verdict == Verdict.APPROVE)
    return asked or ([Approver(id=reply.person or "", emails=(reply.sender,))] if is_heard else [])


def _undid_approval(run: Run, reply: Judged) -> bool:
    return any(isinstance(event, Withdrawn) for event in run.events[reply.seq : reply.seq + 1])


def _told(run: Run, kind: str, person: str) -> list[Notice]:
    return [notice for key, notice in run.notices.items() if f"{key}:".startswith(f"{kind}:{person}:")]


def _earned(run: Run, reply: Judged, *, withdraws: bool) -> str | None:
    if wished := reply_commands.made_by(
        run, reply
    ):  # What it brings about is its answer. A revision's refusal is in the receipt.
        return (
            "not_granted"
            if reply_commands.refusal(run, reply.file) and wished.wish not in reply_commands.REVISING
            else None
        )
    if reply.is_genuine and reply.reason and run.state not in states.UNCLAIMED:
        return _too_late(run, reply)
    if run.state not in states.UNCLAIMED:
        return None
    if reply.person is None:  # Perhaps an approver's mail app answered from another of their addresses.
        knows = reply.sender and all(reply.checks[check] == "pass" for check in _KNOWS_THE_REQUEST)
        return "other_address" if knows and not run.terms.policy.person(reply.sender) else None
    if reply.checks["sender_authenticated"] != "pass" and reply.reason in (Code.UNAUTHENTICATED, Code.NOT_APPROVER):
        return "unauthenticated"
    if not reply.is_genuine or reply.reading == CHANGES_TO_COME:
        return None
    if reply.reason:
        outdated = (yes := run.yeses.get(reply.person)) is not None and yes.seq > reply.seq
        return None if outdated else "withdrawn" if withdraws or reply.reason == Code.OVERTAKEN else "not_counted"
    if reply.reading == YES_NOW:  # It sits out its scope's hold, or a pause, and no reply can shorten those.
        return "goes_ahead" if run.state is State.APPROVED else None
    stance = run.stances.get(reply.person, reply)
    if reply.reading == "command" and stance.seq < reply.seq and any(one.person == reply.person for one in run.doubts):
        return "help"  # "Go on" lifts a hold under the list of what is held. Here it takes a yes.
    if stance is not reply and (stance.seq > reply.seq or stance.verdict == Verdict.APPROVE):
        return None  # A later word of theirs gets its own answer, and thanks from someone whose yes stands needs none.
    came_after_approval = "approved" in run.last and run.last["approved"].seq < reply.seq
    if reply.verdict == Verdict.APPROVE:  # One that was given unaware of a doubt is shown the doubt instead.
        fell_short = came_after_approval or "approved" not in run.last
        return "progress" if run.state is State.PENDING and fell_short and reply.person in run.counted else None
    if run.state is State.APPROVED:  # What came before is answered by the notice of the hold, or by the receipt.
        return "goes_ahead" if came_after_approval and reply not in run.doubts else None
    return "withdrawn" if withdraws else "help"


def _too_late(run: Run, reply: Judged) -> str | None:
    """The kind of answer to a reply that came too late, if any. The receipt answers a reply refused earlier."""
    came_late = reply.reason == Code.EXPIRED or reply.checks["still_undecided"] != "pass"
    # The notice of an expiry covers a yes that came in time, and that of a restore all that is read again after it.
    covered = reply.reason == Code.EXPIRED and reply.in_time and reply.verdict == Verdict.APPROVE
    covered |= bool(run.ending and run.ending.reason == RESTORED and reply.arrived_at < stamp(run.ending.at))
    for_us = reply.checks["addressed_to_gateway"] == "pass" and reply.reading != "only_courtesy"
    return "late" if came_late and for_us and not covered else None
