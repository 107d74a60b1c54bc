"""The agents' HTTP API: the application around the routes, its errors, and its port."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.routing import Route

from gateway.app import App
from gateway.asgi import serving
from gateway.channels.bridge.endpoint import BRIDGE_PATH
from gateway.channels.bridge.provider import Bridge
from gateway.channels.chat.spool import keeper
from gateway.client.errors import HTTP_STATUS, BadKey, Unconfirmed
from gateway.core.errors import BrokenConfig, GatewayError, ProposalError
from gateway.core.masking import mask
from gateway.core.settings.http import HttpSettings
from gateway.core.settings.types import is_loopback
from gateway.core.text import one_line
from gateway.doors.http.answers import Error, Health
from gateway.doors.http.metrics import Metrics
from gateway.doors.http.routes import Admitted, Bearer, as_json, router
from gateway.listening import server_tls
from gateway.service.health import health
from gateway.store.api_keys import Keys

log = logging.getLogger(__name__)

_MAIL_THREADS = 8
_LARGE_UPLOADS = 2


@contextmanager
def serve_api(app: App, wake: Callable[[], None] = lambda: None) -> Iterator[None]:
    settings = app.settings.http or HttpSettings()
    (host, port), tls, api = settings.listen, server_tls(settings, "http"), application(app)
    api.router.routes.append(_bridge_route(app, wake))
    with serving(api, host, port, "http.listen", tls=tls):
        log.info("The agents' API is on %s://%s:%d", "https" if tls else "http", host, port)
        if not tls and not is_loopback(host):
            log.warning("API keys will cross the network in clear text. Set http.tls_cert and http.tls_key.")
        try:
            yield
        finally:
            api.state.stopping.set()


def _bridge_route(app: App, wake: Callable[[], None]) -> Route:
    """The bridge is heard here for as long as the config says so. It takes its own secret, and no key."""
    route: Route | None = None

    def follow_config() -> Route | None:
        nonlocal route
        with suppress(BrokenConfig):  # Stops are still taken while the file does not load.
            if app.settings.bridge and (bridge := Bridge(app)).shares_the_api_port:
                route = route or bridge.route(keeper(app, bridge), wake)
            else:
                route = None
        return route

    async def receive(request: Request) -> Response:
        if not (current := await run_in_threadpool(follow_config)):
            raise HTTPException(404)
        response: Response = await current.endpoint(request)
        return response

    follow_config()
    return Route(BRIDGE_PATH, receive, methods=["POST"])


def application(app: App) -> FastAPI:
    api = FastAPI(
        title="Email approval gateway",
        summary="Propose an action, and learn what a person decided by mail.",
        version="1",
        docs_url=None,  # Both pages load their scripts from a CDN.
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.gateway = app
    api.state.stopping = threading.Event()
    api.state.mail_threads = anyio.CapacityLimiter(_MAIL_THREADS)
    api.state.uploads = anyio.Semaphore(_LARGE_UPLOADS)
    api.include_router(router, responses={"4XX": {"model": Error}, "5XX": {"model": Error}})
    for kind in (GatewayError, OSError, RequestValidationError, HTTPException):
        api.add_exception_handler(kind, _refuse)

    @api.get("/live", name="live")
    async def live() -> dict[str, bool]:
        """200 for as long as the service runs, whatever is wrong with mail or the config. It needs no key."""
        return {"live": True}

    stale = {
        "model": Health,
        "description": "The config is broken, the last good poll is stale, or requests cannot leave.",
    }

    @api.get("/health", name="health", response_model=Health, responses={503: stale})
    def check_health(bearer: Bearer) -> Response:
        """When the mailbox was last read. It needs no key; with one, it also says what is down."""
        try:
            found = health(app)
            if not (bearer and Keys(app.store).find(bearer.credentials)):
                del found["outages"]  # They name servers and accounts.
        except (GatewayError, OSError):
            found = {"ok": False, "last_good_poll": None}
        return as_json(found, 200 if found["ok"] else 503)

    @api.get("/metrics", name="metrics", response_class=PlainTextResponse)
    async def metrics(door: Admitted) -> Response:
        """Metrics for Prometheus: of this key's runs, or of everyone's for a key that was added with `--metrics`."""
        text = await door.ask(lambda agent: generate_latest(Metrics(app, agent.key)))
        return Response(text, media_type="text/plain; version=0.0.4")

    return api


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}. Check the URL against /openapi.json."
        return as_json({"error": "no_route", "message": message}, error.status_code)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        error = ProposalError(one_line(f"The request was refused: {first['loc'][-1]}: {first['msg']}.", 300))
    elif not isinstance(error, GatewayError):
        log.error("%s", error)
        error = Unconfirmed("The gateway could not use its disk. The request may have taken effect: see the run.")
    kind = next(kind for kind in type(error).__mro__ if kind in HTTP_STATUS)
    response = as_json({"error": kind.code, "message": mask(str(error))}, HTTP_STATUS[kind])
    if kind is BadKey:
        response.headers["WWW-Authenticate"] = "Bearer"  # RFC 6750 section 3.
    return response
