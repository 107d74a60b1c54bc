"""What holds on every channel for a user's message that answers no run.

The channel makes an `Ask` of it, submits it as a reply to each run that `stopped_by` names, and then gives it to
`Asks.hand_in`. The assistant's answer comes to `Channel.answer`.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from gateway.channels.vocabulary import vocabulary_of
from gateway.core.asks import PROPOSER, Ask, turn_of
from gateway.core.errors import Damaged, NotFound
from gateway.core.plan import Approver
from gateway.core.run import Run
from gateway.core.states import UNCLAIMED
from gateway.core.verdict import Reading, Verdict
from gateway.flow.ports import Context
from gateway.replies import Vocabulary, read_text
from gateway.replies.text import PAUSE, words
from gateway.replies.vocabulary import Kind
from gateway.store.asks import Asks

_OBJECTIONS = {Kind.NO, Kind.NEGATION, Kind.EDIT, Kind.FAULT, Kind.DEFERRAL, Kind.HALT}
_OPENING_CHARS = 200
_IT = re.compile(r"it|\w{2,}[aei]l[oa]")  # Spanish joins it to the verb.


def stopped_by(context: Context, user: Approver, ask: Ask, reading: Reading) -> list[str]:
    """The runs that could start with no further word from the user, and that this message may be meant to stop.

    "Stop" or "wait" is about all of them. Any other objection is about the drafts of its conversation.
    """
    asks, vocabulary = Asks(context.store), vocabulary_of(context.settings)
    runs = _open_runs(context, user, ask.at)
    drafts = (run for run in runs if run.terms.proposer == PROPOSER)
    own = [run for run in drafts if asks.conversation_of(turn_of(run.terms.key or "")) == ask.origin.conversation]
    if reading.verdict is Verdict.APPROVE:
        return []
    is_answer = ask.origin.conversation != ask.id and _is_plain_no(reading.words, vocabulary)
    if says_stop(reading, vocabulary) and not is_answer and not (own and _points_back(reading.words, vocabulary)):
        meant = runs
    else:
        objects = reading.verdict is not Verdict.UNCLEAR or vocabulary.found(words(reading.words)) & _OBJECTIONS
        meant = own if objects or ask.flaw else []
    return [run.id for run in meant if needs_no_more(run, user.id)]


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


def _points_back(text: str, vocabulary: Vocabulary) -> bool:
    """As "cancel it" and "no, drop that one" do, to what was last said. "No, wait" might mean anything."""
    said = words(text)
    points = vocabulary.starts(said, Kind.NEGATION) or any(_IT.fullmatch(word) for word in said[:2])
    return points and vocabulary.found(said).isdisjoint({Kind.DEFERRAL, Kind.HALT})


def _open_runs(context: Context, user: Approver, before: datetime) -> list[Run]:
    runs = []
    for row in context.store.asked_of(user.emails, datetime.now(UTC)):
        with suppress(Damaged, NotFound):  # Such a run never starts.
            runs += [context.store.folder(row.run_id).read()] if row.state in UNCLAIMED else []
    return [run for run in runs if run.terms.created_at < before + timedelta(seconds=1)]
