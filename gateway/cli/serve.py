"""`serve` and `poll`."""

import logging
import signal
from typing import TYPE_CHECKING

from gateway.cli.common import ConfigOption, JsonOption, open_app, say_json, start_logging

if TYPE_CHECKING:
    from gateway.service.loop import Service

log = logging.getLogger(__name__)


def serve(config: ConfigOption = None) -> None:
    """Read replies and run what is approved, until stopped. Running actions are let finish."""
    start_logging(logging.INFO, timed=True)
    with open_app(config) as app:
        service = app.service()
        _stop_on_signals(service)
        with app.listening(service):
            log.info("Starting, with the mailbox %s and the runs in %s", app.settings.mailbox.address, app.store.root)
            service.serve()
    log.info("Stopped")


def poll(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """One pass of the service, to the end of the actions and mails that it starts."""
    from datetime import UTC, datetime

    from gateway.core.times import stamp

    start_logging(logging.INFO)
    began = stamp(datetime.now(UTC))
    with open_app(config) as app:
        service = app.service()
        _stop_on_signals(service)
        service.poll()
        if as_json:
            changed = app.store.index.query("SELECT run_id, state FROM runs WHERE changed_at >= ?", (began,))
            say_json({"changed": [dict(row) for row in changed]})


def _stop_on_signals(service: "Service") -> None:
    def stop(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C ends it at once.
        service.stop()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
