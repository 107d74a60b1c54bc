"""`POST /v1/bridge`. Whoever has its secret can approve, so the secret is its own, and no agent's key replaces it.

Nothing is read before the secret is checked, and nothing is acknowledged before it is on disk.
"""

import hmac
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from gateway.asgi import body_within, serving
from gateway.channels.bridge import inbound, pulse
from gateway.channels.chat.ports import Keep
from gateway.core import limits
from gateway.core.errors import GatewayError
from gateway.core.text import one_line
from gateway.store.runs import Store

log = logging.getLogger(__name__)

BRIDGE_PATH = "/v1/bridge"
_MOST_BYTES = 128 * limits.KB


def route(secret: str, runs: Store, keep: Keep, wake: Callable[[], None]) -> Route:
    async def receive(request: Request) -> Response:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        is_ours = hmac.compare_digest(offered.strip().encode("latin-1"), os.fsencode(secret))
        if scheme.lower() != "bearer" or not is_ours:
            return _refusal(401, "bad_secret", "Send the bridge's own secret as `Authorization: Bearer`.")
        if (body := await body_within(request, _MOST_BYTES)) is None:
            return _refusal(413, "too_large", f"A message may have {limits.in_words(_MOST_BYTES)} at most.")
        return await run_in_threadpool(store, body)

    def store(body: bytes) -> Response:
        try:
            posted = inbound.posted(body)
        except ValueError as error:
            log.warning("A message from the bridge was refused: %s.", cause := one_line(str(error), 200))
            return _refusal(400, "bad_message", f"The message was refused: {cause}.")
        try:
            kept = _take(runs, keep, posted)
        except (OSError, GatewayError) as error:
            log.error("Cannot store a message from the bridge: %s", error)
            return _refusal(503, "not_stored", "It was not stored. Send it again.")
        return JSONResponse({"kept": kept}, background=BackgroundTask(wake) if kept else None)

    return Route(BRIDGE_PATH, receive, methods=["POST"])


def _take(runs: Store, keep: Keep, posted: inbound.Handed | inbound.Beat) -> bool:
    """Store what was posted. Returns whether there is news for the service."""
    if isinstance(posted, inbound.Beat):
        return pulse.note_beat(runs, keep, posted.keeps_for)
    if (kept := keep([posted.message])) or not posted.is_unsure:
        return kept
    log.warning(
        "The bridge cannot tell who %s is. It may have been a stop, so earlier yeses are asked for again. "
        "If that is an approver, make it their `bridge` in the config.",
        posted.message.person.removeprefix("bridge:"),
    )
    return keep([inbound.gap(0, time.time())])


@contextmanager
def serve_alone(only: Route, host: str, port: int) -> Iterator[None]:
    with serving(Starlette(routes=[only]), host, port, "bridge.listen"):
        log.info("The bridge is heard at http://%s:%d/v1/bridge", host, port)
        yield


def _refusal(status: int, code: str, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None  # RFC 6750 section 3.
    return JSONResponse({"error": code, "message": message}, status, headers)
