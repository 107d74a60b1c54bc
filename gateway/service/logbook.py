"""The service's log lines about what other processes may do too: proposals, key changes and edits to the config."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gateway.core import events, record
from gateway.core.errors import BrokenConfig, GatewayError
from gateway.core.settings import Settings
from gateway.flow.ports import Context
from gateway.store.record import entries_in

log = logging.getLogger(__name__)

_LOOK_EVERY = 1.0  # Seconds.
_READ_AT_START = ("runs", "mailbox", "http", "smtp")


@contextmanager
def keeping_logbook(context: Context) -> Iterator[None]:
    """Follow the record and the config, in a thread that no hanging mail server holds up."""
    logbook, stop = _Logbook(context), threading.Event()

    def follow() -> None:
        while not stop.wait(_LOOK_EVERY):
            logbook.look()
        logbook.look()

    (thread := threading.Thread(target=follow, name="logbook")).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class _Logbook:
    def __init__(self, context: Context) -> None:
        self._context, self._settings, self._fault = context, context.settings, ""
        path = context.store.record.path
        self._read_to = path.stat().st_size if path.exists() else 0

    def look(self) -> None:
        self._look_at_config()
        with suppress(GatewayError, OSError):  # The service's own work meets the same trouble, and logs it.
            self._context.store.sync_record()
            for _, self._read_to, entry in entries_in(self._context.store.record.path, self._read_to):  # noqa: B020
                if isinstance(entry, record.KeyChange):
                    facts = {"event": f"key_{entry.change}", "proposer": entry.proposer}
                    log.info("The key of %s was %s", entry.proposer, entry.change, extra=facts)
                elif isinstance(entry, record.RunStep) and entry.step == events.Frozen.type:
                    self._log_proposal(entry.run_id)

    def _log_proposal(self, run_id: str) -> None:
        """Say who asked, and none of the plan's words: a log has other readers than a request."""
        for run in self._context.store.readable([run_id]):
            facts = {"event": "proposed", "proposer": run.terms.proposer, "scope": run.terms.decision_scope}
            log.info("%s was proposed by %s in %s", run_id, facts["proposer"], facts["scope"], extra=facts)

    def _look_at_config(self) -> None:
        try:
            settings = self._context.settings
        except BrokenConfig as error:
            if str(error) != self._fault:
                log.error("Nothing starts until the config loads again. %s", error, extra={"event": "config_broken"})
            self._fault = str(error)
            return
        if settings is not self._settings or self._fault:
            changed = [key for key in Settings.model_fields if getattr(settings, key) != getattr(self._settings, key)]
            text = f"The config was reloaded. Changed: {', '.join(changed) or 'nothing'}."
            if late := [key for key in changed if key in _READ_AT_START]:
                text += f" Restart for {', '.join(late)} to take full effect."
            log.info("%s", text, extra={"event": "config_reloaded"})
            self._settings, self._fault = settings, ""
