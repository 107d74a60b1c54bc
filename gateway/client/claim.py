"""Ask now, act later: taking the one right to carry out a `caller` run, and answering for it.

The decorator, the adapters, the hook, the MCP wrapper and `gateway run` all act through a `Claim`.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self, TypeVar

from gateway.client.backend import Backend
from gateway.client.endings import AlreadyDone, Snapshot, done, run_from
from gateway.client.errors import NotReady, Unconfirmed
from gateway.client.report import Ending, Report, check_result
from gateway.client.waiting import AFTER_REFUSAL, Waiter
from gateway.core.binding import Binding
from gateway.core.errors import GatewayError, ProposalError, Unavailable, WrongState
from gateway.core.jsontext import Json
from gateway.core.masking import without_echoes
from gateway.core.plan import CALLER
from gateway.core.proposal import Proposal
from gateway.core.states import State
from gateway.core.text import one_line

log = logging.getLogger(__name__)

Errors = type[Exception] | tuple[type[Exception], ...]
_T = TypeVar("_T")
_KEEP_REPORTING = 60.0  # Seconds.


class Claim:
    """The right to act on `payload`, once. Until it is reported, the gateway is shown that this process is alive.

    As a context manager it reports for you: `done`, with whatever was put in `result`, or `unknown` at an exception,
    which may have come after the effect. One in `failed_on` proves that nothing happened, and is reported as `failed`.
    """

    def __init__(self, backend: Backend, granted: Json, failed_on: Errors) -> None:
        self.run_id: str = granted["run_id"]
        self.plan_hash: str = granted["plan_hash"]
        self.payload: Json = granted["payload"]
        self.files: list[Json] = granted["files"]  # The name, size and SHA-256 of each.
        self.unknown_exit_codes: Sequence[int] = granted.get("unknown_exit_codes", ())
        self.result: Json = {}
        self.detail = ""
        self.outcome: Ending = "done"  # What the end of a `with` reports, if there is no exception.
        self._backend, self._ticket, self._failed_on = backend, granted["ticket"], failed_on
        self._reported = threading.Event()
        if lease := granted.get("lease_seconds"):
            threading.Thread(target=self._extend, args=[max(1, lease / 3)], daemon=True).start()

    def report(self, state: Ending, detail: str = "", result: Json | None = None) -> Snapshot:
        """Report the action's outcome. The outcome exists nowhere else, so an outage is waited out for a minute."""
        try:
            check_result(result := dict(result or {}))
            check_result(result := without_echoes(result, self.payload))  # The gateway may lack the call's secrets.
        except (ValueError, TypeError) as error:
            detail, result = f"{detail} The result was not kept: {error}.".strip(), {}
        detail = one_line(without_echoes(detail, self.payload), 1000)
        report = Report(ticket=self._ticket, state=state, detail=detail, result=result)
        self._reported.set()
        deadline = time.monotonic() + _KEEP_REPORTING
        while True:
            try:
                return run_from(self._backend.report(self.run_id, report))
            except (Unavailable, Unconfirmed, OSError):
                if time.monotonic() >= deadline:
                    raise
                time.sleep(AFTER_REFUSAL)

    async def report_async(self, state: Ending, detail: str = "", result: Json | None = None) -> Snapshot:
        return await to_its_end(lambda: self.report(state, detail, result))

    def settle(self, state: Ending, detail: str, result: Json | None = None) -> None:
        """Report, unless that was done. It never raises: after the effect, that would invite a second try."""
        try:
            if not self._reported.is_set():
                self.report(state, detail, result)
        except (GatewayError, OSError) as error:
            log.error("Run %s ended as %s, but will say unknown: %s", self.run_id, state, error)

    def __enter__(self) -> Self:
        if self._reported.is_set():
            raise WrongState(f"The claim of run {self.run_id} has been used. To act again takes a new approval.")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self.settle(self.outcome, self.detail, self.result)
        elif isinstance(error, Exception):
            nothing_happened = isinstance(error, self._failed_on) and not _is_timeout(error)
            detail = one_line(f"The function raised {type(error).__name__}: {error}", 500)
            self.settle("failed" if nothing_happened else "unknown", detail)
        else:
            self.settle("unknown", "The function was interrupted.")

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await to_its_end(lambda: self.__exit__(kind, error, traceback))

    def _extend(self, every: float) -> None:
        while not self._reported.wait(every):
            with suppress(GatewayError):  # It may pass. If the lease lapses meanwhile, the report settles the run.
                self._backend.extend(self.run_id, self._ticket)


