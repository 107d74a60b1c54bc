"""Holding runs: what `core.stops` decides about a loose message, and `core.line` about an objection, is written here.

A loose message is kept before any run notes it, and every claim looks at those that were kept, and at its line, again.
So a kill, a race with a new version, or a run that was damaged for a while loses no stop.
All that is here is called under the inbox lock, except `inherit`.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from gateway.core import decide, events, line, stops
from gateway.core.asks import PROPOSER, Ask, Origin
from gateway.core.jsontext import sha256
from gateway.core.masking import mask
from gateway.core.plan import Approver
from gateway.core.reply import Gesture, Place, Reply, Said
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED, State
from gateway.core.text import one_line
from gateway.core.times import stamp
from gateway.core.tokens import new_token
from gateway.core.verdict import Objection
from gateway.flow.ports import Context
from gateway.flow.review import case_of, on_its_own
from gateway.store.asks import Asks
from gateway.store.loose import Loose, LooseMessages
from gateway.store.state import Entry

_QUOTED_CHARS = 300


def keep(context: Context, id: str, said: Said, origin: Origin, words: str, raw: bytes, **more: object) -> Entry[Loose]:
    """Store a loose message, unless a copy of it is stored."""
    kept, quote = LooseMessages(context.store).kept, one_line(mask(words), _QUOTED_CHARS)
    fields = {"id": id, "said": said, "origin": origin, "quote": quote, "read_at": datetime.now(UTC), **more}
    return kept.get(id) or kept.put(id, Loose.model_validate(fields | {"token": new_token()}), raw)


def hold(context: Context, entry: Entry[Loose], *, but: Collection[str] = ()) -> list[str]:
    """Hold what a loose message holds, and return those runs. The ones in `but` get the message as a reply instead."""
    loose = entry.value
    if loose.is_answer or loose.is_let_go:
        return []
    open_runs = (run for run in runs_of(context, loose.said.writer) if run.frozen.after_loose < entry.number)
    held = stops.runs_to_hold(loose.said, [run for run in open_runs if run.id not in but], loose.read_at)
    for run in held:
        with on_its_own(context, run.id, "hold"):
            _record(context, run, [_held(run, loose.said)])
    return [run.id for run in held]


def runs_of(context: Context, writer: Approver) -> list[Run]:
    """The unstarted runs that someone may be able to hold, as far as those can be read."""
    return context.store.readable(run_ids_of(context, writer))


def run_ids_of(context: Context, writer: Approver) -> list[str]:
    store, names = context.store, [writer.id.lower(), *writer.emails, *writer.chats.values()]
    drafts = store.in_state(*UNCLAIMED) if writer in context.settings.assistant_users else []
    rows = {*store.asked_of(names, datetime.now(UTC)), *(row for row in drafts if row.proposer == PROPOSER)}
    return [row.run_id for row in sorted(rows, key=lambda row: row.created_at) if row.state in UNCLAIMED]


def note_overtaking(context: Context, run_id: str, yes: Reply, look_began: datetime) -> bool:
    """Before a yes is judged: note in its run each standing loose message that its writer wrote after the yes.

    Returns whether there is such a message whose hold has ended. That message voids the yes, and holds nothing.
    """
    if not (messages := LooseMessages(context.store)).kept.last():
        return False
    run = context.store.folder(run_id).read()
    kept = (entry.value for entry in messages.stops(run.frozen.after_loose))
    later = [one for one in kept if stops.overtakes(one.said, run, yes, read_together=one.read_at >= look_began)]
    standing = [one for one in later if not (one.is_let_go or stops.is_taken_back(one.said, run, one.read_at))]
    _record(context, run, [_held(run, loose.said) for loose in standing])
    return any(loose not in standing and loose.said.sha256 not in run.heard for loose in later)


def pass_on(context: Context, versions: Sequence[Run]) -> None:
    """Have each open run of a line note the objections that stand in the others."""
    for run in (run for run in versions if run.state in UNCLAIMED):
        with on_its_own(context, run.id, "hold"):
            _record(context, run, line.inherited(run, versions))


def inherit(context: Context, run: Run) -> Run:
    return _record(context, run, line.inherited(run, context.store.line_of(run)))


def is_clear(context: Context, run: Run) -> bool:
    """Before a claim: note every stop that the run has missed. False if one holds it, or may yet."""
    messages, doubts = LooseMessages(context.store), len(run.doubts)
    for entry in messages.stops(run.frozen.after_loose):
        loose = entry.value
        if (
            not loose.is_let_go
            and loose.said.sha256 not in run.heard
            and stops.runs_to_hold(loose.said, [run], loose.read_at)
        ):
            messages.owe(loose.id)
            run = _record(context, run, [_held(run, loose.said)])
    if len(inherit(context, run).doubts) > doubts:
        return False
    in_hand = ((said_in(context, ask), ask) for ask in Asks(context.store).in_hand())
    return not any(
        stops.runs_to_hold(said, [run], ask.read_at) for said, ask in in_hand if not messages.kept.get(ask.id)
    )


def follow_assistant(context: Context, ask: Ask, *, is_about_something_else: bool) -> None:
    """After the assistant's turn, make a possible objection a hold, unless it was about something else."""
    said, messages = said_in(context, ask), LooseMessages(context.store)
    if said.objection is not Objection.POSSIBLE:
        return
    if not is_about_something_else:
        entry = keep(context, ask.id, said, ask.origin, ask.text, b"", read_at=ask.read_at)
        if not entry.value.is_answered:
            messages.owe(ask.id, is_needed=False)
            hold(context, entry)
    elif failed_at_first := messages.kept.get(ask.id):
        let_go(context, [failed_at_first], failed_at_first.value)


