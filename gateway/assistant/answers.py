"""Telling a person what came of their message, where they wrote it. The answer is stored, and the outbox sends it."""

from itertools import combinations

from gateway.assistant import intake
from gateway.assistant.report import latest_run
from gateway.assistant.tasks import WAITING, Stage, Task, Turn
from gateway.core import jsontext
from gateway.core.asks import Answer, Origin, Point
from gateway.core.events import ChatSent, NoticeSent
from gateway.core.run import MAIL, Run
from gateway.core.text import one_line
from gateway.core.verdict import Verdict
from gateway.flow.ports import Context
from gateway.letters.wording import Wording
from gateway.store.asks import Asks


def origin_of(context: Context, turn: Turn, run: Run) -> Origin | None:
    """Where to answer the person who ended the run by asking for changes."""
    for reply in (reply for reply in reversed(run.replies) if reply.verdict == Verdict.CHANGES and reply.is_genuine):
        for origin in filter(None, (channel.origin_of(run, reply) for channel in reversed(context.channels))):
            if turn.origin and turn.origin.person == origin.person:
                origin.conversation = turn.origin.conversation
            return origin
    return None


def post(context: Context, turn: Turn, tasks: list[Task]) -> None:
    """Store the answers that tell how these tasks came out. A draft needs none if its request says it all."""
    first = [task for task in tasks if not task.revises and task.stage not in (Stage.MERGED, Stage.DISMISSED)]
    later = [task for task in tasks if task.revises and task.stage in (*WAITING, Stage.ANSWERED, Stage.PROPOSED)]
    asks, drafted = Asks(context.store), {task.id for task in tasks if task.stage is Stage.PROPOSED}
    for overtaken in [one for one in asks.unsent() if drafted and set(one.retrying) == drafted]:
        asks.sent(overtaken)  # It would arrive after the request, and be untrue.
    for origin, group in [(turn.origin, first), *((task.origin, [task]) for task in later)]:
        told = [task for task in group if origin and not _speaks_for_itself(context, origin, task)]
        is_under = (
            group is first
            and first
            and not any(task.outcome.cancels and task.outcome.replaces == turn.under for task in first)
        )
        standing, has_lost_a_yes = intake.standing_of(context, turn.under if is_under else None, turn.person)
        if origin and (told or has_lost_a_yes):
            points = [_point(context, origin, task, is_one_of_several=len(group) > 1) for task in told]
            for point, later_one in combinations(points, 2):
                point.hint = "" if point.hint == later_one.hint else point.hint
            id = jsontext.digest([[task.key, str(task.told_at), task.outcome.text] for task in told or group])[:32]
            retrying = [task.id for task in told if task.outcome.retry_at]
            asks_back = any(task.stage is Stage.QUESTION for task in told)
            answer = Answer(id=id, origin=origin, points=points + standing, retrying=retrying, asks_back=asks_back)
            if group is not first or not intake.join_the_list(context, turn.id, turn.tasks, answer):
                asks.post(answer)


def _speaks_for_itself(context: Context, origin: Origin, task: Task) -> bool:
    """Whether the task's request has gone to the person, where they wrote, and there is nothing to add."""
    run = latest_run(context.store, task.run_id) if task.stage is Stage.PROPOSED and not task.outcome.note else None
    if not (run and run.terms.key == task.key):
        return False
    if origin.channel == MAIL:
        theirs = [one.emails[0] for one in run.asked if task.revises and one.id == origin.person] or [
            origin.place["to"]
        ]
        return any(theirs[0] in sent.to for sent in run.of_type(NoticeSent) if sent.key == "request")
    return any((sent.channel, sent.person) == (origin.channel, origin.person) for sent in run.of_type(ChatSent))


def _point(context: Context, origin: Origin, task: Task, *, is_one_of_several: bool) -> Point:
    settings, outcome, say = context.settings, task.outcome, Wording(context.settings)
    if task.stage is Stage.PROPOSED and (run := latest_run(context.store, task.run_id)):
        approves = any(person.id == origin.person for person in run.terms.policy.approvers)
        sentences = [
            say("answer.proposed" if approves else "answer.proposed_to_others"),
            say("answer.replaces") if outcome.replaces else "",
            say("answer.later", at=say.moment(run.terms.not_before)) if run.terms.not_before else "",
        ]
        return Point(about=one_line(run.terms.summary), text=" ".join(filter(None, sentences)), hint=outcome.note)
    about, text = one_line(task.text, 200) if is_one_of_several or task.revises else "", outcome.text
    if task.stage in (Stage.FAILED, Stage.PROPOSED):
        cause = "retrying" if outcome.retry_at else outcome.cause if say.has(f"failure.{outcome.cause}") else "error"
        text = f"{say(f'failure.{cause}')} {say.logged(outcome.text) if cause != 'retrying' else ''}".strip()
    if task.stage not in WAITING or outcome.retry_at:
        return Point(about=about, text=text, hint=outcome.note)
    is_heard = any(user.id == origin.person for user in settings.assistant_users)
    is_heard &= bool(settings.assistant.ask_address) or origin.channel != context.channels[0].name
    return Point(about=about, text=text, hint=say("answer.reply_here" if is_heard else "answer.terminal", task=task.id))
