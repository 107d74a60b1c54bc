"""`requires_approval`: a function that runs only once a person has approved this very call."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from types import MethodType
from typing import Any, ParamSpec, TypeVar, cast

from gateway.client.backend import Backend
from gateway.client.claim import Claim, Errors, ask
from gateway.client.endings import AlreadyDone, ResultLost
from gateway.client.intake import with_environment
from gateway.core import jsontext
from gateway.core.binding import Binding
from gateway.core.errors import Damaged, ProposalError
from gateway.core.jsontext import Json
from gateway.core.masking import MASK, could_be, has_fingerprint, mask, masked
from gateway.core.proposal import Proposal, make_proposal
from gateway.core.states import FELL_THROUGH, UNCLAIMED, State
from gateway.doors import values
from gateway.doors.calls import Call, Function, summary_of
from gateway.doors.gate import Gate, NoClaim
from gateway.doors.python import Gateway

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Text = str | Callable[..., str] | None


def requires_approval(
    scope: str,
    *,
    summary: _Text = None,
    risks: Sequence[str] = (),
    key: _Text = None,
    expires_in: str | timedelta | None = None,
    not_before: str | datetime | Callable[..., str | datetime | None] | None = None,
    timeout: float | None = None,
    failed_on: Errors = (),
    not_shown: Collection[str] = (),
    gateway: Gateway | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Make each call of a function, sync or async, wait for approval in a scope whose executor is `caller`.

    The function's name and all its arguments are frozen and mailed, and it is called with the frozen values, at most
    once per approval. If it is not approved, the call raises a kind of NotDone. What it closes over, and a method's
    object, are shown too. The yes also covers its code and the globals that it names. `not_shown` names parameters,
    such as a context, and variables that are to be left out.

    `summary` and `key` are strings, or functions of the same arguments. With a `key`, a repeated call asks nobody and
    runs nothing: it returns what the first returned, or raises for the way in which the first ended. Other arguments
    under the same key are refused, except after a request for changes: then they are asked as its revision.

    `not_before` is a time, or a function of the same arguments. Once approved, the call waits until then.

    An exception from the function is passed on, and leaves the run `unknown`, since it may have come after the effect.
    `failed_on` names those that prove that nothing happened; they leave it `failed`, which can be renewed.
    """
    if not isinstance(scope, str):
        raise TypeError('requires_approval needs a scope: write @requires_approval("scope")')
    fields = {"decision_scope": scope, "risks": risks, "expires_in": expires_in}

    gate = Gate(gateway, timeout, failed_on)

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        if inspect.ismethod(function):
            return cast(Callable[_P, _R], MethodType(decorate(function.__func__), function.__self__))
        if isinstance(function, staticmethod | classmethod):
            return cast(Callable[_P, _R], type(function)(decorate(function.__func__)))
        lazy = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if lazy or not inspect.isfunction(function):
            # A generator acts after it has returned. A partial has arguments that no approver sees.
            raise TypeError("requires_approval needs a plain function or a method: no generator, partial or class")
        known = Function(function, [not_shown] if isinstance(not_shown, str) else not_shown)

        def errand_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Errand:
            call = Call(known, args, kwargs)
            given = call.describe(summary)
            shown = given if summary else summary_of(function.__name__, call.arguments)
            own: Json = {"summary": shown, "key": call.describe(key), "payload": call.payload}
            own["binding"] = call.binding().model_dump()
            own["not_before"] = not_before(*args, **kwargs) if callable(not_before) else not_before
            proposal = with_environment(make_proposal(fields | own))
            return _Errand(known, call, proposal, proposal.summary if summary else f"Call {function.__name__}")

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            async def act(claim: Claim) -> Any:
                return errand.keep(claim, await errand.ready(claim)())

            return await gate.call_async(errand := errand_of(args, kwargs), act)

        def call(*args: Any, **kwargs: Any) -> Any:
            errand = errand_of(args, kwargs)
            return gate.call(errand, lambda claim: errand.keep(claim, errand.ready(claim)()))

        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return cast(Callable[_P, _R], functools.wraps(function)(wrapper))

    return decorate


