"""What `gateway status` shows: the runs that are not over, sorted by who must act."""

from datetime import datetime, timedelta

from gateway.audit.timeline import next_step
from gateway.core import states
from gateway.core.approval import held_until
from gateway.core.errors import Damaged, NotFound
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.run import Run
from gateway.core.states import State
from gateway.store.index.runs_table import DAMAGED
from gateway.store.runs import Store

_KINDS = ("unknown", "stuck", "running", "waiting", "scheduled")
_GRACE = timedelta(minutes=1)  # A step that is overdue by this much counts as stuck.


def open_runs(store: Store, now: datetime) -> dict[str, list[Json]]:
    found: dict[str, list[Json]] = {kind: [] for kind in _KINDS}
    for row in store.in_state(*{*states.OPEN, State.UNKNOWN}, DAMAGED):
        try:
            run = store.folder(row.run_id).read()
        except (Damaged, NotFound):
            remedy = f"See `gateway verify {row.run_id}`."
            kind, facts = "stuck", {"state": DAMAGED, "summary": "Its folder is damaged.", "next": remedy}
        else:
            step = next_step(run, now) or ""
            kind, facts = _kind(run, now), {"state": run.state, "summary": mask(run.terms.summary), "next": step}
        found[kind].append({"run_id": row.run_id, **facts})
    return found


def _kind(run: Run, now: datetime) -> str:
    if run.state in (State.UNKNOWN, State.RUNNING):
        return run.state.value
    is_quiet = now - run.events[-1].at > _GRACE
    if now - run.terms.expires_at > _GRACE or (is_quiet and (run.unjudged or run.state is State.FROZEN)):
        return "stuck"
    if run.state is not State.APPROVED:
        return "waiting"
    return "stuck" if is_quiet and now - held_until(run) > _GRACE else "scheduled"
