"""The half of the local gateway that only looks. It stands apart so that `list` and `show` need not load the flow."""

from collections.abc import Collection, Sequence
from pathlib import Path

from gateway.app import App
from gateway.audit.listing import listing
from gateway.core.errors import ProposalError
from gateway.core.filter import Filter
from gateway.core.jsontext import Json
from gateway.core.states import UNCLAIMED, State
from gateway.core.validation import no_such_scope
from gateway.flow.schemas import schema_of
from gateway.store.pause import standing_pause


class LocalReader:
    def __init__(self, app: App) -> None:
        self.app = app

    def scopes(self) -> Sequence[Json]:
        return [self.scope(name) for name in self._scope_names()]

    def scope(self, name: str) -> Json:
        self._check_scope(name)
        scope = self.app.settings.scopes[name]
        return {
            "name": name,
            "description": scope.description,
            "executor": scope.executor,
            "expires_in_seconds": scope.expires_in.total_seconds(),
            "schedule_ahead_seconds": scope.furthest_start.total_seconds(),
            "timezone": self.app.settings.timezone,
            "schema": schema_of(self.app, scope),
        }

    def show(self, run: str) -> Json:
        from gateway.audit.timeline import describe  # noqa: PLC0415 (with it come all the rules)

        story = describe(self.app.store.folder(self._find(run)))
        if story["state"] in UNCLAIMED and (pause := standing_pause(self.app.store)):
            after = "" if story["state"] == State.APPROVED else f" {story['next']}"
            story["next"] = f"{pause} Nothing starts until `gateway resume`.{after}"
        return story

    def list(self, filter: Filter) -> Sequence[Json]:
        return listing(self.app.store, filter)

    def close(self) -> None:
        self.app.close()

    def _find(self, run: str) -> str:
        return self.app.store.resolve(run)

    def _scope_names(self) -> Collection[str]:
        return self.app.settings.scopes

    def _check_scope(self, name: str) -> None:
        if name not in (known := self._scope_names()):
            raise ProposalError(no_such_scope(name, [*known]))


def open_reader(config: Path | str | None) -> LocalReader:
    return LocalReader(App(config, even_broken=True))
