"""Which run a call last waited for, so that an answer that comes between two tries is heard, and not asked again.

A note approves nothing, and losing one only costs a second request.
"""

import os
from contextlib import suppress
from pathlib import Path

from gateway.client.backend import Backend
from gateway.core.errors import Damaged, NotFound
from gateway.core.jsontext import Json, digest
from gateway.core.masking import could_be
from gateway.core.proposal import Proposal


class Note:
    def __init__(self, proposal: Proposal) -> None:
        self._proposal, about = proposal, digest([proposal.decision_scope, proposal.payload])
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        bound = proposal.binding.digests if proposal.binding else {}
        whose = [bound.get(name) for name in ("session", "server", "environment")]  # Each has a note of its own.
        self._path = Path(cache, "gateway", "hook", digest([about, whose]))

    def status(self, backend: Backend) -> Json | None:
        """The noted run, if its plan is this very call. Any program of the user's can write a note."""
        with suppress(OSError, UnicodeError, NotFound, Damaged):
            story = backend.show(self._path.read_text())
            is_ours = story["decision_scope"] == self._proposal.decision_scope
            if is_ours and could_be(story["payload"] or {}, self._proposal.payload):
                return backend.status(story["run_id"])
        return None

    def keep(self, run_id: str) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.write_text(run_id)

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()
