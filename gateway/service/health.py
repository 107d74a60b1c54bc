"""Whether the gateway is listening. A listener that dies in silence is the fault that users meet most."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from gateway.core.errors import BrokenConfig, GatewayError
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.flow.ports import Context
from gateway.store.pause import standing_pause

log = logging.getLogger(__name__)

_MISSED_POLLS = 4
_LEAST_PATIENCE = timedelta(seconds=10)
PARTS = ("reading", "sending")


def health(context: Context) -> Json:
    """`ok` is false when the config is broken, the last good poll is stale or lacking, or requests cannot leave."""
    last = context.store.read_note("poll").get("at")
    age = abs(datetime.now(UTC) - datetime.fromisoformat(last)) if last else None
    try:
        stale_after = max(_LEAST_PATIENCE, _MISSED_POLLS * context.settings.mailbox.poll_every)
    except BrokenConfig:
        return {"ok": False, "config": False, "last_good_poll": last, "outages": {}}
    reading = age is not None and age <= stale_after
    unsent = context.store.in_state(State.FROZEN)
    overdue = unsent and unsent[0].created_at < stamp(datetime.now(UTC) - stale_after)
    sending = not (overdue or (unsent and outage_of(context, "sending")))
    return {
        "ok": reading and sending,
        "config": True,
        "reading": reading,
        "sending": sending,
        "unsent_requests": len(unsent),
        "paused": standing_pause(context.store) is not None,
        "last_good_poll": last,
        "age_seconds": None if age is None else round(age.total_seconds(), 1),
        "stale_after_seconds": stale_after.total_seconds(),
        "outages": {part: outage for part in PARTS if (outage := outage_of(context, part))},
    }


def outage_of(context: Context, part: str) -> Json:
    """The note on an outage of one part, which is empty while that part works."""
    return context.store.read_note(f"outage-{part}")


class Outages:
    """`announce` hears of each once: not at every retry, and not again after a restart."""

    def __init__(self, context: Context, announce: Callable[[Json], None]) -> None:
        self._context, self._announce = context, announce

    def good_poll(self, trouble: GatewayError | None) -> None:
        """Note that a pass got through. `trouble` is what kept some runs from starting all the same."""
        self._context.store.write_note("poll", {"at": stamp(datetime.now(UTC))})
        if trouble:
            self.met("reading", trouble)
        else:
            self.ended("reading")

    def met(self, part: str, error: Exception) -> None:
        if isinstance(error, BrokenConfig):  # Mail is not at fault.
            return
        detail, known = mask(str(error)), outage_of(self._context, part)
        if known.get("detail") == detail:
            return
        outage = {"since": known.get("since", stamp(datetime.now(UTC))), "detail": detail}
        is_news = not known and not self._context.backoff.is_failing(f"unrecorded {part}")
        try:
            self._context.store.write_note(f"outage-{part}", outage)
        except OSError:  # The outage may be a full disk.
            self._context.backoff.failed(f"unrecorded {part}")
        if is_news:
            with suppress(GatewayError):  # Or a broken config.
                self._announce({"event": "outage", "part": part, **outage})

    def ended(self, part: str) -> None:
        if (outage := outage_of(self._context, part)) or self._context.backoff.is_failing(f"unrecorded {part}"):
            self._context.store.write_note(f"outage-{part}", {})
            self._context.backoff.forget(f"unrecorded {part}")
            log.info("%s works again", part.capitalize())
            self._announce({"event": "recovery", "part": part, "since": outage.get("since")})
