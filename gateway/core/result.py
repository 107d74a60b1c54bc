"""What is said about a run: publish-result.json, and the status that doors hand to agents. Neither has a token."""

from gateway.core import states
from gateway.core.jsontext import Json
from gateway.core.run import Run
from gateway.core.times import stamp

RESULT_FILE = "publish-result.json"


def decided_by(run: Run) -> list[str]:
    """The addresses whose replies decided the run."""
    if run.state in states.CLAIMED or run.state is states.State.APPROVED:
        people = run.last["claimed" if run.state in states.CLAIMED else "approved"].data["by"]
    else:
        people = [run.ending.data["by"]] if run.ending and "words" in run.ending.data else []
    return [run.stances[person].data["sender"] for person in people]


def result_document(run: Run) -> Json:
    def time_of(type: str) -> str | None:
        return stamp(run.last[type].at) if type in run.last else None

    ending = run.ending.data if run.ending else {}
    claimed = run.state in states.CLAIMED
    return {
        "run_id": run.id,
        "plan_hash": run.terms.plan_hash,
        "decision_scope": run.terms.decision_scope,
        "executor": run.terms.executor,
        "status": run.state.value,
        "decided_by": decided_by(run),
        "created_at": stamp(run.terms.created_at),
        "expires_at": stamp(run.terms.expires_at),
        "approved_at": time_of("approved") if claimed or run.state is states.State.APPROVED else None,
        "started_at": time_of("claimed") if claimed else None,
        "ended_at": stamp(run.ending.at) if run.ending else None,
        "reason": ending.get("reason"),
        "detail": ending.get("detail", ""),
        "words": ending.get("words", ""),
        "by": ending.get("by"),
        "result": ending.get("result"),
    }


def status(run: Run) -> Json:
    terms = run.terms
    document = result_document(run)
    bounce = run.last.get("bounced")
    return {
        "run_id": run.id,
        "state": document.pop("status"),
        "summary": terms.summary,
        "proposer": terms.proposer,
        **document,
        "approvers": [person.id for person in run.asked],
        "quorum": terms.policy.quorum,
        "waiting_for": [person.id for person in run.missing] if run.state is states.State.PENDING else [],
        "bounced": (bounce.data["detail"] or "A mail could not be delivered.") if bounce else None,
        "revises": terms.revises,
        "renews": terms.renews,
        "successor": run.successor,
    }
