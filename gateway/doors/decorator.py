"""`requires_approval`: a function that runs only once a person has approved this very call."""

import asyncio
import functools
import inspect
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ParamSpec, TypeVar, cast

from gateway.client.endings import ResultLost, done
from gateway.client.intake import with_environment
from gateway.client.report import Ending
from gateway.client.timeouts import is_timeout
from gateway.client.waiting import Claimant
from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json
from gateway.core.proposal import Proposal, make_proposal
from gateway.core.text import one_line
from gateway.doors.api import Gateway
from gateway.doors.calls import Call, result_of

log = logging.getLogger(__name__)

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Text = str | Callable[..., str] | None
_Errors = type[Exception] | tuple[type[Exception], ...]


def requires_approval(
    scope: str,
    *,
    summary: _Text = None,
    risks: Sequence[str] = (),
    key: _Text = None,
    expires_in: str | timedelta | None = None,
    timeout: float | None = None,
    failed_on: _Errors = (),
    gateway: Gateway | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Make each call of a function, sync or async, wait for approval in a scope whose executor is `caller`.

    The function's name and all its arguments are frozen and mailed, and it is called with the frozen values, at most
    once per approval. If it is not approved, the call raises a kind of NotDone.

    `summary` and `key` are strings, or functions of the same arguments. With a `key`, a repeated call asks nobody and
    runs nothing: it returns what the first returned, or raises for the way in which the first ended. Other arguments
    under the same key are refused, except after a request for changes: then they are asked as its revision.

    An exception from the function is passed on, and leaves the run `unknown`, since it may have come after the effect.
    `failed_on` names those that prove that nothing happened; they leave it `failed`, which can be renewed.
    """
    if not isinstance(scope, str):
        raise TypeError('requires_approval needs a scope: write @requires_approval("scope")')
    fields = {"decision_scope": scope, "risks": risks, "expires_in": expires_in}

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        lazy = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if lazy or not inspect.isfunction(function):
            # A generator acts after it has returned. A bound method or a partial has state that no approver sees.
            raise TypeError("requires_approval needs a plain function: no generator, bound method, partial or class")
        if _is_method(function):
            # Left out of the plan, it would let a yes for one account's `pay(10)` be used on another's.
            raise TypeError(
                f"requires_approval cannot freeze the object of the method {function.__qualname__}. "
                "Decorate a function or a staticmethod that takes the object's id, and call that from the method."
            )
        guard = _Guard(function, fields, summary or f"Call {function.__name__}", key, timeout, failed_on, gateway)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await guard.call_async(Call(function, args, kwargs))

        def call(*args: Any, **kwargs: Any) -> Any:
            return guard.call(Call(function, args, kwargs))

        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return cast(Callable[_P, _R], functools.wraps(function)(wrapper))

    return decorate


def _is_method(function: Callable[..., Any]) -> bool:
    owner = function.__qualname__.rpartition(".")[0]
    in_a_class = bool(owner) and not owner.endswith("<locals>")
    return in_a_class and next(iter(inspect.signature(function).parameters), None) in ("self", "cls")


@dataclass(frozen=True)
class _Guard:
    function: Callable[..., Any]
    fields: Json
    summary: _Text
    key: _Text
    timeout: float | None
    failed_on: _Errors
    gateway: Gateway | None

    def call(self, call: Call) -> Any:
        proposal, visit = self._proposal(call), _Visit(self.gateway)
        try:
            claimant = visit.propose(proposal, self.timeout)
            claimant.wait()
            if claimant.claim is None:
                return self._recorded(claimant.status)
            with visit.acting(self.failed_on):
                return visit.returning(call.make(claimant.claim["payload"]))
        finally:
            visit.end()

    async def call_async(self, call: Call) -> Any:
        proposal, visit = self._proposal(call), _Visit(self.gateway)
        try:
            claimant = await asyncio.to_thread(visit.propose, proposal, self.timeout)
            await claimant.wait_async()
            if claimant.claim is None:
                return self._recorded(claimant.status)
            with visit.acting(self.failed_on):
                return visit.returning(await call.make(claimant.claim["payload"]))
        finally:  # Shielded: the outcome is stored even if the task is cancelled again.
            await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, visit.end))

    def _proposal(self, call: Call) -> Proposal:
        own = {"summary": call.describe(self.summary), "key": call.describe(self.key), "payload": call.payload}
        return with_environment(make_proposal(self.fields | own))

    def _recorded(self, status: Json) -> Any:
        """What another call of the same run returned."""
        run = done(status)
        if run.result and "value" in run.result:
            return run.result["value"]
        if inspect.signature(self.function).return_annotation not in (None, "None"):
            raise ResultLost(run)
        return None


class _Visit:
    """One call's dealings with the gateway. However the call ends, `end` leaves no claim unanswered."""

    def __init__(self, shared: Gateway | None) -> None:
        self._shared = shared
        self._own: Gateway | None = None
        self._claimant: Claimant | None = None
        self._proposing = threading.Lock()  # A cancelled coroutine's thread may still be at it.
        self._outcome: tuple[Ending, str, Json] = ("failed", "The caller was interrupted before it began.", {})

    def propose(self, proposal: Proposal, timeout: float | None) -> Claimant:
        with self._proposing:
            if (gateway := self._shared) is None:
                gateway = self._own = Gateway()
            self._claimant = Claimant.propose(gateway._backend, proposal, timeout)
            return self._claimant

    @contextmanager
    def acting(self, failed_on: _Errors) -> Iterator[None]:
        self._outcome = ("unknown", "The function was interrupted.", {})
        try:
            yield
        except Exception as error:
            state: Ending = "failed" if isinstance(error, failed_on) and not is_timeout(error) else "unknown"
            self._outcome = (state, one_line(f"The function raised {type(error).__name__}: {error}", 500), {})
            raise

    def returning(self, value: _R) -> _R:
        try:
            self._outcome = ("done", "", result_of(value))
        except ValueError as error:
            self._outcome = ("done", one_line(f"What the function returned was not kept: {error}."), {})
        return value

    def end(self) -> None:
        with self._proposing:
            try:
                if self._claimant and self._claimant.stop():
                    self._claimant.report(*self._outcome)
            except (GatewayError, OSError) as error:  # Raising this after the effect would invite a second call.
                log.error("The call ended as %s, but its run will say unknown: %s", self._outcome[0], error)
            finally:
                if self._own:
                    self._own.close()
