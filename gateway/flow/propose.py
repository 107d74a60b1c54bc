"""Asking for a run: a new proposal, the same one again, a revision or a renewal."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from gateway.core import agenda, binding, events, jsontext, reply_commands, schedule, states
from gateway.core.binding import Binding
from gateway.core.errors import (
    ConfigError,
    Damaged,
    GatewayError,
    NotFound,
    ProposalError,
    RateLimited,
    Unavailable,
    Undeliverable,
    WrongState,
)
from gateway.core.masking import could_be
from gateway.core.proposal import Files, Proposal
from gateway.core.run import Run
from gateway.flow import freeze, outbox, restore, withheld
from gateway.flow.freeze import Draft
from gateway.flow.ports import Context
from gateway.flow.review import link_to_parent, review
from gateway.store.index.runs_table import Mark
from gateway.store.runs import Store

log = logging.getLogger(__name__)

_RETRIES_FOR = timedelta(hours=12)  # Later, the same bytes are more likely a saved mail that is sent again.
_WORTH_ANOTHER_TRY = (states.State.EXPIRED, states.State.FAILED)  # Nobody declined it, and it had no effect.


@dataclass(frozen=True)
class Proposed:
    run: Run
    is_new: bool
    warning: str | None = None  # Why the request has not left yet, or what will hold its action back.


def propose(context: Context, proposal: Proposal, files: Files, proposer: str, *, mail: bool = True) -> Proposed:
    """Freeze the proposal, unless a run for it already exists. Without `mail`, the service sends the request."""
    if proposal.revises:
        proposal = proposal.model_copy(update={"revises": context.store.resolve(proposal.revises)})
    draft = freeze.draft(context, proposal, files, proposer)
    restore.take_stock(context)

    def admit() -> Run | Draft:
        admitted = _under_key(context, draft) if draft.identity.key else _twin(context, draft) or draft
        if isinstance(admitted, Draft):
            freeze.refuse_untimely(context, admitted)
            if admitted.proposal.revises:
                _refuse_second_successor(context, admitted.proposal.revises)
            _refuse_flood(context, proposer)
        return admitted

    proposed = _freeze_and_ask(context, admit) if mail else _freeze_once(context, admit)
    if draft.prepared.warning and proposed.run.is_open and "claimed" not in proposed.run.last:
        return replace(proposed, warning=f"{draft.prepared.warning} {proposed.warning or ''}".strip())
    return proposed


def renew(context: Context, run_id: str, by: str, reason: str = "") -> Proposed:
    """Ask again for the same plan, as a new run. No approval carries over."""
    return _freeze_and_ask(context, renewal(context, run_id, {"by": by, "reason": reason}))


def renewal(context: Context, run_id: str, asked: events.Asked) -> Callable[[], Draft]:
    """Check that a run can be renewed. Returns a function that gives the draft or refuses, under the `propose` lock."""
    restore.take_stock(context)
    run = restore.mend(context, run_id)
    if run.state in states.UNCLAIMED and datetime.now(UTC) >= run.terms.expires_at:
        run = review(context, run_id)
    if run.state not in states.RENEWABLE:
        raise WrongState(f"Run {run_id} is {run.state}. Only a run that failed, or ended unstarted, can be renewed.")
    if "delivered" in run.last:
        raise WrongState(f"The mail of run {run_id} has reached some recipients. Propose it anew for the others.")
    draft = replace(_draft_again(context, run), asked=asked)

    def admit() -> Draft:
        _refuse_second_successor(context, run_id)
        if repeat := restore.already_ran(context.store, context.store.folder(run_id).read()):
            raise WrongState(repeat)
        if twin := _open_twin(context, draft):
            raise WrongState(f"The same proposal is already open as run {twin.id}. Wait for that one.")
        _refuse_flood(context, draft.proposer)
        return draft

    return admit


def revision(context: Context, run: Run, proposal: Proposal, files: Files, asked: events.Asked) -> Callable[[], Draft]:
    """Like `renewal`, for a revision that the gateway makes. A retry of the agent's proposal finds the revision."""
    draft = freeze.draft(context, proposal.model_copy(update={"revises": run.id}), files, run.terms.proposer)
    draft = replace(draft, identity=draft.identity.following(run), asked=asked)

    def admit() -> Draft:
        _refuse_second_successor(context, run.id)
        _refuse_if_proposed_again(context, run)
        return draft

    return admit