class Claimant(Waiter):
    """Waits for a run's approval, and claims it. `bind` finds out anew what the proposal's `binding` covered."""

    def __init__(
        self,
        backend: Backend,
        run: str,
        timeout: float | None,
        failed_on: Errors = (),
        bind: Callable[[], Binding | None] = lambda: None,
    ) -> None:
        super().__init__(backend, run, timeout)
        self._failed_on, self._bind = failed_on, bind
        self._claim: Claim | None = None
        self._claiming = threading.Lock()  # A cancelled coroutine's thread may still be at it.
        self._gone = False

    def take(self) -> Claim:
        """Wait for the claim. Raises a kind of NotDone, StillOpen or AlreadyDone if there is none to be had."""
        try:
            self.wait()
        except BaseException:
            self._give_up()
            raise
        return self._taken()

    async def take_async(self) -> Claim:
        try:
            await self.wait_async()
        except BaseException:
            await to_its_end(self._give_up)
            raise
        return self._taken()

    def _taken(self) -> Claim:
        if self._claim is None:
            raise AlreadyDone(done(self.status))
        return self._claim

    def _give_up(self) -> None:
        with self._claiming:
            self._gone = True
        if self._claim:  # It crossed the interruption.
            self._claim.settle("failed", "The caller was interrupted before it began.")

    def _look(self) -> float | None:
        pause = super()._look()
        if self.status["executor"] != CALLER:
            raise WrongState(f"Run {self._run} is carried out by the gateway itself. Wait for it instead.")
        with self._claiming:
            if self._gone:
                return None
            if pause is None or self.status["state"] != State.APPROVED:
                return pause
            if (start := self.status["not_before"]) and datetime.now(UTC) < datetime.fromisoformat(start):
                return pause
            began = time.monotonic()
            binding = self._bind()
            pause = max(AFTER_REFUSAL, min(10 * (time.monotonic() - began), 30))  # A preview is not run back to back.
            try:
                self._claim = Claim(self._backend, self._backend.claim(self._run, binding), self._failed_on)
            except NotReady:
                pass
            except Unavailable as error:  # It is certain that nothing was claimed. Unconfirmed is not, and goes up.
                self._warn(f"{error} Run {self._run} is approved, and starts once that works again.")
                return AFTER_REFUSAL
            else:
                return None
        goes_on = super()._look()  # The claim may have found a stop, or have asked again.
        return pause if self.status["state"] == State.APPROVED else goes_on


def ask(backend: Backend, proposal: Proposal) -> str:
    """Propose something that this process will carry out. Returns the run's id."""
    check_is_callers(backend, proposal.decision_scope)  # First, or an approval would start the scope's own executor.
    status = backend.propose(proposal, {})
    if status["warning"]:
        log.warning("%s", status["warning"])
    return str(status["run_id"])


def check_is_callers(backend: Backend, scope: str) -> None:
    if backend.scope(scope)["executor"] != CALLER:
        raise ProposalError(f'The gateway itself carries out the scope {scope}. Use one with executor = "caller".')


def _is_timeout(error: BaseException | None) -> bool:
    """Whether any error in the chain is a timeout, by class name: libraries' timeouts share no base class."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return any("Timeout" in kind.__name__ for link in chain for kind in type(link).__mro__)


async def to_its_end(work: Callable[[], _T]) -> _T:
    """Run in a thread. A cancellation takes effect when the work is over, so that nothing is closed under it."""
    import asyncio  # noqa: PLC0415 (asyncio: a command has no use for it)

    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    finally:
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
