"""The board on disk, under runs/.state/board/.

turns/ID/turn.json    the request and its tasks, replaced whole
turns/ID/files/       the attachments, each named by its SHA-256
turns/ID/locks/
requests/DIGEST       the turn of a key, or of a request's content
lists/DIGEST/TIME.ID  the turns of a conversation, or of a person
busy/ID               a turn that needs a worker, so that the service looks at no other
waiting/ID            a turn that needs a person, so that the board shows it however old it is
"""

import logging
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from gateway.assistant.tasks import WAITING, Turn
from gateway.core.errors import Damaged, NotFound
from gateway.core.jsontext import sha256
from gateway.core.proposal import Files
from gateway.core.text import one_line
from gateway.core.times import LONG_AGO
from gateway.store import durable
from gateway.store.locks import Lock
from gateway.store.runs import Store

log = logging.getLogger(__name__)

_TURN_ID = re.compile(r"[0-9a-f]{10}")
_RECORD = "turn.json"


class Board:
    def __init__(self, store: Store) -> None:
        self._root = store.state / "board"

    def reserve(self) -> str:
        turn_id = secrets.token_hex(5)
        self._make("turns", turn_id)
        return turn_id

    def turn_for(self, digest: str) -> str | None:
        """The id of the turn for a request's digest. The turn may be only reserved, and not stored yet."""
        try:
            turn_id = (self._root / "requests" / digest).read_text(errors="replace")
        except FileNotFoundError:
            return None
        return turn_id if _TURN_ID.fullmatch(turn_id) else None

    def point(self, digest: str, turn_id: str) -> None:
        durable.replace(self._make("requests") / digest, turn_id.encode())

    def open(self, turn: Turn, files: Files) -> bool:
        """Store a reserved turn. False if it is stored already."""
        with Lock(self._make("turns", turn.id)):
            if self.find(turn.id):
                return False
            self.keep_files(turn, files)
            self.enlist(turn, turn.person)
            if turn.conversation:
                self._enlist(turn, turn.conversation)
            self._save(turn)
            return True

    def find(self, turn_id: str) -> Turn | None:
        if not _TURN_ID.fullmatch(turn_id):
            return None
        path = self._root / "turns" / turn_id / _RECORD
        try:
            return Turn.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise Damaged(f"{path} is damaged. Restore it, or check `gateway list` and remove it.") from None

    def read(self, turn_id: str) -> Turn:
        if turn := self.find(turn_id):
            return turn
        raise NotFound(f"The board has nothing under {one_line(turn_id, 60)!r}. See `gateway board`.")

    @contextmanager
    def edit(self, turn_id: str) -> Iterator[Turn]:
        """Read the turn afresh under its lock, and store it unless the block raises. The lock is for moments."""
        with Lock(self._root / "turns" / turn_id):
            turn = self.read(turn_id)
            before = turn.model_dump()
            yield turn
            if turn.model_dump() != before:
                turn.changed_at = datetime.now(UTC)
                self._save(turn)

    def turns(self, latest: int | None = None) -> list[Turn]:
        """The turns that changed last, and all that need somebody, oldest first. No other is read: each may be 1 MB."""
        records = sorted(self._root.glob(f"turns/*/{_RECORD}"), key=lambda path: -path.stat().st_mtime_ns)
        return self.readable({*(path.parent.name for path in records[:latest]), *self.busy(), *self._marked("waiting")})

    def each(self) -> Iterator[Turn]:
        """Every readable turn, loaded singly and in no order."""
        for path in self._root.glob(f"turns/*/{_RECORD}"):
            yield from self.readable([path.parent.name])

    def remove(self, turn_ids: Set[str]) -> None:
        """Delete turns: their pointers first and their records last, so that after a kill the rest is found again."""
        for path in self._root.glob("requests/*"):
            if self.turn_for(path.name) in turn_ids:
                path.unlink()
        for path in self._root.glob("lists/*/*"):
            if path.name.partition(".")[2] in turn_ids:
                path.unlink()
        for folder in (self._root / "turns" / turn_id for turn_id in turn_ids):
            if (folder / "files").exists():
                shutil.rmtree(folder / "files")
            shutil.rmtree(folder)

    def readable(self, turn_ids: Iterable[str]) -> list[Turn]:
        found = []
        for turn_id in turn_ids:
            try:
                found.append(self.find(turn_id))
            except Damaged as error:
                log.warning("%s", error)
        return sorted(filter(None, found), key=lambda turn: turn.created_at)

    def enlist(self, turn: Turn, person: str) -> None:
        self._enlist(turn, f"person {person}")

    def listed_for(self, person: str, since: datetime = LONG_AGO) -> list[str]:
        return self.listed(f"person {person}", since=since)

    def listed(self, name: str, *, since: datetime = LONG_AGO, before: datetime | None = None) -> list[str]:
        """The ids of a list's turns, oldest first."""
        entries = sorted(path.name for path in self._root.glob(f"lists/{sha256(name.encode())}/[0-9]*"))
        first, last = _sortable(since), _sortable(before) if before else "~"
        return list(dict.fromkeys(entry.partition(".")[2] for entry in entries if first <= entry < last))

    def busy(self) -> list[str]:
        return self._marked("busy")

    def rest(self, turn_id: str) -> None:
        """Take the turn off the service's list, if no task needs a worker."""
        with Lock(self._make("turns", turn_id)):
            turn = self.find(turn_id)
            if not turn or not any(task.needs_worker for task in turn.tasks):
                (self._root / "busy" / turn_id).unlink(missing_ok=True)

    def keep_files(self, turn: Turn, files: Files) -> None:
        for name, content in files.items():
            turn.files[name] = sha256(content)
            durable.replace(self._make("turns", turn.id, "files") / turn.files[name], content)

    def file(self, turn: Turn, name: str) -> bytes:
        path = self._root / "turns" / turn.id / "files" / turn.files[name]
        if not path.is_file() or sha256(content := path.read_bytes()) != turn.files[name]:
            raise Damaged(f"The stored copy of {name} is missing or altered. Attach it again, with --task.")
        return content

    def lock(self, turn_id: str, name: str, *, shared: bool = False) -> Lock:
        return Lock(self._make("turns", turn_id, "locks", name), shared=shared)

    def lock_if_free(self, turn_id: str, name: str) -> Lock | None:
        return Lock.if_free(self._make("turns", turn_id, "locks", name))

    def attend(self, turn_id: str) -> Lock:
        """Held by a command that will see the turn through. The service, which may lack the key, stays away."""
        return self.lock(turn_id, "audience", shared=True)

    def is_attended(self, turn_id: str) -> bool:
        if lock := self.lock_if_free(turn_id, "audience"):
            lock.release()
        return lock is None

    def _save(self, turn: Turn) -> None:
        # A mark is made first and removed last: killed in between, we look in vain instead of never.
        if any(task.needs_worker for task in turn.tasks):
            self._mark("busy", turn.id)
        if waits := any(task.stage in WAITING for task in turn.tasks):
            self._mark("waiting", turn.id)
        durable.replace(self._root / "turns" / turn.id / _RECORD, turn.model_dump_json(indent=2).encode() + b"\n")
        if not waits:
            (self._root / "waiting" / turn.id).unlink(missing_ok=True)

    def _enlist(self, turn: Turn, name: str) -> None:
        durable.replace(self._make("lists", sha256(name.encode())) / f"{_sortable(turn.created_at)}.{turn.id}", b"")

    def _mark(self, kind: str, turn_id: str) -> None:
        if not (mark := self._make(kind) / turn_id).exists():
            durable.write(mark, b"")
            durable.sync_folder(mark.parent)

    def _marked(self, kind: str) -> list[str]:
        return [path.name for path in self._root.glob(f"{kind}/*") if _TURN_ID.fullmatch(path.name)]

    def _make(self, *names: str) -> Path:
        folder = durable.make_folder(self._root)
        for name in names:
            folder = durable.make_folder(folder / name)
        return folder


def _sortable(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y%m%dT%H%M%S%f}"
