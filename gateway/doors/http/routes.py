"""The agents' routes. Each needs a key, and none can approve."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated, Any

import anyio
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import AfterValidator, BaseModel, Field

from gateway.audit import dates
from gateway.client.errors import BadKey
from gateway.client.report import Report
from gateway.core import jsontext, limits
from gateway.core.errors import BrokenConfig, ConfigError, GatewayError, NotFound, Unavailable
from gateway.core.filter import PAGE, Filter
from gateway.core.plan import CALLER
from gateway.core.proposal import Proposal
from gateway.core.states import OPEN, State
from gateway.doors.http import answers, bodies
from gateway.doors.http.agent import Agent, log_refusal
from gateway.doors.http.watch import Watch
from gateway.store.api_keys import Keys

LONGEST_WAIT = 60  # Seconds.
_A_REASON = bodies.documented(bodies.Reason, required=False)
_A_BINDING = bodies.documented(bodies.Claiming, required=False)

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
router = APIRouter(prefix="/v1")


class Door:
    """One request's way in. Its key is checked before the body is read, and again at each use."""

    def __init__(self, request: Request, bearer: Bearer) -> None:
        self.request = request
        self._secret = bearer.credentials if bearer else ""
        self._admit()

    async def ask(self, work: Callable[[Agent], Any], *, mails: bool = False) -> Any:
        """Do the work in a thread. Work that `mails` has its own pool, so a hanging server holds up nothing else."""
        threads = self.request.app.state.mail_threads if mails else None
        return await anyio.to_thread.run_sync(self._do, work, limiter=threads)

    async def answer(self, work: Callable[[Agent], Any], *, mails: bool = False) -> Response:
        return as_json(await self.ask(lambda agent: agent.censor(work(agent)), mails=mails))

    def _do(self, work: Callable[[Agent], Any]) -> Any:
        agent = self._admit()
        try:
            return work(agent)
        except NotFound:
            raise  # It only repeats the name that was asked for.
        except BrokenConfig:  # A job can wait that out.
            raise Unavailable(BrokenConfig.for_agents) from None
        except GatewayError as error:
            text, folder = agent.censor(str(error)), f"{agent.app.config_path.parent}/"
            error.args = (text.replace(f" {folder}", " ") if isinstance(error, ConfigError) else text,)
            raise

    def _admit(self) -> Agent:
        app, request = self.request.app.state.gateway, self.request
        key = Keys(app.store).known(self._secret)
        if key and not key.revoked_at:
            agent, route, run = Agent(app, key), request.scope["route"].name, request.path_params.get("run")
            if key.is_current or (run and route != "renew" and agent.may_finish(run, is_report=route == "report")):
                return agent
        log_refusal(key, request.client.host if request.client else "nowhere")
        if key and not key.revoked_at:
            raise BadKey("This API key was rotated, and only finishes the runs that it had. Use the new one.")
        raise BadKey("The API key is missing, unknown or revoked. The gateway's `gateway key add` makes one.")


Admitted = Annotated[Door, Depends()]


def as_json(value: object, status: int = 200) -> Response:
    return Response(jsontext.dump(value) + b"\n", status, {"Cache-Control": "no-store"}, "application/json")


@router.get("/scopes", response_model=list[answers.Scope])
async def scopes(door: Admitted) -> Response:
    """The scopes that this key may propose in, each with the JSON Schema of its payload."""
    return await door.answer(Agent.scopes)


@router.get("/scopes/{name}", response_model=answers.Scope)
async def scope(door: Admitted, name: str) -> Response:
    """A scope that this key may propose in, with the JSON Schema of its payload."""
    return await door.answer(lambda agent: agent.scope(name))


@router.get("/scopes/{name}/runs", response_model=list[answers.Status])
async def find(door: Admitted, name: str, key: Annotated[str, Query(max_length=limits.KEY_CHARS)]) -> Response:
    """The runs that were proposed with this `key`, newest first."""
    return await door.answer(lambda agent: agent.find(name, key))


@router.post("/runs", response_model=answers.Proposed, openapi_extra=bodies.documented(Proposal))
async def propose(door: Admitted) -> Response:
    """Freeze a proposal and mail it. If it already has a run, that one comes back, with `is_new` false."""
    # Large bodies take turns, so that many at once wait in their sockets and not in our memory.
    async with door.request.app.state.uploads if bodies.may_be_large(door.request) else nullcontext():
        body = await bodies.receive(door.request, bodies.UPLOAD_BYTES)
        return await door.answer(lambda agent: agent.propose(*bodies.read_upload(body)), mails=True)


