"""Telling approvers, once, when their replies go unread or an approved run does not start.

Each person gets one message for all their runs: by mail, or in their chat if mail cannot leave.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from gateway.channels.chat.message import origin_of
from gateway.channels.digests.letter import plain_mail
from gateway.channels.providers import chat_providers
from gateway.core.approval import held_until
from gateway.core.asks import Answer, Origin, Point
from gateway.core.audience import may_be_told
from gateway.core.errors import GatewayError
from gateway.core.events import Released
from gateway.core.jsontext import digest
from gateway.core.plan import Approver
from gateway.core.run import MAIL, Run
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.core.times import stamp
from gateway.flow.ports import Chore, Context
from gateway.letters import envelope
from gateway.letters.wording import Wording
from gateway.store.asks import Asks
from gateway.store.pause import standing_pause

_LOOK_EVERY = 30.0  # Seconds.
_PATIENCE = timedelta(minutes=10)
_NOTE = "stalls"  # For each stall: `since`, when it was first seen, and `told`, the id of its message.
_MOST_LISTED = 10


class _Stall(NamedTuple):
    name: str  # Whom it concerns, and what it is.
    person: Approver
    run: Run
    cause: str
    is_unread: bool


def stall_chore(context: Context) -> Chore:
    return Chore("stalls", lambda: _tell(context), _LOOK_EVERY)


def _tell(context: Context) -> None:
    store, asks, now = context.store, Asks(context.store), datetime.now(UTC)
    with store.lock(_NOTE):
        stalls, known = list(_stalls(context, now)), store.read_note(_NOTE)
        seen = {stall.name: dict(known.get(stall.name) or {"since": stamp(now)}) for stall in stalls}
        for told in {one.get("told") for one in known.values()} - {None, *(one.get("told") for one in seen.values())}:
            asks.withdraw(told)  # It is over, and the message would be untrue.
        due: dict[str, list[_Stall]] = {}
        for stall in stalls:
            if "told" not in (one := seen[stall.name]) and one["since"] <= stamp(now - _PATIENCE):
                due.setdefault(stall.person.id, []).append(stall)
        can_mail = bool(due) and _can_mail(context)
        for theirs in due.values():
            since = min(seen[stall.name]["since"] for stall in theirs)
            if answer := _answer(context, theirs, datetime.fromisoformat(since), can_mail=can_mail):
                asks.post(answer)
                seen |= {stall.name: seen[stall.name] | {"told": answer.id} for stall in theirs}
        if seen != known:
            store.write_note(_NOTE, seen)


def _stalls(context: Context, now: datetime) -> Iterator[_Stall]:
    store, outage = context.store, context.store.read_note("outage-reading")
    if outage:
        rows = store.in_state(State.PENDING, State.APPROVED, State.RUNNING)
    else:
        rows = [] if standing_pause(store) else [*store.to_act_on(now), *store.in_state(State.RUNNING)]
    for run in store.readable(row.run_id for row in rows):
        released = run.latest(Released)
        is_retried = released and run.state is State.RUNNING
        is_due = is_retried or (run.state is State.APPROVED and held_until(run) <= now)
        if now >= run.terms.expires_at or not (is_due or (outage and run.state is not State.RUNNING)):
            continue
        what = f"unread {outage['since']}" if outage else f"{run.id} {run.last['approved'].seq}"
        cause = outage["detail"] if outage else released.detail if released else _unjudged(run)
        for person in (person for person in run.asked if may_be_told(context.settings, run, person)):
            yield _Stall(f"{person.id} {what}", person, run, cause, is_unread=bool(outage))


def _unjudged(run: Run) -> str:
    return next((deferred.detail for deferred in run.unjudged.values()), "")


def _can_mail(context: Context) -> bool:
    with suppress(GatewayError), context.channels[0].outlet() as outlet:
        outlet.connect()
        return True
    return False


def _answer(context: Context, stalls: list[_Stall], since: datetime, *, can_mail: bool) -> Answer | None:
    say, person, kind = Wording(context.settings), stalls[0].person, "unread" if stalls[0].is_unread else "unstarted"
    id = digest([stalls[0].name, stamp(since)])[:32]
    headline = say(f"stall.{kind}")
    remarks = [say(f"stall.{kind}_since", when=say.moment(since))]
    remarks += [f"• “{one_line(stall.run.terms.summary, 100)}”" for stall in stalls[:_MOST_LISTED]]
    remarks += [say("bound.more", count=further)] if (further := len(stalls[_MOST_LISTED:])) else []
    cause = next(filter(None, (stall.cause for stall in stalls)), "")
    remarks += [say("stall.cause", cause=one_line(cause, 400)) if cause else say("stall.no_cause")]
    if can_mail:
        mail = plain_mail(say, {"headline": headline, "remarks": remarks})
        letter = envelope.seal(mail, context.settings, "stall", person.emails[:1], headline, [])
        origin = Origin(channel=MAIL, person=person.id, conversation=id, place={"to": person.emails[0]})
        return Answer(id=id, origin=origin, points=[], mail=letter.raw)
    for provider in (provider for provider in chat_providers(context) if provider.address(person)):
        return Answer(
            id=id, origin=origin_of(context, provider, person), points=[Point(text="\n".join([headline, *remarks]))]
        )
    return None
