"""The gateway on this machine, as the doors see it. Everything comes back as JSON, and none of it has a token."""

import getpass
import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from gateway.app import App
from gateway.audit.conceal import conceal
from gateway.audit.listing import listing
from gateway.audit.timeline import describe
from gateway.client.errors import NotReady
from gateway.client.report import Report
from gateway.core import agenda, events, reply_commands, result
from gateway.core.approval import NotYet
from gateway.core.binding import Binding, of_the_door
from gateway.core.errors import ConfigError, NotFound, ProposalError
from gateway.core.filter import Filter
from gateway.core.jsontext import Json
from gateway.core.masking import mask
from gateway.core.proposal import Files, Proposal
from gateway.core.run import Run
from gateway.core.states import CLAIMED, UNCLAIMED, State
from gateway.core.text import one_line
from gateway.core.validation import no_such_scope
from gateway.flow import execute, withheld
from gateway.flow.execute import claim_as_caller, record
from gateway.flow.manage import cancel, look
from gateway.flow.propose import Proposed, latest_of_key, propose, renew, renew_for_caller
from gateway.flow.schemas import schema_of
from gateway.service.health import health
from gateway.store.api_keys import is_key_proposer
from gateway.store.index.runs_table import Mark
from gateway.store.locks import Lock
from gateway.store.pause import standing_pause


class Local:
    _leased = False  # A worker in this process shows that it is alive by holding the run's lock.
    mails_at_once = True  # Otherwise `propose` returns once the plan is on disk, and the service sends the request.

    def __init__(self, app: App, proposer: str) -> None:
        self.app = app
        self.proposer = proposer
        self._working: dict[str, Lock] = {}  # By ticket.

    @property
    def secret_variables(self) -> Collection[str]:
        return self.app.settings.secret_variables

    def scopes(self) -> Sequence[Json]:
        return [self.scope(name) for name in self._scope_names()]

    def scope(self, name: str) -> Json:
        self._check_scope(name)
        scope = self.app.settings.scopes[name]
        return {
            "name": name,
            "description": scope.description,
            "executor": scope.executor,
            "expires_in_seconds": scope.expires_in.total_seconds(),
            "schedule_ahead_seconds": scope.furthest_start.total_seconds(),
            "timezone": self.app.settings.timezone,
            "schema": schema_of(self.app, scope),
        }

    def show(self, run: str) -> Json:
        story = describe(self.app.store.folder(self._find(run)))
        if story["state"] in UNCLAIMED and (pause := standing_pause(self.app.store)):
            after = "" if story["state"] == State.APPROVED else f" {story['next']}"
            story["next"] = f"{pause} Nothing starts until `gateway resume`.{after}"
        return story

    def list(self, filter: Filter) -> Sequence[Json]:
        return listing(self.app.store, filter)

    def propose(self, proposal: Proposal, files: Files) -> Json:
        self._check_scope(proposal.decision_scope)
        if proposal.revises:
            proposal = proposal.model_copy(update={"revises": self._find(proposal.revises)})
        return _proposed(propose(self.app, proposal, files, self.proposer, mail=self.mails_at_once))

    def find(self, scope: str, key: str) -> Sequence[Json]:
        self._check_scope(scope)
        store, proposer = self.app.store, self.proposer
        known_as = withheld.key_digest(proposer, scope, withheld.kept_key(store, proposer, scope, key))
        found: list[Json] = []
        for run in store.find(Mark.KEY, known_as):
            with suppress(NotFound):  # An earlier version may have been pruned.
                found.append(self.status(run if found else latest_of_key(store, run).id))
        return found

    def renew(self, run: str, reason: str = "") -> Json:
        return _proposed(renew(self.app, self._find(run), self.proposer, mask(reason)))

    def status(self, run: str) -> Json:
        return _status(look(self.app, self._find(run)))

    def await_change(self, status: Json, seconds: float) -> None:
        """Return at once: polling a local folder is cheap."""

    async def await_change_async(self, status: Json, seconds: float) -> None:
        """Return at once, as `await_change` does."""

    def cancel(self, run: str, reason: str = "") -> Json:
        return _status(cancel(self.app, self._find(run), self.proposer, reason))

    def claim(self, run: str, binding: Binding | None = None) -> Json:
        run_id = self._find(run)
        claim = claim_as_caller(self.app, run_id, leased=self._leased, door=binding)
        if isinstance(claim, NotYet):
            if binding or not of_the_door(self.app.store.folder(run_id).read().terms.bound):
                renew_for_caller(self.app, run_id, binding)
            cause = _unclaimable(self.app.store.folder(run_id).read()) if claim is NotYet.NOT_APPROVED else claim
            raise NotReady(f"Run {run_id} cannot be claimed: {cause}. Do not act.")
        self._working[claim.ticket] = claim.worker
        frozen = claim.approval.plan.model_dump(include={"run_id", "plan_hash", "files"})
        call = binding.call if binding else None
        frozen["payload"], is_whole = withheld.restored(self.app.store, claim.approval.plan, call)
        if not is_whole:
            detail = "Nothing ran: a secret in the call is not the one that was approved, or is lost."
            self.report(run_id, Report(ticket=claim.ticket, state="failed", detail=detail))
            raise NotReady(f"Run {run_id} has failed. {detail}")
        frozen["unknown_exit_codes"] = claim.approval.plan.policy.unknown_exit_codes
        seconds = claim.approval.plan.policy.timeout if self._leased else None
        return {"ticket": claim.ticket, **frozen, "lease_seconds": seconds}

    def extend(self, run: str, ticket: str) -> Json:
        return _status(execute.extend(self.app, self._find(run), ticket))

    def report(self, run: str, report: Report) -> Json:
        try:
            return _status(record(self.app, self._find(run), report.ticket, report.outcome))
        finally:  # If nothing was stored, the run is now `unknown`, and a repeated report settles it.
            if worker := self._working.pop(report.ticket, None):
                worker.release()

    def health(self) -> Json:
        return health(self.app)

    def close(self) -> None:
        self.app.close()

    def _find(self, run: str) -> str:
        return self.app.store.resolve(run)

    def _scope_names(self) -> Collection[str]:
        return self.app.settings.scopes

    def _check_scope(self, name: str) -> None:
        if name not in (known := self._scope_names()):
            raise ProposalError(no_such_scope(name, [*known]))


