"""Waiting for a run, through outages and renewals, and taking the claim when it is the waiter's own to carry out.

Each look is one short blocking step. That lets threads and coroutines share the logic, and a coroutine hold no thread.
"""

import asyncio
import logging
import math
import threading
import time
from datetime import UTC, datetime
from typing import Self

from gateway.client.backend import Backend
from gateway.client.errors import NotReady, Unconfirmed
from gateway.client.report import Ending, Report
from gateway.core.errors import ProposalError, Unavailable
from gateway.core.jsontext import Json
from gateway.core.plan import CALLER
from gateway.core.proposal import Proposal
from gateway.core.states import OPEN, State

log = logging.getLogger(__name__)

# All in seconds.
_ASK_HEALTH_EVERY = 3.0
_AFTER_REFUSAL = 1.0
_LAST_READING = 5.0
_KEEP_REPORTING = 60.0


def silence(backend: Backend) -> str | None:
    """A warning, if no reply would be heard just now."""
    health = backend.health()
    if health["ok"]:
        return None
    since = f"since {health['last_good_poll']}" if health.get("last_good_poll") else "yet"
    return (
        f"The mailbox has not been read {since}, so no reply is heard. Start `gateway serve`, or see `gateway doctor`."
    )


class Waiter:
    """Waits until the run has ended or the seconds are up. `status` is then the last that was seen of it."""

    def __init__(self, backend: Backend, run: str, timeout: float | None, *, follow: bool = True) -> None:
        self.status: Json = {}
        self._backend, self._run, self._follow = backend, run, follow
        self._began = self._asked_health = time.monotonic()
        self._deadline = math.inf if timeout is None else self._began + timeout
        self._expiry_seen: dict[str, float] = {}
        self._warned: set[str] = set()

    def wait(self) -> Json:
        while (pause := self._step()) is not None:
            time.sleep(pause)
        return self.status

    async def wait_async(self) -> Json:
        while (pause := await asyncio.to_thread(self._step)) is not None:
            await asyncio.sleep(pause)
        return self.status

    def _step(self) -> float | None:
        """Look once. Returns how long to pause before the next look, or None at the end."""
        try:
            pause = self._look()
        except Unavailable as error:
            if not self.status or datetime.now(UTC) >= datetime.fromisoformat(self.status["expires_at"]):
                raise
            self._warn(f"{error} Still waiting.")
            pause = _AFTER_REFUSAL
        left = self._deadline - time.monotonic()
        return None if pause is None or left <= 0 else min(pause, left)

    def _look(self) -> float | None:
        status = self.status = self._backend.status(self._run)
        self._run = status["run_id"]
        if self._follow and status["asked_again"] and status["successor"]:
            self._run = status["successor"]
            return self._look()
        if status["state"] not in OPEN and not (self._follow and self._may_be_asked_again()):
            return None
        now = time.monotonic()
        if now - self._asked_health >= _ASK_HEALTH_EVERY and status["state"] != State.RUNNING:
            self._asked_health = now
            self._warn(silence(self._backend))
        return min(1.0, 0.05 + (now - self._began) / 100)

    def _may_be_asked_again(self) -> bool:
        """After a laptop's sleep the waiter sees the expiry first, and the service the timely yes a moment later."""
        if self.status["state"] != State.EXPIRED or self.status["asked_again"]:
            return bool(self.status["asked_again"])
        if time.monotonic() - self._expiry_seen.setdefault(self._run, time.monotonic()) > _LAST_READING:
            return False
        read_at = self._backend.health().get("last_good_poll")
        if read_at and read_at < self.status["expires_at"]:
            return True
        self.status = self._backend.status(self._run)  # That reading may have ended since our look.
        return bool(self.status["asked_again"])

    def _warn(self, text: str | None) -> None:
        if text and text not in self._warned:
            self._warned.add(text)
            log.warning("%s", text)


class Claimant(Waiter):
    """Also stops once it holds the run's `claim`. Then it must act on the claim's payload, once, and `report`."""

    claim: Json | None = None

    def __init__(self, backend: Backend, status: Json, timeout: float | None) -> None:
        super().__init__(backend, status["run_id"], timeout)
        self.status = status
        self._claiming = threading.Lock()
        self._gone = False
        self._warn(status["warning"])

    @classmethod
    def propose(cls, backend: Backend, proposal: Proposal, timeout: float | None) -> Self:
        # First, or an approval of this call would start the scope's own executor.
        if backend.scope(proposal.decision_scope)["executor"] != CALLER:
            raise ProposalError(
                f'The gateway itself carries out the scope {proposal.decision_scope}. Use one with executor = "caller".'
            )
        return cls(backend, backend.propose(proposal, {}), timeout)

    def report(self, state: Ending, detail: str, result: Json | None = None) -> None:
        """The outcome exists nowhere else, so an outage is worth waiting out."""
        assert self.claim is not None
        report = Report(ticket=self.claim["ticket"], state=state, detail=detail, result=result or {})
        deadline = time.monotonic() + _KEEP_REPORTING
        while True:
            try:
                self.status = self._backend.report(self._run, report)
                return
            except (Unavailable, Unconfirmed, OSError) as error:
                if time.monotonic() >= deadline:
                    raise
                self._warn(f"Run {self._run} ended as {state}, but that cannot be stored yet: {error}")
                time.sleep(_AFTER_REFUSAL)

    def stop(self) -> bool:
        """Claim nothing from now on. Returns whether there is a claim, as one may have crossed an interruption."""
        with self._claiming:
            self._gone = True
            return self.claim is not None

    def _look(self) -> float | None:
        pause = super()._look()
        with self._claiming:
            if self.claim or self._gone:
                return None
            if pause is None or self.status["state"] != State.APPROVED:
                return pause
            try:
                self.claim = self._backend.claim(self._run)
            except NotReady:
                return _AFTER_REFUSAL
            except Unavailable as error:  # It is certain that nothing was claimed. Unconfirmed is not, and goes up.
                self._warn(f"{error} Run {self._run} is approved, and starts once that works again.")
                return _AFTER_REFUSAL
        return None
