"""Freeze an agent's plan, ask a person by mail, and run exactly that plan, at most once.

    run = gateway.propose("publish_post", "Publish the launch post", {"title": "Meet the new dashboard"})
    gateway.wait(run)

The names in `__all__` are the public API. Each is loaded on first use, so that the command starts fast.
"""

# ruff: noqa: F403, F405
from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "AlreadyDone",
    "Cancelled",
    "ChangesRequested",
    "Claim",
    "ConfigError",
    "Damaged",
    "Duplicate",
    "Expired",
    "Failed",
    "Gateway",
    "GatewayError",
    "NotDone",
    "NotFound",
    "ProposalError",
    "RateLimited",
    "Rejected",
    "ResultLost",
    "Run",
    "State",
    "StillOpen",
    "Tampered",
    "Unavailable",
    "Unconfirmed",
    "Unknown",
    "WrongState",
    "propose",
    "propose_async",
    "requires_approval",
    "wait",
    "wait_async",
]

if TYPE_CHECKING:
    from gateway.client.claim import Claim
    from gateway.client.endings import *
    from gateway.client.errors import Unconfirmed
    from gateway.core.errors import *
    from gateway.core.states import State
    from gateway.doors.decorator import requires_approval
    from gateway.doors.python import Gateway, propose, propose_async, wait, wait_async
else:
    _HOMES = (
        "core.errors",
        "core.states",
        "client.errors",
        "client.endings",
        "client.claim",
        "doors.python",
        "doors.decorator",
    )

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"gateway.{home}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'gateway' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
