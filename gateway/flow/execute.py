"""At most once: claim, act, record. The claim is on disk before the effect, and a crash never hands it back."""

import logging
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gateway.core import agenda, decide, events, schedule
from gateway.core.approval import Approval, NotYet, Outcome, authorize
from gateway.core.binding import Binding
from gateway.core.checks import Refusal
from gateway.core.errors import Damaged, GatewayError, NotFound, WrongState
from gateway.core.events import ENDINGS
from gateway.core.jsontext import sha256
from gateway.core.masking import masked, without_echoes
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.core.times import stamp
from gateway.executors.ports import Job
from gateway.flow import binding, machine, restore, withheld
from gateway.flow.inbox import LockedInbox, open_inbox
from gateway.flow.ports import WITNESS_LOCK, Context
from gateway.flow.review import case_of
from gateway.store import durable, pause
from gateway.store.folder import Change
from gateway.store.index.runs_table import Mark

log = logging.getLogger(__name__)

_ORPHAN_GRACE = timedelta(seconds=30)


@dataclass(frozen=True)
class WorkerClaim(Job):
    ticket: str  # Only its holder may report the outcome.
    head: str  # The hash of its event.


def claim_as_caller(
    context: Context, run_id: str, *, leased: bool, door: Binding | None = None
) -> WorkerClaim | NotYet:
    """Claim a `caller` run, for a door whose own process carries out the action."""
    run = context.store.folder(run_id).read()
    if not run.terms.policy.action.is_callers:
        raise WrongState(f"Run {run_id} is carried out by the gateway itself. Wait for it instead.")
    if run.state is not State.APPROVED:
        return NotYet.NOT_APPROVED
    # Callers ask every second, and each time every folder would be searched.
    if schedule.time_to_go(run.terms.not_before, datetime.now(UTC)):
        return NotYet.HELD
    if (standing := pause.standing_pause(context.store)) and agenda.knows_of(run, standing):
        return NotYet.PAUSED
    sight = binding.look(context, run, door)
    with open_inbox(context) as inbox:
        claimed = claim(inbox, run_id, leased=leased, sight=sight)
    if isinstance(claimed, NotYet):
        context.store.sync_record()  # A stop may just have been read, with no service there to record it.
        return claimed
    try:
        ensure_recorded(context, claimed)
    except (GatewayError, OSError) as error:
        with claimed.worker, suppress(GatewayError, OSError):  # The caller needs the first cause.
            record(context, run_id, claimed.ticket, _unwitnessed(error))
        raise
    return claimed


def claim(
    inbox: LockedInbox, run_id: str, *, leased: bool = False, sight: binding.Sight | None = None
) -> WorkerClaim | NotYet:
    """Read every channel to its end, check everything again, and claim. A run that fails a check is ended.

    `sight` is from `binding.look`, which must have ended before the inbox was opened.
    The claim's worker lock is held: release it after `record`. A leased claim is for a worker on another machine,
    which can hold no lock here, and counts as alive for the scope's timeout, or as `extend` prolongs that.
    """
    context = inbox.context
    folder = context.store.folder(run_id)
    inbox.read(thorough=True)
    with context.store.index.lagging():  # What the record has is all that matters there.
        run = restore.mend(context, run_id)
    if not inbox.is_clear(run):
        return NotYet.UNREAD
    machine.end_if_yes_may_be_spent(context, run)
    worker = folder.worker_lock()
    if worker is None:
        return NotYet.NOT_APPROVED
    ticket, claimed = secrets.token_hex(16), False
    try:
        with context.store.lock(pause.LOCK), folder.edit() as change:
            verdict = authorize(case := case_of(context, folder, change))
            if isinstance(verdict, Approval):
                verdict = binding.compare(context, change.run, verdict, sight)
            if isinstance(verdict, Approval):
                until = stamp(change.now + timedelta(seconds=verdict.plan.policy.timeout)) if leased else None
                change.record(
                    events.Claimed(
                        **decide.carried_by(case), ticket_sha256=sha256(ticket.encode()), lease=until, rules=2
                    )
                )
            elif isinstance(verdict, Refusal):
                change.record(decide.called_off(case, verdict))
                log.info("%s is %s: %s", run_id, change.run.state, verdict.detail)
            elif verdict is NotYet.NO_QUORUM:
                change.record(events.Withdrawn(reason="recount", detail="Too few of its approvals still count."))
                for event in decide.recount(case):
                    change.record(event)
            elif verdict is NotYet.PAUSED and case.pause and not agenda.knows_of(change.run, case.pause):
                change.record(events.Paused(since=stamp(case.pause.since), by=case.pause.by, reason=case.pause.reason))
        if not isinstance(verdict, Approval):
            return verdict if isinstance(verdict, NotYet) else NotYet.NOT_APPROVED
        claimed = True
        return WorkerClaim(verdict, folder, worker, ticket, change.run.events[-1].hash)
    finally:
        if leased or not claimed:
            worker.release()


def ensure_recorded(context: Context, claim: WorkerClaim) -> None:
    """See that the record and the mailbox have the claim before its effect, or a restore could bring a second one."""
    store, run_id = context.store, claim.approval.plan.run_id
    with store.lock(WITNESS_LOCK):  # Claims that wait here are mostly taken along by the one before them.
        with store.index.lagging():
            place = store.recorded_to(run_id, claim.head)
        if not (place := place or store.recorded_to(run_id, claim.head)):
            raise Damaged(f"The folder of run {run_id} changed just after the claim.")
        context.channels[0].witness(place)


def _unwitnessed(error: Exception) -> Outcome:
    return Outcome(State.APPROVED, f"The claim could not be recorded: {error}")


