"""`hook`."""

from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, seconds_in
from gateway.core.errors import GatewayError
from gateway.doors.failsafe import Decision, answer, answer_within


def hook(
    scope: Annotated[
        str | None, typer.Option(help='A scope with executor = "caller". Default: claude_code, or else the only one.')
    ] = None,
    timeout: Annotated[str, typer.Option(help="Deny after this long. Keep it under the hook's own timeout.")] = "9m",
    defer: Annotated[bool, typer.Option("--defer", help="Under `claude -p`: end the turn instead of waiting.")] = False,
    config: ConfigOption = None,
) -> None:
    """Be Claude Code's PreToolUse hook: mail the tool call, and deny it unless it is approved."""

    def ask(event: bytes, until: float) -> Decision:
        # Here, an import that fails or hangs leads to a denial too.
        from gateway.client.connect import connect  # noqa: PLC0415 (pydantic)
        from gateway.doors.hook import decide  # noqa: PLC0415 (pydantic)

        return decide(event, connect(config), scope, until=until, defer=defer)

    try:
        answer_within(seconds_in(timeout), ask)
    except GatewayError as error:
        answer(Decision(False, f"The approval hook is set up wrongly, so the call is denied: {error}"))
