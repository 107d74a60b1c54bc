"""The optional sections: the assistant, the API and the mail port. Only the model is contacted."""

from collections.abc import Iterable, Iterator

from gateway.assistant.claude import try_key
from gateway.assistant.prompt import usable_scopes
from gateway.config import is_set
from gateway.core.errors import ConfigError, Unavailable
from gateway.core.findings import Finding, failure, failure_of, ok, warning
from gateway.core.settings import Settings
from gateway.core.settings.http import Listener
from gateway.core.settings.types import is_loopback
from gateway.listening import server_tls
from gateway.setup.check_scopes import check_private
from gateway.setup.secrets import uses_assistant
from gateway.store.api_keys import Keys
from gateway.store.runs import Store


def check_assistant(settings: Settings) -> Iterator[Finding]:
    if not uses_assistant(settings):
        return
    scopes, variable = usable_scopes(settings), settings.assistant.api_key_env
    if not is_set(variable):
        yield failure("assistant", f"{variable} is not set.", "Put the API key in it, or remove [assistant].")
    elif not scopes:
        yield warning("assistant", "It has no scope to propose in.", "Give it a script or send_email scope.")
    else:
        yield _try_key(settings, scopes)
    if settings.assistant.ask_address and not settings.timezone:
        yield warning("assistant", "It cannot send anything later, since no time zone is set.", "Set `timezone`.")


def _try_key(settings: Settings, scopes: Iterable[str]) -> Finding:
    try:
        try_key(settings.assistant)
    except Unavailable as error:
        return warning("assistant", f"Its key could not be tried. {error}")
    except ConfigError as error:
        return failure_of("assistant", error)
    return ok("assistant", f"{settings.assistant.model} took the key. It may propose in: {', '.join(scopes)}.")


def check_http(settings: Settings, store: Store) -> Iterator[Finding]:
    if (http := settings.http) is None:
        return
    host, port = http.listen
    if http.tls_key:
        yield from _check_tls(http, "http")
    elif not is_loopback(host):
        detail = f"{host}:{port} is open to other machines, and API keys would cross the network in clear text."
        yield warning("http", detail, "Set http.tls_cert and http.tls_key, or listen on 127.0.0.1 behind a proxy.")
    if keys := [key for key in Keys(store).all() if key.is_current]:
        yield ok("http", f"The agents' API is set for {host}:{port}, with {len(keys)} key(s).")
    else:
        yield warning("http", "There is no API key, so no agent can use the API.", "Make one with `gateway key add`.")


def check_smtp(settings: Settings, store: Store) -> Iterator[Finding]:
    if (smtp := settings.smtp) is None:
        return
    yield from _check_tls(smtp, "smtp")
    (host, port), senders = smtp.listen, " or ".join(sorted(settings.mailbox.addresses))
    if logins := [key.name for key in Keys(store).all() if smtp.scope in key.scopes and key.is_current]:
        yield ok("smtp", f"Mail from {senders} is taken on {host}:{port}, with the login {' or '.join(logins)}.")
    else:
        remedy = f"Make one with `gateway key add NAME --scope {smtp.scope}`."
        yield warning("smtp", f"No API key has the scope {smtp.scope}, so no program can log in.", remedy)


def _check_tls(listener: Listener, section: str) -> Iterator[Finding]:
    try:
        server_tls(listener, section)
    except ConfigError as error:
        yield failure_of(section, error)
    if listener.tls_key:
        yield from check_private(section, listener.tls_key)
