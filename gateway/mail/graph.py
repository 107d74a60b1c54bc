"""Sending through Microsoft Graph, in exactly one request: `sendMail` has no idempotency key.

Graph files the mail under Sent Items by itself, and reports a recipient whom it cannot reach later, in a bounce.
"""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self
from urllib.parse import quote

import requests

from gateway.core.errors import ConfigError, GatewayError, OutcomeUnknown, Unavailable, Undeliverable
from gateway.core.masking import mask
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.core.times import stamp
from gateway.mail.addressing import addressed_to
from gateway.mail.ports import Credentials, Delivery
from gateway.mail.web import post_once
from gateway.store.rest import Rest

_NAME = "Microsoft Graph"
_MOST_POSTED = 4_000_000  # Bytes. Graph has been seen to drop a larger mail without an error.
_USUAL_PAUSE = 30  # Seconds, after a 429 that names none.


class Graph:
    def __init__(self, settings: Settings, credentials: Credentials) -> None:
        self._settings, self._credentials = settings.mailbox, credentials
        self._rest = Rest(settings.runs / ".state" / "graph-retry-after.json")

    @contextmanager
    def open(self) -> Iterator[Self]:
        self._check_rest()
        self._credentials.secret()  # Revoked consent shows here, before there is a run.
        yield self

    def send(self, raw: bytes, recipients: Sequence[str]) -> Delivery:
        self._check_rest()
        if len(body := base64.b64encode(addressed_to(raw, recipients))) > _MOST_POSTED:
            raise Undeliverable(f"The mail is too large for {_NAME}, which takes 3 MB.")
        settings, token = self._settings, self._credentials.secret()
        is_own = not settings.client_secret_env and self._credentials.username == settings.login
        owner = "me" if is_own else f"users/{quote(settings.login, safe='@')}"
        response = post_once(settings, _NAME, f"{settings.graph_url}/v1.0/{owner}/sendMail", token, "text/plain", body)
        if response.status_code == 202:
            return Delivery(list(recipients))
        if (pause := response.headers.get("Retry-After", "")).isdecimal() or response.status_code == 429:
            self._rest.begin(float(pause) if pause.isdecimal() else _USUAL_PAUSE)
        raise self._failure(response)

    def _check_rest(self) -> None:
        if until := self._rest.until():
            raise Unavailable(f"{_NAME} is limiting this mailbox, and asked for a pause until {stamp(until)}.")

    def _failure(self, response: requests.Response) -> GatewayError:
        """Only a 4xx proves that nothing left. A 5xx can follow a delivery, and a 200 has come without one."""
        if not 400 <= (status := response.status_code) < 500:
            return OutcomeUnknown(f"{_NAME} got the mail and gave no clear answer ({status}). Look in Sent.")
        try:
            said = "{code}: {message}".format_map(response.json()["error"])
        except (ValueError, KeyError, TypeError):
            said = "no reason given"
        text = f"{_NAME} answered {status}: {one_line(mask(said), 300).rstrip('.')}."
        if status in (400, 413):
            return Undeliverable(text)
        if status in (401, 403, 404):
            return ConfigError(f"{text} {self._credentials.refused()}")
        return Unavailable(f"{text} The gateway will try again.")
