"""A gateway behind its HTTP API. No request is repeated here: only the caller knows whether that is safe."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

from gateway.client.errors import BY_CODE, BadKey, Unconfirmed
from gateway.client.report import Report
from gateway.core import jsontext
from gateway.core.binding import Binding
from gateway.core.errors import ConfigError, GatewayError, NotFound, ProposalError, Unavailable
from gateway.core.filter import Filter
from gateway.core.jsontext import Json
from gateway.core.proposal import Files, Proposal, check_files
from gateway.core.settings.types import is_loopback
from gateway.core.text import one_line
from gateway.core.validation import no_such_scope

# An answer to a proposal or a claim may have to wait for a slow mail server.
_PATIENT, _PROMPT = httpx.Timeout(180, connect=10), httpx.Timeout(20, connect=10)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_SEGMENT = re.compile(r"\w[\w.-]{0,63}")


class Remote:
    proposer = None
    secret_variables = ()

    def __init__(self, url: str, api_key: str) -> None:
        self._url = _parse_url(url)
        if not re.fullmatch(r"[!-~]+", api_key := api_key.strip()):
            raise BadKey("GATEWAY_URL needs a key in GATEWAY_API_KEY. The gateway's `gateway key add` makes one.")
        try:
            self._options: dict[str, Any] = {
                "base_url": self._url,
                "headers": {"Authorization": f"Bearer {api_key}", "Content-Type": "application/json"},
                "verify": httpx.create_ssl_context(),  # It follows SSL_CERT_FILE.
                "trust_env": not is_loopback(self._url.host),  # A proxy has no business with a key for this machine.
            }
            # Sooner than the server hangs up: a request that crossed its goodbye would be left in doubt.
            self._http = httpx.Client(**self._options, limits=httpx.Limits(keepalive_expiry=2))
        except OSError as error:
            raise ConfigError(f"Cannot load the certificates: {error.strerror}. Check SSL_CERT_FILE.") from None

    def scopes(self) -> Sequence[Json]:
        return [*self._ask("GET", "v1/scopes")]

    def scope(self, name: str) -> Json:
        return dict(self._ask("GET", self._scope_path(name)))

    def find(self, scope: str, key: str) -> Sequence[Json]:
        return [*self._ask("GET", f"{self._scope_path(scope)}/runs", query={"key": key})]

    def propose(self, proposal: Proposal, files: Files) -> Json:
        check_files(files)
        uploads = {name: base64.b64encode(content).decode() for name, content in files.items()}
        return dict(self._ask("POST", "v1/runs", proposal.given() | {"files": uploads}))

    def renew(self, run: str, reason: str = "") -> Json:
        return dict(self._ask("POST", f"{_path(run)}/renew", {"reason": reason}))

    def status(self, run: str) -> Json:
        return dict(self._ask("GET", _path(run)))

    def await_change(self, status: Json, seconds: float) -> None:
        with suppress(httpx.RequestError):  # The next look says what is wrong.
            self._http.get(**_long_poll(status, seconds))

    async def await_change_async(self, status: Json, seconds: float) -> None:
        with suppress(httpx.RequestError):
            async with httpx.AsyncClient(**self._options) as http:
                await http.get(**_long_poll(status, seconds))

    def cancel(self, run: str, reason: str = "") -> Json:
        return dict(self._ask("POST", f"{_path(run)}/cancel", {"reason": reason}))

    def claim(self, run: str, binding: Binding | None = None) -> Json:
        body = {"binding": binding.model_dump(mode="json")} if binding else None
        return dict(self._ask("POST", f"{_path(run)}/claim", body))

    def extend(self, run: str, ticket: str) -> Json:
        return dict(self._ask("POST", f"{_path(run)}/extend", {"ticket": ticket}))

    def report(self, run: str, report: Report) -> Json:
        return dict(self._ask("POST", f"{_path(run)}/report", dict(report)))

    def show(self, run: str) -> Json:
        return dict(self._ask("GET", f"{_path(run)}/timeline"))

    def list(self, filter: Filter) -> Sequence[Json]:
        wanted: Json = {"state": filter.states, "scope": filter.scopes, "approver": filter.approver}
        wanted |= {
            "since": filter.since,
            "until": filter.until,
            "decided_by": filter.decided_by,
            "before": filter.before,
            "search": filter.search,
            "details": filter.details,
        }
        query = {name: value for name, value in wanted.items() if value} | {"limit": filter.limit or 0}
        return [*self._ask("GET", "v1/runs", query=query)]

    def health(self) -> Json:
        return dict(self._ask("GET", "health"))

    def close(self) -> None:
        self._http.close()

    def _scope_path(self, name: str) -> str:
        if not _SEGMENT.fullmatch(name):
            raise ProposalError(no_such_scope(name, [scope["name"] for scope in self.scopes()]))
        return f"v1/scopes/{name}"

    def _ask(self, method: str, path: str, body: Json | None = None, query: Json | None = None) -> Any:
        reads = method == "GET"
        content = None if body is None else jsontext.dump(body)
        try:
            response = self._http.request(
                method, path, content=content, params=query, timeout=_PROMPT if reads else _PATIENT
            )
        except httpx.RequestError as error:
            raise self._silence(str(error) or type(error).__name__, reads or isinstance(error, _NEVER_SENT)) from None
        try:
            answer = response.json()
        except ValueError:
            answer = None
        match answer:
            case {"error": str(code), "message": str(message)} if response.is_error and code != "no_route":
                raise BY_CODE.get(code, GatewayError)(message)
            case {"ok": bool()} if path == "health":
                return answer
            case dict() | [*_] if response.is_success:
                return answer
        if response.is_server_error:  # A proxy's, which may have passed the request on.
            raise self._silence(f"HTTP {response.status_code}", reads)
        raise ConfigError(f"{self._url} does not answer as a gateway (HTTP {response.status_code}). Check GATEWAY_URL.")

    def _silence(self, cause: str, harmless: bool) -> GatewayError:
        what = f"No answer from the gateway at {self._url}: {one_line(cause, 200).rstrip('.')}."
        if harmless:
            return Unavailable(f"{what} Check GATEWAY_URL, and that `gateway serve` is running.")
        return Unconfirmed(f"{what} The request may have taken effect: see `gateway list`.")


def _long_poll(status: Json, seconds: float) -> Json:
    query = {"wait": round(seconds, 3), "while": status["state"]}
    return {"url": _path(status["run_id"]), "params": query, "timeout": httpx.Timeout(seconds + 5, connect=10)}


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not url.userinfo and (url.port or 0) < 65536:
            return url
    except httpx.InvalidURL:
        pass
    raise ConfigError('GATEWAY_URL is not a plain address. Write one such as "http://127.0.0.1:8470".')


def _path(run: str) -> str:
    if not _SEGMENT.fullmatch(name := Path(run).name):
        raise NotFound(f"There is no run {one_line(name, 60)!r}. See `gateway list`.")
    return f"v1/runs/{name}"
