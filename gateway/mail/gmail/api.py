"""Google's client, over a connection of our own.

Its usual one, httplib2, is not safe between threads, and silently repeats a POST that got no answer.
"""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import requests

from gateway.core.errors import ConfigError, GatewayError, Unavailable
from gateway.core.headers import Headers
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.mail.gmail.grant import Authorization, Grant
from gateway.mail.gmail.rest import GmailRest, Resting
from gateway.mail.ports import search_for
from gateway.mail.web import Bearer, Web, unreachable

ME = "me"
_WORTH_WAITING = 120  # Seconds, in the middle of a backlog.


class Refused(Unavailable):
    """Gmail objected to one request. A caller that expects the status catches it; to the rest it is an outage."""

    def __init__(self, text: str, status: int = 0) -> None:
        super().__init__(text)
        self.status = status


class Api:
    """A Gmail client for calls that are safe to repeat. Threads may share it."""

    def __init__(self, settings: Settings, on_trial: Grant | None = None) -> None:
        self.settings = settings.mailbox
        self.authorization = Authorization(settings, on_trial)
        self._web = Web(self.settings)
        # Apart, since the limit on sending can last for hours, and replies must be read meanwhile.
        token = self.authorization.file.path
        self._rest, self.rest_from_sending = (GmailRest(Path(f"{token}.{kind}-after")) for kind in ("retry", "send"))

    @cached_property
    def users(self) -> Any:
        from googleapiclient.discovery import build  # noqa: PLC0415 (googleapiclient)

        endpoint = {"api_endpoint": self.settings.api_url}
        return build("gmail", "v1", http=self, static_discovery=True, client_options=endpoint).users()

    @cached_property
    def messages(self) -> Any:
        return self.users.messages()

    def call(self, request: Any, *, retries: int = 0) -> Json:
        from googleapiclient.errors import HttpError  # noqa: PLC0415 (googleapiclient)

        try:
            answer = request.execute(num_retries=retries)
        except Resting as rest:
            if not retries or (wait := (rest.until - datetime.now(UTC)).total_seconds()) > _WORTH_WAITING:
                raise
            time.sleep(max(wait, 0))
            return self.call(request, retries=retries - 1)
        except HttpError as error:
            raise refusal(error.status_code, error.content) from None
        except requests.RequestException as error:
            raise unreachable(self.settings.api_url, error) from None
        if answer and not isinstance(answer, dict):
            raise Unavailable(f"{self.settings.api_url} did not answer as Gmail does. Check the network.")
        return answer or {}

    def pages(self, collection: Any, **query: Any) -> Iterator[Json]:
        """Each page of a listing. The client's own `list_next` raises on a query that repeats a parameter."""
        token = None
        while True:
            yield (page := self.call(collection.list(userId=ME, maxResults=500, pageToken=token, **query)))
            if not (token := page.get("nextPageToken")):
                return

    def profile(self) -> Json:
        return self.call(self.users.getProfile(userId=ME))

    def message(self, id: str, format: str, *, retries: int = 0) -> Json | None:
        """Fetch a message, or None if it was deleted. `fields` leaves out the snippet, which is the body's start."""
        fields = "id,labelIds,internalDate," + ("raw" if format == "raw" else "payload/headers")
        try:
            return self.call(self.messages.get(userId=ME, id=id, format=format, fields=fields), retries=retries)
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def find(self, message_id: str) -> list[Json]:
        """The `id` and `threadId` of what Gmail has under a Message-ID."""
        query = search_for(message_id)
        found = self.call(self.messages.list(userId=ME, q=query, maxResults=5)) if query else {}
        return list(found.get("messages", []))

    def request(self, uri: str, method: str, body: str | None = None, headers: Json | None = None) -> tuple[Any, bytes]:
        """httplib2's interface, for Google's client to call."""
        import httplib2  # noqa: PLC0415 (httplib2)

        self._rest.check()
        for _ in range(2):
            bearer = Bearer(self.authorization.token())
            response = self._web.request(method, uri, data=body, headers=headers, auth=bearer)
            if response.status_code == 401:
                self.authorization.forget_token()
            elif response.status_code != 400 or b"failedPrecondition" not in response.content:
                break
        self._rest.heed(response)
        return httplib2.Response({"status": response.status_code}), response.content

    def close(self) -> None:
        self._web.close()


def headers_of(message: Json) -> Headers:
    """A message's headers. Gmail hands values over decoded, so a line break in one must not start another header."""
    fields = message.get("payload", {}).get("headers", [])
    return Headers("".join(" ".join(f"{f['name']}: {f.get('value', '')}".split()) + "\r\n" for f in fields).encode())


def refusal(status: int, content: bytes) -> GatewayError:
    try:
        error = json.loads(content)["error"]
        said, reasons = str(error["message"]), {str(item["reason"]) for item in error.get("errors", [])}
    except (ValueError, KeyError, TypeError):
        said, reasons = "no reason given", set()
    text = f"Gmail answered {status}: {one_line(mask(said), 300).rstrip('.')}."
    if status in (408, 429) or status >= 500 or any(reason.lower().endswith("limitexceeded") for reason in reasons):
        return Unavailable(f"{text} The gateway will try again.")
    if status == 401 or "insufficientPermissions" in reasons:
        return ConfigError(f"{text} Run `gateway authorize --again`, and tick every box.")
    if "failedPrecondition" in reasons:  # It comes and goes, on accounts with nothing wrong.
        return Unavailable(f"{text} The gateway will try again. If it lasts, check that the account has Gmail.")
    if status == 403:
        return ConfigError(f"{text} Check that the account has Gmail and that the project has the Gmail API enabled.")
    return Refused(text, status)
