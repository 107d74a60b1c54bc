"""The `caller` executor: the agent's own process claims the run, acts, and reports back."""

from gateway.core.approval import Outcome
from gateway.core.plan import CALLER, Action
from gateway.core.proposal import Files, Proposal
from gateway.core.settings.scope import Scope
from gateway.executors.ports import Executor, Job, Prepared


class Caller(Executor):
    def action(self, scope: Scope) -> Action:
        return Action(kind=CALLER)

    def prepare(self, scope: Scope, proposal: Proposal, files: Files) -> Prepared:
        return Prepared(CALLER)

    def run(self, job: Job) -> Outcome:
        raise RuntimeError("the service never claims a caller's run")
