"""HTTP to a provider: always with a timeout, under the configured authority, and never sent a second time."""

import ssl
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import ConnectTimeoutError, MaxRetryError, NewConnectionError

from gateway.core.errors import GatewayError, OutcomeUnknown, Unavailable
from gateway.core.settings.mailbox import MailboxSettings
from gateway.mail.tls import tls_context, untrusted


class Web(requests.Session):
    def __init__(self, settings: MailboxSettings) -> None:
        super().__init__()
        self._settings = settings

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        # Per request, since REQUESTS_CA_BUNDLE outranks a session's own `verify`. A redirect would repeat a POST.
        options.update(request_options(self._settings), allow_redirects=False)
        return super().request(*arguments, **options)


class Bearer(requests.auth.AuthBase):
    """A bearer token, passed as requests' `auth` so that an entry in ~/.netrc cannot replace it."""

    def __init__(self, token: str) -> None:
        self._token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def post_once(settings: MailboxSettings, name: str, url: str, token: str, kind: str, mail: bytes) -> requests.Response:
    """Hand a mail to the provider `name`, on a new connection: one that had gone stale would look like a lost send."""
    try:
        with Web(settings) as web:
            return web.post(url, data=mail, headers={"Content-Type": kind}, auth=Bearer(token))
    except requests.RequestException as error:
        if never_connected(error):
            raise unreachable(url, error) from None
        raise OutcomeUnknown(f"{name} went silent after it got the mail. Look in Sent.") from None


def request_options(settings: MailboxSettings) -> dict[str, Any]:
    if settings.ca_file:
        tls_context(settings.ca_file)  # It explains a file that cannot be used.
    return {"timeout": settings.timeout.total_seconds(), "verify": str(settings.ca_file) if settings.ca_file else True}


def never_connected(error: BaseException) -> bool:
    """Whether the request is known not to have left this machine."""
    return isinstance(_reason(error), NewConnectionError | ConnectTimeoutError | ssl.SSLCertVerificationError)


def unreachable(url: str, error: BaseException) -> GatewayError:
    host, reason = urlsplit(url).netloc, _reason(error)
    if isinstance(reason, ssl.SSLCertVerificationError):
        return untrusted(host, reason)
    cause = "no connection could be made" if never_connected(error) else "it gave no usable answer"
    return Unavailable(f"Cannot reach {host}: {cause}. Check the network.")


def _reason(error: BaseException) -> object:
    """What lies under requests' and urllib3's wrappers. `__context__` will not do: it may be an older failure."""
    inner: object = error
    while isinstance(inner, BaseException):
        if isinstance(inner, MaxRetryError):
            inner = inner.reason
        elif inner.args and isinstance(inner.args[0], BaseException):
            inner = inner.args[0]
        else:
            break
    return inner
