"""The keys of [mailbox] that say how to sign in to Google or Microsoft."""

import re
from typing import Literal, Self

from pydantic import field_validator, model_validator

from gateway.core import limits
from gateway.core.settings.providers import ProviderName
from gateway.core.settings.types import ConfigPath, PrivateUrl, VariableName
from gateway.core.validation import Strict

_KEYS = {
    "gmail": {"client_secrets_file", "token_file", "api_url"},
    "microsoft": {"client_id", "tenant", "client_secret_env", "token_file", "login_url", "send_with", "graph_url"},
}


class OAuth(Strict):
    provider: ProviderName | None = None
    """Fills in the servers, and says whose sender checks to trust. Without it, the address or `imap` tells."""
    auth: Literal["password", "oauth"] = "password"
    """OAuth is for [Gmail and Microsoft](providers.md)."""
    token_file: ConfigPath | None = None
    """Where consent is kept, with mode 600; never inside `runs`. Without it, `tokens/ADDRESS.json` in your config
    folder. Set it if the service runs as another user, and run `gateway authorize` as that user.
    """

    client_secrets_file: ConfigPath | None = None
    """Gmail: the desktop client's JSON. Only `gateway authorize` reads it."""
    api_url: PrivateUrl = "https://gmail.googleapis.com"
    """Gmail: where the API is."""

    client_id: str | None = None
    """Microsoft: the id of your app registration."""
    tenant: str = "common"
    """Microsoft: the directory's id or domain."""
    client_secret_env: VariableName | None = None
    """Microsoft: holds the client secret, to sign in as the application. It needs `tenant`."""
    login_url: PrivateUrl = "https://login.microsoftonline.com"
    """Microsoft: where to sign in. Always `https://`."""
    send_with: Literal["smtp", "graph"] = "smtp"
    """Microsoft: [how mail is sent](providers.md#microsoft-365). `init` writes `"graph"`."""
    graph_url: PrivateUrl = "https://graph.microsoft.com"
    """Microsoft: where Graph is."""

    @property
    def sending_api(self) -> str | None:
        """The name of the API that sends in place of SMTP, if one does."""
        return "Microsoft Graph" if self.send_with == "graph" else "Gmail's API" if self.uses_gmail_api else None

    @property
    def largest_mail(self) -> int | None:
        """The most bytes in a mail, where that is known to be less than a proposal may need."""
        return limits.GRAPH_MAIL_BYTES if self.send_with == "graph" else None

    @property
    def uses_gmail_api(self) -> bool:
        return self.auth == "oauth" and self.provider == "gmail"

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        if key == "client_secret":
            return "; secrets do not belong in this file: use client_secret_env"
        return super().hint(key, known)

    @field_validator("login_url")
    @classmethod
    def _never_clear(cls, url: str) -> str:
        if not url.startswith("https://"):
            raise ValueError("must be an https:// address: Microsoft's library takes no other, even on this machine")
        return url

    @field_validator("tenant")
    @classmethod
    def _plain_tenant(cls, tenant: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", tenant):
            raise ValueError('must be a directory\'s id or its domain, such as "example.onmicrosoft.com"')
        return tenant

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = self.model_fields_set & set().union(*_KEYS.values())
        if self.auth == "password":
            if given:
                raise ValueError(f'`{min(given)}` needs `auth = "oauth"`')
            return self
        if self.provider not in _KEYS:
            raise ValueError('`auth = "oauth"` needs `provider = "gmail"` or `provider = "microsoft"`')
        if foreign := given - _KEYS[self.provider]:
            raise ValueError(f"`{min(foreign)}` is not for a {self.provider} mailbox: remove it")
        if self.provider == "gmail" and not self.client_secrets_file:
            raise ValueError("OAuth with Gmail needs `client_secrets_file`, the JSON of a Google desktop client")
        if self.provider == "microsoft" and not self.client_id:
            raise ValueError("OAuth with Microsoft needs `client_id`, from an app registration in Entra")
        if self.client_secret_env and self.tenant in ("common", "organizations", "consumers"):
            raise ValueError("`client_secret_env` needs `tenant`, the id or domain of your own directory")
        return self
