"""[whatsapp], [bridge] and [telegram]: the chats in which a card follows the request mail."""

import re

from pydantic import field_validator

from gateway.core.settings.http import Endpoint
from gateway.core.settings.types import Command, PrivateUrl, VariableName, host_and_port
from gateway.core.validation import Strict

_NO_ENDPOINT = 'write a host and a port, such as "127.0.0.1:8791"'


class WhatsAppSettings(Strict):
    phone_number_id: str
    """Meta's id for the sending number. Events for any other are ignored."""
    business_account_id: str | None = None
    """With it, `gateway doctor` tries the token and checks that an app is subscribed."""
    token_env: VariableName = "WHATSAPP_TOKEN"
    """Holds the access token."""
    app_secret_env: VariableName = "WHATSAPP_APP_SECRET"
    """Holds the app secret. `serve` does not start without it."""
    verify_token_env: VariableName = "WHATSAPP_VERIFY_TOKEN"
    """Holds the token for Meta's first check of the webhook."""
    listen: str = "127.0.0.1:8791"
    """The webhook's host and port."""
    template: str | None = None
    """The name of the approved template."""
    template_language: str | None = None
    """The code under which it was approved, such as `"es_AR"`. Without it, the config's `language`."""
    api_url: PrivateUrl = "https://graph.facebook.com/v26.0"
    """Where the Cloud API is."""

    @property
    def endpoint(self) -> tuple[str, int]:
        return host_and_port(self.listen, _NO_ENDPOINT)

    @field_validator("phone_number_id", mode="before")
    @classmethod
    def _an_id(cls, value: object) -> str:
        if not re.fullmatch(r"[0-9]{1,30}", str(value)):
            raise ValueError("must be the digits that Meta shows as Phone number ID, which are not the phone number")
        return str(value)

    @field_validator("business_account_id", mode="before")
    @classmethod
    def _an_account(cls, value: object) -> str:
        if not re.fullmatch(r"[0-9]{1,30}", str(value)):
            raise ValueError("must be the digits that Meta shows as WhatsApp Business Account ID")
        return str(value)

    @field_validator("listen", mode="before")
    @classmethod
    def _host_and_port(cls, value: object) -> object:
        host_and_port(str(value), _NO_ENDPOINT)
        return value


class BridgeSettings(Strict):
    send_command: Command
    """Sends one message. It runs in the config's folder, without the gateway's secrets."""
    secret_env: VariableName = "GATEWAY_BRIDGE_SECRET"
    """Holds the secret for `POST /v1/bridge`. `serve` does not start without it, or if it is an agent's key."""
    listen: Endpoint | None = None
    """Where that route is. Without it, where the agents' API is, or would be."""


class TelegramSettings(Strict):
    token_env: VariableName = "TELEGRAM_TOKEN"
    """Holds the bot's token. Agents do not need it while `serve` runs."""
    api_url: PrivateUrl = "https://api.telegram.org"
    """Where the Bot API is."""
