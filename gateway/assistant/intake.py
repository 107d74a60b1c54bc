"""Making a turn of a message that a channel has handed in."""

import re
from datetime import UTC, datetime, timedelta

from gateway.assistant.board import Board
from gateway.assistant.memory import Memory
from gateway.assistant.tasks import FIRST_WORKER, Stage, Task, TaskOutcome, Turn
from gateway.channels.vocabulary import vocabulary_of
from gateway.core import jsontext, limits
from gateway.core.asks import MATERIAL_CHARS, WORDS_CHARS, Answer, Ask, Forwarded, Point
from gateway.core.states import UNCLAIMED
from gateway.core.text import one_line
from gateway.core.verdict import Verdict
from gateway.flow import holds
from gateway.flow.ports import Context
from gateway.letters.wording import Wording
from gateway.replies.orders import is_errand, is_mere_question
from gateway.store.asks import Asks
from gateway.store.loose import LooseMessages

_STALE_DAYS = 3
# Or the start of one that a mail app has wrapped, but not a name such as approve_refund.
_TOKEN = re.compile(r"approve_(?:[a-z0-9]{16,}|[a-z]{0,15}\d[a-z0-9]*)", re.IGNORECASE)


def open_turn(context: Context, ask_id: str) -> bool:
    """Open a turn for a stored message. False if the message gets no turn. Safe to repeat."""
    asks, board, say = Asks(context.store), Board(context.store), Wording(context.settings)
    with context.store.lock("inbox"):  # The reading that found it may yet find that the runs folder was restored.
        now = datetime.now(UTC)
    if not (ask := asks.read(ask_id)):
        return False
    limit, lately = (
        context.settings.assistant.turns_per_hour,
        board.listed_for(ask.origin.person, now - timedelta(hours=1)),
    )
    if len(set(lately) - {ask.id}) >= limit:
        # Said once, until there has been a turn again: a robot would answer every answer.
        standing, has_lost_a_yes = standing_of(context, ask.under, ask.origin.person)
        id = jsontext.digest(["too many", ask.id if has_lost_a_yes else lately[-1]])[:32]
        answer = Answer(id=id, origin=ask.origin, points=[Point(text=say("answer.too_many", limit=limit)), *standing])
        if not join_the_list(context, ask.id, [], answer):
            asks.post(answer)
        return False
    turn = Turn(id=ask.id, request=_clean(ask.text), created_at=now, changed_at=now, asked_at=ask.at, tasks=[])
    turn.origin, turn.conversation, turn.under = ask.origin, ask.origin.conversation, ask.under
    turn.material = [_clean(text) for text in ask.material]
    turn.forwarded = ask.forwarded and Forwarded.model_validate_json(_clean(ask.forwarded.model_dump_json()))
    task = first_task(context, turn, is_yes=ask.is_yes)
    if refusal := _refusal(context, ask, now):
        sizes = {"words": WORDS_CHARS, "material": MATERIAL_CHARS, "size": limits.in_words(limits.INCOMING_MAIL_BYTES)}
        text = say(f"answer.{refusal}", at=say.moment(ask.at), files=limits.FILES, **sizes)
        task.is_whole_request, turn.confirmed = False, []
        task.reach(TaskOutcome(stage=Stage.ANSWERED, text=text, cause=refusal))
    board.open(turn, {} if refusal else {_clean(name): content for name, content in ask.files.items()})
    return True


def standing_of(context: Context, run_id: str | None, person: str) -> tuple[list[Point], bool]:
    """Lines that say how the person's reply held or ended a draft, and whether it undid their yes."""
    for run in context.store.readable(filter(None, [run_id])):
        theirs = [reply for reply in run.replies if reply.person == person and reply.is_genuine]
        is_held = run.state in UNCLAIMED and any(doubt.person == person for doubt in run.doubts)
        is_refused = not run.successor and run.ending and run.ending.by == person and run.ending.words is not None
        if theirs and theirs[-1].loose and (is_held or is_refused):
            had_yes = any(reply.verdict == Verdict.APPROVE for reply in theirs)
            key = "assistant.cancelled" if is_refused else "answer.held" if had_yes else "answer.waits"
            return [Point(text=Wording(context.settings, run)(key, summary=one_line(run.terms.summary)))], had_yes
    return [], False


def report_outcome(context: Context, ask_id: str, tasks: list[Task]) -> None:
    """Tell the stop rule how the message has turned out. Safe to repeat."""
    with context.store.lock("inbox"):
        _report(context, ask_id, tasks)


def join_the_list(context: Context, ask_id: str, tasks: list[Task], answer: Answer) -> bool:
    """If the message holds a run, have the assistant's answer go out in the list of what is held. Safe to repeat."""
    messages = LooseMessages(context.store)
    if any(task.stage is Stage.WORKING for task in tasks):
        return False
    with context.store.lock("inbox"):
        _report(context, ask_id, tasks)
        if not (entry := messages.kept.get(ask_id)):
            return False
        said = entry.value.said
        if messages.owed.get(ask_id) and any(said.sha256 in run.heard for run in holds.runs_of(context, said.writer)):
            entry = entry.update(assistants=answer)
        return entry.value.assistants is not None and entry.value.assistants.id == answer.id


def _report(context: Context, ask_id: str, tasks: list[Task]) -> None:
    if ask := Asks(context.store).read(ask_id):
        is_other = bool(tasks) and all(_is_other_business(context, ask, task) for task in tasks)
        holds.follow_assistant(context, ask, is_about_something_else=is_other)


def _is_other_business(context: Context, ask: Ask, task: Task) -> bool:
    """Whether the task shows that the message was no stop. The model's "done" alone does not show that."""
    outcome, vocabulary = task.outcome, vocabulary_of(context.settings)
    if task.stage is Stage.QUESTION:
        return not outcome.replaces and (outcome.sketch is not None or is_errand(ask.text, vocabulary))
    if task.stage is Stage.ANSWERED:
        return not outcome.cause and (outcome.cancels or is_mere_question(ask.text, vocabulary))
    return task.stage in (Stage.PROPOSED, Stage.MERGED, Stage.DISMISSED)


def first_task(context: Context, turn: Turn, *, is_yes: bool) -> Task:
    """The whole request, until the model has split it. What a yes vouches for is settled here, with no model."""
    asked = Memory(context, turn).asked if is_yes else []
    turn.confirmed = [mark for task in asked for mark in task.outcome.to_confirm]
    turn.answers = asked[0].id if len(asked) == 1 else None
    task = turn.add(turn.request or (turn.forwarded.subject if turn.forwarded else ""), FIRST_WORKER)
    task.is_whole_request = True
    return task


def _refusal(context: Context, ask: Ask, now: datetime) -> str | None:
    if context.store.lost_anything_since(ask.at):
        return "restored"
    if now - ask.at > timedelta(days=_STALE_DAYS):
        return "stale"
    if len(ask.files) > limits.FILES:
        return "too_large"
    return ask.flaw or (None if ask.text or ask.forwarded or ask.files else "empty")


def _clean(text: str) -> str:
    """The text without reply tokens. A token that is stored or shown to the model could end up in a draft."""
    return _TOKEN.sub("[token]", text)
