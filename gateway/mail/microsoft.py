"""Access tokens for Microsoft 365: as a person who signed in once, or as the application itself.

A token serves one resource. IMAP and SMTP are Exchange's, and Graph is another, so a sign-in may yield two tokens.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from email.utils import formatdate, make_msgid
from functools import partial
from typing import Any

import msal
import requests
from msal.oauth2cli.authcode import AuthCodeReceiver

from gateway.config import secret_in
from gateway.core.errors import ConfigError, GatewayError, Unavailable
from gateway.core.findings import Finding, failure_of, ok
from gateway.core.headers import OWN_MARK
from gateway.core.jsontext import Json
from gateway.core.settings import Settings
from gateway.core.settings.providers import is_personal
from gateway.core.text import one_line
from gateway.mail.graph import Graph
from gateway.mail.imap_connection import Connection
from gateway.mail.passwords import Password
from gateway.mail.ports import Transport
from gateway.mail.smtp import Smtp
from gateway.mail.token_file import AUTHORIZE, TokenFile
from gateway.mail.web import Web, unreachable

_READ, _SMTP = "https://outlook.office.com/IMAP.AccessAsUser.All", "https://outlook.office.com/SMTP.Send"
_GRAPH = "https://graph.microsoft.com"
_Scopes = tuple[str, ...]
_WAIT = 600  # Seconds.
_AGAIN = "Run `gateway authorize` again"
_WITHOUT_CODE = f"{_AGAIN} without --device-code, which many organisations block."
_PASSING = ("temporarily_unavailable", "server_error")


class MicrosoftLogin:
    """Credentials for reading a Microsoft 365 mailbox, and the way to send from it. Threads may share them."""

    is_oauth = True

    def __init__(self, settings: Settings) -> None:
        self._all_settings, self._settings = settings, settings.mailbox
        self.username = settings.mailbox.login
        self._file = TokenFile(settings)
        self._guard = threading.RLock()
        self._cache = msal.SerializableTokenCache()
        self._client: Any = None
        self._refused: set[_Scopes] = set()  # Those whose last token was not taken.
        self._on_trial = False  # The cache holds a sign-in that is not in the file yet.
        self.delegate: str | None = None  # Who signed in, if not the mailbox's own user. Known once there is a token.

    def secret(self) -> str:
        return self.token(self._for_reading())

    def refused(self) -> str:
        return self.forget(self._for_reading(), "Check that IMAP is on for the mailbox")

    def transport(self) -> Transport:
        settings, mailbox = self._all_settings, self._settings
        if mailbox.send_with == "graph":
            return Graph(settings, _Sender(self, "Check that the app has the permission to send"))
        if mailbox.relay:
            return Smtp(mailbox, Password.of(mailbox.relay, settings))
        advice = 'Security defaults turn SMTP off: set send_with = "graph" in [mailbox]. Or check that SMTP is on'
        return Smtp(mailbox, _Sender(self, advice))

    def token(self, scopes: _Scopes) -> str:
        with self._guard, self._explaining():
            answer = self._as_application(scopes) if self._settings.client_secret_env else self._as_person(scopes)
            self._refused.discard(scopes)
        return str(answer["access_token"])

    def forget(self, scopes: _Scopes, advice: str) -> str:
        """Have the next token for these scopes be a new one. Returns `advice`, and what else the operator can do."""
        self._refused.add(scopes)
        if self._settings.client_secret_env:
            return f"{advice}, and that the app may access the mailbox."
        if self.delegate:
            return (
                f"{advice}. You signed in as {self.delegate}, who needs Full Access and Send As for {self.username}. "
                "To sign in as someone else, run `gateway authorize --again`."
            )
        return f"{advice}, or run `gateway authorize --again`."

    def for_sending(self) -> _Scopes:
        """The scopes that sending takes. With a relay it takes none, and these are the ones for reading."""
        if self._settings.send_with != "graph":
            return self._for_reading()
        if self._settings.client_secret_env:
            return (f"{_GRAPH}/.default",)
        with self._guard, self._explaining():
            self._account()
        return (f"{_GRAPH}/Mail.Send.Shared" if self.delegate else f"{_GRAPH}/Mail.Send",)

    def ask_consent(self, show: Callable[[str], None], *, port: int = 0, device_code: bool = False) -> None:
        """`show` gets the address to open, or how to enter the code. Consent is replaced only by one that works."""
        self._file.check_place()
        ask = partial(self._by_device_code, show) if device_code else partial(self._in_browser, show, port)
        remedy = _WITHOUT_CODE if device_code else f"{_AGAIN}."
        with self._guard, self._explaining():
            self._cache.deserialize(None)  # One account only: whoever signs in now.
            self._on_trial = True
            try:
                granted = _granted(ask(self._for_reading()), self._for_reading(), remedy)
                try:
                    self.token(sending := self.for_sending())
                except ConfigError:  # Unless an administrator has consented for all, each resource asks by itself.
                    granted += _granted(ask(sending), sending, remedy)
                if len(self._connect().get_accounts()) > 1:
                    raise ConfigError(f"Two different people signed in. {_AGAIN}, and choose one account both times.")
                self.try_mailbox()
                self._file.write({"scopes": granted, "cache": self._cache.serialize()})
            finally:
                self._on_trial = False

    def try_mailbox(self) -> None:
        """Open the mailbox, and send it a mail. Exchange checks the right to send as an address at no earlier step."""
        address = self._settings.address
        with closing(Connection(self._settings, self)) as connection, connection.use() as imap:
            imap.list_folders()
        headers = {"From": address, "To": address, "Subject": "gateway authorize", "Date": formatdate()}
        headers |= {"Message-ID": make_msgid(domain=address.rpartition("@")[2]), OWN_MARK: "authorize"}
        headers["Auto-Submitted"] = "auto-generated"
        raw = "".join(f"{name}: {value}\r\n" for name, value in headers.items()) + "\r\nOK\r\n"
        with self.transport().open() as session:
            for rebuff in session.send(raw.encode(), [address]).refused.values():
                raise ConfigError(f"The mail server refused a test mail to {address}: {rebuff.text}")

    def advice(self) -> Iterator[Finding]:
        try:
            self.secret()
            self.token(sending := self.for_sending())
        except GatewayError as error:
            yield failure_of("consent", error)
            return
        if self._settings.client_secret_env:
            yield ok("consent", "Microsoft accepts the application's secret.")
        else:
            yield ok(
                "consent", f"Microsoft allows {', '.join(map(_name, dict.fromkeys(self._for_reading() + sending)))}."
            )
            yield from self._file.advice()

    def _for_reading(self) -> _Scopes:
        if self._settings.client_secret_env:
            return ("https://outlook.office365.com/.default",)
        return (_READ,) if self._settings.relay or self._settings.send_with == "graph" else (_READ, _SMTP)

    def _in_browser(self, show: Callable[[str], None], port: int, scopes: _Scopes) -> Json:
        """Sign in through a browser. `acquire_token_interactive` would always open one, and not show the address."""
        client = self._connect()
        try:
            receiver = AuthCodeReceiver(port)
        except OSError as error:
            raise ConfigError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
        with receiver:
            back = f"http://localhost:{receiver.get_port()}"
            flow = client.initiate_auth_code_flow(
                list(scopes),
                back,
                login_hint=self.delegate or self.username,
                prompt="select_account",
                response_mode="form_post",
            )
            show(flow["auth_uri"])
            response = receiver.get_auth_response(timeout=_WAIT, state=flow["state"])
        if not response:
            raise ConfigError(
                "No answer came from the browser. The app needs http://localhost as a redirect URI for desktop "
                f"applications. {_AGAIN}; on a remote machine, see --port."
            )
        return dict(client.acquire_token_by_auth_code_flow(flow, response))

    def _by_device_code(self, show: Callable[[str], None], scopes: _Scopes) -> Json:
        flow = self._connect().initiate_device_flow(list(scopes))
        if "user_code" not in flow:
            raise _refusal(flow, 'Check client_id and tenant, and turn on "Allow public client flows".')
        show(flow["message"])
        return dict(self._connect().acquire_token_by_device_flow(flow))

    def _account(self) -> tuple[Json | None, Json | None]:
        """Load the consent. Returns msal's account, and what the token file held."""
        kept = None if self._on_trial else self._file.read()
        try:
            if kept is not None:
                self._cache.deserialize(kept["cache"])
        except (KeyError, ValueError, TypeError):
            raise self._file.damaged() from None
        account = next(iter(self._connect().get_accounts()), None)
        person = str((account or {}).get("username") or "")
        is_other = "@" in person and person.lower() != self.username.lower()
        self.delegate = person if is_other and not is_personal(self.username) else None  # Outlook.com shares nothing.
        return account, kept

    def _as_person(self, scopes: _Scopes) -> Json:
        account, kept = self._account()
        anew = scopes in self._refused
        answer: Json = self._connect().acquire_token_silent_with_error(list(scopes), account, force_refresh=anew) or {}
        # Each refresh brings a new refresh token. Consent that was given meanwhile is newer still.
        if kept and self._cache.has_state_changed and self._file.read() == kept:
            self._file.write(kept | {"cache": self._cache.serialize()})
        _granted(answer, scopes, AUTHORIZE)
        return answer

    def _as_application(self, scopes: _Scopes) -> Json:
        if scopes in self._refused:
            self._cache.deserialize(None)
        answer: Json = self._connect().acquire_token_for_client(list(scopes))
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
            if name and not secret_in(name):
                raise ConfigError(f"The variable {name} is not set. Put the application's client secret in it.")
            try:
                if name:
                    self._client = msal.ConfidentialClientApplication(settings.client_id, secret_in(name), **options)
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


