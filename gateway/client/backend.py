"""What a door may do. There is no way to approve here, and nothing that it returns has a token."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

from gateway.core.filter import Filter
from gateway.core.jsontext import Json

if TYPE_CHECKING:
    from gateway.client.report import Report
    from gateway.core.binding import Binding
    from gateway.core.proposal import Files, Proposal


class Backend(Protocol):
    @property
    def proposer(self) -> str | None:
        """The name to propose under, or None where the API key gives the name."""

    @property
    def secret_variables(self) -> Collection[str]:
        """What a child process must not inherit."""

    def scopes(self) -> Sequence[Json]: ...

    def scope(self, name: str) -> Json: ...

    def show(self, run: str) -> Json: ...

    def list(self, filter: Filter) -> Sequence[Json]: ...

    def propose(self, proposal: Proposal, files: Files) -> Json: ...

    def find(self, scope: str, key: str) -> Sequence[Json]:
        """The statuses of this proposer's runs under a key, newest first."""

    def renew(self, run: str, reason: str = "") -> Json: ...

    def status(self, run: str) -> Json: ...

    def await_change(self, status: Json, seconds: float) -> None:
        """Wait up to `seconds` while the run stays in that state, if that is cheaper than asking. It never raises."""

    async def await_change_async(self, status: Json, seconds: float) -> None: ...

    def cancel(self, run: str, reason: str = "") -> Json: ...

    def claim(self, run: str, binding: Binding | None = None) -> Json:
        """Take the one right to carry out an approved `caller` run: a `ticket`, and the frozen `payload`.

        Raises NotReady if it is not to be had now, as when `binding` is not the proposal's.
        Whoever gets it must `report`.
        """

    def extend(self, run: str, ticket: str) -> Json:
        """Show that a claim's worker is alive. Needed within each `lease_seconds`, if the claim names any."""

    def report(self, run: str, report: Report) -> Json:
        """Say what came of a claim. Safe to repeat."""

    def health(self) -> Json: ...

    def close(self) -> None: ...
