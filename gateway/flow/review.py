"""Gathering the facts that the checks judge, and ending a run that can no longer stand."""

import json
import logging
from collections.abc import Container, Iterator
from contextlib import contextmanager
from datetime import timedelta

from gateway.core import agenda, decide, events, states
from gateway.core.checks import Case
from gateway.core.errors import Damaged, GatewayError, NotFound, WrongState
from gateway.core.jsontext import sha256
from gateway.core.plan import Policy
from gateway.core.roster import Occasion, roster
from gateway.core.run import Run
from gateway.core.states import State
from gateway.flow.ports import Context
from gateway.store.folder import PLAN, Change, RunFolder
from gateway.store.pause import latest_pause

log = logging.getLogger(__name__)


def policy_of(context: Context, scope_name: str, occasion: Occasion) -> Policy | None:
    """The scope's rules for one proposal, as the config has them now."""

    def seconds(duration: timedelta | None) -> float | None:
        return None if duration is None else duration.total_seconds()

    settings = context.settings
    scope = settings.scopes.get(scope_name)
    if scope is None:
        return None
    action = context.executor(scope.executor).action(scope)
    first, further, rule = roster(settings, scope, occasion)
    return Policy(
        approvers=first,
        rule=None if rule.is_plain else rule,
        quorum=scope.quorum,
        expires_in=scope.expires_in.total_seconds(),
        timeout=scope.timeout.total_seconds(),
        action=action,
        unknown_exit_codes=scope.unknown_exit_codes,
        yes_phrases=scope.yes_phrases,
        hold=scope.hold.total_seconds(),
        remind_after=seconds(scope.remind_after),
        escalate_after=seconds(scope.escalate_after),
        escalate_to=further,
        duplicate_window=seconds(scope.duplicate_window) if action.is_mail else None,
    )


def case_of(context: Context, folder: RunFolder, change: Change) -> Case:
    run = change.run
    paths = [PLAN, *(f"files/{file.name}" for file in run.terms.files), *(e.file for e in run.yeses.values())]
    contents = {path: content for path in paths if (content := folder.content(path)) is not None}
    terms, payload = run.terms, {}
    if sha256(plan := contents.get(PLAN, b"")) == run.files.get(PLAN):  # A ruined plan fails a check of its own.
        payload = json.loads(plan)["payload"]
    occasion = Occasion(payload, terms.proposer, terms.requested_by, terms.created_at, terms.authors)
    current = policy_of(context, terms.decision_scope, occasion)
    change.read_clock()  # Last, since reading and hashing take time.
    return Case(run, change.now, current, contents, latest_pause(context.store))


def review(context: Context, run_id: str) -> Run:
    """End the run if it has expired, was altered, or has lost its scope or executor."""
    folder = context.store.folder(run_id)
    with folder.edit() as change:
        case = case_of(context, folder, change) if change.run.state in states.UNCLAIMED else None
        if case and (fault := decide.standing_fault(case)):
            change.record(decide.called_off(case, fault))
            log.info("%s is %s: %s", run_id, change.run.state, fault.detail)
    return change.run


def cancel_if_in(context: Context, run_id: str, among: Container[State], reason: str, detail: str) -> Run:
    """Cancel a run on the gateway's own account, unless it has meanwhile left these states."""
    with context.store.folder(run_id).edit() as change:
        if change.run.state in among:
            change.record(events.ENDINGS[State.CANCELLED](by="gateway", reason=reason, detail=detail))
    log.warning("%s is %s. %s", run_id, change.run.state, detail)
    return change.run


def link_to_parent(context: Context, run: Run) -> None:
    """Note in a renewed or revised run which one follows it, and end it if it is open. Safe to repeat.

    It comes before the new run's request is written, so the two can never both be approved, whenever a kill falls.
    """
    if not run.terms.parent:
        return
    try:
        with context.store.folder(run.terms.parent).edit() as change:
            if run.terms.revises and change.run.successor is None:
                refuse_revision(change.run)
                if change.run.is_open:
                    change.record(events.ENDINGS[states.State.SUPERSEDED](by=run.terms.proposer))
            if change.run.successor is None:
                how = "renewed" if run.terms.renews else "revised"
                change.record(events.Succeeded(run_id=run.id, how=how, **run.frozen.asked))
    except WrongState as error:
        with context.store.folder(run.id).edit() as change:
            if change.run.is_open:
                change.record(
                    events.ENDINGS[states.State.CANCELLED](by="gateway", reason="withdrawn", detail=str(error))
                )
        raise
    except (NotFound, Damaged) as error:
        log.warning("%s", error)


def refuse_revision(run: Run) -> None:
    if run.state in states.CLAIMED:
        raise WrongState(f"Run {run.id} is {run.state}: it has started, so it cannot be revised.")
    if "delivered" in run.last:
        raise WrongState(f"The mail of run {run.id} has reached some recipients, so it cannot be revised.")


@contextmanager
def on_its_own(context: Context, run_id: str, work: str) -> Iterator[None]:
    """Around the service's work on one run: whatever goes wrong with it, the other runs carry on."""
    try:
        yield
    except (Damaged, NotFound):
        context.store.touch(run_id)  # The index reports it, and schedules it no more.
    except Exception as error:
        context.backoff.failed(f"{work} {run_id}")
        log.error("%s: %s", run_id, error, exc_info=not isinstance(error, GatewayError | OSError))


# When the config changes under an open run. One that nobody can approve any more is ended, to be asked again.
# The change may be a slip of the keyboard, so the run is first only marked, and has `agenda.STRANDED_FOR` to recover.


def follow_config(context: Context) -> None:
    """Once for each change to people, groups or scopes, note in each open run what it means there. It ends none."""
    store = context.store
    seen = {"sha256": sha256(context.settings.model_dump_json(include={"people", "groups", "scopes"}).encode())}
    if store.read_note("recounted") == seen:
        return
    for row in store.in_state(*states.UNCLAIMED):
        with on_its_own(context, row.run_id, "recount"), (folder := store.folder(row.run_id)).edit() as change:
            for event in decide.recount(case_of(context, folder, change)):
                change.record(event)
    store.write_note("recounted", seen)


def end_if_stranded(context: Context, run_id: str) -> Run:
    """Cancel a run that nobody can approve any more. Read every channel to its end first, or a stop may be lost."""
    folder = context.store.folder(run_id)
    with folder.edit() as change:
        for event in decide.recount(case := case_of(context, folder, change)):
            change.record(event)
        if case.current and not change.run.unjudged and (at := agenda.give_up_at(change.run)) and at <= change.now:
            detail = "The config changed, and those who were asked can no longer approve it."
            change.record(events.ENDINGS[State.CANCELLED](by="gateway", reason=agenda.POLICY_CHANGED, detail=detail))
            log.info("%s is cancelled: %s", run_id, detail)
    return change.run
