"""Turning a proposal into a run folder: checked, prepared, hashed, and on disk whole before anyone is asked."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from gateway.core import agenda, events, jsontext, line, schedule, tokens
from gateway.core.binding import PREVIEW
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.jsontext import Json
from gateway.core.plan import CALLER, FORMAT, Approver, Policy, plan_hash, terms_of
from gateway.core.proposal import Files, Proposal, check_files
from gateway.core.roster import Occasion, refuse_unjudgeable
from gateway.core.run import Run
from gateway.core.settings.scope import Scope
from gateway.core.times import format_duration, stamp
from gateway.core.validation import no_such_scope
from gateway.executors.check import run_check, run_preview
from gateway.executors.ports import Executor, Prepared
from gateway.flow import front_matter, withheld
from gateway.flow.identity import Identity
from gateway.flow.ports import Context
from gateway.flow.review import link_to_parent, policy_of, refuse_revision
from gateway.flow.schemas import Schema
from gateway.store import folder
from gateway.store.binding_key import sealed
from gateway.store.index.runs_table import Mark
from gateway.store.loose import LooseMessages
from gateway.store.runs import new_run_id

_MOST_TOKEN_LOOKALIKES = 500


@dataclass(frozen=True)
class Draft:
    """A proposal that is fit to be frozen."""

    proposal: Proposal  # As the plan keeps it.
    given: Proposal  # With its secrets.
    identity: Identity
    files: Files
    proposer: str
    policy: Policy
    prepared: Prepared
    filled: tuple[str, ...]  # The payload's keys that got the schema's default.
    labels: Json
    listing: list[Json]
    asked: events.Asked
    authors: tuple[str, ...]  # Of the earlier versions in its line.
    asked_before: tuple[Approver, ...]
    bound: dict[str, str]  # Keyed hashes.
    shown: dict[str, str] = field(default_factory=dict)
    unbound: tuple[str, ...] = ()
    renews: str | None = None
    renewed_by_gateway: bool = False
    changes_in_a_row: int = 0
    document: Json | None = None  # The plan, if the scope's check has seen it.

    def with_findings(self, other: "Draft") -> Self:
        """This draft, with what the scope's preview printed for another of the same proposal."""
        return replace(self, bound=other.bound, shown=other.shown)

    @property
    def start(self) -> datetime | None:
        return datetime.fromisoformat(self.proposal.not_before) if self.proposal.not_before else None

    @property
    def lifetime(self) -> timedelta:
        """How long the run stays open, counted from its scheduled start or else from the freeze."""
        return self.proposal.expires_in or (
            schedule.WINDOW if self.start else timedelta(seconds=self.policy.expires_in)
        )


def draft(context: Context, proposal: Proposal, files: Files, proposer: str, renews: str | None = None) -> Draft:
    name, settings = proposal.decision_scope, context.settings
    if name not in settings.scopes:
        raise ProposalError(no_such_scope(name, list(settings.scopes)))
    check_files(files)
    scope = settings.scopes[name]
    schema, executor = Schema(scope), context.executor(scope.executor)
    if scope.front_matter:
        payload, files = front_matter.lift(scope.front_matter, proposal.payload, files, schema.properties)
        proposal = proposal.model_copy(update={"payload": payload})
    if proposal.not_before:  # However it was spelt, the same instant makes the same proposal.
        start = schedule.instant(proposal.not_before, settings.timezone)
        proposal = proposal.model_copy(update={"not_before": stamp(start)})
    _refuse_tokens(context, proposal, files)
    schema.check(proposal.payload)
    defaults = schema.defaults_for(executor, proposal.payload)
    given = proposal.model_copy(update={"payload": proposal.payload | defaults})
    listing = [{"name": n, "sha256": jsontext.sha256(data), "size": len(data)} for n, data in files.items()]
    prepared = _prepare(executor, scope, given, files, defaults)
    contents = prepared.essence or sorted([file["name"], file["sha256"]] for file in listing)
    masked = withheld.without_secrets(context.store, given, proposer, is_callers=scope.executor == CALLER)
    identity, proposal = Identity.of(proposal, masked, defaults, contents, proposer), masked
    marks = [(Mark.KEY, identity.key), (Mark.EFFECT, identity.effect), (Mark.EFFECT, identity.unfilled)]
    earlier = context.store.line(filter(None, [renews, proposal.revises]), marks)
    authors = tuple(name for name in line.authors(earlier) if name not in (proposer, proposal.requested_by))
    occasion = Occasion(given.payload, proposer, proposal.requested_by, datetime.now(UTC), authors)
    refuse_unjudgeable(settings, name, occasion)
    policy = policy_of(context, name, occasion)
    if policy is None:
        raise ProposalError(f"The scope {name} has just been removed from the config.")
    if proposal.expires_in and proposal.expires_in.total_seconds() > policy.expires_in:
        longest = format_duration(policy.expires_in)
        raise ProposalError(f"expires_in is longer than the scope {name} allows. Ask for {longest} or less.")
    if proposal.expires_in and proposal.expires_in.total_seconds() <= policy.hold and not proposal.not_before:
        raise ProposalError(f"expires_in must be longer than the scope's hold of {format_duration(policy.hold)}.")
    if (door := proposal.binding) and not policy.action.is_callers:
        raise ProposalError(f"The gateway itself carries out the scope {name}. Leave out `binding`.")
    digests = door.digests if door else executor.bound(policy.action)
    return Draft(
        proposal,
        given,
        identity,
        files,
        proposer,
        policy,
        prepared,
        tuple(defaults),
        schema.labels,
        listing,
        asked={"by": proposer},
        authors=authors,
        asked_before=tuple(one for one in line.asked(earlier) if not any(map(one.is_same, policy.approvers))),
        bound=sealed(context.store.state, digests),
        shown=door.shown if door else {},
        unbound=door.unbound if door else (),
        renews=renews,
    )


