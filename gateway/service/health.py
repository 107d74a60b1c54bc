"""Whether the gateway is listening. A listener that dies in silence is the fault that users meet most."""

import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from gateway.core.errors import GatewayError
from gateway.core.jsontext import Json
from gateway.core.times import stamp
from gateway.core.tokens import redact
from gateway.flow.ports import Context

log = logging.getLogger(__name__)

_MISSED_POLLS = 4
_LEAST_PATIENCE = timedelta(seconds=10)
_PARTS = ("reading", "sending")


def health(context: Context) -> Json:
    """`ok` is false when the last good poll is stale, or there has been none."""
    last = context.store.recall("poll").get("at")
    age = abs(datetime.now(UTC) - datetime.fromisoformat(last)) if last else None
    stale_after = max(_LEAST_PATIENCE, _MISSED_POLLS * context.settings.mailbox.poll_every)
    return {
        "ok": age is not None and age <= stale_after,
        "last_good_poll": last,
        "age_seconds": None if age is None else round(age.total_seconds(), 1),
        "stale_after_seconds": stale_after.total_seconds(),
        "outages": {part: outage for part in _PARTS if (outage := outage_of(context, part))},
    }


def outage_of(context: Context, part: str) -> Json:
    """Empty while that part works."""
    return context.store.recall(f"outage-{part}")


def report_good_poll(context: Context) -> None:
    context.store.remember("poll", {"at": stamp(datetime.now(UTC))})
    report_recovery(context, "reading")


def report_outage(context: Context, part: str, error: Exception) -> None:
    """The channels hear of it once: not at every retry, and not again after a restart."""
    detail, known = redact(str(error)), outage_of(context, part)
    if known.get("detail") == detail:
        return
    outage = {"since": known.get("since", stamp(datetime.now(UTC))), "detail": detail}
    is_news = not known and not context.backoff.is_failing(f"unrecorded outage {part}")
    try:
        context.store.remember(f"outage-{part}", outage)
    except OSError:  # The outage may be a full disk.
        context.backoff.failed(f"unrecorded outage {part}")
    if is_news:
        with suppress(GatewayError):  # Or a broken config.
            _announce(context, {"event": "outage", "part": part, **outage})


def report_recovery(context: Context, part: str) -> None:
    outage, unrecorded = outage_of(context, part), f"unrecorded outage {part}"
    if outage or context.backoff.is_failing(unrecorded):
        context.store.remember(f"outage-{part}", {})
        context.backoff.forget(unrecorded)
        log.info("%s mail works again", part.capitalize())
        _announce(context, {"event": "recovery", "part": part, "since": outage.get("since")})


def _announce(context: Context, news: Json) -> None:
    for channel in context.channels:
        channel.announce(news)
