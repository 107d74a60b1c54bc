"""Whether what the config would run could start. Nothing is started."""

import os.path
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gateway.channels.vocabulary import can_mean_yes, vocabulary_of
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.findings import Finding, failure, ok, warning
from gateway.core.settings import Settings
from gateway.core.settings.scope import Scope
from gateway.executors.command import pins_its_code
from gateway.executors.script import Script, require_startable
from gateway.flow.schemas import check_payload
from gateway.setup.check_policy import check_policy


def check_scopes(settings: Settings) -> Iterator[Finding]:
    if not settings.scopes:
        yield warning("scope", "There is no scope, so nothing can be proposed.", "Add a [scopes.NAME] section.")
    for name, scope in settings.scopes.items():
        try:
            _check_executor(settings, scope)
        except ConfigError as error:
            yield failure("scope", f"{name}: {error}")
            continue
        yield from check_policy(settings, name, scope)
        if scope.command and not pins_its_code(scope.command, scope.pin, settings.folder):
            remedy = "Name the script in `command` itself, or list its files in `pin`."
            yield warning("scope", f"{name}: its code is not pinned, so it could change after a yes.", remedy)
        if scope.env_file:
            yield from check_private("scope", settings.folder / os.path.expanduser(scope.env_file))  # noqa: PTH111


def check_vocabulary(settings: Settings) -> Iterator[Finding]:
    vocabulary_of(settings)
    further = "".join(f", and {path.name}" for path in settings.vocabulary)
    yield ok("vocabulary", f"Replies are read with the built-in words{further}.")
    for name, scope in settings.scopes.items():
        for phrase in (phrase for phrase in scope.yes_phrases if not can_mean_yes(phrase)):
            detail = f"{name}: {phrase!r} in `yes_phrases` reads as a stop or as nothing, so it never approves."
            yield failure("vocabulary", detail, "Choose words that nobody would use to refuse.")


def check_notify_command(settings: Settings) -> Iterator[Finding]:
    if not settings.notify_command:
        return
    program = settings.notify_command[0]
    beside = settings.folder / program
    if found := shutil.which(beside if "/" in program or beside.is_file() else program):
        yield ok("notify", f"notify_command runs {found}.")
    elif beside.is_file():
        yield failure("notify", f"notify_command {beside} is not executable.", "Run `chmod +x` on it.")
    else:
        yield failure("notify", f"notify_command {program} is neither beside the config nor on PATH.", "Give its path.")


def check_private(check: str, path: Path) -> Iterator[Finding]:
    """For a file of secrets."""
    if path.is_file() and path.stat().st_mode & 0o077:
        yield warning(check, f"{path} holds secrets, and is open to other users.", "Run `chmod 600` on it.")


def _check_executor(settings: Settings, scope: Scope) -> None:
    if scope.executor == "script":
        Script(lambda: settings, settings.runs).check(scope)
    if scope.check:
        require_startable(scope.check, settings.folder, "check")
    with suppress(ProposalError):  # An empty payload need not fit. A schema that cannot be used is a ConfigError.
        check_payload(scope, {})