class Wanted(BaseModel, extra="forbid"):  # A misspelt filter would otherwise match every run.
    state: list[str] = Field([], max_length=50)
    scope: list[str] = Field([], max_length=50)
    approver: str | None = None
    decided_by: str | None = None
    search: str | None = Field(None, max_length=limits.SEARCH_CHARS, description="In the summary, key or payload.")
    details: bool = Field(False, description="Add `key`, `requested_by`, `stood_in` and the `payload`'s plain fields.")
    before: str | None = Field(None, description="The last `run_id` of the page before.")
    since: Annotated[str, AfterValidator(dates.since)] | None = Field(None, description="RFC 3339, inclusive.")
    until: Annotated[str, AfterValidator(dates.until)] | None = Field(None, description="RFC 3339, exclusive.")
    limit: int = Field(PAGE, ge=0, le=10**9, description="0 for all.")


@router.get("/runs", response_model=answers.Entries)
async def runs(door: Admitted, wanted: Annotated[Wanted, Query()]) -> Response:
    """This key's runs, newest first. If there are more, the `Link` header has the next page."""
    same = wanted.model_dump(exclude={"state", "scope", "limit"})
    filter = Filter(tuple(wanted.state), tuple(wanted.scope), **same, limit=wanted.limit + 1 if wanted.limit else None)
    found = await door.ask(lambda agent: agent.censor(agent.list(filter)))
    response = as_json(page := found[: wanted.limit or None])
    if len(found) > len(page):  # RFC 8288. It is relative, since a proxy may stand between.
        following = door.request.url.include_query_params(before=page[-1]["run_id"])
        response.headers["Link"] = f'<runs?{following.query}>; rel="next"'
    return response


@router.get("/runs/{run}", response_model=answers.Status)
async def status(
    door: Admitted,
    run: str,
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT)] = 0,
    state: Annotated[State | None, Query(alias="while")] = None,
) -> Response:
    """A run's status. With `wait`, after up to that many seconds, or once it has ended or is yours to claim.

    With `while` too, it waits for as long as the run is in that state.
    """
    deadline, shared = time.monotonic() + wait, door.request.app.state
    watch = Watch(shared.gateway.store, run)
    while True:  # No thread is held between looks.
        seen = await door.ask(lambda agent: agent.censor(agent.status(run)))
        is_over = seen["state"] not in OPEN or (seen["state"], seen["executor"]) == (State.APPROVED, CALLER)
        ready = seen["state"] != state if state else is_over
        if ready or time.monotonic() >= deadline or shared.stopping.is_set() or await door.request.is_disconnected():
            return as_json(seen)
        await watch.changed(seen["run_id"], deadline, shared.stopping)


@router.get("/runs/{run}/timeline", response_model=answers.Story)
async def timeline(door: Admitted, run: str) -> Response:
    """What `gateway show --json` prints."""
    return await door.answer(lambda agent: agent.show(run))


@router.post("/runs/{run}/cancel", response_model=answers.Status, openapi_extra=_A_REASON)
async def cancel(door: Admitted, run: str) -> Response:
    """Withdraw a run that has not started."""
    body = await bodies.receive(door.request, bodies.REASON_BYTES)
    return await door.answer(lambda agent: agent.cancel(run, bodies.read_model(bodies.Reason, body).reason))


@router.post("/runs/{run}/renew", response_model=answers.Proposed, openapi_extra=_A_REASON)
async def renew(door: Admitted, run: str) -> Response:
    """Ask again, as a new run, for a run that failed or ended unstarted."""
    body = await bodies.receive(door.request, bodies.REASON_BYTES)
    return await door.answer(lambda agent: agent.renew(run, bodies.read_model(bodies.Reason, body).reason), mails=True)


@router.post("/runs/{run}/claim", response_model=answers.Claim, openapi_extra=_A_BINDING)
async def claim(door: Admitted, run: str) -> Response:
    """Take the one right to carry out an approved `caller` run. Act only on a 200, and on the `payload` in it.

    If the proposal had a `binding`, send it as it is now, with the payload as its `call` if that has secrets.
    Should it differ, the approver is asked again.
    Report or extend with its `ticket` within `lease_seconds`; after that the run is `unknown` until the report comes.
    """
    binding = bodies.read_model(bodies.Claiming, await bodies.receive(door.request, 3 * limits.PROPOSAL_BYTES)).binding
    return as_json(await door.ask(lambda agent: agent.claim(run, binding), mails=True))


@router.post("/runs/{run}/extend", response_model=answers.Status, openapi_extra=bodies.documented(bodies.Ticket))
async def extend(door: Admitted, run: str) -> Response:
    """Show that you are still at work, which starts the claim's lease anew."""
    body = await bodies.receive(door.request, bodies.REASON_BYTES)
    return await door.answer(lambda agent: agent.extend(run, bodies.read_model(bodies.Ticket, body).ticket))


@router.post("/runs/{run}/report", response_model=answers.Status, openapi_extra=bodies.documented(Report))
async def report(door: Admitted, run: str) -> Response:
    """Say what came of a claim. Safe to repeat."""
    body = await bodies.receive(door.request, bodies.REPORT_BYTES)
    return await door.answer(lambda agent: agent.report(run, bodies.read_model(Report, body)))
