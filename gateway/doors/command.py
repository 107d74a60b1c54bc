"""A shell command or a CI step behind approval. It runs here, with this terminal and this environment."""

import hashlib
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gateway.client.backend import Backend
from gateway.client.claim import Claim
from gateway.client.intake import child_environment
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json


def payload_of(command: Sequence[str]) -> Json:
    """A command as a payload. A program that is named by its path is pinned; what it reads or starts is not."""
    if not shutil.which(program := command[0]):
        raise ProposalError(f"There is no program {program!r} that can be run. For shell syntax, use: sh -c '...'")
    payload = {"command": shlex.join(command), "folder": str(Path.cwd())}
    if os.sep in program:
        with Path(program).open("rb") as file:
            payload["program_sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
    return payload


def carry_out(backend: Backend, claim: Claim) -> int:
    """Returns the status that a shell would give."""
    command = shlex.split(claim.payload["command"])
    environment = child_environment(backend) | {"GATEWAY_RUN_ID": claim.run_id, "GATEWAY_PLAN_HASH": claim.plan_hash}
    with claim:
        try:
            if payload_of(command) != claim.payload:
                raise ProposalError(f"{command[0]} has changed since the request, so it was not run.")
            process = subprocess.Popen(command, env=environment, close_fds=False)  # For `<(...)` and `3< file`.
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
            claim.outcome = "unknown" if stops or status > 128 else "failed"
            claim.detail = f"The command exited with {status}."
    return status


def _has_the_terminal() -> bool:
    """Whether we are in the terminal's foreground, where Ctrl-C reaches the command too and must not be sent twice."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
