"""[whatsapp]: the card that follows the request mail, and the webhook that hears its answers."""

import re
from urllib.parse import urlsplit

from pydantic import field_validator

from gateway.core.settings.types import is_loopback
from gateway.core.validation import Strict

_LISTEN = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+)):([0-9]{1,5})")


class WhatsAppSettings(Strict):
    phone_number_id: str
    token_env: str = "WHATSAPP_TOKEN"
    app_secret_env: str = "WHATSAPP_APP_SECRET"
    verify_token_env: str = "WHATSAPP_VERIFY_TOKEN"
    listen: str = "127.0.0.1:8791"
    template: str | None = None
    template_language: str | None = None
    api_url: str = "https://graph.facebook.com/v26.0"

    @property
    def endpoint(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    @field_validator("phone_number_id", mode="before")
    @classmethod
    def _an_id(cls, value: object) -> str:
        if not re.fullmatch(r"[0-9]{1,30}", str(value)):
            raise ValueError("must be the digits that Meta shows as Phone number ID, which are not the phone number")
        return str(value)

    @field_validator("token_env", "app_secret_env", "verify_token_env")
    @classmethod
    def _a_variable(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
            raise ValueError("must be the name of an environment variable, not the secret itself")
        return name

    @field_validator("listen", mode="before")
    @classmethod
    def _host_and_port(cls, value: object) -> object:
        found = _LISTEN.fullmatch(str(value))
        if not found or not 0 < int(found[3]) < 65536:
            raise ValueError('write a host and a port, such as "127.0.0.1:8791"')
        return value

    @field_validator("api_url")
    @classmethod
    def _encrypted(cls, url: str) -> str:
        parts = urlsplit(url)
        schemes = ("https", "http") if is_loopback(parts.hostname or "") else ("https",)
        if parts.scheme not in schemes or not parts.hostname or parts.port == 0:
            raise ValueError("must be an https:// address; the token goes in clear text only to loopback")
        return url.rstrip("/")
