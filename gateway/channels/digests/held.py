"""The one answer to a loose message. It quotes the message, lists what is held, and lets all of it go on with one tap.

Going on approves nothing: each run stands as it did before. The answer is kept with the message, and in no run.
"""

import hmac
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from gateway.channels.digests import letter
from gateway.channels.digests.occasions import MOST_A_DAY, allowance
from gateway.core import events, listings, stops
from gateway.core.asks import Answer, Point, asker_of, standing
from gateway.core.audience import was_shown
from gateway.core.jsontext import digest
from gateway.core.run import MAIL, Run
from gateway.core.states import CLAIMED, State
from gateway.core.text import one_line
from gateway.core.verdict import Objection
from gateway.flow import holds
from gateway.flow.ports import Context
from gateway.flow.recipients import reachable
from gateway.letters.notes import how_it_stands
from gateway.letters.request import scheduled_for
from gateway.letters.wording import Wording
from gateway.store.asks import Asks
from gateway.store.loose import Loose, LooseMessages
from gateway.store.pause import standing_pause
from gateway.store.state import Entry

GO_ON = "go_on"  # The id of the chat's button is this, a colon, and the id of the loose message.
_FOR_THE_ASSISTANT = timedelta(minutes=1)  # It may yet cancel or replace what its user has stopped.
_LATELY = timedelta(hours=1)
_MOST_STARTED = 3
_MOST_GOING = 5


@dataclass(frozen=True)
class _Listing:
    headline: str
    remarks: list[str]
    cards: list[letter.ShownItem]
    can_go_on: bool


def answered(context: Context, id: str | None, token: str | None) -> Entry[Loose] | None:
    """The loose message whose answer had this id and token in its subject."""
    entry = LooseMessages(context.store).kept.get(id) if id and token else None
    return entry if entry and hmac.compare_digest(entry.value.token.encode(), (token or "").encode()) else None


def answer_owed(context: Context) -> None:
    """Answer the loose messages that are owed it. The inbox lock makes each answer wait for the reading to end."""
    store, messages = context.store, LooseMessages(context.store)
    if not messages.owed.keys():
        return
    with store.lock("inbox"):
        for owed in messages.owed.entries():
            entry = messages.kept.get(owed.value.id)
            is_young = entry and abs(datetime.now(UTC) - entry.value.read_at) < _FOR_THE_ASSISTANT
            if (
                is_young
                and entry
                and not entry.value.assistants
                and entry.value.said.objection is Objection.PLAIN
                and owed.value.id in Asks(store).waiting()
            ):
                continue
            if entry and not Asks(store).has_answer(id := digest(owed.path.name)[:32]):
                _answer(context, entry, id, is_needed=owed.value.is_needed)
            owed.remove()


def _answer(context: Context, entry: Entry[Loose], id: str, *, is_needed: bool) -> None:
    holds.hold(context, entry)  # A kill may have cut that short.
    loose = entry.value.model_copy(update={"origin": reachable(context, entry.value.origin)})
    say = Wording(context.settings)
    own = {one.value.said.sha256 for one in holds.up_to(context, entry)}
    runs = context.store.readable(run_ids := holds.run_ids_of(context, loose.said.writer))
    damaged, doubted = sorted(set(run_ids) - {run.id for run in runs}), [run for run in runs if _holding(run, own)]
    # A draft that the assistant made of this very message carries the stop on, and its own request says so.
    drafts = [run for run in doubted if asker_of(run) and run.frozen.after_loose >= entry.number]
    doubted = [run for run in doubted if run not in drafts]
    if drafts and not any(_had_yes(run, loose) or len(run.terms.policy.everyone) > 1 for run in doubted):
        doubted = []  # The others wait for this person's yes, as they did before.
    held = [run for run in doubted if run.is_held]
    is_news = any(_holding(run, own)[0] == loose.said.sha256 for run in held) or _has_changed(context, loose)
    left = MOST_A_DAY
    if not is_news:
        name = f"held {loose.said.writer.id} {loose.said.objection.name}"  # Idle remarks use up no answer to a stop.
        left = allowance(context, name, loose.id) if is_needed or held else 0
    if not left:
        if loose.assistants:
            Asks(context.store).post(loose.assistants)
        entry.update(is_answered=True)
        return
    first = sorted(doubted, key=lambda run: not _had_yes(run, loose))
    answered = [_latest_version(context, run_id) for run_id in loose.listed]
    listed = list(dict.fromkeys([*answered, *(run.id for run in first), *damaged]))
    if len(listed) > listings.MOST_ITEMS:  # What is still held needs a number more than what is settled.
        listed = sorted(listed, key=lambda run_id: all(run.id != run_id for run in held))[: listings.MOST_ITEMS]
    # These get no numbers, so that "reject all" ends only what is held.
    going, lines = letter.yet_to_start(context, loose.said.writer, _MOST_GOING, chars=100, but=listed)
    more = [*lines, *[say("held.goes_ahead")] * bool(going), *[say("held.last")] * (left == 1)]
    listing = _listing(context, loose, listed, {run.id for run in held}, more, is_any_going=bool(going))
    as_of = standing([*context.store.readable([*listed, *going]), *held])
    answer = Answer(id=id, origin=loose.origin, points=[], loose=loose.id, as_of=as_of)
    if loose.origin.channel == MAIL:
        answer.mail = letter.write_held(
            context.settings, loose, listing.headline, listing.remarks, listing.cards, can_go_on=listing.can_go_on
        ).raw
    else:
        items = (f"• “{one_line(card.summary, 100)}”: {' '.join(card.notes)}" for card in listing.cards)
        how = [say("held.how_in_chat")] * listing.can_go_on
        answer.points = [
            Point(text="\n".join([listing.headline, *listing.remarks, *items])),
            *(Point(text=one) for one in how),
        ]
        answer.buttons = {f"{GO_ON}:{loose.id}": say("button.go_on")} if listing.can_go_on else {}
    entry.update(is_answered=True, listed=listed, mails=[*loose.mails, *filter(None, [answer.mail])])
    Asks(context.store).post(answer)


