"""`hook`."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, say, seconds_in
from gateway.core.errors import ConfigError, GatewayError
from gateway.doors import hook_install
from gateway.doors.failsafe import answer_within
from gateway.doors.hook_events import Decision, HookEvent
from gateway.doors.hook_filter import Only


def hook(
    scope: Annotated[
        str | None, typer.Option(help='A scope with executor = "caller". Default: claude_code, or else the only one.')
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Ask only about this tool, or commands with these words."),
    ] = None,
    timeout: Annotated[str, typer.Option(help="Deny after this long. Keep it under the hook's own timeout.")] = "9m",
    defer: Annotated[bool, typer.Option("--defer", help="Under `claude -p`: end the turn instead of waiting.")] = False,
    install: Annotated[
        str | None, typer.Option(metavar="AGENT", help="Add the hook to the settings of claude, codex or gemini.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Be the hook of Claude Code, Codex or Gemini CLI: mail the tool call, and deny it unless it is approved."""
    if install is not None:
        if defer:
            raise ConfigError("A permission prompt cannot be deferred. Add a PreToolUse hook with --defer by hand.")
        return _install(install, scope, only or [], timeout, config)

    def ask(event: HookEvent, until: float) -> Decision | None:
        if not wanted.matches(event):
            return None
        # Here, an import that fails or hangs leads to a denial too.
        from gateway.client.connect import connect  # noqa: PLC0415 (pydantic)
        from gateway.doors.hook import decide  # noqa: PLC0415 (pydantic)

        return decide(event, connect(config), scope, until=until, defer=defer)

    try:
        wanted = Only(only or [])
        answer_within(seconds_in(timeout), ask)
    except GatewayError as error:
        denial = Decision(False, f"The approval hook is set up wrongly, so the call is denied: {error}")
        answer_within(5, lambda *_: denial)


def _install(agent: str, scope: str | None, only: list[str], timeout: str, config: Path | None) -> None:
    """Try the options first: once installed, a wrong one denies every call."""
    from gateway.client.claim import check_is_callers  # noqa: PLC0415 (pydantic)
    from gateway.client.connect import connect  # noqa: PLC0415 (pydantic)
    from gateway.doors.hook import obvious_scope  # noqa: PLC0415 (pydantic)

    Only(only)
    with closing(connect(config)) as backend:
        check_is_callers(backend, scope := scope or obvious_scope(backend))
        needed = sorted(name for name in backend.secret_variables if name in os.environ)
    options = [f"--scope={scope}", f"--timeout={timeout}", *(f"--only={pattern}" for pattern in only)]
    if config or not os.environ.get("GATEWAY_URL"):
        from gateway.config import find_config  # noqa: PLC0415 (not in the slim distribution)

        options.append(f"--config={find_config(config)}")
    else:
        needed = ["GATEWAY_URL", "GATEWAY_API_KEY"]
    for line in hook_install.install(agent, options, seconds_in(timeout)):
        say(line)
    if needed:
        say(f"The hook needs {' and '.join(needed)} in the agent's environment.")
    say("Keep `gateway serve` running, to read the replies.")
