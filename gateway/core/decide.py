"""What a reply does to a run: a case goes in, the events to record come out. Every channel's replies pass here.

A yes must pass every check. What `stops` says may be a stop holds the run even if it is refused: see `Run.doubts`.
Whether a reply is refused or not, `acknowledgements` sees that its writer learns what came of it.
"""

import re
from collections.abc import Iterator
from dataclasses import asdict, replace

from gateway.core import events, reply_commands, schedule, states, stops
from gateway.core.checks import GENUINE, IDENTITY, STANDING, TIMING, Case, Code, Refusal, kept_words
from gateway.core.events import ENDINGS, Event
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.pause import PAUSED
from gateway.core.reply import Reply
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.times import at_the_latest, stamp
from gateway.core.verdict import YES_NOW, Command, Verdict

_STATUS_CODE = re.compile(r"\b[45](?:[0-5][0-9]|\.[0-9]\.[0-9]{1,3})\b")  # RFC 5321 and RFC 3463.
_ENDS_AS = {
    Code.SCOPE_REMOVED: State.CANCELLED,
    Code.EXECUTOR_CHANGED: State.TAMPERED,
    Code.EXPIRED: State.EXPIRED,
    Code.PLAN_CHANGED: State.TAMPERED,
    Code.FILE_CHANGED: State.TAMPERED,
    Code.BOUND_CHANGED: State.TAMPERED,
    Code.REFUSED_AT_START: State.CANCELLED,
}


def decide(case: Case, reply: Reply, file: str, *, is_loose: bool = False) -> Iterator[Event]:
    """The events that follow from a reply. The caller records each in turn, so `case.run` is current throughout.

    A reply that `is_loose` has held other runs too, and is answered with those. Its words may be about them.
    """
    wish, edits = None if reply.citation.digest else reply.reading.command, reply.reading.edits
    if wish is Command.NOW and not (
        case.run.state in states.UNCLAIMED and schedule.time_to_go(case.run.terms.not_before, case.now)
    ):
        is_repeated = case.run.state is State.APPROVED and reply.reading.verdict is Verdict.APPROVE
        wish, reply = None, replace(reply, reading=replace(reply.reading, reason=YES_NOW)) if is_repeated else reply
    if wish in (Command.EDIT, Command.NOW):
        reply = replace(reply, reading=replace(reply.reading, verdict=Verdict.CHANGES))
    as_yes = replace(reply, reading=replace(reply.reading, verdict=Verdict.APPROVE))
    # Asked of the reply as it is too, since a copy is known by its verdict.
    counts = (
        wish
        and reply_commands.fits(case.run, wish)
        and not any(check(case, r) for check in IDENTITY for r in (reply, as_yes))
    )
    yield from _judge(case, reply, file, is_loose)
    judged = case.run.replies[-1]
    if counts and wish and judged.person and not (wish in reply_commands.REVISING and judged.reason):
        yield events.Wished(file=file, person=judged.person, wish=wish, edits=edits)
    elif judged.person and _is_yes_after_expiry(case.run, judged):
        yield events.Wished(file=file, person=judged.person, wish=Command.RENEW)
    yield from recount(case)


def _is_yes_after_expiry(run: Run, reply: events.Judged) -> bool:
    """Whether the reply asks for a new request by saying yes too late. A caller has stopped waiting by then."""
    is_yes = reply.verified and reply.verdict == Verdict.APPROVE and not (reply.in_time or reply.digest)
    is_renewable = run.state is State.EXPIRED and reply_commands.offered(run) and not reply_commands.waiting(run)
    return bool(is_yes and is_renewable) and not run.terms.policy.action.is_callers


