"""Serving an ASGI application from a thread, for as long as a block lasts."""

import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp

from gateway.listening import listen


async def body_within(request: Request, limit: int) -> bytes | None:
    """The request's body. None as soon as the body is over the limit, and empty if the client left."""
    if int(request.headers.get("content-length", 0)) > limit:
        return None
    body = bytearray()
    try:
        async for chunk in request.stream():  # A chunked body declares no length.
            body += chunk
            if len(body) > limit:
                return None
    except ClientDisconnect:
        return b""
    return bytes(body)


@contextmanager
def serving(
    application: ASGIApp, host: str, port: int, setting: str, *, tls: ssl.SSLContext | None = None
) -> Iterator[None]:
    """The port is bound before the block starts, so a taken one is a clear error. `setting` names it in that error."""
    listener = listen(host, port, setting)
    config = uvicorn.Config(
        application, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=5
    )
    config.load()
    config.ssl = tls
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name=setting)
    with listener:
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()
