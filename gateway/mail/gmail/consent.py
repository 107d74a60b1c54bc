"""Asking the account's owner, in a browser, and keeping what they granted."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

import requests
from google_auth_oauthlib.flow import InstalledAppFlow, WSGITimeoutError
from oauthlib.oauth2 import OAuth2Error  # type: ignore[import-untyped]

from gateway.core.errors import ConfigError
from gateway.core.jsontext import Json
from gateway.core.settings import Settings
from gateway.core.settings.mailbox import MailboxSettings
from gateway.core.text import one_line
from gateway.mail.gmail.api import Api
from gateway.mail.gmail.grant import MODIFY, READ, SEND, Grant
from gateway.mail.token_file import TokenFile
from gateway.mail.web import request_options, unreachable

_WAIT = 600  # Seconds.
_RELAX = "OAUTHLIB_RELAX_TOKEN_SCOPE"
_AGAIN = "Run `gateway authorize` again"


def ask_consent(settings: Settings, show: Callable[[str], None], *, labels: bool = True, port: int = 0) -> None:
    """`show` gets the address to open. Earlier consent is replaced only by one that works."""
    mailbox, file = settings.mailbox, TokenFile(settings)
    file.check_place()
    grant = _ask(mailbox, [READ, SEND, MODIFY] if labels else [READ, SEND], show, port)
    if not (grant.allows(READ) and grant.allows(SEND)):
        raise ConfigError(f"The gateway was not allowed both to read and to send mail. {_AGAIN}, and tick both.")
    with closing(Api(settings, grant)) as api:
        account = str(api.profile()["emailAddress"])
    if account.lower() != mailbox.login.lower():
        raise ConfigError(
            f"You signed in as {account}, but the mailbox is {mailbox.login}. {_AGAIN} with that account.\n"
            f'If one is an alias of the other, set username = "{account}" in [mailbox].'
        )
    file.write({"grant": asdict(grant)})


def read_client(mailbox: MailboxSettings) -> Json:
    path = mailbox.client_secrets_file
    assert path is not None, "the settings require it"
    remedy = 'Download the JSON of an OAuth client of type "Desktop app" from the Google Cloud console.'
    try:
        client = json.loads(path.read_bytes())["installed"]
        keys = {key: str(client[key]) for key in ("client_id", "client_secret", "auth_uri", "token_uri")}
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. {remedy}") from None
    except (ValueError, KeyError, TypeError):
        raise ConfigError(f"{path} is not a desktop client's file. {remedy}") from None
    if not all(keys[key].startswith("https://") for key in ("auth_uri", "token_uri")):
        raise ConfigError(f"{path} names an address that is not https://. {remedy}")
    return keys


def _ask(mailbox: MailboxSettings, scopes: list[str], show: Callable[[str], None], port: int) -> Grant:
    class Flow(InstalledAppFlow):  # type: ignore[misc]
        def authorization_url(self, **options: Any) -> tuple[str, str]:
            url, state = super().authorization_url(**options)
            show(url)
            return url, state

        def fetch_token(self, **options: Any) -> Any:
            return super().fetch_token(**options | request_options(mailbox))

    client = read_client(mailbox)
    flow = Flow.from_client_config({"installed": client}, scopes)
    try:
        with _allowing_partial_consent():
            credentials = flow.run_local_server(
                host="127.0.0.1",
                port=port,
                open_browser=False,
                authorization_prompt_message=None,
                success_message="The gateway has your answer. You can close this window.",
                timeout_seconds=_WAIT,
                login_hint=mailbox.login,
                prompt="consent",  # Without it, a second consent brings no refresh token.
            )
    except WSGITimeoutError:
        raise ConfigError(f"No answer came from the browser. {_AGAIN}; on a remote machine, see --port.") from None
    except OAuth2Error as error:
        raise ConfigError(f"Google gave no consent ({one_line(str(error.error), 60)}). {_AGAIN}.") from None
    except requests.RequestException as error:
        raise unreachable(client["token_uri"], error) from None
    except OSError as error:
        raise ConfigError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
    if not credentials.refresh_token:
        raise ConfigError(f"Google's consent would last only an hour. {_AGAIN}.")
    granted = list(credentials.granted_scopes or scopes)  # RFC 6749 section 5.1: left out, they are as asked.
    return Grant(client["client_id"], client["client_secret"], credentials.refresh_token, client["token_uri"], granted)


@contextmanager
def _allowing_partial_consent() -> Iterator[None]:
    """Let oauthlib accept consent with a box left unticked. An environment variable is its only switch."""
    before = os.environ.get(_RELAX)
    os.environ[_RELAX] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[_RELAX]
