"""The one worker of a turn, or of a delegated task.

It remembers nothing. Each step reads the board, does one thing and stores the result, so that whoever holds the
worker's lock next carries on where a killed one stopped. A draft is stored before it is proposed, and is proposed
under its task's key, so proposing it again finds the run that exists.
"""

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from gateway.assistant import claude, outcomes, prompt, twins
from gateway.assistant.board import Board
from gateway.assistant.contacts import Contacts
from gateway.assistant.report import describe
from gateway.assistant.tasks import PROPOSER, Stage, Task, TaskDraft, TaskOutcome, Turn, turn_of
from gateway.core.errors import GatewayError, ProposalError, RateLimited
from gateway.core.jsontext import Json
from gateway.core.proposal import Files, Proposal, make_proposal
from gateway.core.states import State
from gateway.core.text import one_line
from gateway.flow import freeze
from gateway.flow.ports import Context
from gateway.flow.propose import propose
from gateway.letters.wording import Wording
from gateway.store.locks import Lock
from gateway.store.rows import Mark

log = logging.getLogger(__name__)

_UNCHANGED = "It is the same as `frozen_draft`. Make the requested changes in the content itself."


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
        turn = self._board.read(self._turn_id)
        task = next((task for task in turn.tasks if task.worker == self._name and task.needs_worker), None)
        if task is None:
            return False
        if task.untold:
            self._tell(turn, task)
        elif task.outcome.draft:
            self._propose(task.id)
        else:
            self._draft(turn, task)
        return True

    @contextmanager
    def _editing(self, seen: Task) -> Iterator[tuple[Turn, Task | None]]:
        """The task is None if it was delegated or answered since it was seen: what was made for it is then void."""
        with self._board.edit(self._turn_id) as turn:
            task = turn.task(seen.id)
            yield turn, task if task == seen else None

    def _draft(self, turn: Turn, task: Task) -> None:
        try:
            found = self._revise(turn, task) if task.revises else self._consult(turn, task)
        except claude.Stopped:
            raise  # The task stays as it is, for the next worker.
        except Exception as error:  # Left to be worked on, it would be sent to the model for ever.
            found = [(task.text, TaskOutcome.failure(_reason(error), task.outcome.sketch))]
            split = False
        else:
            split = turn.may_split(task)
        with self._editing(task) as (turn, mine):
            if mine and split:
                mine.is_whole_request = False
                opened = [mine, *(turn.add(text, self._name) for text, _ in found[1:])]
                for each, (text, outcome) in zip(opened, found, strict=True):
                    each.text = text
                    each.reach(outcome)
            elif mine:
                outcome, left_out = twins.one_for(turn, mine, found)
                if left_out:
                    outcome.note = Wording(self._context.settings)("assistant.left_out", tasks="; ".join(left_out))
                mine.reach(outcome)

    def _revise(self, turn: Turn, task: Task) -> list[twins.Found]:
        """A draft that changes nothing is never proposed. The model is told so once, and then the person is asked."""
        for _attempt in range(2):
            found = self._consult(turn, task)
            outcome, _ = twins.one_for(turn, task, found)
            if not (outcome.draft and self._changes_nothing(turn, task, outcome.draft)):
                return found
            task = task.model_copy(update={"outcome": TaskOutcome(text=_UNCHANGED, sketch=outcome.sketch)})
        question = Wording(self._context.settings)("assistant.unchanged")
        return [(task.text, TaskOutcome(stage=Stage.QUESTION, text=question, sketch=task.outcome.sketch))]

    def _changes_nothing(self, turn: Turn, task: Task, draft: TaskDraft) -> bool:
        def effect(payload: Json, files: Iterable[Json]) -> object:
            trimmed = {key: value.strip() if isinstance(value, str) else value for key, value in payload.items()}
            return trimmed, {file["name"]: file["sha256"] for file in files}

        folder = self._context.store.folder(task.revises or "")
        old = folder.plan(folder.read())
        with suppress(ProposalError):  # Proposing it will say so.
            new = freeze.draft(self._context, *self._proposal(turn, task, draft), PROPOSER)
            return effect(new.proposal.payload, new.listing) == effect(old.payload, map(dict, old.files))
        return False

    def _proposal(self, turn: Turn, task: Task, draft: TaskDraft) -> tuple[Proposal, Files]:
        fields = draft.model_dump(include={"summary", "risks", "payload"})
        proposal = make_proposal(fields | {"decision_scope": draft.scope, "key": task.key, "revises": task.revises})
        return proposal, {name: self._board.file(turn, name) for name in draft.files}

    def _consult(self, turn: Turn, task: Task) -> list[twins.Found]:
        settings = self._context.settings
        brief = prompt.brief(self._context, turn, task)
        answer = claude.complete(settings.assistant, brief.system, brief.message, brief.schema, self._stop)
        items = prompt.read_items(answer)
        contacts = Contacts(settings.people, brief.typed, brief.material, brief.vouched)
        judge = outcomes.Judge(settings, brief.scopes, contacts, list(turn.files))
        if len(items) == 1:
            return [(items[0].title or task.text, judge.outcome(items[0]))]
        found = twins.fold([(item.title_apart_from(turn.request), judge.outcome(item)) for item in items])
        return twins.question_lookalikes(settings, found)

    def _propose(self, task_id: str) -> None:
        with proposing_lock(self._board, task_id):
            turn = self._board.read(self._turn_id)
            task = turn.task(task_id)
            if task.worker != self._name or not task.outcome.draft:
                return
            run_id, outcome = self._freeze(turn, task, task.outcome.draft)
            with self._board.edit(self._turn_id) as turn:
                task = turn.task(task_id)
                task.run_id = run_id or task.run_id
                task.reach(outcome)

    def _freeze(self, turn: Turn, task: Task, draft: TaskDraft) -> tuple[str | None, TaskOutcome]:
        outcome = task.outcome.model_copy(update={"stage": Stage.PROPOSED, "text": ""})
        try:
            proposed = propose(self._context, *self._proposal(turn, task, draft), PROPOSER)
        except Exception as error:
            outcome.text = _reason(error)
            # The run may exist all the same, as when the config changed between a kill and this attempt.
            for run_id in self._context.store.find(
                Mark.KEY, freeze.key_digest(PROPOSER, draft.scope, task.key), limit=1
            ):
                return run_id, outcome
            outcome.stage = Stage.FAILED
            if isinstance(error, ProposalError) and not isinstance(error, RateLimited):
                outcome.draft = None  # The fault is the draft's own, so a retry needs another.
            return None, outcome
        if proposed.run.state is State.FROZEN:  # That warning is shown only until the request has left.
            outcome.text = proposed.warning or ""
        else:
            outcome.note = f"{outcome.note} {proposed.warning or ''}".strip()
        return proposed.run.id, outcome

    def _tell(self, turn: Turn, task: Task) -> None:
        news = describe(self._context, turn, task)
        log.info("Task %s is %s: %s", task.id, news["state"], one_line(news["text"], 300))
        for channel in self._context.channels:
            channel.announce({"event": "task", "unattended": self._unattended, **news})
        with self._editing(task) as (_, told):
            if told:
                told.untold = False


def _reason(error: Exception) -> str:
    if isinstance(error, GatewayError):
        return str(error)
    log.debug("A task failed", exc_info=error)
    return one_line(f"{type(error).__name__}: {error}", 300)
