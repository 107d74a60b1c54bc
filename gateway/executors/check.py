"""A scope's `check`: the operator's program, which may refuse a plan before anyone is asked."""

from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.core import tokens
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.jsontext import Json
from gateway.core.plan import Plan, hashed_bytes
from gateway.core.proposal import Files
from gateway.core.settings.scope import Scope
from gateway.core.text import one_line
from gateway.core.times import format_duration
from gateway.executors.process import NotStarted
from gateway.executors.script import launch, require_startable

_LONGEST = 30.0  # Seconds. An agent is waiting.
_REASON_CHARS = 1000


def run_check(scope: Scope, folder: Path, document: Json, files: Files) -> None:
    """Run a scope's check with all that a script gets, except the `env_file`: nobody has approved this input."""
    assert scope.check
    require_startable(scope.check, folder, "check")
    plan, timeout = Plan.model_validate(document), min(_LONGEST, scope.timeout.total_seconds())
    try:
        with TemporaryDirectory(prefix="gateway-check-", ignore_cleanup_errors=True) as scratch:
            exit = launch(scope.check, folder, plan, hashed_bytes(document), files, Path(scratch), {}, timeout)
    except (NotStarted, OSError) as error:
        raise ConfigError(f"The scope's check did not start: {error}. Nobody was asked.") from None
    if exit.timed_out or exit.code < 0:
        end = f"took more than {format_duration(timeout)}" if exit.timed_out else f"was killed by signal {-exit.code}"
        raise ConfigError(f"The scope's check {end}, so nobody was asked. Try again, or mend the check.")
    if exit.code:
        reason = one_line(tokens.redact((exit.stderr.strip() or exit.stdout).replace(f"{scratch}/", "")), _REASON_CHARS)
        raise ProposalError(f"The scope's check refused the proposal: {reason or f'it exited with {exit.code}.'}")
