"""A scope's `check` and `preview`: the operator's programs that judge a plan, and say what it would do.

Both run before anyone is asked, and again just before the start. Neither gets the scope's `env_file`.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gateway.core import binding, limits
from gateway.core.errors import ConfigError, ProposalError, Unavailable
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.plan import Plan, hashed_bytes, plan_hash
from gateway.core.proposal import Files
from gateway.core.settings.scope import Scope
from gateway.core.text import one_line
from gateway.core.times import format_duration
from gateway.executors.process import Exit, NotStarted, preview_of, temporary_folder
from gateway.executors.script import launch, read_env_file, require_startable

_REASON_CHARS = 1000


class Preview(NamedTuple):
    shown: str  # Without secrets.
    digest: str  # Of all that was printed.


def run_check(scope: Scope, folder: Path, document: Json, files: Files) -> None:
    """Raise unless the scope's check, if it has one, passes the plan."""
    if not scope.check:
        return
    timeout = min(limits.CHECK_SECONDS, scope.timeout.total_seconds())
    exit = _run("check", scope.check, folder, document, files, {}, timeout)
    if exit.timed_out or exit.code < 0:
        end = f"took more than {format_duration(timeout)}" if exit.timed_out else f"was killed by signal {-exit.code}"
        raise ConfigError(f"The scope's check {end}. Try again, or mend the check.")
    if exit.code:
        reason = one_line(mask(exit.stderr.strip() or exit.stdout), _REASON_CHARS)
        raise ProposalError(f"The scope's check refused the proposal: {reason or f'it exited with {exit.code}.'}")


def run_preview(scope: Scope, folder: Path, document: Json, files: Files) -> Preview | None:
    """What the scope's preview prints, if it has one. It gets the same input each time: the plan, less its findings."""
    if not scope.preview:
        return None
    document = {name: value for name, value in document.items() if name not in ("bound", "shown")}
    document["plan_hash"] = plan_hash(document)
    variables = read_env_file(folder, scope.preview_env_file)
    timeout = min(limits.PREVIEW_SECONDS, scope.timeout.total_seconds())
    exit = _run("preview", scope.preview, folder, document, files, variables, timeout)
    text = preview_of(replace(exit, stderr=mask(exit.stderr, own=variables)), timeout)
    return Preview(mask(text, own=variables), binding.digest(text))


def _run(
    key: str, command: tuple[str, ...], folder: Path, document: Json, files: Files, own: dict[str, str], timeout: float
) -> Exit:
    """Run a program with what a script gets. The folder of the files is new each time, so its name is left out."""
    require_startable(command, folder, key, own.get("PATH"))
    plan = Plan.model_validate(document)
    try:
        with TemporaryDirectory(
            prefix=f"gateway-{key}-", dir=temporary_folder(), ignore_cleanup_errors=True
        ) as scratch:
            exit = launch(command, folder, plan, hashed_bytes(document), files, Path(scratch), own, timeout)
    except (NotStarted, OSError) as error:
        may_pass = (error if isinstance(error, NotStarted) else NotStarted(error)).may_pass  # Then a yes is kept.
        raise (Unavailable if may_pass else ConfigError)(f"The scope's {key} did not start: {error}.") from None
    stdout, stderr = (text.replace(f"{scratch}/", "").replace(scratch, ".") for text in (exit.stdout, exit.stderr))
    return replace(exit, stdout=stdout, stderr=stderr)
