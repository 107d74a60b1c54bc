"""What must not be shown. A reply is tied to its run by the token, or by the id of a notice or card that it answers."""

import re
from typing import Any

from gateway.core import events
from gateway.core.masking import masked
from gateway.core.run import Run

_SHORTEST = 10  # Anything shorter is no secret, and would match ordinary words.


def conceal(run: Run, value: Any) -> Any:
    """A JSON value without secrets or the ids of our messages, even where a bounce, person or script quoted them."""
    cards = [event.message_id for event in run.of_type(events.ChatSent)]
    ids = [id.strip("<>") for id in run.message_ids + cards if isinstance(id, str)]
    # The part before the @ is the secret; the rest is the gateway's domain.
    ids += [id.partition("@")[0] for id in ids]
    longest_first = sorted((id for id in ids if len(id) >= _SHORTEST), key=len, reverse=True)
    ours = re.compile("|".join(map(re.escape, longest_first)) or "(?!)", re.IGNORECASE)

    def clean(item: Any) -> Any:
        if isinstance(item, dict):
            return {clean(key): clean(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [clean(inner) for inner in item]
        return ours.sub("[message id]", item) if isinstance(item, str) else item

    return clean(masked(value))
