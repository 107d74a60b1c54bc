"""One logged-in IMAP connection: opened when needed, used by one thread at a time, dropped on any error."""

import re
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError

from gateway.core.errors import ConfigError, GatewayError, Unavailable
from gateway.core.settings.mailbox import MailboxSettings
from gateway.core.text import one_line
from gateway.core.times import stamp
from gateway.mail.ports import Credentials
from gateway.mail.tls import tls_context, untrusted, what_to_check
from gateway.store.rest import Rest

# RFC 5530 codes and providers' words for "not now", which they also give in answer to a good password.
_TRY_LATER = ("unavailable", "inuse", "limit", "too many", "temporar", "socket error", "try again", "throttl")
# A wait that the server names. Exchange: "Suggested Backoff Time: 299910 milliseconds".
_NAMED_WAIT = re.compile(
    r"(?i)(?:backoff time:|(?:try again|retry) (?:in|after):?) *(\d{1,9}) *(milli|ms|sec|min|hour)"
)
_SECONDS = {"milli": 0.001, "ms": 0.001, "sec": 1, "min": 60, "hour": 3600}
_AS_BYTES = re.compile(r"""\[?\bb(['"])(.*)\1\]?""")  # How imaplib quotes the server.
_SERVER_CLOCK = re.compile(r" ?\[\d{4}-\d\d-\d\d [\d:]+\].*")  # Dovecot's would make each retry a new cause.


def cause_of(error: BaseException | str) -> str:
    text = _AS_BYTES.sub(r"\2", str(error))
    return _SERVER_CLOCK.sub("", one_line(text, 200)).rstrip(".") or "it hung up"


def may_pass(error: Exception | str) -> bool:
    """Whether the server hung up or said "not now", rather than no."""
    hung_up = any(isinstance(one, IMAPClientAbortError) for one in (error, getattr(error, "__context__", None)))
    return hung_up or any(word in str(error).lower() for word in _TRY_LATER)


class Connection:
    def __init__(self, settings: MailboxSettings, credentials: Credentials, rest: Rest | None = None) -> None:
        self._settings = settings
        self._server = settings.imap_server
        self._credentials = credentials
        self._rest = rest
        self._guard = threading.RLock()
        self._client: IMAPClient | None = None

    @property
    def is_open(self) -> bool:
        return self._client is not None

    @contextmanager
    def use(self) -> Iterator[IMAPClient]:
        """Keep only IMAP calls in the block: an OSError inside it is taken for the network's."""
        with self._guard:
            if resting := self._resting():
                raise resting
            try:
                yield self._client or self._connect()
            except ssl.SSLCertVerificationError as error:
                self.close()
                raise untrusted(self._server, error) from None
            except (OSError, IMAPClientError) as error:
                self.close()
                raise self.heed(str(error)) or self._explain(error) from None
            except BaseException:
                self.close()
                raise

    def can(self, capability: str) -> bool:
        with self.use() as client:
            return bool(client.has_capability(capability))

    def heed(self, said: str) -> Unavailable | None:
        """The outage, if the server's words name a wait. No process of ours troubles it until that is over."""
        if self._rest and (named := _NAMED_WAIT.search(said)):
            self._rest.begin(int(named[1]) * _SECONDS[named[2].lower()])
        return self._resting()

    def refusal(self, cause: str) -> Unavailable:
        return Unavailable(f"IMAP server {self._server} answered: {cause}. The gateway will try again.")

    def close(self) -> None:
        with self._guard:
            if self._client is not None:
                with suppress(OSError, IMAPClientError):
                    self._client.shutdown()  # LOGOUT would wait on a server that hangs.
                self._client = None

    def _resting(self) -> Unavailable | None:
        if until := self._rest and self._rest.until():
            return Unavailable(f"IMAP server {self._server} asked for a pause until {stamp(until)}.")
        return None

    def _explain(self, error: Exception) -> GatewayError:
        server, cause = self._server, cause_of(error)
        if "authenticated but not connected" in cause:  # Exchange: the token is good, but not for this mailbox.
            return self._bad_login(cause)
        if isinstance(error, OSError | IMAPClientAbortError):
            return Unavailable(f"Cannot reach IMAP server {server}: {cause}. {what_to_check('imap', server, error)}")
        return self.refusal(cause)

    def _bad_login(self, cause: str) -> ConfigError:
        user, remedy = self._credentials.username, self._credentials.refused()
        return ConfigError(f"IMAP server {self._server} refused the login of {user}: {cause}. {remedy}")

    def _connect(self) -> IMAPClient:
        server, credentials = self._server, self._credentials
        secret, context = credentials.secret(), tls_context(self._settings.ca_file)
        timeout = self._settings.timeout.total_seconds()  # IMAPClient has none of its own.
        client = IMAPClient(server.host, server.port, ssl=server.implicit_tls, ssl_context=context, timeout=timeout)
        self._client = client
        client.normalise_times = False
        # IMAPClient writes a command in pieces, and Nagle's algorithm would hold each last piece for 40 ms.
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not server.implicit_tls:
            if client.has_capability("STARTTLS"):
                client.starttls(context)
            elif not server.may_be_clear:
                raise ConfigError(f"{server} does not offer STARTTLS. Use imaps:// in mailbox.imap.")
        try:
            if credentials.is_oauth:
                client.oauth2_login(credentials.username, secret)
            elif not (credentials.username + secret).isascii() and client.has_capability("AUTH=PLAIN"):
                client.plain_login(credentials.username, secret)
            else:
                client._imap._encoding = "utf-8"  # As RFC 9051 allows. imaplib's own choice is ASCII.
                client.login(credentials.username, secret)
        except LoginError as error:
            if may_pass(error) or _NAMED_WAIT.search(str(error)):
                raise
            raise self._bad_login(cause_of(LoginError(str(error).replace(secret, "***")))) from None
        if client.has_capability("ID"):  # RFC 2971. NetEase opens no folder without it.
            with suppress(IMAPClientError):
                client.id_({"name": "email-approval-gateway"})
        return client
