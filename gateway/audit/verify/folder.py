"""The folder against its log: the chain, the head, and every file, with nothing missing and nothing more."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gateway.audit.verify.report import Report
from gateway.core import events
from gateway.core.audience import APART, headers_file
from gateway.core.errors import Damaged
from gateway.core.eventlog import parse_log
from gateway.core.events import Event
from gateway.core.jsontext import sha256
from gateway.core.result import RESULT_FILE
from gateway.core.run import Run
from gateway.store.folder import HEAD, LOG, STAGED, apart, staged_name
from gateway.store.index.database import RUN_ID
from gateway.store.locks import Lock

_FOLDERS = ("files", "mail")
_STAGED = re.compile(re.escape(STAGED) + "[0-9a-f]{32}")
_KILL_OR_EDIT = "If a kill left it so, the gateway's next poll mends it. If it stays, the folder was altered."


@dataclass(frozen=True)
class Evidence:
    run: Run
    contents: dict[str, bytes]  # Only the files that are as the log says. The others have been reported, or lie apart.

    def history(self) -> Iterator[tuple[Run, Event]]:
        """Each event after the first, with the run as it stood just before."""
        run = Run.replay(self.run.events[:1])
        for event in self.run.events[1:]:
            yield run, event
            run.apply(event)


def examine(path: Path, report: Report) -> Evidence:
    """Read the folder at one moment, though a service may be at work on it. Raises Damaged if the log is of no use."""
    with Lock(path, shared=True):
        present = dict(_regular_files(path, "", report))
        run, is_behind = _read_log(present, report)
        contents = dict(_read_files(run, present, is_behind, report))
    count = len(contents)
    contents |= _read_apart(run, path.absolute().parent, report)
    for name in sorted(present):
        if _STAGED.fullmatch(name):
            report.interrupted.append(f"{name} is a staged file that was never put in place.")
        else:
            report.problems.append(f"{name} is not in the log: it was added, or the log was cut short.")
    if run.ending:  # An edit can imitate a kill, and a finished run is what gets handed over as evidence.
        report.problems += [f"{finding} {_KILL_OR_EDIT}" for finding in report.interrupted]
        report.interrupted.clear()
    if report.ok:
        report.proved.append(f"The log's {len(run.events)} events form one chain, which ends at its head.")
        report.proved.append(f"The folder holds the {count} files that the log names, unchanged, and no other.")
    name = path.absolute().name
    if name != run.id and RUN_ID.fullmatch(name):
        report.problems.append(f"The folder is named {name}, but holds run {run.id}.")
    return Evidence(run, contents)


def _regular_files(folder: Path, prefix: str, report: Report) -> Iterator[tuple[str, Path]]:
    """The folder's regular files. No other is opened, so no link and no path in the log can lead outside."""
    for entry in sorted(folder.iterdir()):
        name = prefix + entry.name
        if entry.is_symlink():
            report.problems.append(f"{name} is a symbolic link, and the gateway makes none.")
        elif entry.is_file():
            yield name, entry
        elif name in _FOLDERS and entry.is_dir():
            yield from _regular_files(entry, f"{name}/", report)
        else:
            report.problems.append(f"{name} was added: it is neither a regular file nor one of the run's folders.")


def _read_log(present: dict[str, Path], report: Report) -> tuple[Run, bool]:
    """The run, and whether its head is behind. What is read is taken out of `present`."""
    if LOG not in present:
        raise Damaged(f"{LOG} is missing")
    log = present.pop(LOG).read_bytes()
    run = Run.replay(parse_log(log))
    report.run_id, report.state, report.head = run.id, run.state.value, run.events[-1].hash
    if HEAD not in present:
        report.problems.append(f"{HEAD} is missing.")
        return run, False

    head, last, rest = present.pop(HEAD).read_bytes(), len(run.events), log.rpartition(b"\n")[2]
    reached = next((event.seq for event in run.events if head == f"{event.hash}\n".encode()), None)
    if not re.fullmatch(rb"[0-9a-f]{64}\n", head):
        report.problems.append(f"{HEAD} was altered: it is not one hash and a newline.")
    elif reached is None and rest:
        report.problems.append(f"{LOG} line {last + 1} was cut or altered: it has no end, yet {HEAD} is past it.")
    elif reached is None:
        report.problems.append(
            f"{LOG} does not end at {HEAD}: the log was cut after line {last}, or that line or {HEAD} was altered."
        )
    elif reached < last:
        report.interrupted.append(f"{HEAD} is behind {LOG}: it names line {reached} of {last}.")
    if rest and reached and _could_be_torn(rest, last + 1):
        report.interrupted.append(f"{LOG} line {last + 1} is torn: it was never finished, and does not count.")
    elif rest and reached:
        report.problems.append(f"{LOG} has text after line {last} that is not the start of an event.")
    return run, reached is not None and reached < last


def _could_be_torn(rest: bytes, seq: int) -> bool:
    start, written = f'{{"seq": {seq}, "at": "'.encode(), rest.rstrip(b"\0")  # A power cut can leave zeros.
    return start.startswith(written) or written.startswith(start)


def _read_files(run: Run, present: dict[str, Path], is_behind: bool, report: Report) -> Iterator[tuple[str, bytes]]:
    seen: set[str] = set()
    for event in run.of_type(events.Stored):
        if (name := event.path) in seen and name != RESULT_FILE:  # Settling `unknown` rewrites the result.
            report.problems.append(f"{name} is stored a second time at {LOG} line {event.seq}.")
        seen.add(name)
    explained = {str(getattr(event, "file", None)) for event in run.events}
    explained |= {headers_file(reply.file) for reply in run.replies if reply.digest}
    for name, digest in run.files.items():
        if name.startswith(APART):
            continue
        if name.startswith("mail/") and name not in explained:
            report.problems.append(f"{name} is stored, but {LOG} does not say what it is: the log was cut or altered.")
        file = present.pop(name, None)
        if is_behind and (staged := staged_name(name, digest)) in present:
            report.interrupted.append(f"{name} is still staged, as {staged}.")
            file = present.pop(staged)
        if file is None:
            report.problems.append(f"{name} is missing.")
        elif sha256(content := file.read_bytes()) != digest:
            report.problems.append(f"{name} was altered: its SHA-256 is not the one in the log.")
        else:
            yield name, content


def _read_apart(run: Run, root: Path, report: Report) -> Iterator[tuple[str, bytes]]:
    """The messages that are kept outside the runs. A copy may go without them, and the runs folder itself may not."""
    for name, digest in run.files.items():
        if not name.startswith(APART):
            continue
        if (file := apart(root, name)).is_symlink() or not file.is_file():
            report.problems += [f"{name} is missing from the runs folder."] * (root / ".state").is_dir()
        elif sha256(content := file.read_bytes()) != digest:
            report.problems.append(f"{name} was altered: its SHA-256 is not the one in the log.")
        else:
            yield name, content
