"""Running a program that the operator named to pass a message on. It gets none of the gateway's secrets."""

import os
from collections.abc import Sequence

from gateway.core.settings import Settings
from gateway.executors.process import Exit, run_process


def located(settings: Settings, program: str) -> str:
    """Beside the config if it is there, else as it was given."""
    return str(beside) if (beside := settings.folder / program).is_file() else program


def run_program(settings: Settings, command: Sequence[str], stdin: bytes, timeout: float) -> Exit:
    """Raises NotStarted."""
    secrets = settings.secret_variables
    env = {name: value for name, value in os.environ.items() if name not in secrets}
    words = [located(settings, command[0]), *command[1:]]
    return run_process(words, stdin=stdin, cwd=settings.folder, env=env, timeout=timeout)
