"""The one worker of a turn, or of a delegated task.

It remembers nothing. Each step reads the board, does one thing and stores the result, so that whoever holds the
worker's lock next carries on where a killed one stopped. A draft is stored before it is proposed, and is proposed
under its task's key, so proposing it again finds the run that exists.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from gateway.assistant import answers, claude, duplicates, items, outcomes, prompt, proposals
from gateway.assistant.board import Board
from gateway.assistant.memory import Memory
from gateway.assistant.report import describe
from gateway.assistant.tasks import WAITING, Stage, Task, TaskOutcome, Turn
from gateway.core.asks import turn_of
from gateway.core.errors import ProposalError, Unavailable
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.flow.ports import Context
from gateway.letters.wording import Wording
from gateway.replies import load_vocabulary
from gateway.replies.text import words
from gateway.replies.vocabulary import Kind
from gateway.store.locks import Lock

log = logging.getLogger(__name__)

_UNCHANGED = "It is the same as `frozen_draft`. Make the requested changes in the content itself."
_RETRY_AFTER = (5, 30, 120, 300, 900, 1800)  # Seconds.


def proposing_lock(board: Board, task_id: str) -> Lock:
    """Held while a task is proposed and while it changes hands, so that the two never cross."""
    return board.lock(turn_of(task_id), f"task-{task_id}")


class Worker:
    def __init__(
        self,
        context: Context,
        turn_id: str,
        name: str,
        *,
        unattended: bool = False,
        stop: threading.Event | None = None,
    ) -> None:
        self._context = context
        self._board = Board(context.store)
        self._turn_id = turn_id
        self._name = name
        self._unattended = unattended
        self._stop = stop or threading.Event()

    def work(self) -> None:
        """Finish this worker's tasks. If it is alive elsewhere, a command waits for it and the service does not."""
        take = self._board.lock_if_free if self._unattended else self._board.lock
        if lock := take(self._turn_id, f"worker-{self._name}"):
            with lock, suppress(claude.Stopped):
                while not self._stop.is_set() and self._step():
                    pass
            self._board.rest(self._turn_id)

    def _step(self) -> bool:
        turn, now = self._board.read(self._turn_id), datetime.now(UTC)
        mine = [task for task in turn.tasks if task.worker == self._name]
        untold = [task for task in mine if task.untold]
        task = next((task for task in mine if task.stage is Stage.WORKING), None)
        if task:  # In order. In a conversation, one message has one answer, so that comes last.
            untold = [] if turn.conversation else [each for each in mine[: mine.index(task)] if each.untold]
        if untold:
            self._tell(turn, untold)
        elif task and (task.outcome.draft or task.outcome.cancels):
            self._act(task.id)
        elif task:
            self._draft(turn, task)
        elif task := next((task for task in mine if task.outcome.retry_at and task.outcome.retry_at <= now), None):
            with self._editing(task) as (_, due):
                if due:
                    due.reopen()
                    due.retries += 1
        else:
            return False
        return True

    @contextmanager
    def _editing(self, seen: Task) -> Iterator[tuple[Turn, Task | None]]:
        """Edit the turn and a task. The task is None if it has changed since `seen`: work done for it is void."""
        with self._board.edit(self._turn_id) as turn:
            task = turn.task(seen.id)
            yield turn, task if task == seen else None

    def _draft(self, turn: Turn, task: Task) -> None:
        try:
            found = self._revise(turn, task) if task.revises else self._consult(turn, task)
        except claude.Stopped:
            raise  # The task stays as it is, for the next worker.
        except Exception as error:  # Left to be worked on, it would be sent to the model for ever.
            self._fail(task, error)
            return
        split = turn.may_split(task)
        with self._editing(task) as (turn, mine):
            if not mine:
                return
            mine.retries = 0
            if split:
                mine.is_whole_request = False
                opened = [mine, *(turn.add(text, self._name) for text, _ in found[1:])]
                for each, (text, outcome) in zip(opened, found, strict=True):
                    each.text = text
                    each.reach(outcome)
            else:
                outcome, left_out = duplicates.one_for(turn, mine, found)
                if left_out:
                    outcome.note = Wording(self._context.settings)("assistant.left_out", tasks="; ".join(left_out))
                mine.reach(outcome)

    def _fail(self, task: Task, error: Exception) -> None:
        """Where nobody is there to ask again, an outage is waited out. The person hears of its start, and its end."""
        outcome = TaskOutcome.failure(proposals.reason(error), task.outcome.sketch, proposals.cause(error))
        if self._unattended and isinstance(error, Unavailable) and task.retries < len(_RETRY_AFTER):
            outcome.retry_at = datetime.now(UTC) + timedelta(seconds=_RETRY_AFTER[task.retries])
        with self._editing(task) as (_, mine):
            if mine:
                mine.reach(outcome)
                mine.untold = not (outcome.retry_at and task.retries)

    def _revise(self, turn: Turn, task: Task) -> list[duplicates.Found]:
        """A draft that changes nothing is never proposed. The model is told so once, and then the person is asked."""
        for _attempt in range(2):
            found = self._consult(turn, task)
            outcome, _ = duplicates.one_for(turn, task, found)
            if not proposals.changes_nothing(self._context, turn, task, outcome):
                return found
            task = task.model_copy(update={"outcome": TaskOutcome(text=_UNCHANGED, sketch=outcome.sketch)})
        question = Wording(self._context.settings)("assistant.unchanged")
        return [(task.text, TaskOutcome(stage=Stage.QUESTION, text=question, sketch=task.outcome.sketch))]

    def _consult(self, turn: Turn, task: Task) -> list[duplicates.Found]:
        settings, memory = self._context.settings, Memory(self._context, turn)
        brief = prompt.brief(self._context, turn, task, memory)
        answer = claude.complete(settings.assistant, brief.system, brief.message, brief.schema, self._stop)
        written, judge = items.read_items(answer), outcomes.Judge(settings, brief)
        if len(written) == 1:
            if turn.answers in brief.open and not written[0].continues:
                written[0].continues = turn.answers or ""
            found = [(written[0].title or task.text, judge.outcome(written[0]))]
        else:
            found = duplicates.fold([(item.title_apart_from(turn.request), judge.outcome(item)) for item in written])
            found = duplicates.question_lookalikes(settings, found, brief.confirmed)
        return found if task.revises else [self._unless_repeated(turn, task, each, memory, brief) for each in found]

    def _unless_repeated(
        self, turn: Turn, task: Task, found: duplicates.Found, memory: Memory, brief: prompt.Brief
    ) -> duplicates.Found:
        settings, (text, outcome) = self._context.settings, found
        old = known.draft if (known := memory.open.get(outcome.continues or "")) else None
        may_come_again = old and old.ending and old.state is not State.CHANGES_REQUESTED
        if not may_come_again and proposals.changes_nothing(self._context, turn, task, outcome):
            say = Wording(settings)
            if memory.open[outcome.continues or ""].open_run:  # A new version would only undo its yes.
                return text, TaskOutcome(stage=Stage.ANSWERED, text=say("assistant.stands"))
            return text, outcome.model_copy(
                update={"stage": Stage.QUESTION, "text": say("assistant.unchanged"), "draft": None}
            )
        if turn.allow_duplicate or not outcome.draft:
            return found
        objects = load_vocabulary().starts(words(turn.request[:100]), Kind.NEGATION)
        doubted = (objects and turn.conversation) or ""
        return duplicates.against_earlier(settings, found, memory.recent, brief.confirmed, doubted)

    def _act(self, task_id: str) -> None:
        with proposing_lock(self._board, task_id):
            turn = self._board.read(self._turn_id)
            task = turn.task(task_id)
            if task.worker != self._name or task.stage is not Stage.WORKING:
                return
            if draft := task.outcome.draft:
                run_id, outcome = proposals.submit(self._context, turn, task, draft)
            else:
                run_id, outcome = None, proposals.cancel(self._context, turn, task.outcome)
            with self._board.edit(self._turn_id) as turn:
                task = turn.task(task_id)
                task.run_id, task.quote = run_id or task.run_id, draft.quote if draft else ""
                task.reach(outcome)

    def _tell(self, turn: Turn, tasks: list[Task]) -> None:
        for task in tasks:
            self._take_over(turn, task)
            news = describe(self._context, turn, task)
            # Answers, questions and what is wrong with a draft are for the person who asked.
            is_for_operator = task.outcome.cause not in ("", ProposalError.code)
            cause = f" {one_line(news['text'], 300)}" if is_for_operator else ""
            log.info("Task %s is %s.%s", task.id, news["state"], cause)
            for channel in self._context.channels:
                channel.announce({"event": "task", "unattended": self._unattended, **news})
        now = datetime.now(UTC)  # Before the answer can leave, so that whatever replies to it is later.
        answers.post(self._context, turn, tasks)
        with self._board.edit(self._turn_id) as turn:
            for told in (each for each in turn.tasks if each in tasks):
                told.untold, told.told_at = False, now

    def _take_over(self, turn: Turn, task: Task) -> None:
        """Close the question that this task has dealt with, and any other that was about the same draft."""
        outcome = task.outcome
        if not outcome.continues or task.stage is Stage.FAILED:
            return
        for known in Memory(self._context, turn).open.values():
            if outcome.continues in (known.task.id, known.task.outcome.continues, known.task.outcome.resembles):
                with self._board.edit(known.turn.id) as earlier:
                    if (closed := earlier.task(known.task.id)).stage in WAITING:
                        text = Wording(self._context.settings)("assistant.continued", task=task.id)
                        closed.outcome, closed.is_whole_request = TaskOutcome(stage=Stage.DISMISSED, text=text), False
