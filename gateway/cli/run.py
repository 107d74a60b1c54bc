"""`run`."""

import shlex
from contextlib import closing
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, complain, seconds_in
from gateway.client.claim import ask
from gateway.client.connect import connect
from gateway.client.endings import AlreadyDone, NotDone, Tampered
from gateway.client.intake import with_environment
from gateway.core.errors import GatewayError
from gateway.core.proposal import make_proposal
from gateway.core.states import CLAIMED, FELL_THROUGH
from gateway.core.text import one_line
from gateway.doors.bound_command import of_command
from gateway.doors.command import ShellCommand, carry_out

NOT_RUN = 125  # As env and timeout say that the failure is their own.


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    scope: Annotated[str, typer.Option(help='A scope with executor = "caller".')],
    key: Annotated[str | None, typer.Option(help="A name for this one action. Under it, it runs only once.")] = None,
    summary: Annotated[str | None, typer.Option(help="One line for the approver. Default: the command.")] = None,
    risk: Annotated[list[str] | None, typer.Option(help="What could go wrong. Repeat for more.")] = None,
    expires_in: Annotated[str | None, typer.Option(help='Such as "90m". Default: the scope\'s.')] = None,
    not_before: Annotated[str | None, typer.Option(help='When to run it, such as "2027-01-05T09:00".')] = None,
    timeout: Annotated[str | None, typer.Option(help="Stop waiting after this long. The request stays open.")] = None,
    preview: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Show what this shell command prints, and run only if it still does."),
    ] = None,
    not_frozen: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A file that is meant to change. Repeat for more.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Ask, wait, and run a command once it is approved. Exits as the command does, or with 125 if it did not run."""
    try:
        seconds, step = (
            None if timeout is None else seconds_in(timeout),
            ShellCommand(command, preview, not_frozen or ()),
        )
        fields = {"decision_scope": scope, "summary": summary or one_line(f"Run {shlex.join(command)}", 200)}
        options = {"risks": risk, "key": key, "expires_in": expires_in, "not_before": not_before}
        with closing(connect(config)) as gateway:
            # After the action its program or its preview may no longer work, and a retry must still find the run.
            has_run = key and any(run["state"] in CLAIMED for run in gateway.find(scope, key)[:1])
            binding = of_command(command, step.not_frozen) if has_run else step.bind(gateway)
            proposal = make_proposal(
                fields | options | {"payload": step.payload(binding), "binding": binding.model_dump()}
            )
            complain(f"Its approval is run {(run_id := ask(gateway, with_environment(proposal)))}.")
            status = carry_out(gateway, step.claim(gateway, run_id, seconds), step)
    except (GatewayError, OSError) as error:
        complain(str(error))
        if isinstance(error, Tampered) and error.run.successor:
            complain(f"It is asked again as run {error.run.successor}. The same command picks that up.")
        elif key and isinstance(error, NotDone) and error.run.state in FELL_THROUGH:
            complain(f"To ask again under this key: gateway renew {error.run.run_id}")
        status = 0 if isinstance(error, AlreadyDone) else NOT_RUN
    raise typer.Exit(status)
