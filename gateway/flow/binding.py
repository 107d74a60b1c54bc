"""Comparing what a plan has bound with the world as it is now.

`look` runs the scope's preview and check. It may be slow, so it comes before the claim, with no lock held. The claim
then reads every channel, and calls `compare`, which is quick.
"""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gateway.core import binding
from gateway.core.approval import Approval, NotYet, held_until
from gateway.core.binding import PREVIEW, Binding, Hashes
from gateway.core.checks import Code, Refusal
from gateway.core.errors import ConfigError, Damaged, ProposalError, WrongState
from gateway.core.run import Run
from gateway.core.schedule import time_to_go
from gateway.executors.check import run_check, run_preview
from gateway.flow.ports import Context
from gateway.store.binding_key import sealed
from gateway.store.folder import PLAN


@dataclass(frozen=True)
class Sight:
    """What was found just before a claim."""

    door: Hashes = field(default_factory=dict)
    preview: Hashes = field(default_factory=dict)
    refusal: str = ""  # Why the check or the preview did not pass.


def is_slow(context: Context, run: Run) -> bool:
    """Whether the operator's programs must run before the run is started, or asked for again."""
    scope = context.settings.scopes.get(run.terms.decision_scope)
    return bool(scope and (scope.preview or scope.check)) and "delivered" not in run.last


def look(context: Context, run: Run, door: Binding | None = None) -> Sight | None:
    """Run the scope's preview and check on the frozen plan. None if it is too early for that."""
    if not door and run.terms.policy.action.is_callers and binding.of_the_door(run.terms.bound):
        raise WrongState(f"Run {run.id} is bound to the code or command that asked for it. Repeat that call instead.")
    digests = door.digests if door else {}
    if not is_slow(context, run):
        return Sight(digests)
    settings, folder = context.settings, context.store.folder(run.id)
    if not (scope := settings.scopes.get(run.terms.decision_scope)) or time_to_go(held_until(run), datetime.now(UTC)):
        return None
    try:
        document = json.loads(folder.stored(run, PLAN))
        files = {file.name: folder.stored(run, f"files/{file.name}") for file in run.terms.files}
        run_check(scope, settings.folder, document, files)
        seen = run_preview(scope, settings.folder, document, files)
    except Damaged:  # The claim finds that too, and ends the run.
        return None
    except (ConfigError, ProposalError) as error:
        return Sight(refusal=str(error))
    return Sight(digests, {PREVIEW: seen.digest} if seen else {})


def compare(context: Context, run: Run, approval: Approval, sight: Sight | None) -> Approval | Refusal | NotYet:
    """The approval, if all that it covers is as it was."""
    terms, action = run.terms, run.terms.policy.action
    if sight is None and is_slow(context, run):
        return NotYet.HELD
    sight = sight or Sight()
    if sight.refusal:
        return Refusal(Code.REFUSED_AT_START, sight.refusal)
    then, now = terms.bound or {}, dict(sight.preview)
    if "delivered" in run.last:  # The mail is on its way to the rest of its recipients.
        return approval
    if action.is_callers:
        now |= sight.door if binding.of_the_door(then) else {}
    elif terms.bound is not None:
        now |= context.executor(action.kind).bound(action)
    if changed := binding.differences(then, sealed(context.store.state, now)):
        return Refusal(Code.BOUND_CHANGED, f"Changed since the request: {binding.in_words(changed)}.", tuple(changed))
    return approval
