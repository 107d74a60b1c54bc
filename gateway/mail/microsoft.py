"""Access tokens for Microsoft 365's IMAP and SMTP: as a person who signed in once, or as the application itself."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import msal
import requests
from msal.oauth2cli.authcode import AuthCodeReceiver

from gateway.core.errors import ConfigError, GatewayError, Unavailable
from gateway.core.findings import Finding, failure_of, ok
from gateway.core.jsontext import Json
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.mail.imap_connection import Connection
from gateway.mail.token_file import AUTHORIZE, TokenFile
from gateway.mail.web import Web, unreachable

_READ, _SEND = "https://outlook.office.com/IMAP.AccessAsUser.All", "https://outlook.office.com/SMTP.Send"
_APPLICATION = ["https://outlook.office365.com/.default"]
_WAIT = 600  # Seconds.
_AGAIN = "Run `gateway authorize` again"
_WITHOUT_CODE = f"{_AGAIN} without --device-code, which many organisations block."
_PASSING = ("temporarily_unavailable", "server_error")


class MicrosoftLogin:
    """Credentials for Microsoft 365, as OAuth access tokens. Threads may share them."""

    is_oauth = True

    def __init__(self, settings: Settings) -> None:
        self._settings = mailbox = settings.mailbox
        self.username = mailbox.username or mailbox.address
        self._file = TokenFile(settings)
        self._scopes = [_READ] if mailbox.relay else [_READ, _SEND]
        self._guard = threading.Lock()
        self._cache = msal.SerializableTokenCache()
        self._client: Any = None
        self._was_refused = False

    def secret(self) -> str:
        with self._guard, self._explaining():
            answer = self._as_application() if self._settings.client_secret_env else self._as_person()
            self._was_refused = False
        return str(answer["access_token"])

    def refused(self) -> str:
        self._was_refused = True
        if self._settings.client_secret_env:
            return "Check that IMAP and authenticated SMTP are on for the mailbox, and that the app may access it."
        return "Check that IMAP and authenticated SMTP are on for the mailbox, or run `gateway authorize --again`."

    def ask_consent(self, show: Callable[[str], None], *, port: int = 0, device_code: bool = False) -> None:
        """`show` gets the address to open, or how to enter the code. Consent is replaced only by one that works."""
        self._file.check_place()
        with self._guard, self._explaining():
            self._cache.deserialize(None)  # One account only: whoever signs in now.
            answer = self._by_device_code(show) if device_code else self._in_browser(show, port)
        if "access_token" not in answer:
            raise _refusal(answer, _WITHOUT_CODE if device_code else f"{_AGAIN}.")
        granted = answer["scope"].split() if answer.get("scope") else self._scopes
        names = {_name(scope).lower() for scope in granted}
        if missing := [_name(scope) for scope in self._scopes if _name(scope).lower() not in names]:
            raise ConfigError(f"Microsoft did not grant {missing[0]}. Add it to the app's API permissions.")
        person = str(answer.get("id_token_claims", {}).get("preferred_username", self.username))
        if person.lower() != self.username.lower():  # Right for a shared mailbox or an alias. Only Exchange knows.
            trial = _OnTrial(self.username, person, answer["access_token"])
            with closing(Connection(self._settings, trial)) as connection, connection.use() as imap:
                imap.list_folders()
        self._file.write({"scopes": granted, "cache": self._cache.serialize()})

    def advice(self) -> Iterator[Finding]:
        try:
            self.secret()
        except GatewayError as error:
            yield failure_of("consent", error)
            return
        if self._settings.client_secret_env:
            yield ok("consent", "Microsoft accepts the application's secret.")
        else:
            yield ok("consent", f"Microsoft allows {', '.join(map(_name, self._scopes))}.")
            yield from self._file.advice()

    def _in_browser(self, show: Callable[[str], None], port: int) -> Json:
        """Sign in through a browser. `acquire_token_interactive` would always open one, and not show the address."""
        client = self._connect()
        try:
            receiver = AuthCodeReceiver(port)
        except OSError as error:
            raise ConfigError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
        with receiver:
            back = f"http://localhost:{receiver.get_port()}"
            flow = client.initiate_auth_code_flow(
                self._scopes, back, login_hint=self.username, prompt="select_account", response_mode="form_post"
            )
            show(flow["auth_uri"])
            response = receiver.get_auth_response(timeout=_WAIT, state=flow["state"])
        if not response:
            raise ConfigError(
                "No answer came from the browser. The app needs http://localhost as a redirect URI for desktop "
                f"applications. {_AGAIN}; on a remote machine, see --port."
            )
        return dict(client.acquire_token_by_auth_code_flow(flow, response))

    def _by_device_code(self, show: Callable[[str], None]) -> Json:
        flow = self._connect().initiate_device_flow(self._scopes)
        if "user_code" not in flow:
            raise _refusal(flow, 'Check client_id and tenant, and turn on "Allow public client flows".')
        show(flow["message"])
        return dict(self._connect().acquire_token_by_device_flow(flow))

    def _as_person(self) -> Json:
        kept = self._file.read()
        try:
            self._cache.deserialize(kept["cache"])
        except (KeyError, ValueError, TypeError):
            raise self._file.damaged() from None
        client = self._connect()
        account = next(iter(client.get_accounts()), None)
        answer = client.acquire_token_silent_with_error(self._scopes, account, force_refresh=self._was_refused) or {}
        if "access_token" not in answer:
            raise _refusal(answer, AUTHORIZE)
        # Each refresh brings a new refresh token. Consent that was given meanwhile is newer still.
        if self._cache.has_state_changed and self._file.read() == kept:
            self._file.write(kept | {"cache": self._cache.serialize()})
        return answer

    def _as_application(self) -> Json:
        if self._was_refused:
            self._cache.deserialize(None)
        answer: Json = self._connect().acquire_token_for_client(_APPLICATION)
        if "access_token" not in answer:
            raise _refusal(answer, f"Check client_id, tenant and the secret in {self._settings.client_secret_env}.")
        return answer

    def _connect(self) -> Any:
        if self._client is None:
            settings = self._settings
            options = {
                "authority": f"{settings.login_url}/{settings.tenant}",
                "token_cache": self._cache,
                "http_client": Web(settings),
                "instance_discovery": False,  # It would ask Microsoft's public cloud about the configured host.
            }
            name = settings.client_secret_env
            if name and not os.environ.get(name):
                raise ConfigError(f"The variable {name} is not set. Put the application's client secret in it.")
            try:
                if name:
                    self._client = msal.ConfidentialClientApplication(settings.client_id, os.environ[name], **options)
                else:
                    self._client = msal.PublicClientApplication(settings.client_id, **options)
            except ValueError:
                raise ConfigError(f"There is no directory at {options['authority']}. Check mailbox.tenant.") from None
        return self._client

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (requests.RequestException, msal.exceptions.MsalError, ValueError, RuntimeError) as error:
            raise unreachable(self._settings.login_url, error) from None  # msal raises these for an error page.


@dataclass(frozen=True)
class _OnTrial:
    """The credentials of a person who has just signed in, and who is not the mailbox's user."""

    username: str
    person: str
    token: str = field(repr=False)
    is_oauth = True

    def secret(self) -> str:
        return self.token

    def refused(self) -> str:
        return f"You signed in as {self.person}. Run `gateway authorize --again` as someone who may use that mailbox."


def _refusal(answer: Json, remedy: str) -> GatewayError:
    said = str(answer.get("error_description") or answer.get("error") or "nobody is signed in")
    cause = one_line(said.splitlines()[0].partition(". ")[0], 200).rstrip(".")  # The rest is trace ids.
    if answer.get("error") in _PASSING:
        return Unavailable(f"Microsoft gave no token: {cause}. The gateway will try again.")
    return ConfigError(f"Microsoft gave no token: {cause}. {remedy}")


def _name(scope: str) -> str:
    return scope.rpartition("/")[2]
