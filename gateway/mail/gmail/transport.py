"""Sending through the API, in exactly one request: the call has no idempotency key.

Google's own connections are no use for that. httplib2 repeats a POST that got no answer, and AuthorizedSession one
that got a 401 or a redirect.
"""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import requests

from gateway.core.errors import GatewayError, OutcomeUnknown, Unavailable, Undeliverable
from gateway.core.headers import Headers
from gateway.mail.addressing import addressed_to
from gateway.mail.gmail.api import Api, Refused, headers_of, refusal
from gateway.mail.ports import Delivery
from gateway.mail.web import post_once

_UPLOAD = "/upload/gmail/v1/users/me/messages/send?uploadType=multipart"  # The plain path is for small mail only.
_PARENTS_TRIED = 3


class GmailTransport:
    def __init__(self, api: Api) -> None:
        self._api = api

    @contextmanager
    def open(self) -> Iterator[Self]:
        self._api.rest_from_sending.check()
        self._api.profile()  # An outage or a revoked token shows here, before anything is claimed.
        yield self

    def send(self, raw: bytes, recipients: Sequence[str]) -> Delivery:
        self._api.rest_from_sending.check()
        headers = Headers(raw)
        thread = self._thread_of(headers)
        sent = self._outcome(self._post(addressed_to(raw, recipients), thread), threaded=thread is not None)
        message_id = self._read_back(sent)
        return Delivery(list(recipients), message_id=message_id if message_id != headers.message_id else None)

    def _thread_of(self, headers: Headers) -> str | None:
        """Gmail's id of the thread that a mail continues, if found. References alone do not thread the sent copy."""
        with suppress(GatewayError):
            for parent in list(dict.fromkeys(id for _, id in headers.references))[:_PARENTS_TRIED]:
                for message in self._api.find(parent):
                    return str(message["threadId"])
        return None

    def _post(self, raw: bytes, thread: str | None) -> requests.Response:
        settings, boundary = self._api.settings, secrets.token_hex(16)
        parts = {"application/json": json.dumps({"threadId": thread} if thread else {}).encode(), "message/rfc822": raw}
        body = b"".join(
            f"--{boundary}\r\nContent-Type: {kind}\r\n\r\n".encode() + parts[kind] + b"\r\n" for kind in parts
        )
        body += f"--{boundary}--\r\n".encode()
        kind, token = f"multipart/related; boundary={boundary}", self._api.authorization.token()
        return post_once(settings, "Gmail", settings.api_url + _UPLOAD, token, kind, body)

    def _outcome(self, response: requests.Response, *, threaded: bool) -> str:
        """Gmail's id for the sent mail. Only a 4xx proves that nothing left; a 5xx can follow a delivery."""
        status = response.status_code
        if status == 401:
            self._api.authorization.forget_token()
            raise Unavailable("Gmail wanted a new token and did not send the mail. The gateway will try again.")
        if 400 <= status < 500:
            self._api.rest_from_sending.heed(response)
            error = refusal(status, response.content)
            thread_is_gone = threaded and status == 404  # Deleted just now. The next attempt will not find it.
            raise Undeliverable(str(error)) if isinstance(error, Refused) and not thread_is_gone else error
        with suppress(ValueError, KeyError, TypeError):
            if status == 200:
                return str(response.json()["id"])
        raise OutcomeUnknown(f"Gmail got the mail and gave no clear answer ({status}). Look in Sent.")

    def _read_back(self, id: str) -> str | None:
        """The Message-ID that Gmail put in place of ours, which replies name. Never raises: the mail has gone."""
        with suppress(Exception):
            return headers_of(self._api.message(id, "metadata") or {}).message_id or None
        return None
