"""The `http` executor: one call to the operator's API, with a secret that the agent never has.

It uses http.client, where connecting is a step of its own, so "never connected" is known and not inferred. That library
also repeats no call, follows no redirect, rewrites no path, unpacks no answer and reads no .netrc.
"""

import json
import socket
import ssl
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from gateway.core import binding, jsontext, limits
from gateway.core.approval import Outcome
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.jsontext import Json
from gateway.core.masking import mask, masked
from gateway.core.plan import HTTP, Action, Plan
from gateway.core.proposal import Files, Proposal
from gateway.core.settings import Settings
from gateway.core.settings.http_call import FIELD, VARIABLE, final_headers, final_url
from gateway.core.settings.scope import Scope
from gateway.core.settings.types import is_loopback
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.executors.ports import Executor, Job, Prepared
from gateway.executors.script import read_env_file, settings_in
from gateway.store.binding_key import sealed

_CONNECTING = 20.0  # Seconds.
_MARGIN = 16 * limits.KB  # Dropped from the end of an answer that was cut, since half a secret could stand there.


class Http(Executor):
    def __init__(self, settings: Callable[[], Settings], state: Path) -> None:
        self._settings, self._state = settings, state

    def action(self, scope: Scope) -> Action:
        return Action(kind=HTTP, method=scope.method, url=scope.url, headers=scope.headers, env_file=scope.env_file)

    def bound(self, action: Action) -> dict[str, str]:
        return settings_in(self._settings().folder, action.env_file)

    def has_place_for(self, scope: Scope, payload: Json, key: str) -> bool:
        return scope.method != "GET" or key in FIELD.findall(scope.url or "")

    def prepare(self, scope: Scope, proposal: Proposal, files: Files) -> Prepared:
        assert scope.url
        self.check(scope)
        if files:
            raise ProposalError("An HTTP call sends only the payload. Leave out `files`.")
        if unsent := [key for key in proposal.payload if not self.has_place_for(scope, proposal.payload, key)]:
            raise ProposalError(f"A GET has no body, so payload.{one_line(min(unsent), 60)} would not be sent.")
        return Prepared(HTTP, {"url": final_url(scope.url, proposal.payload)})

    def check(self, scope: Scope) -> None:
        """Raise ConfigError unless the scope has its secrets. Nobody should approve what cannot run."""
        final_headers(scope.headers, read_env_file(self._settings().folder, scope.env_file))

    def run(self, job: Job) -> Outcome:
        plan = job.approval.plan
        action, url = plan.policy.action, urlsplit(plan.prepared["url"])
        try:
            variables = read_env_file(self._settings().folder, action.env_file)
            now = sealed(self._state, binding.of_settings(variables))
            if set(binding.differences(plan.bound or {}, now)) - {binding.PREVIEW}:
                return Outcome(State.APPROVED, "The scope's `env_file` changed just after the claim.")
            headers = final_headers(action.headers, variables)
            connection = _connect(url, min(_CONNECTING, plan.policy.timeout))
        except ConfigError as error:
            return Outcome(State.APPROVED, str(error))
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            return Outcome(State.APPROVED, f"Cannot reach {url.netloc}: {cause}. Nothing was sent.")
        used = VARIABLE.findall(" ".join(action.headers.values()))
        secrets = variables | {f"{name}_SECRET": variables[name] for name in used}  # Whatever a header's is called.
        with closing(connection):
            if datetime.now(UTC) >= plan.expires_at:  # Connecting takes time.
                return Outcome(State.APPROVED, "The request expired before the call could be made.")
            return _call(connection, plan, url, headers, secrets)


def _connect(url: SplitResult, timeout: float) -> HTTPConnection:
    """Connect, and send nothing. Only TLS goes through a proxy, which then cannot read the call."""
    host = url.hostname or ""
    if url.scheme == "http":
        connection = HTTPConnection(host, url.port or 80, timeout)
    elif (named := getproxies().get("https")) and not (is_loopback(host) or proxy_bypass(host)):
        proxy = urlsplit(named if "//" in named else f"//{named}")
        connection = HTTPSConnection(proxy.hostname or "", proxy.port or 80, timeout=timeout, context=_tls())
        login = b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
        connection.set_tunnel(
            host, url.port or 443, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else {}
        )
    else:
        connection = HTTPSConnection(host, url.port or 443, timeout=timeout, context=_tls())
    connection.connect()
    return connection


def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _call(
    connection: HTTPConnection, plan: Plan, url: SplitResult, own: dict[str, str], secrets: dict[str, str]
) -> Outcome:
    """Make the call. From its first byte on, only a 4xx proves that nothing happened."""
    method, status, answer, is_broken = plan.policy.action.method or "", 0, b"", False
    usual = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "email-approval-gateway"}
    headers = {name: value for name, value in usual.items() if name.lower() not in map(str.lower, own)}
    headers |= own | {"Idempotency-Key": plan.run_id}
    body = None if method == "GET" else jsontext.dump(plan.payload)
    with _deadline(connection.sock, plan.policy.timeout) as is_late:
        try:
            connection.request(method, url._replace(scheme="", netloc="").geturl() or "/", body, headers)
            with connection.getresponse() as response:
                status = response.status
                answer = response.read(limits.HTTP_ANSWER_BYTES + 1)
                is_broken = bool(response.length) and len(answer) <= limits.HTTP_ANSWER_BYTES
        except (OSError, HTTPException):
            is_broken = True
        is_broken |= is_late.is_set()
    if not status:
        return Outcome(State.UNKNOWN, f"{url.netloc} got the call, or part of it, and gave no answer in time.")
    text, output = mask(whole := answer.decode(errors="replace"), own=secrets), masked(_object_in(whole), own=secrets)
    if is_broken or len(answer) > limits.HTTP_ANSWER_BYTES:
        text, output = f"{text[:-_MARGIN]}[cut]", None
    result = {"status": status, "body": text, "output": output}
    if 200 <= status < 300 and not is_broken:
        return Outcome(State.DONE, "", result)
    detail = f"{url.netloc} answered {status}{', and broke off' * is_broken}. {one_line(text, 300)}".strip()
    return Outcome(State.FAILED if 400 <= status < 500 else State.UNKNOWN, detail, result)


@contextmanager
def _deadline(line: socket.socket, seconds: float) -> Iterator[threading.Event]:
    """Hang up after so long in all. A socket's own timeout starts again with every byte."""

    def hang_up() -> None:
        is_late.set()
        with suppress(OSError):
            socket.socket.shutdown(line, socket.SHUT_RDWR)  # Beneath TLS, which another thread is reading.

    is_late, timer = threading.Event(), threading.Timer(seconds, hang_up)
    line.settimeout(seconds)
    timer.start()
    try:
        yield is_late
    finally:
        timer.cancel()


def _object_in(text: str) -> Json | None:
    """The answer, if it is a JSON object. A long id becomes a string, so that no reader rounds it."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text, parse_int=lambda digits: int(digits) if abs(int(digits)) < 2**53 else digits)
        jsontext.check(value)
        return value if isinstance(value, dict) else None
    return None