@dataclass(frozen=True)
class _Errand:
    known: Function
    call: Call
    proposal: Proposal
    bare_summary: str  # As the earliest runs of format 1 have it. Their keys must still replay.

    def ask(self, backend: Backend) -> str:
        latest, corrected = self._under_its_key(backend)
        try:
            return self._among(backend, latest) or ask(backend, self.proposal)
        except ProposalError as error:
            if run := self._among(backend, corrected):
                return run
            if parts := " and ".join(f"`{part}`" for part in self._barred_parts(backend)):
                raise ProposalError(f"{error} The approver must see all of the call: allow {parts} there.") from None
            raise

    def bind(self) -> Binding:
        return self.call.binding().making(self.call.payload)

    def ready(self, claim: Claim) -> Callable[[], Any]:
        try:
            return self.call.bound_to(claim.payload)
        except (ProposalError, ValueError) as error:
            claim.settle("failed", str(error))
            raise

    def keep(self, claim: Claim, value: _R) -> _R:
        try:
            claim.result = self.known.result_of(value)
        except ValueError as error:
            claim.detail = f"What the function returned was not kept: {error}."
        return value

    def instead(self, backend: Backend, cause: NoClaim) -> Any:
        """What another call of the same run returned."""
        if not isinstance(cause, AlreadyDone):
            raise cause
        match None if MASK in str(cause.run.result) else cause.run.result:  # A masked value is not the one returned.
            case {"value": value}:
                return value
            case {"typed_value": value} if kind := self.known.annotation("return"):
                with suppress(ValueError):
                    return values.rebuild(value, kind)
        if self.known.signature.return_annotation not in (None, "None"):
            raise ResultLost(cause.run) from None
        return None

    def _under_its_key(self, backend: Backend) -> tuple[Sequence[Json], Sequence[Json]]:
        """The key's latest run, and its earlier versions. Each may be this call's, though its proposal differs.

        The earlier versions count only if the call is neither the latest run nor a revision of it.
        """
        runs: Sequence[Json] = []
        if self.proposal.key:
            with suppress(Damaged):  # It shows again at the proposal.
                runs = backend.find(self.proposal.decision_scope, self.proposal.key)
        return runs[:1], [run for run in runs[1:] if run["state"] not in FELL_THROUGH]

    def _barred_parts(self, backend: Backend) -> list[str]:
        """The parts of the payload, such as `closure`, that the scope's schema has no room for."""
        schema = backend.scope(self.proposal.decision_scope)["schema"] or {}
        is_closed = schema.get("additionalProperties") is False
        return [part for part in self.proposal.payload if is_closed and part not in schema.get("properties", {})]

    def _among(self, backend: Backend, runs: Sequence[Json]) -> str | None:
        for run in runs:
            with suppress(Damaged):
                if self._was_this_call(backend.show(run["run_id"])):
                    return str(run["run_id"])
        return None

    def _was_this_call(self, run: Json) -> bool:
        function, payload = self.known.function, run["payload"]
        if not payload or run["state"] == State.TAMPERED or run["risks"] != [*self.proposal.risks]:
            return False
        # The earliest runs of format 1 hold only this much, even of a function with a closure or an object.
        bare = {"function": f"{function.__module__}.{function.__qualname__}", "arguments": self.call.arguments}
        shown, bare = jsontext.canonical(payload), masked(bare)
        if shown == jsontext.canonical(bare) and run["summary"] == mask(self.bare_summary):
            return not (self.proposal.not_before or run["not_before"])
        if run["summary"] != self.proposal.summary and MASK not in run["summary"]:
            return False
        if run["state"] in UNCLAIMED:  # Formats 1 and 2 show every attribute of an object, read or not.
            whole = self.call.described(whole=True)
            return whole != self.proposal.payload and shown == jsontext.canonical(masked(whole))
        if has_fingerprint(payload.get("arguments")) and could_be(payload, self.proposal.payload):
            return False  # Only the gateway can tell whether the secrets are the same.
        # Nothing starts from such a run, so this can only replay an ending. A stored run may lack the closure that
        # its scope's schema had no room for.
        is_stripped = shown == jsontext.canonical(bare | {"function": self.known.name})
        return is_stripped or self.call.repeats(payload)
