"""The WhatsApp webhook, on a port of its own so that exposing it exposes nothing else.

Anyone may connect. Nothing is parsed before its signature is checked, and nothing is acknowledged before it is on
disk: Meta sends again whatever did not get a 200. No reply is judged here.
"""

import hmac
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from gateway.asgi import body_within, serving
from gateway.channels.chat.ports import Keep
from gateway.channels.whatsapp import inbound
from gateway.channels.whatsapp.numbers import Numbers
from gateway.config import secret_in
from gateway.core import limits
from gateway.core.errors import ConfigError, GatewayError
from gateway.core.settings.chats import WhatsAppSettings

log = logging.getLogger(__name__)

_MOST_BYTES = 4 * limits.MB  # Meta's largest is 3 MB.


@contextmanager
def serve_webhook(settings: WhatsAppSettings, numbers: Numbers, keep: Keep, wake: Callable[[], None]) -> Iterator[None]:
    webhook = _Webhook(settings, numbers, keep, wake)
    routes = [  # Any path, so that it does not matter whether the proxy in front strips its prefix.
        Route("/{path:path}", webhook.challenge, methods=["GET"]),
        Route("/{path:path}", webhook.receive, methods=["POST"]),
    ]
    with serving(Starlette(routes=routes), *settings.endpoint, "whatsapp.listen"):
        log.info("The WhatsApp webhook listens on %s", settings.listen)
        yield


class _Webhook:
    def __init__(self, settings: WhatsAppSettings, numbers: Numbers, keep: Keep, wake: Callable[[], None]) -> None:
        self._settings, self._numbers, self._keep, self._wake = settings, numbers, keep, wake
        self._secret, self._verify_token = _secret(settings.app_secret_env), _secret(settings.verify_token_env)
        self._has_warned = False
        if not self._secret:
            raise ConfigError(
                f"{settings.app_secret_env} is not set, so WhatsApp answers could not be verified. "
                "Set it to the Meta app's secret, or remove [whatsapp] from the config."
            )

    async def challenge(self, request: Request) -> Response:
        query = request.query_params
        if not self._verify_token:
            return PlainTextResponse(f"{self._settings.verify_token_env} is not set.", 403)
        known = hmac.compare_digest(query.get("hub.verify_token", "").encode(), self._verify_token)
        if not known or query.get("hub.mode") != "subscribe":
            return PlainTextResponse("Wrong verify token.", 403)
        return PlainTextResponse(query.get("hub.challenge", ""))

    async def receive(self, request: Request) -> Response:
        signature = request.headers.get("x-hub-signature-256", "")
        if not signature:
            return PlainTextResponse("X-Hub-Signature-256 is required.", 401)
        if (body := await body_within(request, _MOST_BYTES)) is None:
            return PlainTextResponse(f"The body is over {limits.in_words(_MOST_BYTES)}.", 413)
        expected = "sha256=" + hmac.new(self._secret, body, "sha256").hexdigest()
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            if not self._has_warned:  # Once, or anyone could fill the log.
                log.warning(
                    "A webhook had a wrong signature. If Meta sent it, check %s.", self._settings.app_secret_env
                )
            self._has_warned = True
            return PlainTextResponse("Wrong signature.", 401)
        return await run_in_threadpool(self._store, body)

    def _store(self, body: bytes) -> Response:
        try:
            kept = self._keep(inbound.split(body, self._settings.phone_number_id, self._numbers))
        except ValueError:
            return PlainTextResponse("The body is not JSON.", 400)
        except (OSError, GatewayError) as error:
            log.error("Cannot store a WhatsApp answer, so Meta will send it again: %s", error)
            return PlainTextResponse("Not stored.", 503)
        return Response(background=BackgroundTask(self._wake) if kept else None)


def _secret(variable: str) -> bytes:
    return os.fsencode(secret_in(variable).strip())
