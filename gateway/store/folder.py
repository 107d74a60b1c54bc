"""One run's folder, and the one way to change it.

A change goes: journal entry, new files under staged names, log lines, rename, head. Appending the lines
is the moment at which it happens. After a kill, the next holder of the lock finishes or undoes the rest.
Each line but the last says that there is `more`, so a change that a power cut tore is undone whole.

Each step is synced before the next, and the power-cut test fails without any one kind of sync.
"""

# ruff: noqa: PTH105, PTH116, PTH208 (see `RunFolder._prefix`)

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from gateway.core import eventlog, events
from gateway.core.audience import APART, Audience
from gateway.core.errors import Damaged, WrongState
from gateway.core.jsontext import dump, sha256
from gateway.core.masking import for_readers
from gateway.core.plan import Plan
from gateway.core.result import RESULT_FILE, result_document
from gateway.core.run import Run
from gateway.store import durable
from gateway.store.locks import Lock

LOG = "events.jsonl"
HEAD = "head"
PLAN = "plan.json"
STAGED = ".staged-"
SHARED = ".shared"


class Change:
    """Events and files for one run. They are stored together, or not at all."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.now = datetime.now(UTC)
        self.files: dict[str, bytes] = {}
        self._before = len(run.events)

    def read_clock(self) -> None:
        self.now = datetime.now(UTC)

    def record(self, event: events.Event) -> None:
        """Add an event. One that the transition table lacks raises WrongState."""
        event = eventlog.follow(self.run.events[-1], self.now, event, more=True)
        self.run.apply(event)
        if self.run.ending is event:
            self.store(RESULT_FILE, dump(result_document(self.run), indent=2) + b"\n")

    def store(self, path: str, content: bytes) -> None:
        self.files[path] = content
        self.record(events.Stored(path=path, sha256=sha256(content), size=len(content)))

    def store_message(self, label: str, content: bytes, audience: Audience, *, suffix: str = ".eml") -> str:
        """Keep a message, and return its path: under mail/, numbered in order, unless it is for one person alone."""
        number = 1 + sum(path.startswith("mail/") for path in self.run.files)
        path = f"mail/{number:03}-{label}" if audience is Audience.RUN else f"{APART}{sha256(content)}-{label}"
        if (path := path + suffix) not in self.run.files:
            self.store(path, content)
        return path

    def close(self) -> bytes:
        """The change's log lines. Only now is the last one known, so it is written anew and gets its final hash."""
        log = self.run.events
        if len(log) > self._before:
            log[-1] = self.run.last[log[-1].type] = eventlog.follow(log[-2], log[-1].at, log[-1])
        return b"".join(event.line + b"\n" for event in log[self._before :])


