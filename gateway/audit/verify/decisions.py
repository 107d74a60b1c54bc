"""The log against the rules: each step must follow from the replies before it, under the frozen policy.

The transition table has already been applied, so there is no second claim unless the first was handed back.
"""

import json
from collections.abc import Iterator
from datetime import timedelta

from gateway.audit.verify.folder import Evidence
from gateway.audit.verify.report import Report
from gateway.core import events
from gateway.core.approval import hold_ends
from gateway.core.events import Event
from gateway.core.result import RESULT_FILE, result_document
from gateway.core.rule import spelt_out
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.core.verdict import Verdict

_DECLINED_BY: dict[str, Verdict] = {State.REJECTED: Verdict.REJECT, State.CHANGES_REQUESTED: Verdict.CHANGES}
_IN_EVERY_RESULT = {"run_id", "plan_hash", "status", "decided_by", "result"}


def claims_follow_from_replies(evidence: Evidence, report: Report) -> None:
    run = evidence.run
    faults = [
        f"events.jsonl line {event.seq} ({event.type}) {fault}."
        for before, event in evidence.history()
        for fault in _faults(before, event)
    ]
    if "rolled_back" in run.last:
        faults.append("The run was rolled back: its folder was put back from an earlier copy, and has lost events.")
    report.problems += faults
    if faults:
        return
    if not (claim := run.latest(events.Claimed)):
        report.proved.append("By the log, the plan was never started.")
        return
    people, released = ", ".join(claim.by), len(run.of_type(events.Released))
    how_often = "only" if released else "once,"
    report.proved.append(f"By the log, it started {how_often} before its expiry and on the approval of {people}.")
    report.unproved.append("That the executor was given this plan, and what came of it.")
    for word in run.of_type(events.LetGo):
        report.unproved.append(f"That {word.person} let it go on: that message is kept outside the run.")
    if released:
        report.unproved.append(f"That nothing happened in the {released} start(s) that were handed back.")


def _faults(run: Run, event: Event) -> Iterator[str]:
    """Why `event` cannot follow `run`."""
    match event:
        case events.ReplyAccepted():
            if not any(person.id == event.person and person.answers_from(event.sender) for person in run.asked):
                yield f"counts a reply from {event.sender}, who was not asked"
            if not (event.verified and event.authentication["passed"]):
                yield "counts a reply that was not authenticated"
            if event.verdict == Verdict.APPROVE and set(event.checks.values()) != {"pass"}:
                yield "counts a yes that failed a check"
        case events.Wished():
            if not any(
                (reply.file, reply.person) == (event.file, event.person) for reply in run.replies if reply.verified
            ):
                yield f"rests on no verified reply from {event.person}"
        case events.LetGo():
            if not {*event.messages} <= {one.message for one in run.of_type(events.Held) if one.person == event.person}:
                yield f"lets go what {event.person} had not held"
        case events.Approved():
            yield from _quorum_faults(run, event)
        case events.Claimed():
            yield from _quorum_faults(run, event)
            if event.at >= run.terms.expires_at:
                yield "comes after the request expired"
            if run.terms.not_before and event.at < run.terms.not_before:
                yield "comes before the time for which it was scheduled"
            hold = timedelta(seconds=run.terms.policy.hold)
            if hold and stamp(event.at) < stamp(hold_ends(run) if event.rules >= 2 else run.last["approved"].at + hold):
                yield "comes before the hold was over"
            for person in set(event.by) & (run.yeses.keys() - run.counted.keys()) if event.rules >= 2 else ():
                yield f"names {person}, whose yes was given unaware of a doubt"
            if run.unjudged:
                yield f"comes while {min(run.unjudged)} was still unread"
        case events.Ended() if event.type in _DECLINED_BY:
            stance = run.stances.get(event.by or "")
            if stance is None or stance.verdict != _DECLINED_BY[event.type]:
                yield f"rests on no such reply from {event.by}"
        case events.Reserved() | events.Delivered():
            if run.state not in (State.RUNNING, State.UNKNOWN):
                yield "sends a mail without a claim"
            if again := _reached(run) & set(event.recipients):
                yield f"sends the mail to {min(again)} a second time"
        case events.Released():
            tried = {address for reserved in run.of_type(events.Reserved) for address in reserved.recipients}
            if tried and tried <= _reached(run):
                yield "hands the claim back although the mail went out"


def _reached(run: Run) -> set[str]:
    return {address for sent in run.of_type(events.Delivered) for address in sent.recipients}


def _quorum_faults(run: Run, event: events.Approved | events.Claimed) -> Iterator[str]:
    people, rule = event.by, run.rule
    for person in people:
        if person not in run.yeses:
            yield f"names {person}, who had no yes in force"
        if person in rule.barred:
            yield f"names {person}, who asked for it"
    if rule.is_plain and not rule.is_met(people):
        yield f"rests on {len(set(people))} of the {run.terms.policy.quorum} approval(s) that the plan needs"
    for table in () if rule.is_plain else rule.unmet(people):
        yield f"rests on {', '.join(people) or 'nobody'}, while the plan needs {spelt_out(table)}"
    if event.stood_in != rule.stood_in(people):
        yield "does not say truly who stood in for whom"
    for reply in run.of_type(events.ReplyAccepted):
        if reply.verdict in _DECLINED_BY.values():
            yield f"passes over {reply.file}, which ended the run"


def result_follows_from_log(evidence: Evidence, report: Report) -> None:
    run = evidence.run
    if bool(run.ending) != (RESULT_FILE in run.files):
        report.problems.append(f"{RESULT_FILE} {'is missing' if run.ending else 'exists'}, yet the run is {run.state}.")
    elif RESULT_FILE in evidence.contents:
        stored, expected = json.loads(evidence.contents[RESULT_FILE]), result_document(run)
        # Versions may differ in the further fields that they write.
        shared = _IN_EVERY_RESULT | (stored.keys() & expected.keys())
        if wrong := sorted(key for key in shared if stored.get(key) != expected[key]):
            report.problems.append(f"{RESULT_FILE} disagrees with the log about {', '.join(wrong)}.")
        else:
            report.proved.append(f"{RESULT_FILE} agrees with the log.")


def gateway_saw_no_tampering(evidence: Evidence, report: Report) -> None:
    """Report a run that was ended since it was altered. Putting the file back afterwards does not clear the run."""
    if (run := evidence.run).ending and run.state is State.TAMPERED and not run.ending.changed:
        report.problems.append(f"The gateway ended the run as tampered: {run.ending.detail}")
