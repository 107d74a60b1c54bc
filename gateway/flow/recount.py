"""When the config changes under an open run. One that nobody can approve any more is ended, to be asked again.

The change may be a slip of the keyboard, so the run is first only marked, and has `agenda.STRANDED_FOR` to recover.
"""

import logging

from gateway.core import agenda, decide, events, states
from gateway.core.jsontext import sha256
from gateway.core.run import Run
from gateway.core.states import State
from gateway.flow.ports import Context
from gateway.flow.review import case_of, on_its_own

log = logging.getLogger(__name__)


def follow_config(context: Context) -> None:
    """Once for each change to people, groups or scopes, note in each open run what it means there. It ends none."""
    store = context.store
    seen = {"sha256": sha256(context.settings.model_dump_json(include={"people", "groups", "scopes"}).encode())}
    if store.recall("recounted") == seen:
        return
    for row in store.in_state(*states.UNCLAIMED):
        with on_its_own(context, row.run_id, "recount"), (folder := store.folder(row.run_id)).edit() as change:
            for event in decide.recount(case_of(context, folder, change)):
                change.record(event)
    store.remember("recounted", seen)


def end_if_stranded(context: Context, run_id: str) -> Run:
    """Call it once every channel has been read to its end: a stop that waits there must not be left behind."""
    folder = context.store.folder(run_id)
    with folder.edit() as change:
        for event in decide.recount(case := case_of(context, folder, change)):
            change.record(event)
        if case.current and not change.run.unjudged and (at := agenda.give_up_at(change.run)) and at <= change.now:
            detail = "The config changed, and those who were asked can no longer approve it."
            change.record(events.ENDINGS[State.CANCELLED](by="gateway", reason=agenda.POLICY_CHANGED, detail=detail))
            log.info("%s is cancelled: %s", run_id, detail)
    return change.run
