"""What a door may do. There is no way to approve here, and nothing that it returns has a token."""

from collections.abc import Collection, Sequence
from typing import Protocol

from gateway.audit.listing import Filter
from gateway.core.jsontext import Json
from gateway.core.proposal import Files, Proposal
from gateway.core.states import State


class Backend(Protocol):
    def propose(self, proposal: Proposal, files: Files) -> Json: ...

    def renew(self, run: str, reason: str = "") -> Json: ...

    def wait(self, run: str, timeout: float | None = None, *, also: Collection[State] = ()) -> Json: ...

    def cancel(self, run: str, reason: str = "") -> Json: ...

    def show(self, run: str) -> Json: ...

    def list(self, filter: Filter) -> Sequence[Json]: ...

    def close(self) -> None: ...