def act(context: Context, claim: WorkerClaim) -> Outcome:
    plan = claim.approval.plan
    try:
        ensure_recorded(context, claim)
        context.settings  # noqa: B018 (a config that broke meanwhile would pass for a crash of the executor)
    except (GatewayError, OSError) as error:
        return _unwitnessed(error)
    try:
        return context.executor(plan.policy.action.kind).run(claim)
    except Exception as error:  # We cannot tell how far it got.
        log.exception("%s: the executor crashed", plan.run_id)
        return Outcome(State.UNKNOWN, f"The executor crashed ({type(error).__name__}).")


def record(context: Context, run_id: str, ticket: str, outcome: Outcome) -> Run:
    """Store what came of a claim. A late result settles `unknown`; a repeated one changes nothing."""
    given = withheld.as_given(context.store, folder := context.store.folder(run_id))
    detail, result = (masked(without_echoes(part, given)) for part in (outcome.detail, outcome.result))
    outcome = replace(outcome, detail=detail, result=result)
    with folder.edit() as change:
        _require_ticket(run := change.run, ticket, "report on it")
        if run.state is State.RUNNING:
            change.record(ENDINGS.get(outcome.state, events.Released)(detail=outcome.detail, result=outcome.result))
            if outcome.state is State.APPROVED and (stop := decide.second_thoughts(run)):
                change.record(stop)
        elif run.state is State.UNKNOWN and outcome.state is not State.UNKNOWN:
            ending = ENDINGS[State.DONE if outcome.state is State.DONE else State.FAILED]
            change.record(ending(detail=outcome.detail, result=outcome.result, reason="late_result"))
    if run.ending and run.ending.reason == "resolved" and "late_result" not in run.last:
        run = _record_after_resolve(context, run_id, outcome)
    forget(context, run_id)
    if run.state is State.DONE:
        withheld.forget(context.store, run_id)
    log.info("%s is %s. %s", run_id, run.state, outcome.detail)
    return run


def _require_ticket(run: Run, ticket: str, wish: str) -> None:
    if not (claimed := run.latest(events.Claimed)) or claimed.ticket_sha256 != sha256(ticket.encode()):
        raise WrongState(f"Run {run.id} was not claimed with this ticket. Only its worker can {wish}.")


def _record_after_resolve(context: Context, run_id: str, outcome: Outcome) -> Run:
    """Record a result that comes after a person settled the run. Unless it failed, cancel any open renewal."""
    store, state = context.store, State.FAILED if outcome.state is State.APPROVED else outcome.state
    with store.lock("propose"):  # No renewal comes between.
        parent = run_id
        while state is not State.FAILED and (renewals := store.find(Mark.PARENT, parent)):
            parent = renewals[0]
            with suppress(NotFound), store.folder(parent).edit() as change:
                if change.run.state in UNCLAIMED:
                    detail = f"Run {run_id}, which it asks for again, has now reported that it is {state}."
                    change.record(ENDINGS[State.CANCELLED](by="gateway", reason="late_result", detail=detail))
        with store.folder(run_id).edit() as change:
            if "late_result" not in change.run.last:
                change.record(events.LateResult(state=state, detail=outcome.detail, result=outcome.result))
    return change.run


def notice_lost_worker(context: Context, run_id: str) -> Run:
    """A claim with no result and no live worker is `unknown`. It is never retried: a person must look."""
    folder = context.store.folder(run_id)
    if (run := folder.read()).state is not State.RUNNING:
        return run
    vacancy = folder.worker_lock()
    try:
        with folder.edit() as change:
            if change.run.state is State.RUNNING and (cause := _lost(context, change, locked=vacancy is None)):
                change.record(ENDINGS[State.UNKNOWN](reason="worker_lost", detail=cause))
                log.warning("%s is unknown: %s Settle it with `gateway resolve`.", run_id, cause)
    finally:
        if vacancy:
            vacancy.release()
    return change.run


def _lost(context: Context, change: Change, *, locked: bool) -> str | None:
    claimed, policy = change.run.of_type(events.Claimed)[-1], change.run.terms.policy
    if claimed.lease:
        alive = change.now < datetime.fromisoformat(claimed.lease) or is_extended(context, change.run, change.now)
        return None if alive else "The caller did not report back in time."
    if not locked:
        return "The worker stopped before it recorded a result."
    # A script that outlived its service has nobody to time it out.
    overdue = change.now > claimed.at + timedelta(seconds=policy.timeout) + _ORPHAN_GRACE
    return "The script is still running, past its timeout." if overdue and policy.action.command else None


# A worker on another machine can hold no lock here. Each sign of life counts for the timeout of its scope.
# A sign is no evidence, so it stays out of the log. Losing one only makes the run `unknown` until its report comes.


def extend(context: Context, run_id: str, ticket: str) -> Run:
    with context.store.folder(run_id).edit() as change:
        _require_ticket(run := change.run, ticket, "extend its lease")
        if run.state is not State.RUNNING:
            raise WrongState(f"Run {run_id} is {run.state}, so it has no lease. Report what came of it.")
        durable.make_folder(_sign(context, run_id).parent)
        _sign(context, run_id).touch(0o600)
    return run


def is_extended(context: Context, run: Run, now: datetime) -> bool:
    try:
        signed = datetime.fromtimestamp(_sign(context, run.id).stat().st_mtime, UTC)
    except FileNotFoundError:
        return False
    return now < signed + timedelta(seconds=run.terms.policy.timeout)


def forget(context: Context, run_id: str) -> None:
    _sign(context, run_id).unlink(missing_ok=True)


def _sign(context: Context, run_id: str) -> Path:
    return context.store.state / "leases" / run_id