def _judge(case: Case, reply: Reply, file: str, is_loose: bool) -> Iterator[Event]:
    run, verdict = case.run, reply.reading.verdict
    identity = {check.__name__: check(case, reply) for check in IDENTITY}
    timing = {check.__name__: check(case, reply) for check in TIMING}
    standing = {check.__name__: check(case) for check in STANDING}
    verified = not any(identity.values())
    in_time = at_the_latest(reply.arrived_at) <= case.deadline
    # A no runs nothing, so it needs no standing: the agent should get the person's words.
    declines = verdict in (Verdict.REJECT, Verdict.CHANGES) and in_time
    fault = None if declines else _first(standing)
    refusal = _first(identity) or _first(timing) or fault

    person = case.author(reply)
    flaws = {check.__name__ for check in GENUINE if identity[check.__name__]}
    genuine = person is not None and not flaws
    unproven = person is not None and flaws == {"sender_authenticated"} and not identity["token_matches"]
    holds = (genuine or unproven) and stops.holds_its_line(run, reply.reading)
    # A stranger's words are never passed on, since an agent would read them. Nor are words for someone else.
    heard = verified or (genuine and reply.reading.reason != "forward")
    heard &= not (reply.citation.digest and verdict is Verdict.UNCLEAR)  # It may be about any run of the list.
    record: Json = {
        "file": file,
        "channel": reply.channel,
        "message_id": mask(reply.message_id),
        "sender": reply.sender,
        "person": person and person.id,
        "verified": verified,
        "genuine": genuine,
        "holds": holds,
        "saw": reply.citation.saw,
        **({"gesture": reply.gesture} if reply.gesture else {}),
        **({"loose": True} if is_loose else {}),
        "arrived_at": stamp(reply.arrived_at),
        "written_at": reply.written_at and stamp(reply.written_at),
        "in_time": in_time,
        "verdict": verdict,
        "reading": reply.reading.reason,
        "words": kept_words(reply) if heard and not is_loose else "",
        "tied_by": reply.citation.tied_by,
        **({"digest": reply.citation.digest} if reply.citation.digest else {}),
        "signed": bool(reply.signatures),
        "signatures": reply.signatures,
        "authentication": asdict(reply.authentication),
        "checks": {name: found.code if found else "pass" for name, found in (identity | timing | standing).items()},
    }
    said = {"by": record["person"], "words": record["words"]}
    if verified and run.state is State.FROZEN:
        yield events.Mailed(proof=file)  # We were stopped before we could note it, but here is an answer.
    if refusal:
        yield events.ReplyRefused(**record, reason=refusal.code, detail=mask(refusal.detail))
        if reply.reading.reason == "bounce" and (identity["token_matches"] is None or "delivered" in run.last):
            yield events.Bounced(file=file, detail=_bounce_detail(run, reply.reading.words))
        if verified and fault and run.state in states.UNCLAIMED:
            yield called_off(case, fault)
        elif run.replies[-1].takes_back and run.state is State.APPROVED and not has_quorum(case):
            yield events.Withdrawn(**said)
        return

    yield events.ReplyAccepted(**record)
    if verdict is Verdict.CHANGES:
        yield ENDINGS[State.CHANGES_REQUESTED](**said)
    elif verdict is Verdict.REJECT and run.state is State.APPROVED and (run.terms.policy.hold or run.terms.not_before):
        yield ENDINGS[State.CANCELLED](**said, reason="stopped")
    elif verdict is Verdict.REJECT:
        yield ENDINGS[State.REJECTED](**said)
    elif verdict is Verdict.APPROVE and run.state is State.PENDING and has_quorum(case):
        yield events.Approved(**carried_by(case))
    elif run.state is State.APPROVED and not has_quorum(case):
        yield events.Withdrawn(**said)


def hold(run: Run, held: events.Held) -> Iterator[Event]:
    """The events by which a message from elsewhere holds a run. No yes has seen it, so an approval is withdrawn."""
    if run.state in states.UNCLAIMED and held.message not in run.heard:
        yield held
        if run.state is State.APPROVED:
            yield events.Withdrawn(by=held.person, reason="held")


def let_go(case: Case, word: events.LetGo) -> Iterator[Event]:
    """The events that put a run back as it was before these loose messages. Nothing is approved that was not."""
    run = case.run
    held = [doubt.message for doubt in run.doubts if isinstance(doubt, events.Held) and doubt.message in word.messages]
    if held and run.state in states.UNCLAIMED:
        yield events.LetGo(person=word.person, messages=held, by_message=word.by_message, gesture=word.gesture)
        if run.state is State.PENDING and has_quorum(case):
            yield events.Approved(**carried_by(case))


