"""What must not be shown. A reply is tied to its run by the token, or by the id of a notice or card that it answers."""

import re
from typing import Any

from gateway.core.run import Run
from gateway.core.tokens import redact


def conceal(run: Run, value: Any) -> Any:
    """A JSON value without either, wherever they were quoted: in a bounce, a person's words or a script's output."""
    cards = [event.data.get("message_id") for event in run.of_type("chat_sent")]
    ids = sorted(filter(None, (id.strip("<>") for id in run.message_ids + cards if id)), key=len, reverse=True)
    # The part before the @ is the secret; the rest is the gateway's domain.
    ids += [local for id in ids if len(local := id.partition("@")[0]) >= 16]
    ours = re.compile("|".join(map(re.escape, ids)) or "(?!)", re.IGNORECASE)

    def clean(item: Any) -> Any:
        if isinstance(item, dict):
            return {clean(key): clean(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [clean(inner) for inner in item]
        return ours.sub("[message id]", redact(item)) if isinstance(item, str) else item

    return clean(value)
