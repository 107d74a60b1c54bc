"""One call behind approval, from the request to the report, for a function or a coroutine."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from typing import Protocol, TypeVar

from gateway.client.backend import Backend
from gateway.client.claim import Claim, Claimant, Errors, to_its_end
from gateway.client.connect import connect
from gateway.client.endings import AlreadyDone, NotDone, StillOpen
from gateway.core.binding import Binding
from gateway.doors.python import Gateway

_T = TypeVar("_T")
_Result = TypeVar("_Result", covariant=True)
NoClaim = AlreadyDone | NotDone | StillOpen


class Errand(Protocol[_Result]):
    def ask(self, backend: Backend) -> str:
        """The id of the call's run, which it proposes if need be."""

    def bind(self) -> Binding:
        """What the call would act with, as it is now."""

    def instead(self, backend: Backend, cause: NoClaim) -> _Result:
        """What the call gives, or raises, when it may not act."""


@dataclass(frozen=True)
class Gate:
    gateway: Gateway | None
    timeout: float | None
    failed_on: Errors

    def call(self, errand: Errand[_T], act: Callable[[Claim], _T]) -> _T:
        with self.backend() as backend:
            try:
                claim = Claimant(backend, errand.ask(backend), self.timeout, self.failed_on, errand.bind).take()
            except (AlreadyDone, NotDone, StillOpen) as cause:
                return errand.instead(backend, cause)
            with claim:
                return act(claim)

    async def call_async(self, errand: Errand[_T], act: Callable[[Claim], Awaitable[_T]]) -> _T:
        with await to_its_end(self.backend) as backend:
            try:
                run = await to_its_end(lambda: errand.ask(backend))
                claim = await Claimant(backend, run, self.timeout, self.failed_on, errand.bind).take_async()
            except (AlreadyDone, NotDone, StillOpen) as error:
                cause = error
                return await to_its_end(lambda: errand.instead(backend, cause))
            async with claim:
                return await act(claim)

    def backend(self) -> AbstractContextManager[Backend]:
        return nullcontext(self.gateway._backend) if self.gateway else closing(connect())
