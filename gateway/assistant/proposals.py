"""All that the assistant can do to a run: propose one, perhaps in place of its own, and cancel its own."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta

from gateway.assistant.memory import Memory, frozen
from gateway.assistant.prompt import lacks_a_file
from gateway.assistant.report import latest_run
from gateway.assistant.tasks import Stage, Task, TaskDraft, TaskOutcome, Turn
from gateway.core.asks import PROPOSER
from gateway.core.errors import GatewayError, ProposalError, RateLimited, WrongState
from gateway.core.jsontext import Json
from gateway.core.proposal import Files, Proposal, make_proposal
from gateway.core.states import CLAIMED, UNCLAIMED, State
from gateway.core.text import one_line
from gateway.flow import freeze, manage, withheld
from gateway.flow.ports import Context
from gateway.flow.propose import propose
from gateway.letters.wording import Wording
from gateway.store.index.runs_table import Mark

log = logging.getLogger(__name__)

_LATE = timedelta(hours=1)


def submit(context: Context, turn: Turn, task: Task, draft: TaskDraft) -> tuple[str | None, TaskOutcome]:
    """The run, if there is one, and where that leaves the task."""
    outcome = task.outcome.model_copy(update={"stage": Stage.PROPOSED, "text": ""})
    try:
        proposed = propose(context, *_proposal(context, turn, task, outcome, draft), PROPOSER)
    except Exception as error:
        outcome.text, outcome.cause = reason(error), cause(error)
        # The run may exist all the same, as when the config changed between a kill and this attempt.
        for run_id in context.store.find(Mark.KEY, withheld.key_digest(PROPOSER, draft.scope, task.key), limit=1):
            return run_id, outcome
        outcome.stage = Stage.FAILED
        if isinstance(error, ProposalError) and not isinstance(error, RateLimited):
            outcome.draft = None  # The fault is the draft's own, so a retry needs another.
        return None, outcome
    if proposed.run.state is State.FROZEN:  # That warning is shown only until the request has left.
        outcome.text = proposed.warning or ""
    else:
        outcome.warning = proposed.warning or ""
    return proposed.run.id, outcome


def changes_nothing(context: Context, turn: Turn, task: Task, outcome: TaskOutcome) -> bool:
    """Whether the outcome's draft would do just the same as the draft that it replaces."""

    def effect(payload: Json, files: Iterable[Json]) -> object:
        trimmed = {key: value.strip() if isinstance(value, str) else value for key, value in payload.items()}
        return trimmed, {file["name"]: file["sha256"] for file in files}

    if outcome.draft and (run_id := task.revises or outcome.replaces):
        old, _ = frozen(context.store, run_id)
        with suppress(ProposalError):  # Proposing it will say so.
            new = freeze.draft(context, *_proposal(context, turn, task, outcome, outcome.draft), PROPOSER)
            same_terms = (new.start, new.proposal.allow_duplicate) == (
                old.not_before,
                old.allow_duplicate,
            )
            return same_terms and effect(new.proposal.payload, new.listing) == effect(old.payload, map(dict, old.files))
    return False


def cancel(context: Context, turn: Turn, outcome: TaskOutcome) -> TaskOutcome:
    """Cancel the replaced draft. What the person is told comes from the run, not the model. Safe to repeat."""
    say = Wording(context.settings, run := latest_run(context.store, outcome.replaces))
    if run and run.state in UNCLAIMED:
        with suppress(WrongState):
            manage.cancel(context, run.id, turn.person or PROPOSER, one_line(turn.request, 200))
        run = context.store.folder(run.id).read()
    phrase = "dismissed" if run is None else "too_late" if run.state in CLAIMED else "cancelled"
    text = say(f"assistant.{phrase}", summary=run and one_line(run.terms.summary))
    return outcome.model_copy(update={"stage": Stage.ANSWERED, "text": text})


def _proposal(
    context: Context, turn: Turn, task: Task, outcome: TaskOutcome, draft: TaskDraft
) -> tuple[Proposal, Files]:
    fields = draft.model_dump(include={"summary", "risks", "payload", "not_before"}, exclude_none=True)
    shelf, parent = Memory(context, turn).files(), task.revises or outcome.replaces
    fields |= {"decision_scope": draft.scope, "key": task.key, "revises": parent}
    fields |= {"allow_duplicate": turn.allow_duplicate, "requested_by": turn.person or None}
    if turn.asked_at and turn.created_at - turn.asked_at > _LATE and not task.revises:
        say = Wording(context.settings)
        fields["risks"].insert(0, say("assistant.read_late", at=say.moment(turn.asked_at)))
    if lacks_a_file(context, turn, task):
        fields["risks"] = list(dict.fromkeys([Wording(context.settings)("assistant.lacks_file"), *fields["risks"]]))
    if parent:
        plan, its_files = frozen(context.store, parent)
        fresh = task.given if task.revises else turn.files
        shelf |= {name: read for name, read in its_files.items() if name not in fresh}
        fields["allow_duplicate"] |= plan.allow_duplicate
    if missing := next((name for name in draft.files if name not in shelf and name not in draft.written), None):
        raise ProposalError(f"The draft attaches {one_line(missing, 80)!r}, which belongs to another. Attach it again.")
    files = {name: draft.written[name].encode() if name in draft.written else shelf[name]() for name in draft.files}
    return make_proposal(fields), files


def cause(error: Exception) -> str:
    return error.code if isinstance(error, GatewayError) else GatewayError.code


def reason(error: Exception) -> str:
    if isinstance(error, GatewayError):
        return str(error)
    log.debug("A task failed", exc_info=error)
    return one_line(f"{type(error).__name__}: {error}", 300)