def freeze_unasked(context: Context, admit: Callable[[], Draft]) -> Run:
    """Freeze a run that an approver wished for, and leave the request for the service's outbox to mail."""
    with context.store.lock("propose"):
        draft = admit()
    checked = freeze.checked(context, draft)
    with context.store.lock("propose"):
        admit()
        if reply_commands.waiting(context.store.folder(draft.renews or draft.proposal.revises or "").read()) is None:
            raise WrongState("It was cancelled meanwhile.")
        return freeze.freeze(context, checked)


def link_successors(context: Context, run_id: str) -> None:
    """Note in a run's log the runs that follow it. A kill may have come between freezing one and noting it."""
    with context.store.lock("propose"):
        for child in context.store.find(Mark.PARENT, run_id):
            with suppress(NotFound):
                link_to_parent(context, context.store.folder(child).read())


def renew_unprompted(context: Context, run: Run) -> None:
    """The gateway's own renewal, for whatever `agenda.wants_renewal` names. The outbox mails it."""
    store = context.store
    link_successors(context, run.id)
    try:
        draft = freeze.checked(context, _own_renewal(context, run))
        with store.lock("propose"):
            if agenda.wants_renewal(store.folder(run.id).read()):
                _refuse_second_successor(context, run.id)
                _refuse_if_proposed_again(context, run)
                log.info("%s is asked again as %s. %s", run.id, freeze.freeze(context, draft).id, draft.asked["reason"])
    except (ProposalError, ConfigError, WrongState, Damaged) as error:
        with store.folder(run.id).edit() as change:
            if agenda.wants_renewal(change.run):
                change.record(events.NotRenewed(detail=str(error)))


def renew_for_caller(context: Context, run_id: str, door: Binding | None) -> None:
    """Ask again if a claim has found that something bound changed. `door` is what that claim brought.

    If the call itself is no longer the plan's, only its caller can describe it, by proposing it anew.
    """

    def admit() -> Draft:
        _refuse_second_successor(context, run_id)
        if twin := _open_twin(context, draft):
            raise WrongState(f"The same proposal is already open as run {twin.id}.")
        return draft

    if agenda.may_follow_change(run := context.store.folder(run_id).read()):
        try:
            draft = _own_renewal(context, run, door)
            if not (door and door.call) or could_be(draft.proposal.payload, door.call):
                _freeze_and_ask(context, admit)
        except (ProposalError, ConfigError, WrongState, Damaged) as error:
            log.warning("%s is not asked again: %s", run_id, error)


def _own_renewal(context: Context, run: Run, door: Binding | None = None) -> Draft:
    why = agenda.ASKS_AGAIN.get(agenda.recalled_for(run) or "", "A yes arrived in time but was read too late.")
    return replace(
        _draft_again(context, run, door),
        renewed_by_gateway=True,
        asked={"by": "gateway", "reason": why},
        changes_in_a_row=run.terms.changes_in_a_row + bool(agenda.what_changed(run)),
    )


def _freeze_once(
    context: Context, admit: Callable[[], Run | Draft], connect: Callable[[], object] = lambda: None
) -> Proposed:
    """Freeze the draft that `admit` returns. `admit` may instead return an existing run, or refuse."""
    with context.store.lock("propose"):  # Or a twin that is frozen meanwhile would pass for a rival successor.
        first = admit()
    if isinstance(first, Run):
        return Proposed(first, is_new=False)
    checked = freeze.checked(context, first)
    with suppress(Unavailable):
        connect()  # A wrong password fails here, before there is a run. An outage does not.
    with context.store.lock("propose"):
        if isinstance(draft := admit(), Run):  # Again: others could come between while we connected.
            return Proposed(draft, is_new=False)
        return Proposed(freeze.freeze(context, checked if draft == first else draft.with_findings(checked)), True)


def _freeze_and_ask(context: Context, admit: Callable[[], Run | Draft]) -> Proposed:
    mail, *others = context.channels
    with mail.outlet() as post:
        proposed = _freeze_once(context, admit, post.connect)
        run, is_new = proposed.run, proposed.is_new
        if run.state is not states.State.FROZEN:
            return proposed
        try:
            trouble = outbox.tell(context, run.id, mail.name, post, wait=True)
            for channel in others:
                with channel.outlet() as outlet:
                    outbox.tell(context, run.id, channel.name, outlet, wait=True)
        except (GatewayError, OSError) as error:  # The run exists, so the proposer must learn its id.
            trouble = str(error)
    run = context.store.folder(run.id).read()
    if run.ending and run.ending.reason == Undeliverable.code:
        cause = run.ending.detail.rstrip(".")
        raise ConfigError(f"Run {run.id} was cancelled. {cause}. Check the approvers' addresses and the files' size.")
    if run.state is states.State.FROZEN:
        return Proposed(run, is_new, f"{trouble} The run stays frozen; `gateway serve` or `poll` will mail it.")
    return Proposed(run, is_new, _refusals(run))


