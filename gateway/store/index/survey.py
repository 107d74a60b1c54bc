"""Reading many runs for the index at once, on every core. Replaying their logs is most of a rebuild.

The readers are plain child processes: `multiprocessing` would run the main module of the user's program again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path
from typing import IO

from gateway.core import record
from gateway.store.folder import RunFolder
from gateway.store.index import runs_table

WORTH_A_PROCESS = 2000  # Runs.
_MOST_READERS = 4  # More would wait for the one writer.

Surveyed = tuple[runs_table.Summary, set[str]]  # With the heads that the record should have of it.


def survey(root: Path, run_ids: Sequence[str]) -> Iterator[Surveyed | None]:
    """One answer for each run, in order. None leaves the run to the caller, as all are if they are few."""
    count = min(os.cpu_count() or 1, _MOST_READERS, len(run_ids) // WORTH_A_PROCESS)
    with ExitStack() as children:
        shares = [run_ids[number::count] for number in range(count)] if count > 1 else []
        readers = [_start(children, root, share) for share in shares]
        for _, answers in zip(run_ids, cycle(readers or [None])):
            yield _next_of(answers)


def _start(children: ExitStack, root: Path, run_ids: Sequence[str]) -> IO[bytes] | None:
    command = [sys.executable, "-P", "-m", __name__, str(root)]
    env = {"PYTHONPATH": os.pathsep.join(sys.path)}
    with suppress(OSError):
        child = children.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env)
        )
        assert child.stdin
        with child.stdin:
            child.stdin.write(" ".join(run_ids).encode())
        return child.stdout
    return None


def _next_of(answers: IO[bytes] | None) -> Surveyed | None:
    with suppress(EOFError, pickle.UnpicklingError):  # The reader has died.
        return pickle.load(answers) if answers else None
    return None


def _summary(folder: RunFolder) -> Surveyed | None:
    with suppress(Exception), folder.edit() as change:  # Whatever is wrong, the caller meets it again and reports it.
        return runs_table.summary(change.run), record.heads_of(change.run)
    return None


if __name__ == "__main__":
    for run_id in sys.stdin.read().split():
        pickle.dump(_summary(RunFolder(Path(sys.argv[1], run_id))), sys.stdout.buffer)
