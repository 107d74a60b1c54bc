"""What the account's owner has allowed, and access tokens that come of it."""

import threading
from dataclasses import dataclass, field

from google.auth.exceptions import RefreshError, TransportError
from google.auth.transport.requests import Request
from google.oauth2.credentials import Credentials

from gateway.core.errors import ConfigError, Unavailable
from gateway.core.settings import Settings
from gateway.core.settings.types import keeps_secrets
from gateway.core.text import one_line
from gateway.mail.token_file import AUTHORIZE, TokenFile
from gateway.mail.web import Web, unreachable

READ, SEND, MODIFY = (f"https://www.googleapis.com/auth/gmail.{name}" for name in ("readonly", "send", "modify"))
_IMPLY_ALL = {MODIFY, "https://mail.google.com/"}


@dataclass(frozen=True)
class Grant:
    client_id: str
    client_secret: str = field(repr=False)
    refresh_token: str = field(repr=False)
    token_uri: str
    scopes: list[str]  # Those granted. Google's own token format keeps only those asked for.

    def allows(self, scope: str) -> bool:
        return not (_IMPLY_ALL | {scope}).isdisjoint(self.scopes)

    @property
    def scope_names(self) -> str:
        return ", ".join(sorted(scope.removeprefix("https://www.googleapis.com/auth/") for scope in self.scopes))


class Authorization:
    """Access tokens from the token file, or from a grant that is being tried out. Threads may share it."""

    def __init__(self, settings: Settings, grant: Grant | None = None) -> None:
        self.file = TokenFile(settings)
        self._settings = settings.mailbox
        self._on_trial = grant
        self._guard = threading.Lock()
        self._current: tuple[Grant, Credentials] | None = None

    def grant(self) -> Grant:
        if self._on_trial:
            return self._on_trial
        try:
            grant = Grant(**self.file.read()["grant"])
        except (KeyError, TypeError):
            raise self.file.damaged() from None
        if not isinstance(grant.scopes, list) or not keeps_secrets(str(grant.token_uri)):
            raise self.file.damaged()
        return grant

    def token(self) -> str:
        grant = self.grant()
        with self._guard:
            if self._current is None or self._current[0] != grant or not self._current[1].valid:
                self._current = grant, self._refresh(grant)
            return str(self._current[1].token)

    def forget_token(self) -> None:
        with self._guard:
            self._current = None

    def _refresh(self, grant: Grant) -> Credentials:
        credentials = Credentials(  # type: ignore[no-untyped-call]
            None, grant.refresh_token, None, grant.token_uri, grant.client_id, grant.client_secret
        )
        try:
            with Web(self._settings) as web:
                credentials.refresh(Request(web))  # type: ignore[no-untyped-call]
        except TransportError as error:
            raise unreachable(grant.token_uri, error) from None
        except (RefreshError, TypeError) as error:  # TypeError is what google-auth makes of a 200 that is not JSON.
            answer = error.args[1] if len(error.args) > 1 and isinstance(error.args[1], dict) else {}
            if "error" not in answer or getattr(error, "retryable", False):  # A proxy's page is no verdict.
                raise Unavailable("Google's sign-in service gave no token. The gateway will try again.") from None
            raise ConfigError(self._refusal(str(answer["error"]))) from None
        return credentials

    def _refusal(self, code: str) -> str:
        if code != "invalid_grant":
            return f"Google refused the OAuth client ({one_line(code, 60)}). Check client_secrets_file. {AUTHORIZE}"
        return (
            f"Google's consent for {self._settings.address} was revoked or has expired. {AUTHORIZE}\n"
            "It expires every 7 days while the OAuth app is in Testing: publish the app."
        )