class _Sender:
    """Credentials for sending. For a shared mailbox, SMTP wants the name of the person, where IMAP wants its own."""

    is_oauth = True

    def __init__(self, login: MicrosoftLogin, advice: str) -> None:
        self._login, self._advice = login, advice

    @property
    def username(self) -> str:
        return self._login.delegate or self._login.username

    def secret(self) -> str:
        return self._login.token(self._login.for_sending())

    def refused(self) -> str:
        return self._login.forget(self._login.for_sending(), self._advice)


def _granted(answer: Json, scopes: _Scopes, remedy: str) -> list[str]:
    """The scopes of the token in Microsoft's answer. Raises unless there is one, with all that were asked for."""
    if "access_token" not in answer:
        raise _refusal(answer, remedy)
    granted = str(answer.get("scope") or " ".join(scopes)).split()
    names = {_name(scope).lower() for scope in granted}
    if missing := [_name(scope) for scope in scopes if _name(scope).lower() not in names]:
        raise ConfigError(f"Microsoft did not grant {missing[0]}. Add it to the app's API permissions.")
    return granted


def _refusal(answer: Json, remedy: str) -> GatewayError:
    said = str(answer.get("error_description") or answer.get("error") or "nobody is signed in")
    cause = one_line(said.splitlines()[0].partition(". ")[0], 200).rstrip(".")  # The rest is trace ids.
    if answer.get("error") in _PASSING:
        return Unavailable(f"Microsoft gave no token: {cause}. The gateway will try again.")
    return ConfigError(f"Microsoft gave no token: {cause}. {remedy}")


def _name(scope: str) -> str:
    return scope.rpartition("/")[2]
