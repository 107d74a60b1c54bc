"""The runs folder: adding a run, finding one, and keeping what belongs to none."""

import secrets
import shutil
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from gateway.core.errors import ConfigError, Damaged, NotFound
from gateway.core.events import Event
from gateway.core.jsontext import Json
from gateway.core.run import Run
from gateway.core.states import CLAIMED
from gateway.core.text import one_line
from gateway.store import durable
from gateway.store.folder import RunFolder
from gateway.store.index.database import RUN_ID, Index
from gateway.store.index.journal import Journal
from gateway.store.index.queries import Queries
from gateway.store.index.runs_table import Mark
from gateway.store.locks import Lock
from gateway.store.record import Record
from gateway.store.state import Document

_ROOM = 16 * 1024
_LONGEST_LINE = 200  # Runs. Each new one carries on its line's objections and authors, so the nearest have them all.


def new_run_id(now: datetime) -> str:
    return f"{now:%Y%m%dT%H%M%SZ}-" + "".join(secrets.choice("abcdefghjkmnpqrstvwxyz0123456789") for _ in range(8))


class Store(Queries):
    def __init__(self, root: Path) -> None:
        self.root = root
        try:
            if durable.make_folder(root).stat().st_mode & 0o077:
                root.chmod(0o700)  # Plans hold tokens.
            self.state = durable.make_folder(root / ".state")
        except OSError as error:
            raise ConfigError(f"Cannot use {root} for runs: {error.strerror}. Check `runs` in the config.") from None
        self._locks = self.state / "locks"
        self._journal = Journal(self.state / "journal")
        self.record = Record(self.state)
        self.index: Index = Index(root, self._journal, self.record)

    def folder(self, run_id: str) -> RunFolder:
        if not RUN_ID.fullmatch(run_id) or not (path := self.root / run_id).is_dir():
            raise NotFound(f"There is no run {one_line(run_id, 60)!r}. See `gateway list`.")
        return RunFolder(path, self._journal.announce)

    def readable(self, run_ids: Iterable[str]) -> list[Run]:
        """The named runs, leaving out any that is missing or damaged."""
        runs = []
        for run_id in run_ids:
            with suppress(Damaged, NotFound):
                runs.append(self.folder(run_id).read())
        return runs

    def line_of(self, run: Run) -> list[Run]:
        """The run, and every other that is of its line."""
        return self.line([run.id], [])

    def line(self, run_ids: Iterable[str], marks: Iterable[tuple[Mark, str | None]]) -> list[Run]:
        """The runs that a revision, a renewal, a key or the same effect joins to these runs or marks, oldest first.

        A start ends what a key or an effect joins: to do the same again afterwards is a new intention.
        """
        found: list[Run] = []
        waiting, links = deque(run_ids), deque(marks)
        known: set[object] = set()
        while (waiting or links) and len(found) < _LONGEST_LINE:
            if not waiting:
                kind, value = link = links.popleft()
                waiting += self.joined(kind, value) if value and link not in known else ()
                known.add(link)
            elif (run_id := waiting.popleft()) not in known:
                known.add(run_id)
                for run in self.readable([run_id]):
                    found.append(run)
                    waiting += filter(None, [run.terms.parent])
                    shared = [(Mark.KEY, run.frozen.key_sha256), (Mark.EFFECT, run.frozen.effect_sha256)]
                    shared.append((Mark.EFFECT, run.frozen.unfilled_sha256))
                    links += [(Mark.PARENT, run.id), *(() if run.state in CLAIMED else shared)]
        return sorted(found, key=lambda run: run.terms.created_at)

    def resolve(self, name: str) -> str:
        """A run's id, from the id itself, its folder's path or its last eight characters."""
        name = Path(name).name
        if len(name) == 8:
            found = self.named(name)
            name = found[0].run_id if len(found) == 1 else name
        return self.folder(name).path.name

    def append(self, *entries: Event) -> None:
        """Add entries to the record, after every step that runs have taken."""
        self.index.append(entries)

    def sync_record(self) -> None:
        """See that the record has every step that runs have taken."""
        self.index.append(())

    def touch(self, run_id: str) -> None:
        """Have the index read a run again, as when it turned out to be damaged."""
        self._journal.announce(run_id)

    def lock(self, name: str) -> Lock:
        """A lock on one kind of work, across processes. Take it before any run's lock, never after."""
        return Lock(self._lock_place(name))

    def lock_for(self, name: str, run_id: str, *, wait: bool) -> Lock | None:
        """A lock on one kind of work for one run, shared by runs whose id ends alike. None if busy and not `wait`."""
        place = self._lock_place(f"{name}-{run_id[-1]}")
        return Lock(place) if wait else Lock.if_free(place)

    def _lock_place(self, name: str) -> Path:
        """The folder on which a named lock is taken. The folder holds nothing, so it needs no sync."""
        if not (place := self._locks / name).is_dir():
            for folder in (self._locks, place):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return place

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A place to build a run unseen. Call it under the `propose` lock, which makes leftovers safe to remove."""
        path = self.state / "staging"
        shutil.rmtree(path, ignore_errors=True)
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def publish(self, staged: Path, run_id: str) -> None:
        """Make a built run visible, whole."""
        with self.index.adding(run_id):
            staged.rename(self.root / run_id)
            durable.sync_folder(self.root)

    def remove(self, run_id: str) -> None:
        """Take a run away whole, if it is there."""
        with self.lock("propose"), self.staging() as away, suppress(FileNotFoundError):
            with Lock(self.root / run_id):
                (self.root / run_id).rename(away)
            self.touch(run_id)

    def check_room(self) -> None:
        """Raise OSError if the disk is full. It really writes, since quotas do not show in the free space."""
        probe = self.state / "room"
        try:
            durable.write(probe, bytes(_ROOM), synced=False)
        finally:
            probe.unlink(missing_ok=True)

    def read_note(self, name: str) -> Json:
        """A note from .state/ that can be worked out again, such as a cursor. Empty if missing or unreadable."""
        return self._note(name).read_if_sound() or {}

    def write_note(self, name: str, note: Json) -> None:
        """Write a note to .state/, unsynced: losing a note to a power cut only means reading some mail twice."""
        self._note(name).write(note)

    def _note(self, name: str) -> Document[Json]:
        return Document(self.state / f"{name}.json", dict, synced=False)
