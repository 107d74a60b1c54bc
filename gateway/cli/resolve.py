"""`resolve`. It has no route: only someone on the gateway's machine can settle a run."""

from enum import StrEnum
from typing import Annotated

import typer

from gateway.app import App
from gateway.cli.common import ConfigOption, JsonOption, RunArgument
from gateway.cli.runs import Reason, print_status
from gateway.client.local import Local, local_user
from gateway.core.states import State
from gateway.flow import manage


class Finding(StrEnum):
    done = "done"
    failed = "failed"


def resolve(
    run: RunArgument,
    finding: Annotated[Finding, typer.Argument(metavar="done|failed", help="Whether the action took effect.")],
    reason: Reason = "",
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Settle an unknown run, once you have checked what happened. It runs nothing."""
    with App(config) as app:
        settled = manage.resolve(app, app.store.resolve(run), State(finding), local_user(), reason)
        print_status(Local(app, local_user()).status(settled.id), as_json)
