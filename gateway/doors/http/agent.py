"""The gateway as the holder of one API key sees it: its scopes, its runs, and no sign of any others."""

import logging
import re
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from gateway.app import App
from gateway.client.errors import OutOfScope
from gateway.client.local import Local
from gateway.core.errors import NotFound, ProposalError
from gateway.core.filter import Filter
from gateway.core.jsontext import Json
from gateway.core.plan import CALLER
from gateway.core.proposal import Files, Proposal
from gateway.core.text import one_line
from gateway.core.times import stamp
from gateway.core.validation import suggestion
from gateway.store.api_keys import Key
from gateway.store.index.database import RUN_ID

log = logging.getLogger(__name__)

_LAST_LOOK = timedelta(days=1)  # For how long a rotated key still sees a run that has ended.


def log_refusal(key: Key | None, peer: str) -> None:
    """Log that a key was refused, once a minute for each caller. What they sent may be some other secret."""
    what = (
        f"The {'revoked' if key.revoked_at else 'rotated' if key.rotated_at else 'misnamed'} key of {key.proposer}"
        if key
        else "An unknown key"
    )
    _log_once(what, peer, time.monotonic() // 60)


@lru_cache(maxsize=1024)
def _log_once(what: str, peer: str, minute: float) -> None:
    log.warning("%s was refused, from %s", what, peer, extra={"event": "key_refused", "peer": peer})


class Agent(Local):
    _leased = True  # Its worker is elsewhere, and can hold no lock here.

    def __init__(self, app: App, key: Key) -> None:
        super().__init__(app, key.proposer)
        self.key = key

    def propose(self, proposal: Proposal, files: Files) -> Json:
        if fixed := self.key.requested_by:
            if (proposal.requested_by or fixed).casefold() != fixed.casefold():
                raise ProposalError(f"This API key always asks on behalf of {fixed}. Leave out `requested_by`.")
            proposal = proposal.model_copy(update={"requested_by": fixed})
        return super().propose(proposal, files)

    def list(self, filter: Filter) -> Sequence[Json]:
        scopes = tuple(name for name in self.key.scopes if name in (filter.scopes or self.key.scopes))
        if not scopes:
            return []
        before = filter.before and self._find(filter.before)
        return super().list(replace(filter, before=before, proposer=self.proposer, scopes=scopes))

    def may_finish(self, name: str, *, is_report: bool) -> bool:
        """Whether a rotated key may go on with this run: it predates the rotation, or renews one that does."""
        store, rotated_at = self.app.store, self.key.rotated_at or ""
        for run in store.readable(filter(None, [self._own(name)])):
            if run.ending and not is_report and datetime.now(UTC) - run.ending.at > _LAST_LOOK:
                return False
            while stamp(run.terms.created_at) > rotated_at:
                if not run.terms.parent or run.frozen.asked["by"] == self.proposer:
                    return False
                run = store.folder(run.terms.parent).read()
            return True
        return False

    def censor(self, value: Any) -> Any:
        """`value` without the config's place, or the ids of others' runs, such as one that made a mail a duplicate."""

        def hide(match: re.Match[str]) -> str:
            return match[0] if self._own(match[0]) else "[another agent's]"

        if isinstance(value, dict):
            # What the agent itself wrote goes back as it came.
            own = ("run_id", "summary", "payload", "result" if value.get("executor") == CALLER else "")
            return {name: item if name in own else self.censor(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.censor(item) for item in value]
        if not isinstance(value, str):
            return value
        value = value.replace(str(self.app.config_path), "the config")
        return RUN_ID.sub(hide, value)

    def _find(self, run: str) -> str:
        if found := self._own(run):
            return found
        raise NotFound(f"There is no run {one_line(run, 60)!r}. See `gateway list`.")

    def _own(self, run: str) -> str | None:
        own = (row for row in self.app.store.named(one_line(run)) if row.proposer == self.proposer)
        found = [row.run_id for row in own if row.decision_scope in self.key.scopes]
        return found[0] if len(found) == 1 else None

    def _scope_names(self) -> Collection[str]:
        return [name for name in super()._scope_names() if name in self.key.scopes]

    def _check_scope(self, name: str) -> None:
        if name not in (known := self._scope_names()):
            raise OutOfScope(f"This API key has no scope {one_line(name, 60)!r}{suggestion(name, [*known])}")