def second_thoughts(run: Run) -> Event | None:
    """The cancellation, if an approver objected during a try that was handed back: in time to stop the next try."""
    for event in run.replies:
        if event.seq > run.last["claimed"].seq and event.takes_back:
            detail = "An approver wrote again while a try was under way, and that was not a yes."
            return ENDINGS[State.CANCELLED](by=event.person, reason="stopped", detail=detail)
    return None


def approvers(case: Case) -> list[str]:
    """Whose yes counts."""
    return list(_as_of_today(case, _yeses(case)).values())


def carried_by(case: Case) -> Json:
    """The log's fields for an approval or a claim: whose yes counts, and for whom."""
    by = approvers(case)
    return {"by": by} | ({"stood_in": stood_in} if (stood_in := case.run.rule.stood_in(by)) else {})


def recount(case: Case) -> Iterator[Event]:
    """What today's config means for an open run, if the log does not say so yet."""
    run, policy = case.run, case.run.terms.policy
    if case.current is None or run.state not in states.UNCLAIMED:
        return
    everyone = [*_yeses(case), *((person.id, email) for person in policy.everyone for email in person.emails)]
    able = (*_as_of_today(case, everyone).values(), *run.rule.barred)
    void = [person.id for person in policy.everyone if person.id not in able]
    stranded = not _are_enough(case, everyone, escalated=policy.escalate_after is not None)
    known = run.latest(events.Recounted) or events.Recounted(void=[], stranded=False)
    if (void, stranded) != (list(known.void), known.stranded):
        yield events.Recounted(void=void, stranded=stranded)


def has_quorum(case: Case) -> bool:
    return _are_enough(case, _yeses(case), escalated=case.run.is_escalated)


def _yeses(case: Case) -> list[tuple[str, str]]:
    return [(person, yes.sender) for person, yes in case.run.counted.items()]


def _are_enough(case: Case, senders: list[tuple[str, str]], *, escalated: bool) -> bool:
    """Whether these yeses meet the frozen rule and today's too, so that a config change only narrows."""
    people = _as_of_today(case, senders)
    if case.current is None or not case.current.needs(escalated=escalated).is_met(people):
        return False
    return case.run.terms.policy.needs(escalated=escalated).is_met(people.values())


def _as_of_today(case: Case, senders: list[tuple[str, str]]) -> dict[str, str]:
    """Today's id to the frozen id, for each sender who still counts. Two who are one person today count once."""
    distinct: dict[str, str] = {}
    for person, sender in senders:
        today = case.current.person(sender) if case.current else None
        if today and not case.is_barred(sender) and person not in distinct.values():
            distinct.setdefault(today.id, person)
    return distinct


def standing_fault(case: Case) -> Refusal | None:
    return next((found for check in STANDING if (found := check(case))), None)


def called_off(case: Case, fault: Refusal) -> Event:
    was_paused = case.pause and case.pause.covered(case.deadline)
    if fault.code is Code.EXPIRED and case.run.state is State.APPROVED and was_paused:
        return ENDINGS[State.EXPIRED](
            reason=PAUSED, detail="It was approved, and expired while the gateway was paused."
        )
    changed: Json = {"changed": fault.changed} if fault.changed else {}
    return ENDINGS[_ENDS_AS[fault.code]](reason=fault.code, detail=fault.detail, **changed)


def _bounce_detail(run: Run, report: str) -> str:
    """A bounce cut down to status codes and addresses that we wrote to: anyone can forge one, and agents read this."""
    ours = [*(email for person in run.asked for email in person.emails), *run.frozen.recipients]
    named = [address for address in dict.fromkeys(ours) if address in report.lower()]
    return " ".join([*named, *list(dict.fromkeys(_STATUS_CODE.findall(report)))[:4]])


def _first(findings: dict[str, Refusal | None]) -> Refusal | None:
    return next(filter(None, findings.values()), None)
