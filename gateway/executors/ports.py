"""What the flow needs from an executor."""

from dataclasses import dataclass, field
from typing import Protocol

from gateway.core.approval import Approval, Outcome
from gateway.core.jsontext import Json
from gateway.core.plan import CALLER, Action
from gateway.core.proposal import Files, Proposal
from gateway.core.settings.scope import Scope
from gateway.store.folder import RunFolder
from gateway.store.locks import Lock


@dataclass(frozen=True)
class Prepared:
    name: str  # The plan's `executor`.
    content: Json = field(default_factory=dict)  # The plan's `prepared`.
    recipients: tuple[str, ...] = ()  # If the plan is a mail.
    warning: str = ""  # For the proposer.
    essence: str = ""  # Stands for the files when proposals are compared, if a retry may change their bytes.
    is_stamped: bool = False  # Its files carry their own date and id, so that the same bytes again are a retry.


@dataclass(frozen=True)
class Job:
    approval: Approval
    folder: RunFolder
    worker: Lock  # Whoever has this descriptor open counts as the live worker.


class Executor(Protocol):
    payload_schema: Json = {"type": "object"}  # Unless the scope declares one.

    def action(self, scope: Scope) -> Action:
        """How the scope would run today. It never raises: what is missing just makes it differ."""

    def has_place_for(self, scope: Scope, payload: Json, key: str) -> bool:
        """Whether the action would get this field, if the gateway added it to the payload."""
        return True

    def prepare(self, scope: Scope, proposal: Proposal, files: Files) -> Prepared:
        """Refuse what could not run, and do now whatever the approver must see the result of."""

    def bound(self, action: Action) -> dict[str, str]:
        """The digests of what else decides the effect, as it is now: see `core/binding.py`. It never raises."""
        return {}

    def run(self, job: Job) -> Outcome:
        """Called once per claim. An exception makes the run `unknown`."""


# The `caller` executor: the agent's own process claims the run, acts, and reports back.


class Caller(Executor):
    def action(self, scope: Scope) -> Action:
        return Action(kind=CALLER)

    def has_place_for(self, scope: Scope, payload: Json, key: str) -> bool:
        return False  # The caller makes its own call.

    def prepare(self, scope: Scope, proposal: Proposal, files: Files) -> Prepared:
        return Prepared(CALLER)

    def run(self, job: Job) -> Outcome:
        raise RuntimeError("the service never claims a caller's run")
