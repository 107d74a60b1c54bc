"""Running a child process with a deadline, keeping a bounded part of what it prints."""

import errno
import os
import select
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gateway.core import limits
from gateway.core.errors import ProposalError, Unavailable
from gateway.core.masking import mask
from gateway.core.text import one_line
from gateway.core.times import format_duration

_QUICK = 0.1  # Seconds.
# Of descriptors, processes, memory or a place to write.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM, errno.ENOSPC, errno.EDQUOT, errno.EROFS)
_DRAIN = "exec 3<&1 4<&2; cat <&3 >/dev/null & cat <&4 >/dev/null &"
_GRACE = 3  # Seconds between SIGTERM and SIGKILL.


class NotStarted(Exception):
    """The program never ran."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(getattr(cause, "strerror", None) or str(cause))
        is_shortage = getattr(cause.__cause__ or cause, "errno", None) in _SHORTAGES
        self.may_pass = is_shortage or isinstance(cause, Unavailable)


def temporary_folder() -> str:
    """The folder in which programs expect to write. Python would make do with another, and a script would then fail."""
    with _temporary_file(b"\0"):
        return os.path.abspath(_folder_for_programs())  # noqa: PTH100


def _folder_for_programs() -> str:
    return os.environ.get("TMPDIR") or "/tmp"


def _temporary_file(content: bytes) -> IO[bytes]:
    """A file without a name, open at its start. Raises Unavailable if a program could not write there either."""
    try:
        with ExitStack() as unless_written:
            file = unless_written.enter_context(tempfile.TemporaryFile(dir=_folder_for_programs()))
            file.write(content)
            file.seek(0)
            unless_written.pop_all()
            return file
    except OSError as error:
        cause = f"The temporary folder {_folder_for_programs()} cannot be written: {error.strerror}."
        raise Unavailable(f"{cause} Mount one there, or set TMPDIR.") from None


@dataclass(frozen=True)
class Exit:
    code: int  # Negative for a signal.
    timed_out: bool
    stdout: str
    stderr: str
    is_cut: bool = False  # The middle of `stdout` was left out.


class _Capture:
    """The beginning and the end of a stream: a result or a last error is at the end."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - limits.SCRIPT_OUTPUT_BYTES) > 0:
            middle = limits.SCRIPT_OUTPUT_BYTES // 2
            del self._kept[middle : middle + excess]
            self.dropped += excess

    def text(self) -> str:
        middle = limits.SCRIPT_OUTPUT_BYTES // 2
        gap = f"\n[output truncated: {self.dropped} bytes left out]\n".encode() if self.dropped else b""
        return (self._kept[:middle] + gap + self._kept[middle:]).decode(errors="replace")


def run_process(
    command: Sequence[str], *, stdin: bytes, cwd: Path, env: Mapping[str, str], timeout: float, keep: Sequence[int] = ()
) -> Exit:
    """Run `command` with no shell. The child inherits the descriptors in `keep`.

    If we are killed, the child can still finish. Its input is a whole file rather than a pipe that we feed; it holds
    the reading ends of its own output, so printing raises no SIGPIPE; and unless it is quick, it has a stand-in reader.
    """
    with ExitStack() as ours:
        try:
            with ExitStack() as theirs:
                source = theirs.enter_context(_temporary_file(stdin))
                (out, out_end), (err, err_end) = _pipe(ours, theirs), _pipe(ours, theirs)
                child = subprocess.Popen(
                    command,
                    stdin=source,
                    stdout=out_end,
                    stderr=err_end,
                    cwd=cwd,
                    env=env,
                    pass_fds=(*keep, out, err),
                    start_new_session=True,  # Ctrl-C on the service must not cut an action short.
                )
        except (OSError, ValueError, Unavailable) as error:
            raise NotStarted(error) from None
        captures = {out: _Capture(), err: _Capture()}
        finished = _collect(child, captures, min(timeout, _QUICK))
        if not finished:
            with _stand_in_reader(out, err):
                finished = _collect(child, captures, timeout - _QUICK)
        if not finished:
            _signal(child, signal.SIGTERM)
            _collect(child, captures, _GRACE)
            _signal(child, signal.SIGKILL)
        _leave_a_reader(out, err)
        return Exit(child.wait(), not finished, captures[out].text(), captures[err].text(), captures[out].dropped > 0)


def preview_of(exit: Exit, timeout: float) -> str:
    """What a preview printed. Raises ProposalError unless it ran to its end, and all of that can be shown."""
    if exit.timed_out:
        raise ProposalError(f"The preview took more than {format_duration(timeout)}.")
    if exit.code:
        end = f"exited with {exit.code}" if exit.code > 0 else f"was killed by signal {-exit.code}"
        raise ProposalError(f"The preview {end}. {one_line(mask(exit.stderr), 1000)}".strip())
    if exit.is_cut:
        raise ProposalError(f"The preview printed more than {limits.in_words(limits.PREVIEW_BYTES)}. Make it shorter.")
    return exit.stdout


def _pipe(readers: ExitStack, writers: ExitStack) -> tuple[int, int]:
    read, write = os.pipe()
    readers.callback(os.close, read)
    writers.callback(os.close, write)
    return read, write


@contextmanager
def _stand_in_reader(out: int, err: int) -> Iterator[None]:
    """A shell that sleeps until we die, and then empties both pipes, so that the child never blocks on a full one."""
    with ExitStack() as stack:
        with suppress(OSError):
            shell = subprocess.Popen(
                ["/bin/sh", "-c", f"read -r _; {_DRAIN}"],
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
                env=_only_path(),
                start_new_session=True,
            )
            stack.enter_context(shell)
            stack.callback(shell.kill)
        yield


def _leave_a_reader(out: int, err: int) -> None:
    """Leave a process to empty the pipes. Something that the child left running would freeze on a full one."""
    ends = select.poll()
    for end in (out, err):
        ends.register(end, 0)
    if len(ends.poll(0)) < 2:  # Only a pipe with no writer left is reported.
        with suppress(OSError):
            subprocess.run(
                ["/bin/sh", "-c", _DRAIN],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=_only_path(),
                start_new_session=True,
            )


def _only_path() -> dict[str, str]:
    """An environment of PATH alone, for the helper shells: they may outlive the gateway, and need no secret."""
    return {"PATH": os.environ.get("PATH", os.defpath)}


def _collect(child: subprocess.Popen[bytes], captures: dict[int, _Capture], timeout: float) -> bool:
    """Read until the child exits, even if something that it left running keeps the pipes open. False on timeout."""
    deadline = time.monotonic() + timeout
    with selectors.PollSelector() as selector:  # It takes no descriptor, of which there may be none to spare.
        for descriptor in captures:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map() and time.monotonic() < deadline:
            exited = child.poll() is not None
            for key, _ in selector.select(0 if exited else 0.1):
                if data := os.read(key.fd, limits.MB):  # One read empties a pipe.
                    captures[key.fd].add(data)
                else:
                    selector.unregister(key.fd)
            if exited:
                return True
    with suppress(subprocess.TimeoutExpired):
        child.wait(max(0, deadline - time.monotonic()))
    return child.returncode is not None


def _signal(child: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, number)
