"""`show`: one run's story, as JSON that is all a door needs to tell it."""

import json
from datetime import UTC, datetime

from gateway.audit import story
from gateway.audit.conceal import conceal
from gateway.core import agenda, states
from gateway.core.approval import held_until, hold_notice
from gateway.core.errors import Damaged
from gateway.core.events import Event
from gateway.core.jsontext import Json, sha256
from gateway.core.result import status
from gateway.core.run import MAIL, Run
from gateway.core.states import State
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
        "next": next_step(run, datetime.now(UTC)),
    }
    return dict(conceal(run, document))


def _reply(event: Event) -> Json:
    outcome = event.type.removeprefix("reply_")
    return {"seq": event.seq, "at": stamp(event.at), "outcome": outcome} | {
        key: event.data.get(key) for key in _REPLY_FIELDS
    }


def _entry(run: Run, event: Event) -> Json:
    """An event as the timeline shows it. Its data stays out: a field that we do not know might hold a secret."""
    text, *details = story.tell(run, event)
    return {
        "seq": event.seq,
        "at": stamp(event.at),
        "type": event.type,
        "text": text,
        "details": [str(detail) for detail in details if detail],
    }


# What a person can do next about a run.


_SERVICE = "`gateway serve` or `gateway poll`"


def next_step(run: Run, now: datetime) -> str | None:
    """A sentence on what the run needs next, or None when nothing is left to do."""
    if late := agenda.contradiction(run):
        return f"It was settled as {run.state}, but its worker then reported {late.state}. Check what took effect."
    if run.successor:
        return f"Go on with run {run.successor}."
    if run.state in states.UNCLAIMED and now >= run.terms.expires_at:
        return f"Its time is up, so it will not run. {_SERVICE} will record that."
    if run.state in states.UNCLAIMED and run.unjudged:
        return f"A reply is waiting to be judged, and nothing starts before that. {_SERVICE} will try again."
    if run.state in states.FELL_THROUGH:
        return f"To ask again: `gateway renew {run.id}`."
    if at := agenda.give_up_at(run):
        return (
            "Under today's config, those who were asked can no longer approve it. Unless that is put right by "
            f"{stamp(at)}, {_SERVICE} ends it and, unless someone has objected, asks again under today's policy."
        )
    match run.state:
        case State.FROZEN:
            return f"The request has not left yet. {_SERVICE} will mail it."
        case State.PENDING:
            return _waiting(run)
        case State.APPROVED if held_until(run) == run.terms.expires_at:
            if (notice := run.notices.get(hold_notice(run) or "")) and MAIL not in notice.unsent:
                return "The notice of its hold reached nobody, so it will not start. `gateway cancel` and `renew` it."
            return f"Its hold begins once the notice of it has left. {_SERVICE} will mail that."
        case State.APPROVED if now < held_until(run) == run.terms.not_before:
            return f'It is scheduled for {stamp(held_until(run))}. Until then, a reply of "stop" cancels it.'
        case State.APPROVED if now < held_until(run):
            return f'It is on hold until {stamp(held_until(run))}. A reply of "stop" cancels it.'
        case State.APPROVED if run.terms.policy.action.is_callers:
            return "The program that proposed it must now claim it and act."
        case State.APPROVED:
            return f"{_SERVICE} will start it."
        case State.RUNNING:
            return f"Wait for its result: `gateway wait {run.id}`."
        case State.UNKNOWN:
            return f"It is never retried. Find out what happened, then `gateway resolve {run.id} done` or `failed`."
        case State.CHANGES_REQUESTED:
            return f'Propose the changed plan with "revises": "{run.id}".'
        case State.DUPLICATE:
            return 'To send it all the same, propose it again with "allow_duplicate": true.'
        case State.TAMPERED:
            return f"Find out who made the change (`gateway verify {run.id}`), then renew it."
    return None


def _waiting(run: Run) -> str:
    who = "; also from ".join(
        ("" if places >= len(people) else f"{places} of ") + (", ".join(people) or "those in `escalate_to`")
        for places, people in run.shortfalls
    )
    doubters = f"{run.doubts[-1].person} has raised a doubt. " if run.doubts else ""
    return (
        f'{doubters}Waiting for a plain "approve" from {who}. A reply that is not listed here has not been read: '
        f"check that it went to the gateway's address, and that {_SERVICE} has run since."
    )
