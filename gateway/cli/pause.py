"""`pause` and `resume`."""

from typing import Annotated

import typer

from gateway.app import App
from gateway.cli.common import ConfigOption, JsonOption, say, say_json
from gateway.client.local import local_user
from gateway.core import limits
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.tokens import redact
from gateway.flow.restore import take_stock
from gateway.store import pause as brake

Reason = Annotated[str, typer.Option("--reason", help="Why, for the record. Approvers and agents may see it.")]


def pause(reason: Reason = "", config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Start nothing until `resume`. Replies are still read, and requests still expire."""
    with App(config, even_broken=True) as app:
        standing, is_new = brake.pause(app.store, local_user(), _clean(reason))
        running = [row.run_id for row in app.store.in_state(State.RUNNING)]
    if as_json:
        say_json({"paused": True, "changed": is_new, "running": running})
        return
    say("Paused. Nothing starts until `gateway resume`." if is_new else f"{standing} Nothing has changed.")
    if running:
        say(f"These had already started, and carry on: {' '.join(running)}")


def resume(reason: Reason = "", config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """End a pause. What is approved and has not expired then starts."""
    with App(config) as app:
        take_stock(app)  # Or a pause that a restore had lost would come back after this.
        approved = [row.run_id for row in app.store.in_state(State.APPROVED)]
        was_paused = brake.resume(app.store, local_user(), _clean(reason))
    if as_json:
        say_json({"paused": False, "changed": was_paused, "approved": approved})
        return
    say("Resumed." if was_paused else "The gateway was not paused.")
    if was_paused and approved:
        say(f"These are approved, and can now start: {' '.join(approved)}")


def _clean(reason: str) -> str:
    return one_line(redact(reason), limits.SUMMARY_CHARS)
