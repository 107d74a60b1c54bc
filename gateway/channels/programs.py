"""Running a program that the operator named to pass a message on. It gets none of the gateway's secrets."""

import os
from collections.abc import Sequence

from gateway.core.settings import Settings
from gateway.executors.command import program_path
from gateway.executors.process import Exit, run_process


def run_program(settings: Settings, command: Sequence[str], stdin: bytes, timeout: float) -> Exit:
    """Run an operator's program without the gateway's secrets. Raises NotStarted."""
    secrets = settings.secret_variables
    env = {name: value for name, value in os.environ.items() if name not in secrets}
    words = [program_path(settings.folder, command[0]), *command[1:]]
    return run_process(words, stdin=stdin, cwd=settings.folder, env=env, timeout=timeout)
