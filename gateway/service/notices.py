"""Sending the notices that are due. None of it ever delays a start, and no channel waits for another."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime

from gateway.core.errors import GatewayError, Unavailable
from gateway.core.run import MAIL
from gateway.flow import outbox
from gateway.flow.ports import Channel, Context
from gateway.flow.review import on_its_own
from gateway.service.health import Outages

log = logging.getLogger(__name__)


def catch_up(context: Context, channel: Channel, outages: Outages, go_on: Callable[[], bool]) -> GatewayError | None:
    """Send one channel's due notices. Returns the error if the mail server cannot be reached, or puts mail off."""
    backoff, part = context.backoff, "sending" if channel.name == MAIL else channel.name
    # Backing off is per state, so that a receipt does not wait out an earlier trouble.
    owing = {row.run_id: f"tell {channel.name} {row.state}" for row in context.store.to_tell_of(datetime.now(UTC))}
    due = {run_id: work for run_id, work in owing.items() if backoff.ready(f"{work} {run_id}")}
    if not due:
        return None
    context.store.check_room()  # A notice whose sending cannot be recorded would be sent again and again.
    resting = None if backoff.ready(part) else Unavailable("The mail server was unreachable a moment ago.")
    with channel.outlet() as outlet:
        outlet.failure = resting
        for run_id, work in due.items():
            if not go_on():
                break
            with on_its_own(context, run_id, work):
                folder = context.store.folder(run_id)
                # Tending comes first, so that the chain's head in the receipt covers what it records.
                held_back = outlet.tend(folder, folder.read())
                if not (trouble := outbox.tell(context, run_id, channel.name, outlet) or held_back):
                    backoff.forget(f"{work} {run_id}")
                elif (wait := backoff.failed(f"{work} {run_id}")) and not (outlet.failure or outlet.put_off):
                    log.warning("%s: %s Trying again in %g s.", run_id, trouble, wait)
    if outlet.failure and not resting:
        backoff.failed(part)
        outages.met(part, outlet.failure)
    elif outlet.put_off:  # It may be that one mail alone, so the others are not made to wait.
        backoff.forget(part)
        outages.met(part, outlet.put_off)
    elif outlet.has_connected:
        backoff.forget(part)
        outages.ended(part)
    return None if resting else outlet.failure or outlet.put_off