def said_in(context: Context, ask: Ask) -> Said:
    """How the stop rule takes a request to the assistant."""
    if ask.said:
        return ask.said
    listed = (person for person in context.settings.everyone if person.id == ask.origin.person)
    return Said(
        writer=next(listed, Approver(id=ask.origin.person, emails=(ask.origin.person,))),
        place=Place.ASSISTANT,
        objection=Objection.NONE if ask.is_yes else Objection.POSSIBLE,
        channel=ask.origin.channel,
        arrived_at=ask.at,
        sha256=sha256(ask.text.encode()),
    )


def up_to(context: Context, last: Entry[Loose]) -> list[Entry[Loose]]:
    """The stops by the writer of `last`, up to that message. The answer to `last` shows what they all hold."""
    theirs = (
        one for one in LooseMessages(context.store).stops() if one.value.said.writer.is_same(last.value.said.writer)
    )
    return [one for one in theirs if one.number <= last.number]


def let_go(
    context: Context,
    lifted: Sequence[Entry[Loose]],
    word: Loose,
    gesture: Gesture | None = None,
    only: Collection[str] | None = None,
) -> None:
    """On the `word` of their writer, lift what these messages hold: in all runs, or `only` in some."""
    writer, messages = word.said.writer, [entry.value.said.sha256 for entry in lifted]
    for run in (run for run in runs_of(context, writer) if run.doubts and (only is None or run.id in only)):
        person = stops.writer_in(run, writer)
        said = events.LetGo(person=person, messages=messages, by_message=word.said.sha256, gesture=gesture)
        with on_its_own(context, run.id, "hold"), (folder := context.store.folder(run.id)).edit() as change:
            for event in decide.let_go(case_of(context, folder, change), said):
                change.record(event)
        context.backoff.forget(f"act {run.id}")
    for entry in (entry for entry in lifted if only is None and not entry.value.is_let_go):
        entry.update(is_let_go=True)


def with_new_versions(context: Context, chosen: Collection[str], listed: Collection[str]) -> set[str]:
    """The chosen run ids, plus the other versions in their lines that the list does not number separately."""
    return {run.id for run in context.store.line(chosen, []) if run.id not in listed}.union(chosen)


def call_off(context: Context, word: Loose, run_ids: Collection[str]) -> None:
    """End those of the held runs that the writer has rejected by their numbers."""
    for run in (run for run in runs_of(context, word.said.writer) if run.id in run_ids):
        with on_its_own(context, run.id, "hold"), context.store.folder(run.id).edit() as change:
            if change.run.state in UNCLAIMED:
                by = stops.writer_in(run, word.said.writer)
                change.record(events.ENDINGS[State.CANCELLED](by=by, reason="stopped"))


def _held(run: Run, said: Said) -> events.Held:
    return events.Held(
        person=stops.writer_in(run, said.writer),
        message=said.sha256,
        channel=said.channel,
        arrived_at=stamp(said.arrived_at),
        written_at=stamp(said.written_at) if said.written_at else None,
    )


def _record(context: Context, run: Run, holds: Iterable[events.Held]) -> Run:
    if not (news := [held for held in holds if held.message not in run.heard]):
        return run
    with context.store.folder(run.id).edit() as change:
        for held in news:
            for event in decide.hold(change.run, held):
                change.record(event)
    return change.run
