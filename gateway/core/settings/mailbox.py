"""[mailbox]: the account that sends requests and receives replies."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import field_validator, model_validator

from gateway.core.errors import ProposalError
from gateway.core.limits import KB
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
    """The login name, if it is not the address."""
    password_env: VariableName | None = None
    """Holds the password."""
    password_command: Command | None = None
    """Prints the password. With neither key, the system keyring is asked (service `email-approval-gateway`)."""

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        if key == "password":
            return "; secrets do not belong in this file: use password_env or password_command"
        return super().hint(key, known)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.password_env and self.password_command:
            raise ValueError("give `password_env` or `password_command`, not both")
        return self


class MailboxSettings(Login, OAuth):
    address: Address
    """The gateway's address. It may be the approver's own."""
    name: str | None = None
    """The display name on its mail. Without it, requests come from "Approvals"."""
    owner: str | None = None
    """Your name, under which a plan's mail goes out if `name` is not set."""
    imap: str = ""
    """Such as `"imaps://imap.example.org"`, unless the provider is known. `imap://` means STARTTLS. Clear text is
    allowed only on loopback.
    """
    smtp: str = ""
    """Likewise, with `smtps://` or `smtp://`."""
    relay: Login | None = None
    """If SMTP has [its own login](providers.md#a-relay): a table with `username`, and `password_env` or
    `password_command`.
    """
    ca_file: ConfigPath | None = None
    """Certificate authorities to trust, as PEM. Without it, the system's."""
    folders: Annotated[tuple[str, ...], OneOrMany] = ()
    """Further folders in which a yes counts, if a filter moves replies. The inbox, Junk and Archive always do. A reply
    anywhere else can only stop a run.
    """
    skip_folders: Annotated[tuple[str, ...], OneOrMany] = ()
    """Folders that are not searched for a stop, nor are those inside them. For one that the server never opens."""
    poll_every: PositiveDuration = timedelta(seconds=15)
    """How often to look for replies. IDLE brings them sooner, where the server has it."""
    timeout: PositiveDuration = timedelta(seconds=20)
    """How long a server may stay silent."""

    authserv_id: str | None = None
    """[Whose `Authentication-Results` to trust](providers.md#any-other-imap-server), unless the provider is known. With
    neither, the gateway verifies DKIM itself.
    """
    dns_server: str | None = None
    """`"host:port"`, for DKIM keys. Without it, the system's resolver."""
    trust_exchange_internal: bool = False
    """Microsoft: accept Exchange's mark on unsigned mail within one tenant."""
    accept_unauthenticated: bool = False
    """Turn the sender check off. Anyone who sees a request can then approve it."""

    label: str = "Approvals"
    """Gmail: the [label](providers.md#labels) for a run's mail, or `""` for none."""
    mark_read: Literal["sent", "decided", "never"] | None = None
    """Gmail: when a request is marked read. Without it, `"sent"` with OAuth and `"decided"` with an app password.
    `"never"` marks no mail at all.
    """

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
        if self.send_with == "graph" and (self.relay or self.smtp != PROVIDERS["microsoft"].smtp):
            raise ValueError('`send_with = "graph"` uses no SMTP server: remove it, or remove `smtp` and `relay`')
        if self.trust_exchange_internal and self.provider != "microsoft":
            raise ValueError("`trust_exchange_internal` is only for a Microsoft 365 mailbox: elsewhere it is forgeable")
        return self

    @property
    def login(self) -> str:
        """The account's login name. At Gmail, a plus address is only another name for its owner's account."""
        return self.username or (re.sub(r"\+.*@", "@", self.address) if self.provider == "gmail" else self.address)

    @property
    def addresses(self) -> frozenset[str]:
        """The addresses by which mail reaches us. A provider may put the login in From, and replies then go there."""
        return frozenset({self.address, self.login.lower()})

    @property
    def marks_read(self) -> Literal["sent", "decided", "never"]:
        """When previews are marked read. Granting gmail.modify opts in to "sent"; an app password does not."""
        return self.mark_read or ("sent" if self.uses_gmail_api else "decided")

    @property
    def files_mail(self) -> bool:
        return self.provider == "gmail" and (bool(self.label) or self.marks_read != "never")

    def refuse_oversized(self, what: str, size: int) -> None:
        """Refuse a proposal that needs a mail of `size` bytes, if this mailbox could not send it."""
        if (most := self.largest_mail) and size > most:
            raise ProposalError(
                f"{what} would be {size // KB} kB, and {self.sending_api} takes {most // KB} kB. Nobody was asked. "
                "Files grow by a third in a mail: make them smaller, or link to them."
            )

    @property
    def imap_server(self) -> Server:
        return Server.parse(self.imap, "imap")

    @property
    def smtp_server(self) -> Server:
        return Server.parse(self.smtp, "smtp")