def _refusals(run: Run) -> str | None:
    """A warning about the approvers whom the request did not reach."""
    sent = [one for one in run.of_type(events.NoticeSent) if one.key == "request"]
    reached = {address for one in sent for address in one.to}
    causes = [f"{to} ({cause})" for one in sent for to, cause in one.refused.items() if to not in reached]
    return f"The request has not reached {'; '.join(causes)}. The others were asked." if causes else None


def latest_of_key(store: Store, run_id: str) -> Run:
    """Read a key's latest run. If its folder is gone, say what that means for the key."""
    try:
        return store.folder(run_id).read()
    except NotFound:
        state = store.steps_of(run_id)[-1].state
        raise WrongState(
            f"This key was already used, in run {run_id}, which was {state} when its folder was pruned or lost. "
            "The key stays spent, so that its action cannot happen twice."
        ) from None


def _under_key(context: Context, draft: Draft) -> Run | Draft:
    """The run that a key already has, or the draft if it may be frozen. Only a key's latest run can still start."""
    assert draft.identity.key
    store = context.store
    if not (found := store.find(Mark.KEY, draft.identity.key, limit=1)):
        return draft
    latest = latest_of_key(store, found[0])
    if same := _same_action(context, latest, draft):
        return same
    awaits_changes = latest.state is states.State.CHANGES_REQUESTED or agenda.what_changed(latest)
    implied = latest.id if draft.policy.action.is_callers else None  # A function call cannot say `revises`.
    may_follow = latest.state not in states.CLAIMED and not latest.successor
    if may_follow and (draft.proposal.revises or (awaits_changes and implied)) == latest.id:
        # The digest stays that of the proposal as it came, so that its replay finds this revision.
        return replace(draft, proposal=draft.proposal.model_copy(update={"revises": latest.id}))
    for version in store.readable(store.find(Mark.KEY, draft.identity.key, limit=-1)):
        if draft.identity.is_same_proposal(version):  # A replay of a version since corrected.
            return version
    remedy = "To correct it, name that run in `revises`." if may_follow else "See `gateway show` for what it was."
    remedy = f"Go on from run {latest.successor}." if latest.successor else remedy
    raise ProposalError(
        f"This key was already used for other content, in run {latest.id}, which is {latest.state}. {remedy}"
    )


def _same_action(context: Context, latest: Run, draft: Draft) -> Run | Draft | None:
    """The run or draft that a key leads to, if its latest run is the same action but for summary and folder."""
    proposal, is_retry = draft.proposal, draft.identity.is_same_proposal(latest)
    is_moved = not draft.identity.is_same_effect(latest)
    now = datetime.now(UTC)
    its_start, start = (at if at and at > now else None for at in (latest.terms.not_before, draft.start))
    if not is_retry:
        is_timed_alike = (its_start, latest.terms.allow_duplicate) == (start, proposal.allow_duplicate)
        if proposal.revises or not is_timed_alike or (is_moved and not _differs_only_in_place(context, latest, draft)):
            return None
    if not start:  # As in a renewal, a time that has passed is dropped.
        proposal = proposal.model_copy(update={"not_before": None})
    if agenda.what_changed(latest) and not latest.successor:
        return replace(draft, proposal=proposal, renews=latest.id)
    if latest.state not in (*states.UNCLAIMED, states.State.CHANGES_REQUESTED):
        return latest
    if not latest.successor and ((is_moved and not is_retry) or not _binds_alike(latest, draft)):
        return replace(draft, proposal=proposal.model_copy(update={"revises": latest.id}))
    return latest if is_retry or (latest.is_open and latest.terms.renewed_by_gateway) else None


def _differs_only_in_place(context: Context, run: Run, draft: Draft) -> bool:
    if not (door := draft.proposal.binding) or not door.incidental or run.terms.files or draft.files:
        return False
    payloads = (context.store.folder(run.id).exact_plan(run).payload, draft.proposal.payload, draft.given.payload)
    then, *now = ({key: value for key, value in one.items() if key not in binding.INCIDENTAL} for one in payloads)
    return jsontext.digest(then) in map(jsontext.digest, now)


