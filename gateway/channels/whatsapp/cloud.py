"""Calls to the Cloud API, and the three shapes of message that go through it."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from gateway.channels.chat.ports import Unreachable
from gateway.config import secret_in
from gateway.core.errors import Unavailable, Undeliverable
from gateway.core.jsontext import Json, dump
from gateway.core.settings.chats import WhatsAppSettings
from gateway.core.settings.types import is_loopback
from gateway.core.text import one_line

OUTSIDE_WINDOW = 131047
RECIPIENT_NOT_ALLOWED = 131030
# Rate limits and Meta's own faults, which it reports with status 400 like any mistake of ours.
_PASSING = frozenset({1, 2, 4, 80007, 130429, 131000, 131016, 131056, 133004})
_TIMEOUT = 10


class Refused(Undeliverable):
    """Meta will not take this message, now or later."""

    def __init__(self, detail: str, number: int | None) -> None:
        super().__init__(detail)
        self.number = number


def buttons(body: str, titles: Mapping[str, str]) -> Json:
    replies = [{"type": "reply", "reply": {"id": id, "title": title}} for id, title in titles.items()]
    card = {"type": "button", "body": {"text": body}, "action": {"buttons": replies}}
    return {"type": "interactive", "interactive": card}


def template(name: str, language: str, parameter: str, button_ids: list[str]) -> Json:
    components: list[Json] = [{"type": "body", "parameters": [{"type": "text", "text": parameter}]}]
    components += [
        {"type": "button", "sub_type": "quick_reply", "index": at, "parameters": [{"type": "payload", "payload": id}]}
        for at, id in enumerate(button_ids)
    ]
    return {"type": "template", "template": {"name": name, "language": {"code": language}, "components": components}}


def text(body: str, quoting: str | None) -> Json:
    quote = {"context": {"message_id": quoting}} if quoting else {}
    return {"type": "text", "text": {"body": body, "preview_url": False}, **quote}


def addressed(message: Json, to: str) -> bytes:
    return dump({"messaging_product": "whatsapp", "recipient_type": "individual", "to": to, **message})


def post(settings: WhatsAppSettings, body: bytes) -> tuple[str | None, str | None]:
    """The message's id, and the number under which its reader writes. No id: it may have gone out all the same."""
    answer = _call(settings, "POST", f"{settings.phone_number_id}/messages", body)
    id, number = (_first(answer, *place) for place in (("messages", "id"), ("contacts", "wa_id")))
    return id, number and f"+{number}"


def is_subscribed(settings: WhatsAppSettings) -> bool:
    """Whether an app is subscribed to the business account. Until then Meta silently sends the webhook nothing."""
    if (answer := _call(settings, "GET", f"{settings.business_account_id}/subscribed_apps", None)) is None:
        raise Unavailable("WhatsApp did not answer.")
    return bool(answer.get("data"))


def _first(answer: Any, items: str, key: str) -> str | None:
    try:
        return str(answer[items][0][key])
    except (LookupError, TypeError):
        return None


def _call(settings: WhatsAppSettings, method: str, path: str, body: bytes | None) -> Json | None:
    """Call the Cloud API. Returns None if the request left, and no answer came that could be read."""
    import httpx  # noqa: PLC0415 (httpx)

    token = secret_in(settings.token_env).strip()
    if not (token and token.isascii() and token.isprintable()):
        # Not final: an agent's `propose` may lack the token that the service has.
        raise Unavailable(f"The WhatsApp card waits for an access token in {settings.token_env}.")
    try:
        response = httpx.request(
            method,
            f"{settings.api_url}/{path}",
            content=body,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            timeout=_TIMEOUT,
            verify=urlsplit(settings.api_url).scheme == "https",  # Loading certificates takes longer than a local call.
            trust_env=not is_loopback(urlsplit(settings.api_url).hostname or ""),  # No proxy sees clear text.
        )
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
        raise Unreachable(f"Cannot reach WhatsApp at {settings.api_url}: {error}.") from None
    except httpx.InvalidURL as error:
        raise Refused(f"whatsapp.api_url cannot be used: {error}.", None) from None
    except httpx.HTTPError:
        return None
    try:
        answer = response.json()
        if response.is_success:
            return dict(answer)
        number, said = int(answer["error"]["code"]), str(answer["error"]["message"])
    except (ValueError, LookupError, TypeError):
        if response.is_success:
            return None
        number, said = None, response.reason_phrase
    detail = f"WhatsApp answered {number or response.status_code}: {one_line(said.replace(token, '…'), 200)}"
    if response.is_server_error or response.status_code == 429 or number in _PASSING:
        raise Unavailable(f"{detail.rstrip('.')}.")
    raise Refused(detail, number)
