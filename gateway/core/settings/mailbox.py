"""[mailbox]: the account that sends requests and receives replies."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from gateway.core.settings.oauth import OAuth
from gateway.core.settings.providers import PROVIDERS, provider_of
from gateway.core.settings.types import Command, ConfigPath, VariableName, host_and_port, is_loopback
from gateway.core.validation import Address, OneOrMany, PositiveDuration, Strict

_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_SYSTEM_LABELS = ("inbox", "sent", "draft", "drafts", "spam", "trash", "unread", "starred", "important", "muted")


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
    password_env: VariableName | None = None
    password_command: Command | None = None

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        if key == "password":
            return "; secrets never stand in this file: use password_env or password_command"
        return super().hint(key, known)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.password_env and self.password_command:
            raise ValueError("give `password_env` or `password_command`, not both")
        return self


class MailboxSettings(Login, OAuth):
    address: Address
    name: str | None = None
    imap: str = ""
    smtp: str = ""
    relay: Login | None = None
    ca_file: ConfigPath | None = None
    folders: Annotated[tuple[str, ...], OneOrMany] = ()
    poll_every: PositiveDuration = timedelta(seconds=15)
    timeout: PositiveDuration = timedelta(seconds=20)

    authserv_id: str | None = None
    dns_server: str | None = None
    trust_exchange_internal: bool = False
    accept_unauthenticated: bool = False

    label: str = "Approvals"
    mark_read: Literal["sent", "decided", "never"] | None = None

    @field_validator("dns_server")
    @classmethod
    def _host_and_port(cls, server: str) -> str:
        host_and_port(server, 'must be a host, with a port or without, such as "127.0.0.1:5353" or "[::1]"', port=53)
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
    def _usable(self) -> Self:
        Server.parse(self.imap, "imap")
        Server.parse(self.smtp, "smtp")
        if self.uses_gmail_api and self.relay:
            raise ValueError("OAuth with Gmail sends through its API: remove `relay`, or use an app password")
        if self.trust_exchange_internal and self.provider != "microsoft":
            raise ValueError("`trust_exchange_internal` is only for a Microsoft 365 mailbox: elsewhere it is forgeable")
        return self

    @property
    def login(self) -> str:
        """At Gmail, a plus address is only another name for its owner's account."""
        return self.username or (re.sub(r"\+.*@", "@", self.address) if self.provider == "gmail" else self.address)

    @property
    def addresses(self) -> frozenset[str]:
        """Those by which mail reaches us. A provider may put the login in From, and then replies go there."""
        return frozenset({self.address, self.login.lower()})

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