def _binds_alike(run: Run, draft: Draft) -> bool:
    """Whether the door that made the draft could claim the run."""
    then = binding.of_the_door(run.terms.bound) if run.terms.policy.action.is_callers else {}
    return not then or then == binding.of_the_door(draft.bound)


def _twin(context: Context, draft: Draft) -> Run | None:
    """The open run with the same proposal. What is plainly a retry finds an ended run too."""
    if twin := _open_twin(context, draft):
        return twin
    now = datetime.now(UTC)
    if draft.start and draft.start <= now:
        for run_id in _proposed_as(context, draft, limit=1):
            return context.store.folder(run_id).read()
    for run_id in _proposed_as(context, draft, limit=3) if draft.prepared.is_stamped else ():
        with suppress(Damaged, NotFound):
            run = context.store.folder(run_id).read()
            is_same = [file.sha256 for file in run.terms.files] == [file["sha256"] for file in draft.listing]
            if is_same and run.state not in _WORTH_ANOTHER_TRY and now < run.terms.created_at + _RETRIES_FOR:
                return run
    return None


def _open_twin(context: Context, draft: Draft) -> Run | None:
    for run_id in _proposed_as(context, draft, limit=20 if draft.proposal.binding else 3):
        with suppress(Damaged):  # A damaged run never starts.
            if (run := review(context, run_id)).is_open and _binds_alike(run, draft):
                return run
    return None


def _proposed_as(context: Context, draft: Draft, limit: int) -> list[str]:
    return [run for one in draft.identity.proposals for run in context.store.find(Mark.PROPOSAL, one, limit=limit)]


def proposed_again(context: Context, run: Run) -> tuple[Proposal, Files]:
    """A run's plan as a proposal again. A scheduled time is kept if it is still to come, and otherwise dropped."""
    folder = context.store.folder(run.id)
    plan = folder.exact_plan(run)
    scope = context.settings.scopes.get(plan.decision_scope)
    lifetime = plan.expires_at - plan.due_at
    asked_for_less = scope and lifetime < min(scope.expires_in, timedelta(seconds=plan.policy.expires_in))
    same = plan.model_dump(include=Proposal.model_fields.keys() - {"files", "revises"})
    same["payload"] = withheld.restored(context.store, plan)[0]
    if schedule.time_to_go(plan.not_before, datetime.now(UTC)):
        same["expires_in"] = min(lifetime, scope.expires_in) if scope and lifetime != schedule.WINDOW else None
    else:
        same |= {"not_before": None, "expires_in": lifetime if asked_for_less and not plan.not_before else None}
    return Proposal(**same), {file.name: folder.stored(run, f"files/{file.name}") for file in plan.files}


def _draft_again(context: Context, run: Run, door: Binding | None = None) -> Draft:
    """A run's plan as a new draft. It takes the binding `door`, or else keeps what the run's door had bound."""
    proposal, files = proposed_again(context, run)
    if door:
        proposal = proposal.model_copy(update={"binding": door, "payload": proposal.payload | door.incidental})
    draft = freeze.draft(context, proposal, files, run.terms.proposer, renews=run.id)
    freeze.refuse_untimely(context, draft)
    if run.terms.policy.action.is_callers and draft.policy.action.is_callers and not door:
        plan = context.store.folder(run.id).plan(run)
        bound, shown = binding.of_the_door(plan.bound), binding.of_the_door(plan.shown)
        draft = replace(draft, bound=bound, shown=shown, unbound=plan.unbound)
    is_same = not door or draft.identity.is_same_effect(run)
    return replace(draft, identity=draft.identity.following(run)) if is_same else draft


def _refuse_if_proposed_again(context: Context, run: Run) -> None:
    if (latest := context.store.find(Mark.PROPOSAL, run.frozen.proposal_sha256)[0]) != run.id:
        raise WrongState(f"The same proposal was already made again, as run {latest}.")


def _refuse_second_successor(context: Context, run_id: str) -> None:
    """Refuse to renew or revise a run twice: both successors could be approved, and one intention run twice."""
    for child in context.store.find(Mark.PARENT, run_id):
        raise WrongState(f"Run {run_id} was already renewed or revised, as run {child}. Go on from that one.")


def _refuse_flood(context: Context, proposer: str) -> None:
    limit, now = context.settings.max_requests_per_hour, datetime.now(UTC)
    if context.store.count_proposed(proposer, now - timedelta(hours=1)) >= limit:
        raise RateLimited(
            f"{proposer} has made {limit} requests in the last hour. Wait, or raise max_requests_per_hour."
        )
