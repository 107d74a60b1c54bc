"""`show`: one run's story, as JSON that is all a door needs to tell it."""

import json
from datetime import UTC, datetime

from gateway.audit import advice, story
from gateway.audit.conceal import conceal
from gateway.core.errors import Damaged
from gateway.core.events import Event
from gateway.core.jsontext import Json, sha256
from gateway.core.result import status
from gateway.core.run import Run
from gateway.core.times import stamp
from gateway.store.folder import PLAN, RunFolder

_REMEDY = "See `gateway verify`, and restore the folder from a backup."
_REPLY_FIELDS = (
    "file",
    "channel",
    "sender",
    "person",
    "arrived_at",
    "verdict",
    "reading",
    "words",
    "reason",
    "detail",
    "authentication",
    "checks",
)


def describe(folder: RunFolder) -> Json:
    """The run's status, its plan, its replies and its timeline. Only the log has to be intact."""
    try:
        return _describe(folder, folder.read())
    except Damaged as error:
        raise Damaged(f"{error} {_REMEDY}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise Damaged(f"The log of run {folder.path.name} is not as the gateway writes it. {_REMEDY}") from error


def _describe(folder: RunFolder, run: Run) -> Json:
    frozen = {path: folder.content(path) for path in (PLAN, *(f"files/{file.name}" for file in run.terms.files))}
    intact = {path: data for path, data in frozen.items() if data is not None and sha256(data) == run.files.get(path)}
    # An altered plan is left out: it is not what anyone was asked about.
    plan = json.loads(intact.get(PLAN, b"{}"))
    document = status(run) | {
        "risks": plan.get("risks", []),
        "payload": plan.get("payload"),
        "files": [file.model_dump() for file in run.terms.files],
        "altered": [path for path in frozen if path not in intact],
        "replies": [_reply(event) for event in (*run.replies, *run.unjudged.values())],
        "timeline": [_entry(run, event) for event in run.events if event.type != "stored"],
        "head": run.events[-1].hash,
        "next": advice.next_step(run, datetime.now(UTC)),
    }
    return dict(conceal(run, document))


def _reply(event: Event) -> Json:
    outcome = event.type.removeprefix("reply_")
    return {"seq": event.seq, "at": stamp(event.at), "outcome": outcome} | {
        key: event.data.get(key) for key in _REPLY_FIELDS
    }


def _entry(run: Run, event: Event) -> Json:
    """The event's data stays out: a field that this version does not know might hold a secret."""
    text, *details = story.tell(run, event)
    return {
        "seq": event.seq,
        "at": stamp(event.at),
        "type": event.type,
        "text": text,
        "details": [str(detail) for detail in details if detail],
    }