class RunFolder:
    def __init__(self, path: Path, announce: Callable[[str], None] = lambda run_id: None) -> None:
        self.path = path
        self._announce = announce
        self._prefix = f"{path}/"  # Joining paths would take longer than reading the files.

    def read(self) -> Run:
        """The run as it stands. This writes nothing, so it works on a read-only copy."""
        with self._usable(), Lock(self._prefix, shared=True):
            return self._load()[0]

    @contextmanager
    def edit(self) -> Iterator[Change]:
        """Read the run afresh under its lock, and store what the block records unless it raises.

        The lock is for moments: inside it, wait for no network and ask the index nothing.
        """
        with self._usable(), Lock(self._prefix):
            run, head, torn = self._load()
            self._recover(run, head, torn)
            change = Change(run)
            yield change
            if lines := change.close():
                self._commit(change, lines)

    def fingerprint(self) -> str:
        """A hash of the log and head, to see quickly that the folder still holds a run that was read earlier."""
        return sha256((self.content(LOG) or b"") + (self.content(HEAD) or b""))

    def remains(self) -> Run | None:
        """What a damaged run's log still says. It is good for refusing things, such as a duplicate, and no more."""
        with suppress(Damaged, OSError):
            chain = eventlog.salvage(self.content(LOG) or b"")
            run = Run.replay(chain[:1])
            for event in chain[1:]:
                with suppress(WrongState, KeyError, ValueError, TypeError, AttributeError):
                    run.apply(event)
            return run if run.id == self.path.name else None
        return None

    def token(self) -> str | None:
        """The token in the plan, on nothing but the plan's word. It is good for keeping a damaged run's replies."""
        with suppress(Damaged, OSError, ValueError):
            return Plan.model_validate_json(self.content(PLAN) or b"").reply_token
        return None

    def content(self, path: str) -> bytes | None:
        try:
            return durable.read(apart(self.path.parent, path) if path.startswith(APART) else self._prefix + path)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            return None
        except PermissionError as error:
            raise self._unusable(error) from None

    def stored(self, run: Run, path: str) -> bytes:
        """A file's content, if it is still what the log says."""
        content = self.content(path)
        if content is None or sha256(content) != run.files.get(path):
            raise Damaged(f"{path} of run {run.id} changed after it was stored. See `gateway verify {run.id}`.")
        return content

    def plan(self, run: Run) -> Plan:
        """The plan with its secrets masked, so that no caller can forget to mask them."""
        return for_readers(self.exact_plan(run))

    def exact_plan(self, run: Run) -> Plan:
        """The plan as it was frozen: to compare, or to propose again."""
        return Plan.model_validate_json(self.stored(run, PLAN))

    def worker_lock(self) -> Lock | None:
        """Held from before the claim until the result is stored. None means that a worker is alive."""
        return Lock.if_free(self._prefix + LOG)

    def outbox_lock(self, *, wait: bool) -> Lock | None:
        """Held while the run's notices are sent, so that two processes do not both send one."""
        mail = durable.make_folder(self.path / "mail")  # Git and some archivers drop a folder that is empty.
        return Lock(mail) if wait else Lock.if_free(mail)

    @contextmanager
    def _usable(self) -> Iterator[None]:
        """Treat a wrong owner or file type in the folder as this run's trouble alone. A full disk is not that."""
        try:
            yield
        except (PermissionError, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
            raise self._unusable(error) from None

    def _unusable(self, error: OSError) -> Damaged:
        return Damaged(f"Run {self.path.name} is damaged: cannot use {error.filename}: {error.strerror}.")

    def _load(self) -> tuple[Run, str, int]:
        """The run, its recorded head, and the length of any torn write at the end of the log."""
        log, head = self.content(LOG), self.content(HEAD)
        try:
            if log is None or head is None:
                raise Damaged(f"{HEAD if log else LOG} is missing")
            chain = eventlog.parse_log(log)
            # A head behind the log is an interrupted write. A head that the log lacks means that lines were lost.
            last = head.decode("latin-1").strip()
            if not any(event.hash == last for event in reversed(chain)):
                raise Damaged(f"{LOG} has no event that matches {HEAD}: it was cut short or altered")
            if log.endswith(b"\n") and not chain[-1].more:
                return Run.replay(chain), last, 0
            chain = _without_torn_change(chain, last)
            return Run.replay(chain), last, len(log) - sum(len(event.line) + 1 for event in chain)
        except Damaged as error:
            raise Damaged(f"Run {self.path.name} is damaged: {error}.") from None

    def _recover(self, run: Run, head: str, torn: int) -> None:
        if run.id != self.path.name:
            # Else a copy of an approved run would be a second approved run.
            raise Damaged(f"The folder {self.path.name} holds a copy of run {run.id}. Move it out of the runs folder.")
        if torn:
            os.truncate(self.path / LOG, (self.path / LOG).stat().st_size - torn)
        staged = [name for name in os.listdir(self._prefix) if name.startswith(STAGED)]
        if staged or head != run.events[-1].hash:
            durable.append(self.path / LOG, b"")  # The writer may have died before its sync.
            paths = {staged_name(path, digest): path for path, digest in run.files.items()}
            for name in set(staged) - set(paths):
                (self.path / name).unlink()
            self._publish(run, {name: paths[name] for name in staged if name in paths})

    def _commit(self, change: Change, lines: bytes) -> None:
        self._announce(change.run.id)
        own = [path for path in change.files if not path.startswith(APART)]
        for path in change.files.keys() - own:  # Its name is its hash, so one that no run comes to name does no harm.
            if self.content(path) != change.files[path]:
                durable.make_folder((file := apart(self.path.parent, path)).parent)
                durable.replace(file, change.files[path])
        staged = {staged_name(path, change.run.files[path]): path for path in own}
        size = os.stat(self._prefix + LOG).st_size
        try:
            for name, path in staged.items():
                durable.write(self._prefix + name, change.files[path])
            if staged:
                durable.sync_folder(self._prefix)
            durable.append(self._prefix + LOG, lines)
        except OSError:  # A full disk, most likely.
            with suppress(OSError):
                os.truncate(self.path / LOG, size)
                for name in staged:
                    (self.path / name).unlink(missing_ok=True)
            raise
        self._publish(change.run, staged)

    def _publish(self, run: Run, staged: dict[str, str]) -> None:
        folders = [durable.make_folder(self.path / name) for name in set(map(os.path.dirname, staged.values()))]
        for name, path in staged.items():
            os.replace(self._prefix + name, self._prefix + path)
        for folder in folders:
            durable.sync_folder(folder)
        # In place: 65 bytes within one sector are written whole or not at all.
        durable.write(self._prefix + HEAD, _head(run), flags=0)


def build(path: Path, plan: bytes, files: dict[str, bytes], frozen: events.Frozen) -> None:
    """Write a whole new run at `path`, which nobody else can see yet."""
    first = eventlog.follow(None, datetime.now(UTC), frozen)
    change = Change(Run.replay([first]))
    change.store(PLAN, plan)
    for name, content in files.items():
        change.store(f"files/{name}", content)
    for folder in (path, path / "files", path / "mail"):
        folder.mkdir(mode=0o700)
    log = first.line + b"\n" + change.close()
    for name, content in {**change.files, LOG: log, HEAD: _head(change.run)}.items():
        durable.write(path / name, content)
    for folder in (path / "files", path) if files else (path,):
        durable.sync_folder(folder)


def apart(root: Path, path: str) -> Path:
    """Where a message lies that is kept outside the runs of the folder `root`. No path in a log can lead elsewhere."""
    return root / SHARED / Path(path).name


def fingerprint(run: Run) -> str:
    """The `RunFolder.fingerprint` of a folder that holds just this run's log and head."""
    return sha256(b"\n".join([*(event.line for event in run.events), _head(run)]))


def _without_torn_change(chain: list[events.Event], head: str) -> list[events.Event]:
    """The chain up to the end of its last whole change. Nothing was done on the word of the lines after that.

    A log of format 1 may mark no line. There, a claim is a whole change, and the lines of one change have one time.
    """
    if any(event.more for event in chain):
        return chain[: max(event.seq for event in chain if event.hash == head or not event.more)]
    kept = max(event.seq for event in chain if event.hash == head or isinstance(event, events.Claimed))
    return chain[:kept] if len({event.at for event in chain[kept:]}) == 1 else chain


def _head(run: Run) -> bytes:
    return f"{run.events[-1].hash}\n".encode()


def staged_name(path: str, digest: str) -> str:
    return STAGED + sha256(f"{path} {digest}".encode())[:32]
