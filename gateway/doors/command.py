"""A shell command or a CI step behind approval. It runs here, with this terminal and this environment."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from gateway.client.backend import Backend
from gateway.client.claim import Claim, Claimant
from gateway.client.intake import child_environment
from gateway.core.binding import Binding, differences, in_words
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.doors.bound_command import of_command, with_preview
from gateway.executors.as_hashed import as_hashed
from gateway.executors.command import locate, scripts_in
from gateway.executors.sources import sources


@dataclass
class ShellCommand:
    words: Sequence[str]
    preview: str | None  # Shell text.
    not_frozen: Collection[str]
    found: Binding | None = None  # At the last look, without the preview.

    def bind(self, backend: Backend) -> Binding:
        if not shutil.which(program := self.words[0]):
            raise ProposalError(f"There is no program {program!r} that can be run. For shell syntax, use: sh -c '...'")
        self.found = of_command(self.words, self.not_frozen)
        return with_preview(self.found, self.preview, child_environment(backend)) if self.preview else self.found

    def claim(self, backend: Backend, run: str, timeout: float | None) -> Claim:
        """Wait for the claim, also through a new request if the preview changes.

        If the files change they may be another job's, so this one ends, and leaves the new request to a retry.
        """

        def bind() -> Binding:
            binding = self.bind(backend)
            claimant.follow = self.found == at_first
            return binding.making(self.payload(binding))

        at_first, claimant = self.found, Claimant(backend, run, timeout, bind=bind)
        return claimant.take()

    def payload(self, binding: Binding) -> Json:
        return {"command": shlex.join(self.words), **binding.incidental}

    def as_hashed(self, copy: Path) -> Sequence[str]:
        """The words that run its script as it is now, even if it is saved meanwhile. They may need the file `copy`."""
        words, here = tuple(self.words), Path.cwd()
        scripts = scripts_in(words, here)[:1]
        if os.name != "posix" or (scripts == [words[0]] and os.sep not in words[0]):  # That one is found on PATH.
            return words
        return as_hashed(words, here, sources(here, [locate(here, script) for script in scripts]), copy)

    def refuse_change(self, payload: Json) -> None:
        """Look at the files once more, since a claim takes its time."""
        now = of_command(self.words, self.not_frozen)
        changed = differences(self.found.digests if self.found else {}, now.digests)
        if changed or self.payload(now) != payload:
            raise ProposalError(f"Nothing ran. Changed since the request: {in_words(changed) or self.words[0]}.")


def carry_out(backend: Backend, claim: Claim, command: ShellCommand) -> int:
    """Returns the status that a shell would give."""
    environment = child_environment(backend) | {"GATEWAY_RUN_ID": claim.run_id, "GATEWAY_PLAN_HASH": claim.plan_hash}
    with claim, ExitStack() as stack:
        try:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            words = command.as_hashed(Path(scratch, "code"))
            command.refuse_change(claim.payload)
            process = subprocess.Popen(words, env=environment, close_fds=False)  # For `<(...)` and `3< file`.
        except (ProposalError, OSError) as error:
            claim.settle("failed", str(error))
            raise
        stops: list[int] = []

        def pass_on(number: int, frame: object) -> None:
            stops.append(number)
            if number != signal.SIGINT or not _has_the_terminal():
                process.send_signal(number)

        for name in ("SIGTERM", "SIGINT", "SIGHUP"):
            signal.signal(getattr(signal, name, signal.SIGTERM), pass_on)
        code = process.wait()
        claim.result = {"exit_code": (status := 128 - code if code < 0 else code)}
        if code:  # A shell reports its child's signal as a status above 128.
            claim.outcome = "unknown" if stops or status > 128 or status in claim.unknown_exit_codes else "failed"
            claim.detail = f"The command exited with {status}."
    return status


def _has_the_terminal() -> bool:
    """Whether we are in the terminal's foreground, where Ctrl-C reaches the command too and must not be sent twice."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
