"""A bridge's signs of life. One whose source drops what it cannot deliver sends them, so that a silence shows."""

import time

from gateway.channels.bridge import inbound
from gateway.channels.chat.ports import Keep
from gateway.core.errors import Unavailable
from gateway.store.runs import Store

NOTE = "bridge-pulse"  # heard_at: when the bridge last said that it had handed everything on.
_STALE_AFTER = 6.0  # Seconds. A bridge sends one every two.


def note_beat(store: Store, keep: Keep, keeps_for: float) -> bool:
    """Note a sign of life, and any time before it from which messages were dropped. True if it ends a silence."""
    now, last = time.time(), store.read_note(NOTE).get("heard_at")
    has_gap = last is not None and now - keeps_for > last and keep([inbound.gap(last, now - keeps_for)])
    store.write_note(NOTE, {"heard_at": now})
    return has_gap or (last is not None and now - last > _STALE_AFTER)


def await_beat(store: Store, after: float) -> None:
    """Wait for a sign of life that is later than `after`. Raises Unavailable if a bridge that sent them has stopped."""
    after = min(after, time.time())
    while (last := store.read_note(NOTE).get("heard_at")) is not None:
        if abs(time.time() - last) > _STALE_AFTER:
            raise Unavailable(
                "The bridge has gone silent, so runs with a card there wait. Start its relay. "
                f"If it no longer sends signs of life, remove .state/{NOTE}.json."
            )
        if last >= after:
            return
        time.sleep(0.05)
