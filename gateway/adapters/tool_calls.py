"""A model's tool call behind approval, whatever the framework.

A framework's own approval is a flag in its saved state, so a state that is resumed twice acts twice. Here the
framework only pauses. The call's id is its key, and the claim and the report stand around the tool itself.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypedDict, TypeVar

from pydantic_core import to_jsonable_python

from gateway.client.backend import Backend
from gateway.client.claim import Claim, Errors, ask
from gateway.client.endings import AlreadyDone, Snapshot, StillOpen, run_from
from gateway.client.intake import with_environment
from gateway.core import jsontext
from gateway.core.binding import Binding
from gateway.core.errors import NotFound, ProposalError, WrongState
from gateway.core.jsontext import Json
from gateway.core.proposal import make_proposal
from gateway.core.states import State
from gateway.doors.bound_function import of_tool
from gateway.doors.calls import summary_of, why_not
from gateway.doors.gate import Gate, NoClaim
from gateway.doors.python import Gateway

_T = TypeVar("_T")


class ToolOptions(TypedDict, total=False):
    pause: bool
    summary: Callable[[str, Json], str]
    risks: Sequence[str]
    expires_in: str | timedelta | None
    timeout: float | None
    failed_on: Errors
    not_shown: Collection[str]
    gateway: Gateway | None


@dataclass(frozen=True)
class ToolTerms:
    scope: str
    pause: bool = False  # Hand control back to the program while the person thinks, instead of blocking.
    summary: Callable[[str, Json], str] = summary_of  # Of the tool's name and arguments.
    risks: Sequence[str] = ()
    expires_in: str | timedelta | None = None
    timeout: float | None = None  # Seconds. Then the request is withdrawn, and the model is told.
    failed_on: Errors = ()
    not_shown: Collection[str] = ()  # Variables and attributes that the yes is not bound to.
    gateway: Gateway | None = None

    @property
    def gate(self) -> Gate:
        return Gate(self.gateway, 0 if self.pause else self.timeout, self.failed_on)


@dataclass(frozen=True)
class ToolAnswer:
    """What the model gets from a call that did not act."""

    content: Any
    is_error: bool = True


@dataclass(frozen=True)
class Waiting:
    run: Snapshot

    @property
    def about(self) -> Json:
        return {"run_id": self.run.run_id, "summary": self.run.summary}


@dataclass(frozen=True)
class ToolCall:
    terms: ToolTerms
    tool: str
    arguments: Json
    ids: Sequence[str | None]  # The conversation's and the call's.
    history: Callable[[], object]  # The conversation so far, in any form that prints its tool results.
    function: object = None  # What the framework calls.
    problem: str | None = None  # Why the tool could not take this call.

    @property
    def payload(self) -> Json:
        return {"tool": self.tool, "arguments": self.arguments}

    def bind(self) -> Binding:
        return self._binding().making(self.payload)

    def _binding(self) -> Binding:
        left_out = self.terms.not_shown
        return of_tool(self.tool, self.function, [left_out] if isinstance(left_out, str) else left_out)

    def ask(self, backend: Backend) -> str:
        terms, payload = self.terms, self.payload
        # With the content, since some models number their calls from one in every turn.
        key = f"tool-call-{jsontext.digest([self.ids, payload])}"
        for run in backend.find(terms.scope, key):
            return str(run["run_id"])
        fields = {"decision_scope": terms.scope, "summary": terms.summary(self.tool, self.arguments), "key": key}
        proposal = make_proposal(fields | {"payload": payload, "risks": terms.risks, "expires_in": terms.expires_in})
        proposal = with_environment(proposal.model_copy(update={"binding": self._binding()}))
        if corrected := self._corrected(backend):
            with suppress(WrongState):  # A parallel call has just become its revision.
                return ask(backend, proposal.model_copy(update={"revises": corrected}))
        try:
            return ask(backend, proposal)
        except ProposalError:  # A second resumption may have come between, and proposed it as the revision.
            for run in backend.find(terms.scope, key):
                return str(run["run_id"])
            raise

    def instead(self, backend: Backend, cause: NoClaim) -> ToolAnswer | Waiting:
        run = cause.run
        if isinstance(cause, AlreadyDone):
            return ToolAnswer((run.result or {}).get("value", why_not(run)), is_error=False)
        if isinstance(cause, StillOpen):
            if self.terms.pause:
                return Waiting(run)
            with suppress(WrongState):  # Or a yes would come when nobody is left to act on it.
                run = run_from(backend.cancel(run.run_id, "The agent stopped waiting."))
        mark = f" [{self.tool} may correct run {run.run_id}]" if run.state is State.CHANGES_REQUESTED else ""
        return ToolAnswer(why_not(run) + mark)

    def refusal(self) -> ToolAnswer | None:
        """The answer to a call that cannot run or that no plan can hold, so that the model can mend it. Else None."""
        if self.problem:
            return ToolAnswer(f"The call was not made: {self.problem}.")
        try:
            jsontext.check(self.arguments, "arguments")
        except ValueError as error:
            return ToolAnswer(f"The call was not made: {error}.")
        return None

    def _corrected(self, backend: Backend) -> str | None:
        """The run that this call corrects. Anyone can write into a history, so it is checked."""
        marks = re.findall(rf"\[{re.escape(self.tool)} may correct run ([\w-]+)\]", str(self.history()))
        for run_id in reversed(marks[-20:]):
            with suppress(NotFound):
                run = backend.status(run_id)
                is_ours = run["decision_scope"] == self.terms.scope and backend.proposer in (None, run["proposer"])
                if is_ours and run["state"] == State.CHANGES_REQUESTED and not run["successor"]:
                    return str(run_id)
        return None


def keep(claim: Claim, value: _T) -> _T:
    """Store the tool's value on the claim, so that a second resumption gets that value instead of acting."""
    with suppress(ValueError):
        claim.result = {"value": to_jsonable_python(value)}
    return value
