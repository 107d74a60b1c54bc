"""One pass: read the mailbox to its end, then start, expire or renew whatever is due."""

from collections.abc import Callable
from datetime import UTC, datetime

from gateway.channels.mail.read import judge_deferred, read_to_the_end
from gateway.core import agenda
from gateway.core.approval import NotYet
from gateway.core.errors import WrongState
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.flow import execute, propose
from gateway.flow.execute import Claim
from gateway.flow.ports import Context
from gateway.flow.review import on_its_own, review
from gateway.service.workers import Workers


def due(context: Context) -> list[str]:
    """Starts come first: the rest may wait on DNS."""
    sql = "SELECT state != 'approved', created_at, run_id FROM runs WHERE act_at <= ?"
    rows = sorted(map(tuple, context.store.index.query(sql, (stamp(datetime.now(UTC)),))))
    return [run_id for _, _, run_id in rows if context.patience.ready(f"act {run_id}")]


def advance(context: Context, workers: Workers, go_on: Callable[[], bool] = lambda: True) -> bool:
    """Returns false if it stopped early, for want of a free worker or because it was told to."""
    with read_to_the_end(context) as refresh:
        for run_id in due(context):
            if not (workers.has_room and go_on()):
                return False
            refresh()
            with on_its_own(context, run_id, "act"):
                _step(context, run_id, workers)
    return True


def look_for_lost_workers(context: Context, workers: Workers) -> None:
    for run_id in context.store.select("state = 'running'"):
        if run_id not in workers and context.patience.ready(f"watch {run_id}"):
            with on_its_own(context, run_id, "watch"):
                execute.notice_lost_worker(context, run_id)


def claim_as_caller(context: Context, run_id: str, *, leased: bool) -> Claim | NotYet:
    """For a door whose own process acts. It too must wait until the mailbox has been read to its end."""
    run = context.store.folder(run_id).read()
    if run.terms.policy.action.kind != "caller":
        raise WrongState(f"Run {run_id} is carried out by the gateway itself. Wait for it instead.")
    if run.state is not State.APPROVED:
        return NotYet.NOT_APPROVED
    with read_to_the_end(context):
        return execute.claim(context, run_id, leased=leased)


def _step(context: Context, run_id: str, workers: Workers) -> None:
    folder = context.store.folder(run_id)
    if (run := folder.read()).unjudged:
        with on_its_own(context, run_id, "judge"):  # If this fails, the run must still be able to expire.
            judge_deferred(context, run_id)
        run = folder.read()
    if run.state is State.APPROVED and run.terms.policy.action.kind != "caller":
        if isinstance(claim := execute.claim(context, run_id), Claim):
            workers.start(claim)
            return
        run = folder.read()
    elif run.is_open:
        run = review(context, run_id)
    if agenda.wants_renewal(run):
        propose.renew_unprompted(context, run)
        run = folder.read()
    still_due = (at := agenda.act_at(run)) is not None and at <= datetime.now(UTC)
    (context.patience.failed if still_due else context.patience.forget)(f"act {run_id}")
