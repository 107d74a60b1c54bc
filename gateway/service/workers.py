"""The threads in which actions run, so that a slow one holds up neither polling nor other runs."""

import threading
from collections.abc import Callable
from functools import partial

from gateway.core import limits
from gateway.core.states import State
from gateway.flow import execute
from gateway.flow.execute import WorkerClaim
from gateway.flow.ports import Context
from gateway.flow.review import on_its_own
from gateway.store import durable


class Workers:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._changed = threading.Condition()
        self._busy: set[str] = set()

    @property
    def has_room(self) -> bool:
        return len(self._busy) < limits.RUNNING_ACTIONS

    def __contains__(self, run_id: object) -> bool:
        return run_id in self._busy

    def __len__(self) -> int:
        return len(self._busy)

    def start(self, claim: WorkerClaim) -> None:
        try:
            self.aside(claim.approval.plan.run_id, partial(self.carry_out, claim))
        except RuntimeError:
            claim.worker.release()
            raise

    def aside(self, run_id: str, work: Callable[[], None]) -> None:
        """Do slow work on a run in its own thread. Until it ends, the service takes no other step with that run."""
        with self._changed:
            self._busy.add(run_id)
        try:
            threading.Thread(target=self._work, args=(run_id, work), name=f"run-{run_id}").start()
        except RuntimeError:
            self._leave(run_id)
            raise

    def wait(self, until_at_most: int = 0) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._busy) <= until_at_most)

    def carry_out(self, claim: WorkerClaim) -> None:
        run_id = claim.approval.plan.run_id
        try:
            outcome = execute.act(self._context, claim)
            if outcome.state is State.APPROVED:
                self._context.backoff.failed(f"act {run_id}")
            else:
                self._context.backoff.forget(f"act {run_id}")
            with on_its_own(self._context, run_id, "act"):
                record = partial(execute.record, self._context, run_id, claim.ticket, outcome)
                durable.insist(record, f"{run_id} ended as {outcome.state}")
        finally:
            claim.worker.release()

    def _work(self, run_id: str, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            self._leave(run_id)

    def _leave(self, run_id: str) -> None:
        with self._changed:
            self._busy.discard(run_id)
            self._changed.notify_all()
