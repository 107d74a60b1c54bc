"""The mail providers whose servers the gateway knows."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from gateway.core.settings.types import is_loopback

ProviderName = Literal["gmail", "microsoft", "fastmail", "icloud"]


@dataclass(frozen=True)
class Provider:
    domains: tuple[str, ...]
    imap: str
    smtp: str
    files_sent_mail: bool  # It puts what SMTP sends into Sent by itself.


PROVIDERS: dict[str, Provider] = {
    "gmail": Provider(
        ("gmail.com", "googlemail.com"), "imaps://imap.gmail.com:993", "smtps://smtp.gmail.com:465", True
    ),
    "microsoft": Provider(
        ("outlook.com", "hotmail.com", "live.com", "onmicrosoft.com"),
        "imaps://outlook.office365.com:993",
        "smtp://smtp.office365.com:587",
        True,
    ),
    "fastmail": Provider(
        ("fastmail.com", "fastmail.fm"), "imaps://imap.fastmail.com:993", "smtps://smtp.fastmail.com:465", False
    ),
    "icloud": Provider(
        ("icloud.com", "me.com", "mac.com"), "imaps://imap.mail.me.com:993", "smtp://smtp.mail.me.com:587", False
    ),
}


def provider_of(address: str, imap: str = "") -> str | None:
    """The preset for an account. The IMAP host decides, unless it is a local proxy; else the address's domain."""
    imap = "" if is_loopback(_host(imap)) else imap
    domain = "." + address.strip(" >").lower().rpartition("@")[2]
    for name, provider in PROVIDERS.items():
        if _host(imap) == _host(provider.imap) if imap else domain.endswith(tuple(f".{d}" for d in provider.domains)):
            return name
    return None


def is_personal(address: str) -> bool:
    """Whether the address is at a mail provider's own domain, such as gmail.com, which strangers share."""
    return any(address.rpartition("@")[2] in provider.domains for provider in PROVIDERS.values())


def _host(url: str) -> str:
    try:
        return urlsplit(url.strip()).hostname or ""
    except ValueError:
        return ""  # `Server.parse` says what is wrong with it.
