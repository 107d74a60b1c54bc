"""Recording a reply, from any channel, together with all that follows from it."""

import logging

from gateway.core import decide, limits
from gateway.core.jsontext import Json, sha256
from gateway.core.reply import Reply
from gateway.core.run import Run
from gateway.core.text import one_line
from gateway.flow.ports import Context
from gateway.flow.review import case_of

log = logging.getLogger(__name__)


def submit(
    context: Context, run_id: str, reply: Reply, raw: bytes, *, suffix: str = ".eml", keys: Json | None = None
) -> Run:
    """Store `raw` as evidence, judge the reply and move the run. The same bytes count once.

    Call it under the `inbox` lock, so that nothing is claimed between two replies that wait together.
    """
    folder = context.store.folder(run_id)
    with folder.edit() as change:
        run, file = change.run, stored_as(change.run, raw)
        if (file and file not in run.unjudged) or (not file and _is_flooded(run, reply)):
            return run
        case = case_of(context, folder, change)
        file = file or change.store_message("reply", raw, suffix=suffix)
        for step in decide.decide(case, reply, file):
            change.record(*step)
        if keys:
            change.record("dkim_keys", {"file": file, "keys": keys})
    judged = run.replies[-1].data
    outcome = f"refused ({judged['reason']})" if "reason" in judged else f"{judged['verdict']} ({judged['reading']})"
    log.info("%s: reply from %s: %s; the run is %s", run_id, one_line(reply.sender, 80) or "nobody", outcome, run.state)
    context.patience.forget(f"act {run_id}")
    return run


def stored_as(run: Run, raw: bytes) -> str | None:
    """Where these bytes already are among the run's replies."""
    digest = sha256(raw)
    files = [*run.unjudged, *(event.data["file"] for event in run.replies)]
    return next((file for file in files if run.files[file] == digest), None)


def _is_flooded(run: Run, reply: Reply) -> bool:
    """Whoever learns a token must not be able to fill the disk with it. An approver is always heard."""
    refused = sum(not event.data["verified"] for event in run.replies)
    heard = (
        reply.authentication.passed and run.terms.policy.person(reply.sender) and reply.reading.verdict != "automatic"
    )
    return refused >= limits.REFUSED_REPLIES_PER_RUN and not heard
