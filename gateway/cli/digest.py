"""`digest`."""

from datetime import UTC, datetime

from gateway.app import App
from gateway.channels.digests.occasions import send_all
from gateway.cli.common import ConfigOption, JsonOption, complain, say, say_json
from gateway.core.times import stamp


def digest(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Mail each approver one numbered list of what waits for them."""
    with App(config) as app:
        sent = send_all(app, stamp(datetime.now(UTC)))
    for trouble in dict.fromkeys(one["trouble"] for one in sent if one["trouble"]):
        complain(f"{trouble} The digest is stored; `gateway serve` or `poll` will mail it.")
    if as_json:
        say_json(sent)
    else:
        say("\n".join(f"{one['to']}: {len(one['run_ids'])} waiting" for one in sent) or "Nothing waits for anyone.")
