"""Updates as events. Trusted here: that Telegram sent them. Their shape is not.

A stored event is {"update": ...}, for a tap with the "earliest" time at which it can have been made, or {"gap": ...}.
"""

import json
from datetime import UTC, datetime
from typing import Any

from gateway.channels.chat.ports import Gap, Kind, Message
from gateway.core.jsontext import Json, dump

KINDS = ["message", "edited_message", "callback_query", "message_reaction"]
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, OSError, RecursionError)


def message_id(message: Json) -> str:
    """A message's id together with its chat's, since Telegram counts within each chat."""
    return f"{int(message['chat']['id'])}:{int(message['message_id'])}"


def parse(raw: bytes) -> Message | Gap:
    return event(json.loads(raw))


def event(item: Json) -> Message | Gap:
    """A stored update or gap as an event. Raises ValueError if it is malformed."""
    try:
        raw = dump(json.loads(json.dumps(item, sort_keys=True))) + b"\n"
        if gap := item.get("gap"):
            at, since, until = (_time(gap[key]) for key in ("at", "since", "until"))
            return Gap(at, since, until, bool(gap["only_taps"]), raw)
        return _message(json.loads(raw), raw)  # Just as it will be read from the spool.
    except _MALFORMED:
        raise ValueError("it is malformed") from None


def _message(item: Json, raw: bytes) -> Message:
    update = item["update"]
    kind: Kind
    if tap := update.get("callback_query"):
        cited = tap.get("message")  # It may be missing, and the data alone proves nothing.
        id, writer, at, chat = f"tap:{tap['id']}", tap["from"], item["earliest"], cited and cited["chat"]
        kind, content = "button", tap.get("data", "")
    elif cited := update.get("message_reaction"):
        writer, at, chat = cited["user"], cited["date"], cited["chat"]
        id, kind = f"reaction:{at}:{update['update_id']}", "reaction"
        content = "".join(one.get("emoji", "✱") for one in cited["new_reaction"])
    else:
        message = update.get("message") or update["edited_message"]
        id, writer, at, chat = message_id(message), message["from"], message["date"], message["chat"]
        kind, content, cited = "text", message.get("text", ""), message.get("reply_to_message")
        if "edited_message" in update:  # Whatever it says now, it may take back what it said.
            id, at, content = f"{id}:edit:{update['update_id']}", message.get("edit_date", at), ""
        if not content or message.keys() & {"forward_origin", "via_bot"}:
            kind, content = "other", ""
        if "external_reply" in message:  # It quotes something from another chat.
            cited = {"chat": chat, "message_id": 0}
    if not chat or chat["id"] != writer["id"]:  # Words for someone else, or a button that is not on our card.
        kind, content, cited = "other", "", None
    id, content = (text.encode(errors="replace").decode() for text in (id, content))  # JSON allows lone surrogates.
    cites = message_id(cited) if cited else None
    return Message(id, f"telegram:{int(writer['id'])}", _time(at), kind, content, cites, raw)


def _time(seconds: Any) -> datetime:
    if not 0 <= seconds < 2**37:
        raise ValueError
    return datetime.fromtimestamp(int(seconds), UTC)
