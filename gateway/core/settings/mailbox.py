"""[mailbox]: the account that sends requests and receives replies."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ValidationInfo, field_validator, model_validator

from gateway.core.settings.providers import PROVIDERS, ProviderName, provider_of
from gateway.core.settings.types import Command, ConfigPath, is_loopback
from gateway.core.validation import Address, OneOrMany, PositiveDuration, Strict, suggestion

_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_SYSTEM_LABELS = ("inbox", "sent", "draft", "drafts", "spam", "trash", "unread", "starred", "important", "muted")
_OAUTH_KEYS = {
    "gmail": ("client_secrets_file", "token_file", "api_url"),
    "microsoft": ("client_id", "tenant", "client_secret_env", "token_file", "login_url"),
}


def keeps_secrets(url: str) -> bool:
    """Whether a token may be sent there: clear text only on loopback."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname or "", parts.port
    except ValueError:
        return False
    return bool(host) and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host)))


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    implicit_tls: bool

    @classmethod
    def parse(cls, url: str, protocol: str) -> Self:
        try:
            parts = urlsplit(url.strip())
            port = parts.port
            (parts.hostname or "").encode("idna")
        except ValueError:
            parts, port = urlsplit(""), None
        if parts.scheme not in (protocol, protocol + "s") or not parts.hostname or parts.username:
            example = f"{protocol}s://{protocol}.example.org:{_PORTS[protocol + 's']}"
            raise ValueError(f'`{protocol}` must look like "{example}", with no login in it')
        return cls(parts.hostname, port or _PORTS[parts.scheme], parts.scheme != protocol)

    @property
    def may_be_clear(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Login(Strict):
    """Where a password is: in a variable, in a command's output or, failing both, in the system keyring."""

    username: str | None = None
    password_env: str | None = None
    password_command: Command | None = None

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        if key == "password":
            return "; secrets never stand in this file: use password_env or password_command"
        return suggestion(key, known)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.password_env and self.password_command:
            raise ValueError("give `password_env` or `password_command`, not both")
        return self


class MailboxSettings(Login):
    address: Address
    name: str | None = None
    provider: ProviderName | None = None
    imap: str = ""
    smtp: str = ""
    relay: Login | None = None
    ca_file: ConfigPath | None = None
    folders: Annotated[tuple[str, ...], OneOrMany] = ()
    poll_every: PositiveDuration = timedelta(seconds=15)
    timeout: PositiveDuration = timedelta(seconds=20)

    auth: Literal["password", "oauth"] = "password"
    token_file: ConfigPath | None = None
    client_secrets_file: ConfigPath | None = None
    api_url: str = "https://gmail.googleapis.com"
    client_id: str | None = None
    tenant: str = "common"
    client_secret_env: str | None = None
    login_url: str = "https://login.microsoftonline.com"

    authserv_id: str | None = None
    dns_server: str | None = None
    trust_exchange_internal: bool = False
    accept_unauthenticated: bool = False

    label: str = "Approvals"
    mark_read: Literal["sent", "decided", "never"] | None = None

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        if key == "client_secret":
            return "; secrets never stand in this file: use client_secret_env"
        return super().hint(key, known)

    @field_validator("api_url", "login_url")
    @classmethod
    def _private_endpoint(cls, url: str, info: ValidationInfo) -> str:
        # msal takes no clear text, even on loopback.
        if not keeps_secrets(url) or (info.field_name == "login_url" and not url.startswith("https://")):
            raise ValueError("must be an https:// address, since tokens go there")
        return url.rstrip("/")

    @field_validator("tenant")
    @classmethod
    def _plain_tenant(cls, tenant: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", tenant):
            raise ValueError('must be a directory\'s id or its domain, such as "example.onmicrosoft.com"')
        return tenant

    @field_validator("dns_server")
    @classmethod
    def _host_and_port(cls, server: str) -> str:
        try:
            parts = urlsplit(f"//{server}")
            sound = re.fullmatch(r"[\w.:\[\]-]+", server) and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound:
            raise ValueError('must be a host, with a port or without, such as "127.0.0.1:5353" or "[::1]"')
        return server

    @field_validator("label")
    @classmethod
    def _plain_label(cls, label: str) -> str:
        if not label.isprintable() or "\\" in label or len(label) > 225:
            raise ValueError('must be a short name with no backslash, such as "Approvals", or "" for no label')
        if label.strip().lower() in _SYSTEM_LABELS:
            raise ValueError(f'{label!r} is one of Gmail\'s own labels; choose another, such as "Approvals"')
        return label.strip()

    @model_validator(mode="before")
    @classmethod
    def _fill_in_provider(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        name = data.get("provider") or provider_of(str(data.get("address", "")), str(data.get("imap", "")))
        if not isinstance(name, str) or name not in PROVIDERS:
            return data
        return {"provider": name, "imap": PROVIDERS[name].imap, "smtp": PROVIDERS[name].smtp} | data

    @model_validator(mode="after")
    def _complete_oauth(self) -> Self:
        given = self.model_fields_set & {key for keys in _OAUTH_KEYS.values() for key in keys}
        if self.auth == "password":
            if given:
                raise ValueError(f'`{min(given)}` needs `auth = "oauth"`')
            return self
        if self.provider not in _OAUTH_KEYS:
            raise ValueError('`auth = "oauth"` needs `provider = "gmail"` or `provider = "microsoft"`')
        if foreign := given - set(_OAUTH_KEYS[self.provider]):
            raise ValueError(f"`{min(foreign)}` is not for a {self.provider} mailbox: remove it")
        if self.provider == "gmail" and not self.client_secrets_file:
            raise ValueError("OAuth with Gmail needs `client_secrets_file`, the JSON of a Google desktop client")
        if self.provider == "gmail" and self.relay:
            raise ValueError("OAuth with Gmail sends through its API: remove `relay`, or use an app password")
        if self.provider == "microsoft" and not self.client_id:
            raise ValueError("OAuth with Microsoft needs `client_id`, from an app registration in Entra")
        if self.client_secret_env and self.tenant in ("common", "organizations", "consumers"):
            raise ValueError("`client_secret_env` needs `tenant`, the id or domain of your own directory")
        return self

    @model_validator(mode="after")
    def _usable(self) -> Self:
        Server.parse(self.imap, "imap")
        Server.parse(self.smtp, "smtp")
        if self.trust_exchange_internal and self.provider != "microsoft":
            raise ValueError("`trust_exchange_internal` is only for a Microsoft 365 mailbox: elsewhere it is forgeable")
        return self

    @property
    def uses_gmail_api(self) -> bool:
        return self.auth == "oauth" and self.provider == "gmail"

    @property
    def marks_read(self) -> Literal["sent", "decided", "never"]:
        """Granting gmail.modify is a choice to have previews marked. With an app password nobody chose that."""
        return self.mark_read or ("sent" if self.uses_gmail_api else "decided")

    @property
    def files_mail(self) -> bool:
        return self.provider == "gmail" and (bool(self.label) or self.marks_read != "never")

    @property
    def imap_server(self) -> Server:
        return Server.parse(self.imap, "imap")

    @property
    def smtp_server(self) -> Server:
        return Server.parse(self.smtp, "smtp")
