"""What is said about a run: publish-result.json, and the status that doors hand to agents. Neither has a token."""

from gateway.core import events, states
from gateway.core.jsontext import Json
from gateway.core.run import Run
from gateway.core.times import stamp

RESULT_FILE = "publish-result.json"


def decided_by(run: Run) -> list[str]:
    """The addresses whose replies decided the run."""
    return [run.stances[person].sender for person in deciders(run)]


def deciders(run: Run) -> list[str]:
    """The ids of the people whose replies decided the run."""
    yes = run.latest(events.Claimed) if run.state in states.CLAIMED else run.latest(events.Approved)
    if yes and (run.state in states.CLAIMED or run.state is states.State.APPROVED):
        return list(yes.by)
    return [run.ending.by] if run.ending and run.ending.by and run.ending.words is not None else []


def stood_in(run: Run) -> Json:
    """For each stand-in, the people for whom the stand-in's yes counted."""
    yes = run.latest(events.Claimed) if run.state in states.CLAIMED else run.latest(events.Approved)
    return dict(yes.stood_in) if yes and run.state in (*states.CLAIMED, states.State.APPROVED) else {}


def partly_sent(run: Run) -> Json | None:
    """The last try's result, for a mail that has reached some recipients while others were put off."""
    released = run.latest(events.Released)
    return released.result if released and "delivered" in run.last and run.state not in states.CLAIMED else None


def result_document(run: Run) -> Json:
    def time_of(type: str) -> str | None:
        return stamp(run.last[type].at) if type in run.last else None

    ending = run.ending or events.Ended()
    claimed = run.state in states.CLAIMED
    return {
        "run_id": run.id,
        "plan_hash": run.terms.plan_hash,
        "decision_scope": run.terms.decision_scope,
        "executor": run.terms.executor,
        "status": run.state.value,
        "decided_by": decided_by(run),
        "stood_in": stood_in(run),
        "requested_by": run.terms.requested_by,
        "created_at": stamp(run.terms.created_at),
        "not_before": run.terms.not_before and stamp(run.terms.not_before),
        "expires_at": stamp(run.terms.expires_at),
        "approved_at": time_of("approved") if claimed or run.state is states.State.APPROVED else None,
        "started_at": time_of("claimed") if claimed else None,
        "ended_at": stamp(run.ending.at) if run.ending else None,
        "reason": ending.reason,
        "detail": ending.detail,
        "words": ending.words or "",
        "by": ending.by,
        "result": ending.result if ending.result is not None else partly_sent(run),
    }


def status(run: Run) -> Json:
    terms = run.terms
    document = result_document(run)
    bounce = run.latest(events.Bounced)
    return {
        "run_id": run.id,
        "state": document.pop("status"),
        "summary": terms.summary,
        "proposer": terms.proposer,
        **document,
        "approvers": [person.id for person in run.asked],
        "quorum": terms.policy.quorum,
        "rule": run.rule.model_dump(mode="json"),
        "waiting_for": [person.id for person in run.missing] if run.state is states.State.PENDING else [],
        "bounced": (bounce.detail or "A mail could not be delivered.") if bounce else None,
        "revises": terms.revises,
        "renews": terms.renews,
        "successor": run.successor,
    }
