"""Calls to the Bot API. The token is part of every URL, so no URL and no library's words leave this module with it."""

import logging
import re
from typing import Any, Self
from urllib.parse import urlsplit

from gateway.channels.chat.ports import Unreachable
from gateway.config import secret_in
from gateway.core.errors import Unavailable, Undeliverable
from gateway.core.jsontext import Json, dump
from gateway.core.settings.chats import TelegramSettings
from gateway.core.settings.types import is_loopback
from gateway.core.text import one_line
from gateway.store.rest import Rest
from gateway.store.runs import Store

PATIENCE = 10  # Seconds, beyond a long poll's own.


class Silent(Unreachable):
    """The request left, and no answer came."""


class Conflict(Unavailable):
    """Something else is taking this bot's updates."""


def _without_token(record: logging.LogRecord) -> bool:
    """A log filter that takes the bot's token out of the URLs that httpx logs."""
    if "/bot" in (line := record.getMessage()):
        record.msg, record.args = re.sub(r"/bot[^/\s]+/(?=\w+ )", "/bot…/", line), ()
    return True


logging.getLogger("httpx").addFilter(_without_token)


def token_of(settings: TelegramSettings) -> str:
    if not re.fullmatch(r"[\w:.-]*[\w.-]", token := secret_in(settings.token_env).strip(), re.ASCII):
        # Not final: an agent's `propose` may lack the token that the service has.
        raise Unavailable(f"{settings.token_env} holds no bot token. Put in it the one that @BotFather gave you.")
    return token


class Api:
    def __init__(self, settings: TelegramSettings, store: Store) -> None:
        import httpx  # noqa: PLC0415 (httpx)

        self._settings, self._store, self._token = settings, store, token_of(settings)
        is_local = is_loopback(urlsplit(settings.api_url).hostname or "")  # No proxy sees clear text.
        self._client = httpx.Client(trust_env=not is_local, verify=urlsplit(settings.api_url).scheme == "https")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()

    def call(self, method: str, parameters: Json | None = None) -> Any:
        import httpx  # noqa: PLC0415 (httpx)

        parameters = parameters or {}
        use = "reading" if method == "getUpdates" else "sending"  # A limit on sending must not keep stops unread.
        rest = Rest(self._store.state / f"telegram-rest-{use}.json")
        if rest.until():
            raise Unavailable("Telegram has asked for a pause (429).")
        try:
            response = self._client.post(
                f"{self._settings.api_url}/bot{self._token}/{method}",
                content=dump(parameters),
                headers={"Content-Type": "application/json"},
                timeout=PATIENCE + parameters.get("timeout", 0),
            )
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL) as error:
            raise Unreachable(f"Cannot reach Telegram at {self._settings.api_url}: {self._safe(error)}.") from None
        except httpx.HTTPError:
            raise Silent("Telegram did not answer.") from None
        try:
            answer = dict(response.json())
            if answer.get("ok") is True:
                return answer["result"]
            code, wait = int(answer["error_code"]), float(answer.get("parameters", {}).get("retry_after", 1))
        except (ValueError, LookupError, TypeError, AttributeError):
            kind = Silent if response.is_success else Unreachable
            raise kind(f"What answered for Telegram, with {response.status_code}, is not its API.") from None
        said = f"Telegram answered {code}: {self._safe(answer.get('description', ''))}."
        if code == 429:
            rest.begin(wait)
            raise Unavailable("Telegram has asked for a pause (429).")
        if code == 409:
            raise Conflict(f"{said} Stop whatever else takes this bot's updates, or give the gateway its own bot.")
        if code in (401, 404):
            raise Unreachable(f"Telegram does not know the token in {self._settings.token_env}. Ask @BotFather for it.")
        raise (Undeliverable if code in (400, 403) else Unavailable)(said)

    def _safe(self, said: object) -> str:
        return one_line(str(said).replace(self._token.rpartition(":")[2], "…"), 200).rstrip(".")
