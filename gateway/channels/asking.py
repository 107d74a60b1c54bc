"""What holds on every channel for a user's message that answers no run.

The channel makes an `Ask` of it, submits it as a reply to each run that `stopped_by` names, and then gives it to
`Asks.hand_in`. The assistant's answer comes to `Channel.answer`.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from gateway.channels.vocabulary import vocabulary_of
from gateway.core.asks import PROPOSER, Ask, asker_of, turn_of
from gateway.core.errors import Damaged, NotFound
from gateway.core.jsontext import dump
from gateway.core.plan import Approver
from gateway.core.reply import Citation, Reply
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED
from gateway.core.times import stamp
from gateway.core.tokens import redact
from gateway.core.verdict import HARMLESS, Authentication, Reading, Verdict
from gateway.flow.inbox import open_inbox
from gateway.flow.ports import Context
from gateway.replies import Vocabulary, read_text
from gateway.replies.text import PAUSE, words
from gateway.replies.vocabulary import Kind
from gateway.store.asks import Asks

_OBJECTIONS = {Kind.NO, Kind.NEGATION, Kind.EDIT, Kind.FAULT, Kind.DEFERRAL, Kind.HALT}
_OPENING_CHARS = 200
_KEPT_CHARS = 2000
_IT = re.compile(r"it|(?!cancela$)\w{2,}[aei]l[oa]")  # Spanish joins it to the verb.
_CHECKED = Authentication(True, "channel", "Its channel authenticated it as a message to the assistant.")


def stopped_by(context: Context, user: Approver, ask: Ask, reading: Reading) -> list[str]:
    """The runs that could start with no further word from the user, and that this message may be meant to stop.

    "Stop" or "wait" is about all of them. Any other objection is about the drafts of its conversation.
    """
    vocabulary, runs = vocabulary_of(context.settings), _open_runs(context, user, ask.at)
    own = [run for run in runs if is_of_conversation(context, ask, run)]
    if reading.verdict is Verdict.APPROVE:
        return []
    is_answer = ask.origin.conversation != ask.id and _is_plain_no(reading.words, vocabulary)
    if says_stop(reading, vocabulary) and not is_answer and not (own and _points_back(reading, vocabulary)):
        meant = runs
    else:
        objects = reading.verdict is not Verdict.UNCLEAR or vocabulary.found(words(reading.words)) & _OBJECTIONS
        meant = own if objects or ask.flaw else []
    return [run.id for run in meant if needs_no_more(run, user.id)]


def hold_drafts(context: Context, ask: Ask, may_be_meant: Callable[[Run], bool] = lambda _: True) -> None:
    """A message that the assistant could not act on may have been a stop, in any words. Safe to repeat."""
    user = next((user for user in context.settings.everyone_asked if user.id == ask.origin.person), None)
    if not user or read_text(ask.text, vocabulary_of(context.settings)).reason in HARMLESS:
        return
    reading = Reading(Verdict.UNCLEAR, "not_acted_on", redact(ask.text[:_KEPT_CHARS]))
    reply = Reply(PROPOSER, "", user.emails[0], ask.at, None, Citation("body"), reading, _CHECKED)
    raw = dump({"turn_id": ask.id, "channel": ask.origin.channel, "at": stamp(ask.at), "text": reading.words})
    with open_inbox(context) as inbox:
        for run in _open_runs(context, user, ask.at):
            last = run.stances.get(user.id)
            is_settled = last and (last in run.doubts or last.arrived_at > stamp(ask.at))
            if asker_of(run) == user.id and needs_no_more(run, user.id) and not is_settled and may_be_meant(run):
                inbox.submit(run.id, reply, raw, suffix=".json")


def is_of_conversation(context: Context, ask: Ask, run: Run) -> bool:
    conversation = Asks(context.store).conversation_of(turn_of(run.terms.key or ""))
    return run.terms.proposer == PROPOSER and conversation == ask.origin.conversation


def says_stop(reading: Reading, vocabulary: Vocabulary, subject: str = "") -> bool:
    opening = [subject, *list(filter(None, reading.words.splitlines()))[:2]]
    said = [reading, *(read_text(text, vocabulary) for text in opening)]
    stops = any(one.verdict is Verdict.REJECT or one.reason == "deferral" for one in said)
    return stops or any(_forbids(line, vocabulary) for line in opening)


def needs_no_more(run: Run, person: str) -> bool:
    """It has their yes, or could do without it."""
    return person in run.yeses or len(run.terms.policy.everyone) > 1


def _forbids(line: str, vocabulary: Vocabulary) -> bool:
    """A clause opens with a refusal, whatever it goes on to name: "Please stop the deploy", but not "No sugar"."""
    said = words(line[:_OPENING_CHARS])
    found = vocabulary.scan(said)
    starts = {0, *(at + 1 for at, word in enumerate(said) if word == PAUSE)}
    for match in found:
        if match.start in starts and not match.kinds.isdisjoint({Kind.COURTESY, Kind.FILLER}):
            starts.add(match.end)
    return any(Kind.NO in one.kinds and one.start in starts and said[one.start : one.end] != ("no",) for one in found)


def _is_plain_no(text: str, vocabulary: Vocabulary) -> bool:
    return vocabulary.cover(words(text), {Kind.NEGATION, Kind.COURTESY}) is not None


def _points_back(reading: Reading, vocabulary: Vocabulary) -> bool:
    """As "cancel it" and "no, drop that one" do, to what was last said. "No, wait" and "cancel it all" do not."""
    said = words(reading.words)
    points = vocabulary.starts(said, Kind.NEGATION) or any(_IT.fullmatch(word) for word in said[:2])
    is_bare = reading.verdict is Verdict.REJECT and not {"all", "everything", "todo", "todos", "todas"} & set(said)
    return points and is_bare and vocabulary.found(said).isdisjoint({Kind.DEFERRAL, Kind.HALT})


def _open_runs(context: Context, user: Approver, before: datetime) -> list[Run]:
    runs = []
    for row in context.store.asked_of(user.emails, datetime.now(UTC)):
        with suppress(Damaged, NotFound):  # Such a run never starts.
            runs += [context.store.folder(row.run_id).read()] if row.state in UNCLAIMED else []
    return [run for run in runs if run.terms.created_at < before + timedelta(seconds=1)]
