"""Carrying out an approver's wishes, through `renew` and `resolve` and so with all their refusals."""

import html
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from gateway.core import events, reply_commands
from gateway.core.errors import ConfigError, Damaged, ProposalError, RateLimited, WrongState
from gateway.core.masking import mask
from gateway.core.proposal import Files, Proposal, make_proposal
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.times import at_the_latest
from gateway.core.verdict import Command
from gateway.flow import manage, propose, restore
from gateway.flow.ports import Context

log = logging.getLogger(__name__)

_TEXTS_OF_A_MAIL = ("subject", "text", "markdown", "html")


def grant(context: Context, run_id: str) -> Run:
    """Carry out or refuse each wish that waits, in order. The outbox mails whatever follows."""
    propose.link_successors(context, run_id)
    while wished := reply_commands.waiting(run := restore.mend(context, run_id)):
        try:
            _grant(context, run, wished)
        except (ProposalError, ConfigError, WrongState, Damaged, RateLimited) as error:
            with context.store.folder(run_id).edit() as change:
                change.record(events.NotGranted(file=wished.file, detail=mask(str(error))))
            log.info("%s: what %s asked for was not done: %s", run_id, wished.person, error)
    return run


def _grant(context: Context, run: Run, wished: events.Wished) -> None:
    reply = next(reply for reply in run.replies if reply.file == wished.file)
    asked: events.Asked = {"by": wished.person, "reason": f"Asked for in {wished.file}."}
    arrived = at_the_latest(datetime.fromisoformat(reply.arrived_at))  # After a restore, old mail is read again.
    if wished.wish not in reply_commands.REVISING and run.ending and arrived < _ended_at(run, run.ending):
        raise WrongState(f"It was written before run {run.id} became {run.state}.")
    match wished.wish:
        case Command.DONE | Command.FAILED:
            manage.resolve(context, run.id, State(wished.wish), **asked)
        case Command.RENEW:
            propose.freeze_unasked(context, propose.renewal(context, run.id, asked))
        case Command.DUPLICATE | Command.EDIT | Command.NOW:
            proposal, files = propose.proposed_again(context, run)
            if wished.wish == Command.EDIT:
                proposal, files = _edited(run, proposal, files, wished.edits)
            elif wished.wish == Command.NOW:
                proposal = proposal.model_copy(update={"not_before": None, "expires_in": None})
            else:
                proposal = proposal.model_copy(update={"allow_duplicate": True})
            propose.freeze_unasked(context, propose.revision(context, run, proposal, files, asked))
        case _:
            raise WrongState("This version cannot do what the reply asks.")


def _ended_at(run: Run, ending: events.Ended) -> datetime:
    """When the run ended. An expiry may have been noticed much later than it happened."""
    return min(ending.at, run.terms.expires_at) if run.state is State.EXPIRED else ending.at


def _edited(run: Run, proposal: Proposal, files: Files, edits: Sequence[Sequence[str]]) -> tuple[Proposal, Files]:
    """Apply edits to a mail's subject and body, or else to every string of the payload and every UTF-8 file."""
    is_mail, payload, summary = (
        run.terms.policy.action.is_mail,
        json.loads(json.dumps(proposal.payload)),
        proposal.summary,
    )
    documents: dict[str, str] = {}
    for name, content in () if is_mail else files.items():
        with suppress(UnicodeDecodeError):
            documents |= {} if b"\0" in content else {name: content.decode()}
    places: list[tuple[Any, Any]]
    places = [(payload, key) for key in _TEXTS_OF_A_MAIL if payload.get(key)] if is_mail else list(_strings(payload))
    places.extend(_strings(documents))
    for old, new in edits:
        if is_mail and old.lower() in run.frozen.recipients:  # Or the text would name one, and it would go to another.
            raise ProposalError(f"{old} is a recipient, and an edit changes only the text.")
        texts = [holder[key] for holder, key in places]
        try:
            plain, escaped = reply_commands.edited(texts, old, new), reply_commands.edited(texts, old, html.escape(new))
        except ValueError as error:
            raise ProposalError(str(error)) from None
        for (holder, key), *versions in zip(places, plain, escaped, strict=True):
            holder[key] = versions[is_mail and key == "html"]
        with suppress(ValueError):  # Or it would go on saying the old thing.
            (summary,) = reply_commands.edited([summary], old, new)
    changed = {name: text.encode() for name, text in documents.items()}
    return make_proposal(proposal.given() | {"payload": payload, "summary": summary}), {**files, **changed}


def _strings(value: Any) -> Iterator[tuple[Any, Any]]:
    """Where each string stands: its holder, and its key there."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from [(value, key)] if isinstance(item, str) else _strings(item)