def _holding(run: Run, messages: set[str]) -> list[str]:
    return [doubt.message for doubt in run.doubts if isinstance(doubt, events.Held) and doubt.message in messages]


def _latest_version(context: Context, run_id: str) -> str:
    successors = (run.successor for run in context.store.readable([run_id]))
    return _latest_version(context, successor) if (successor := next(successors, None)) else run_id


def _had_yes(run: Run, loose: Loose) -> bool:
    return run.last_yes(stops.writer_in(run, loose.said.writer)) is not None


def _has_changed(context: Context, loose: Loose) -> bool:
    """Whether an answer to the list has let any of its runs go on, or has ended one."""
    runs = context.store.line(loose.listed if loose.is_answer else (), [])
    ended = any(run.ending and run.ending.at >= loose.read_at.replace(microsecond=0) for run in runs)
    return ended or any(one.by_message == loose.said.sha256 for run in runs for one in run.of_type(events.LetGo))


def _listing(
    context: Context, loose: Loose, listed: list[str], held: set[str], more: list[str], *, is_any_going: bool
) -> _Listing:
    say, runs = Wording(context.settings), {run.id: run for run in context.store.readable(listed)}
    count = "none" if not held else "one" if len(held) == 1 else "many"
    headline = say(
        "held.gone_on" if (loose.is_answer or loose.listed) and not held else f"held.{count}", count=len(held)
    )
    remarks = [say("held.wrote", words=loose.quote) if loose.quote else say("held.no_words")]
    if is_audio := not (loose.quote or loose.is_answer or loose.origin.channel == MAIL):
        headline, remarks = say("card.not_text"), [headline] * bool(listed)
    for point in loose.assistants.points if loose.assistants else ():
        remarks.append(say("held.assistant", words=" ".join(filter(None, [point.about, point.text]))))
    is_unclear = loose.said.objection is Objection.POSSIBLE or loose.said.about
    remarks += [say("held.unclear")] if held and is_unclear else []
    remarks += [
        say("held.too_late", summary=one_line(_title(say, run, loose), 100), state=say.about(run)(f"state.{run.state}"))
        for run in (() if loose.is_answer else _started_lately(context, loose))
    ]
    remarks += [say("held.nothing")] if not (listed or is_any_going or loose.is_answer or is_audio) else []
    remarks += [say("held.more", count=further)] if (further := len(held - set(listed))) else []
    cards = [_card(context, runs.get(run_id), run_id, loose, is_held=run_id in held) for run_id in listed]
    return _Listing(headline, [*remarks, *more], cards, can_go_on=bool(held))


def _card(context: Context, run: Run | None, run_id: str, loose: Loose, *, is_held: bool) -> letter.ShownItem:
    say = Wording(context.settings, run)
    if run is None:
        return letter.ShownItem(listings.Item(run_id, "", False), run_id, [say("held.gone")], [])
    if is_held:
        notes = [say("held.had_yes" if _had_yes(run, loose) else "held.no_yes"), scheduled_for(say, run.terms)]
    elif run.state is State.APPROVED:
        notes = [
            say("held.paused" if standing_pause(context.store) else "held.approved"),
            scheduled_for(say, run.terms),
        ]
    elif run.state in (State.FROZEN, State.PENDING):
        notes = [say("held.waits_for_others" if _had_yes(run, loose) else "held.waits")]
    else:
        notes = [how_it_stands(say, run)]
    item = listings.Item(run.id, run.terms.plan_hash, False)
    return letter.ShownItem(item, one_line(_title(say, run, loose)), list(filter(None, notes)), [])


def _title(say: Wording, run: Run, loose: Loose) -> str:
    return run.terms.summary if was_shown(run, loose.said.writer) else say("held.later_version")


def _started_lately(context: Context, loose: Loose) -> list[Run]:
    """The runs that the message may have been meant for, and has missed."""
    writer = loose.said.writer
    rows = context.store.asked_of([*writer.emails, *writer.chats.values()], loose.read_at - _LATELY)
    return context.store.readable([row.run_id for row in rows if row.state in CLAIMED][-_MOST_STARTED:])
