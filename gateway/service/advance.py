"""One pass: read every channel to its end, then start, expire or renew whatever is due."""

from collections.abc import Callable, Container
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial

from gateway.core import agenda, approval, reply_commands
from gateway.core.errors import GatewayError
from gateway.core.jsontext import digest
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.flow import binding, execute, propose, restore
from gateway.flow.inbox import LockedInbox, open_inbox
from gateway.flow.ports import Context
from gateway.flow.reply_commands import grant
from gateway.flow.review import end_if_stranded, follow_config, on_its_own, review
from gateway.service.workers import Workers
from gateway.store.index.queries import Row
from gateway.store.pause import standing_pause


def due(context: Context, busy: Container[str] = ()) -> list[Row]:
    """The runs that need a step now. Approved runs come first, since the others may wait on DNS."""
    rows = sorted(context.store.to_act_on(datetime.now(UTC)), key=lambda row: row.state != State.APPROVED)
    rows = [row for row in rows if row.run_id not in busy]
    return [row for row in rows if context.backoff.ready(f"act {row.run_id}") and not _is_paused(context, row.run_id)]


def advance(inbox: LockedInbox, workers: Workers, go_on: Callable[[], bool] = lambda: True) -> bool:
    """Read, then take each step that is due. False if it stopped early, for want of a worker or on being told to."""
    context = inbox.context
    inbox.read()
    follow_config(context)
    for row in due(context, workers):
        if not (workers.has_room and go_on()):
            return False
        inbox.read(thorough=row.state == State.APPROVED)  # Here, so that an outage is the pass's, not one run's.
        with on_its_own(context, row.run_id, "act"):
            _step(inbox, row.run_id, workers, go_on)
    return True


def until_gestures_settle(context: Context) -> float:
    """Seconds until every run that waits only for a tap or a reaction to have stood can start."""
    now = datetime.now(UTC)
    soon = {*context.store.to_act_on(now + approval.GESTURE_WAIT)} - {*context.store.to_act_on(now)}
    runs = context.store.readable(row.run_id for row in soon if row.state == State.APPROVED)
    times = (at for run in runs if (at := approval.gesture_settles(run)) == agenda.act_at(run))
    return max(((at - now).total_seconds() for at in times), default=0)


def look_for_lost_workers(context: Context, workers: Workers) -> None:
    for run_id in (row.run_id for row in context.store.in_state(State.RUNNING)):
        if run_id not in workers and context.backoff.ready(f"watch {run_id}"):
            with on_its_own(context, run_id, "watch"):
                execute.notice_lost_worker(context, run_id)


def _step(inbox: LockedInbox, run_id: str, workers: Workers, go_on: Callable[[], bool]) -> None:
    context = inbox.context
    folder = context.store.folder(run_id)
    if (run := folder.read()).unjudged:
        with on_its_own(context, run_id, "judge"):  # If this fails, the run must still be able to expire.
            inbox.is_clear(run)
        run = folder.read()
    startable = run.state is State.APPROVED and not run.terms.policy.action.is_callers and not run.unjudged
    if (
        startable
        and binding.is_slow(context, run)
        and datetime.now(UTC) >= approval.held_until(run)
        and not run.is_stranded
    ):
        workers.aside(run_id, partial(_look_and_start, context, run, workers, go_on))
        return
    if startable and isinstance(claim := execute.claim(inbox, run_id), execute.WorkerClaim):
        workers.start(claim)
        return
    if (run := restore.mend(context, run_id)).state in UNCLAIMED:
        run = review(context, run_id)
    if (at := agenda.give_up_at(run)) and at <= datetime.now(UTC):
        inbox.read(thorough=True)
        if inbox.is_clear(folder.read()):
            run = end_if_stranded(context, run_id)
    if agenda.goes_on(run) and binding.is_slow(context, run):
        workers.aside(run_id, partial(_follow_up_alone, context, run))
    else:
        _follow_up(context, run)


def _look_and_start(context: Context, run: Run, workers: Workers, go_on: Callable[[], bool]) -> None:
    """Run the scope's check and preview, and only then read the channels and claim, so that a stop meanwhile is heard.

    Runs of a scope with a preview take turns, since one's action may change what the next one's preview would print.
    """
    name = run.terms.decision_scope
    with on_its_own(context, run.id, "act"):
        has_preview = (scope := context.settings.scopes.get(name)) and scope.preview
        with context.store.lock(f"preview-{digest(name)[:16]}") if has_preview else nullcontext():
            sight = binding.look(context, run) if go_on() else None
            with open_inbox(context) as inbox:
                claim = execute.claim(inbox, run.id, sight=sight if go_on() else None)
            if isinstance(claim, execute.WorkerClaim):
                workers.carry_out(claim)
                return
        _follow_up(context, review(context, run.id))


def _follow_up_alone(context: Context, run: Run) -> None:
    with on_its_own(context, run.id, "act"):
        _follow_up(context, run)


def _follow_up(context: Context, run: Run) -> None:
    """Grant what an approver wished for, and ask again where the gateway does so by itself."""
    run_id, folder = run.id, context.store.folder(run.id)
    if reply_commands.waiting(run):
        run = grant(context, run_id)
    if agenda.wants_renewal(run):
        propose.renew_unprompted(context, run)
        run = folder.read()
    still_due = (at := agenda.act_at(run)) is not None and at <= datetime.now(UTC) and not _is_paused(context, run_id)
    (context.backoff.failed if still_due else context.backoff.forget)(f"act {run_id}")


def _is_paused(context: Context, run_id: str) -> bool:
    """Whether the run waits only for `resume`. Trying it meanwhile would search every mail folder, time after time."""
    if pause := standing_pause(context.store):
        with suppress(GatewayError, OSError):
            run = context.store.folder(run_id).read()
            waits = run.state is State.APPROVED and not run.unjudged and not run.is_stranded
            return waits and agenda.knows_of(run, pause) and datetime.now(UTC) < run.terms.expires_at
    return False
