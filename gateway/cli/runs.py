"""The commands that act on one run: propose, wait, cancel and renew."""

import sys
from contextlib import closing, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli.common import ConfigOption, JsonOption, RunArgument, complain, say, say_json, seconds_in
from gateway.client.backend import Backend
from gateway.client.connect import connect
from gateway.client.intake import read_files, with_environment
from gateway.client.waiting import APPROVED_OR_BEYOND, Waiter, silence
from gateway.core import limits
from gateway.core.errors import GatewayError, ProposalError, Unavailable
from gateway.core.proposal import parse_proposal
from gateway.core.states import OPEN

Reason = Annotated[str, typer.Option("--reason", help="Why, for the run's log.")]


class Goal(StrEnum):
    approved = "approved"
    done = "done"


def propose(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The proposal, as JSON; - for standard input.")],
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Freeze a proposal and mail it to the scope's approvers."""
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
            proposal = with_environment(parse_proposal(source.read(limits.PROPOSAL_BYTES + 1)))
    except OSError as error:
        raise ProposalError(
            f"Cannot read {file}: {error.strerror}. Give a JSON file, or - for standard input."
        ) from None
    files = read_files(proposal.files, None if file == "-" else Path(file).parent)
    with closing(connect(config)) as gateway:
        _print_proposed(gateway, gateway.propose(proposal, files), as_json)


def renew(run: RunArgument, reason: Reason = "", config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Ask again, as a new run, for one that failed or never started."""
    with closing(connect(config)) as gateway:
        _print_proposed(gateway, gateway.renew(run, reason), as_json)


def wait(
    run: RunArgument,
    timeout: Annotated[str | None, typer.Option(help='Give up after this long: seconds, or "90m".')] = None,
    until: Annotated[Goal, typer.Option(help="With approved, exit 0 once it is approved.")] = Goal.done,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Wait for a run to end. Exits 0 if it is done, 3 if it ended otherwise, and 4 if it is still open."""
    early = until is Goal.approved
    seconds = None if timeout is None else seconds_in(timeout)
    with closing(connect(config)) as gateway:
        status = Waiter(gateway, run, seconds, follow=False, until="approved" if early else "done").wait()
        print_status(status, as_json)
        if status["state"] == "approved" and not as_json:  # Which sounds like the end, so say what it waits for.
            with suppress(Unavailable):
                if next_step := gateway.show(status["run_id"])["next"]:
                    say(next_step)
    reached = status["state"] in (APPROVED_OR_BEYOND if early else ["done"])
    raise typer.Exit(0 if reached else 4 if status["state"] in OPEN else 3)


def cancel(run: RunArgument, reason: Reason = "", config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Withdraw a run that has not started, and every open version of it."""
    with closing(connect(config, even_broken=True)) as gateway:
        print_status(gateway.cancel(run, reason), as_json)


def _print_proposed(gateway: Backend, status: dict[str, Any], as_json: bool) -> None:
    if status["warning"]:
        complain(status["warning"])
    with suppress(GatewayError):  # The run exists, so its id must be printed.
        if status["state"] in OPEN and (unheard := silence(gateway)):
            complain(unheard)
    if as_json:
        say_json(status)
        return
    for key in ("run_id", "plan_hash", "state", "not_before", "expires_at"):
        if value := status.get(key):
            say(f"{key:<11}{value}")
    if not status["is_new"]:
        complain("This was already proposed, so no new run was made.")


def print_status(status: dict[str, Any], as_json: bool) -> None:
    if as_json:
        say_json(status)
        return
    say(f"{status['run_id']} is {status['state']}")
    followed = status["successor"] and f"It was followed by run {status['successor']}."
    bounced = status["bounced"] and f"A mail bounced: {status['bounced']}"
    for text in (status["detail"], status["words"], (status["result"] or {}).get("stdout"), bounced, followed):
        if text:
            say(text.rstrip())