def open_local(config: Path | str | None, *, even_broken: bool = False) -> Local:
    return Local(App(config, even_broken=even_broken), local_user())


def local_user() -> str:
    """Who proposes, cancels or resolves on this machine."""
    try:
        name = one_line(os.environ.get("GATEWAY_PROPOSER") or getpass.getuser(), 60)
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"
    if is_key_proposer(name):
        raise ConfigError(f"{name!r} is how an API key is named. Set GATEWAY_PROPOSER to another name.")
    return name


def _unclaimable(run: Run) -> str:
    if run.state in CLAIMED:
        return f"it was already claimed, and is {run.state}"
    return "another caller may be claiming it" if run.state is State.APPROVED else f"it is {run.state}, not approved"


def _proposed(proposed: Proposed) -> Json:
    return _status(proposed.run) | {"is_new": proposed.is_new, "warning": proposed.warning}


def _status(run: Run) -> Json:
    """A run's status for a door. `asked_again` tells a waiter that the gateway itself makes a new run of it."""
    goes_on = agenda.read_too_late(run) or agenda.recalled_for(run)
    renewed = (successor := run.latest(events.Succeeded)) and successor.how == "renewed" and goes_on
    wished = [one for one in run.of_type(events.Wished) if one.wish not in reply_commands.SETTLING]
    asked_again = bool(
        renewed or agenda.wants_renewal(run) or any(not reply_commands.refusal(run, w.file) for w in wished)
    )
    return dict(conceal(run, result.status(run))) | {"asked_again": asked_again}
