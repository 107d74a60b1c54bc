"""Waiting for a run, through outages and renewals.

Each look is one short blocking step. That lets threads and coroutines share the logic, and a coroutine hold no thread.
"""

import logging
import math
import time
from datetime import UTC, datetime
from typing import Literal, get_args

from gateway.client.backend import Backend
from gateway.core.errors import BrokenConfig, Unavailable
from gateway.core.jsontext import Json
from gateway.core.plan import CALLER
from gateway.core.states import OPEN, State

log = logging.getLogger(__name__)

Until = Literal["approved", "done"]
APPROVED_OR_BEYOND = (State.APPROVED, State.RUNNING, State.DONE)

# All in seconds.
_ASK_HEALTH_EVERY = 3.0
AFTER_REFUSAL = 1.0
_LONGEST_LULL = 25.0  # Proxies cut a silent request off at 30.
_LAST_READING = 5.0


def silence(backend: Backend) -> str | None:
    """A warning, if waiting would be in vain just now."""
    health = backend.health()
    if health.get("paused"):
        return "The gateway is paused: replies are read, and nothing starts until `gateway resume`."
    if health["ok"]:
        return None
    if health.get("config") is False:
        return BrokenConfig.for_agents
    if health.get("reading"):
        return "Requests cannot leave the gateway just now. See `gateway doctor`."
    since = f"since {health['last_good_poll']}" if health.get("last_good_poll") else "yet"
    return (
        f"The mailbox has not been read {since}, so no reply is heard. Start `gateway serve`, or see `gateway doctor`."
    )


class Waiter:
    """Waits until the run has ended or the seconds are up. `status` is then the last that was seen of it."""

    def __init__(
        self, backend: Backend, run: str, timeout: float | None, *, follow: bool = True, until: Until = "done"
    ) -> None:
        if until not in get_args(Until):
            raise ValueError('until is "approved" or "done"')
        self._enough = APPROVED_OR_BEYOND if until == "approved" else ()
        self.status: Json = {}
        self._backend, self._run, self.follow = backend, run, follow
        self._began = self._asked_health = time.monotonic()
        self._deadline = math.inf if timeout is None else self._began + timeout
        self._expiry_seen: dict[str, float] = {}
        self._warned: set[str] = set()

    def wait(self) -> Json:
        while (pause := self._step()) is not None:
            until = time.monotonic() + pause
            if seconds := self._lull():
                self._backend.await_change(self.status, seconds)
            time.sleep(max(0, until - time.monotonic()))
        return self.status

    async def wait_async(self) -> Json:
        import asyncio  # noqa: PLC0415 (asyncio: a command has no use for it)

        while (pause := await asyncio.to_thread(self._step)) is not None:
            until = time.monotonic() + pause
            if seconds := self._lull():
                await self._backend.await_change_async(self.status, seconds)
            await asyncio.sleep(until - time.monotonic())
        return self.status

    def _lull(self) -> float:
        """The seconds for which to long-poll for a change. Zero until the service's health has been asked for."""
        state, is_ours = self.status["state"], self.status["executor"] == CALLER
        if self._asked_health == self._began or state not in OPEN or (is_ours and state == State.APPROVED):
            return 0
        # With no service, only our own look notices the expiry.
        to_expiry = (datetime.fromisoformat(self.status["expires_at"]) - datetime.now(UTC)).total_seconds()
        seconds = _LONGEST_LULL if state == State.RUNNING else min(_LONGEST_LULL, to_expiry)
        return max(0, min(seconds, self._deadline - time.monotonic()))

    def _step(self) -> float | None:
        """Look once. Returns how long to pause before the next look, or None at the end."""
        try:
            pause = self._look()
        except Unavailable as error:
            if not self.status or datetime.now(UTC) >= datetime.fromisoformat(self.status["expires_at"]):
                raise
            self._warn(f"{error} Still waiting.")
            pause = AFTER_REFUSAL
        left = self._deadline - time.monotonic()
        return None if pause is None or left <= 0 else min(pause, left)

    def _look(self) -> float | None:
        status = self.status = self._backend.status(self._run)
        self._run = status["run_id"]
        if self.follow and status["asked_again"] and status["successor"]:
            self._run = status["successor"]
            return Waiter._look(self)
        if status["state"] in self._enough:
            return None
        if status["state"] not in OPEN and not (self.follow and self._may_be_asked_again()):
            return None
        now = time.monotonic()
        if now - self._asked_health >= _ASK_HEALTH_EVERY and status["state"] != State.RUNNING:
            self._asked_health = now
            self._warn(silence(self._backend))
        return min(1.0, 0.05 + (now - self._began) / 100)

    def _may_be_asked_again(self) -> bool:
        """Whether a renewal may follow. After a sleep, we see the expiry before the service sees a timely yes."""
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
