"""The gateway on this machine, as the doors see it. Everything comes back as JSON, and none of it has a token."""

from collections.abc import Collection, Sequence

from gateway.app import App
from gateway.audit.listing import Filter, listing
from gateway.core.jsontext import Json
from gateway.core.proposal import Files, Proposal
from gateway.core.result import status
from gateway.core.states import State
from gateway.flow import manage


class Local:
    def __init__(self, app: App, proposer: str) -> None:
        self.app = app
        self._proposer = proposer

    def propose(self, proposal: Proposal, files: Files) -> Json:
        from gateway.flow.propose import propose

        proposed = propose(self.app, proposal, files, self._proposer)
        return status(proposed.run) | {"is_new": proposed.is_new, "warning": proposed.warning}

    def renew(self, run: str, reason: str = "") -> Json:
        from gateway.flow.propose import renew

        proposed = renew(self.app, self.app.store.resolve(run), self._proposer, reason)
        return status(proposed.run) | {"is_new": proposed.is_new, "warning": proposed.warning}

    def wait(self, run: str, timeout: float | None = None, *, also: Collection[State] = ()) -> Json:
        return status(manage.wait(self.app, self.app.store.resolve(run), timeout, also=also))

    def cancel(self, run: str, reason: str = "") -> Json:
        return status(manage.cancel(self.app, self.app.store.resolve(run), self._proposer, reason))

    def show(self, run: str) -> Json:
        from gateway.audit.timeline import describe

        return describe(self.app.store.folder(self.app.store.resolve(run)))

    def list(self, filter: Filter) -> Sequence[Json]:
        return listing(self.app.store, filter)

    def close(self) -> None:
        self.app.close()
