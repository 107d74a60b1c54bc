"""`run`."""

from contextlib import closing
from typing import Annotated

import typer

from gateway.cli.common import ConfigOption, complain, seconds_in
from gateway.client.claim import Claimant, ask
from gateway.client.connect import connect
from gateway.client.endings import AlreadyDone
from gateway.client.intake import with_environment
from gateway.core.errors import GatewayError
from gateway.core.proposal import make_proposal
from gateway.core.text import one_line
from gateway.doors.command import carry_out, payload_of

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
    config: ConfigOption = None,
) -> None:
    """Ask, wait, and run a command once it is approved. Exits as the command does, or with 125 if it did not run."""
    try:
        seconds, payload = None if timeout is None else seconds_in(timeout), payload_of(command)
        fields = {"decision_scope": scope, "summary": summary or one_line(f"Run {payload['command']}", 200)}
        options = {"risks": risk, "key": key, "expires_in": expires_in, "not_before": not_before}
        proposal = make_proposal(fields | {"payload": payload} | options)
        with closing(connect(config)) as gateway:
            complain(f"Its approval is run {(run_id := ask(gateway, with_environment(proposal)))}.")
            status = carry_out(gateway, Claimant(gateway, run_id, seconds).take())
    except (GatewayError, OSError) as error:
        complain(str(error))
        status = 0 if isinstance(error, AlreadyDone) else NOT_RUN
    raise typer.Exit(status)