def _prepare(executor: Executor, scope: Scope, proposal: Proposal, files: Files, defaults: Json) -> Prepared:
    """Have the executor prepare the proposal. If it refuses one of the `defaults`, the fault is the operator's."""
    try:
        return executor.prepare(scope, proposal, files)
    except ProposalError as error:
        if error.field not in defaults:
            raise
        raise ConfigError(
            f"The scope's `schema` has a default for {error.field} that cannot be used. {str(error).rstrip('.')}. "
            f"Correct that default, or give payload.{error.field} a value."
        ) from None


def refuse_untimely(context: Context, draft: Draft) -> None:
    """Refuse a start time that cannot be met. Drafting does not, since a late retry must still find its run."""
    if draft.start and (scope := context.settings.scopes.get(draft.proposal.decision_scope)):
        schedule.refuse_untimely(
            draft.start, datetime.now(UTC), scope.furthest_start, draft.policy.hold, draft.lifetime
        )


def checked(context: Context, draft: Draft) -> Draft:
    """Run the scope's preview, and its check on the very bytes that will be frozen. They may be slow: hold no lock."""
    scope, beside = context.settings.scopes.get(draft.proposal.decision_scope), context.settings.folder
    if not (scope and (scope.check or scope.preview)):
        return draft
    document = _document(draft)
    if seen := run_preview(scope, beside, document, draft.files):
        bound = draft.bound | sealed(context.store.state, {PREVIEW: seen.digest})
        draft = replace(draft, bound=bound, shown={PREVIEW: seen.shown} | draft.shown)
        document |= {"bound": draft.bound, "shown": draft.shown}
        document["plan_hash"] = plan_hash(document)
    run_check(scope, beside, document, draft.files)
    return replace(draft, document=document)


def freeze(context: Context, draft: Draft) -> Run:
    """Write a draft as a new run folder. Call this under the `propose` lock."""
    store, document = context.store, draft.document or _document(draft)
    frozen = events.Frozen(
        terms=terms_of(document),
        token_sha256=tokens.fingerprint(document["reply_token"]),
        proposal_sha256=draft.identity.proposal,
        effect_sha256=draft.identity.effect,
        unfilled_sha256=draft.identity.unfilled,
        key_sha256=draft.identity.key,
        recipients=draft.prepared.recipients,
        asked=draft.asked,
        after_loose=LooseMessages(store).kept.last(),
    )
    with store.staging() as staged:
        folder.build(staged, jsontext.dump(document, indent=2) + b"\n", dict(draft.files), frozen)
        _refuse_oversized_request(context, folder.RunFolder(staged))
        if draft.proposal.revises:
            refuse_revision(store.folder(draft.proposal.revises).read())
        if draft.given.payload != draft.proposal.payload and not draft.given.binding:
            withheld.keep(store, document["run_id"], draft.given.payload)
        store.publish(staged, document["run_id"])
    run = store.folder(document["run_id"]).read()
    link_to_parent(context, run)
    return run


def _refuse_oversized_request(context: Context, staged: folder.RunFolder) -> None:
    """Write the request on trial, if the mailbox sends only small mail."""
    if (mailbox := context.settings.mailbox).largest_mail:
        mail, run = context.channels[0], staged.read()
        for request in filter(None, (mail.compose(staged, run, due) for due in agenda.notices(run))):
            mailbox.refuse_oversized("The request with its attachments", len(request.raw))


def _document(draft: Draft) -> Json:
    proposal, now = draft.proposal, datetime.now(UTC)
    document = {
        "format": FORMAT,
        "run_id": new_run_id(now),
        "plan_hash": "",
        "decision_scope": proposal.decision_scope,
        "reply_token": tokens.new_token(),
        "created_at": stamp(now),
        "expires_at": stamp((draft.start or now) + draft.lifetime),
        "executor": draft.prepared.name,
        "proposer": draft.proposer,
        "summary": proposal.summary,
        "risks": proposal.risks,
        "payload": proposal.payload,
        "files": draft.listing,
        "prepared": draft.prepared.content,
        **({"filled": draft.filled} if draft.filled else {}),
        **({"labels": draft.labels} if draft.labels else {}),
        "allow_duplicate": proposal.allow_duplicate,
        "key": proposal.key,
        "revises": proposal.revises,
        **proposal.additions(),
        "renews": draft.renews,
        "renewed_by_gateway": draft.renewed_by_gateway,
        "changes_in_a_row": draft.changes_in_a_row,
        "bound": draft.bound,
        "shown": draft.shown,
        "unbound": draft.unbound,
        "authors": draft.authors,
        "asked_before": [person.model_dump(mode="json") for person in draft.asked_before],
        "policy": draft.policy.model_dump(mode="json"),
    }
    return document | {"plan_hash": plan_hash(document)}


def _refuse_tokens(context: Context, proposal: Proposal, files: Files) -> None:
    """Refuse a proposal with a reply token, which it could hand on or have quoted back as another run's answer."""
    texts = [proposal.model_dump_json(), *(content.decode("latin-1") for content in files.values())]
    found = {token for text in texts for token in tokens.find(text)}
    if len(found) > _MOST_TOKEN_LOOKALIKES or any(context.store.find(Mark.TOKEN, tokens.fingerprint(t)) for t in found):
        raise ProposalError("The proposal carries a reply token. Remove the text that was taken from a request mail.")
