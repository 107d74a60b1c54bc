"""What a person can do: ask, answer a question, delegate and dismiss. Each returns once its worker has finished."""

import unicodedata
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gateway.assistant.board import Board
from gateway.assistant.intake import first_task
from gateway.assistant.report import describe, latest_run
from gateway.assistant.tasks import FIRST_WORKER, WAITING, Exchange, Stage, Task, TaskOutcome, Turn
from gateway.assistant.worker import Worker, proposing_lock
from gateway.core import jsontext, limits
from gateway.core.asks import ask_id, turn_of
from gateway.core.errors import ProposalError, WrongState
from gateway.core.jsontext import Json
from gateway.core.proposal import Files
from gateway.core.tokens import redact
from gateway.core.verdict import Verdict
from gateway.flow.ports import Context
from gateway.letters.wording import Wording
from gateway.replies import read_text
from gateway.store.asks import Asks
from gateway.store.runs import Store

TEXT_BYTES = 1 * limits.MB  # Of a request with its material.


@dataclass(frozen=True)
class Request:
    text: str
    material: list[str] = field(default_factory=list)
    files: Files = field(default_factory=dict)
    key: str | None = None
    conversation: str | None = None
    allow_duplicate: bool = False

    def __post_init__(self) -> None:
        try:
            size = sum(
                len(text.encode()) for text in (self.text, *self.material, self.key or "", self.conversation or "")
            )
        except UnicodeEncodeError:
            raise ProposalError("The request is not valid UTF-8. Check the terminal's encoding.") from None
        if size > TEXT_BYTES:
            raise ProposalError(f"The request and its context are over {limits.in_words(TEXT_BYTES)}. Shorten them.")
        if self.key is not None and not 0 < len(self.key) <= limits.KEY_CHARS:
            raise ProposalError(f"A key has 1 to {limits.KEY_CHARS} characters. Use the chat message's id, say.")
        if self.conversation is not None and not 0 < len(self.conversation) <= limits.KEY_CHARS:
            raise ProposalError(f"A conversation's id has 1 to {limits.KEY_CHARS} characters. Use the chat's id, say.")

    @property
    def conversation_id(self) -> str | None:
        return self.conversation and ask_id("terminal", "", self.conversation)

    @property
    def digest(self) -> str:
        files = sorted([name, jsontext.sha256(content)] for name, content in self.files.items())
        further = filter(None, [self.conversation, self.allow_duplicate])
        return jsontext.digest([_normal(self.text), sorted(map(_normal, self.material)), files, *further])


def ask(context: Context, request: Request) -> Json:
    """Open the request's turn, or join the one that it has. Asking again retries whatever failed."""
    if not request.text.strip():
        raise ProposalError('The request is empty. Say what you want done: gateway ask "..."')
    # One at a time, so that each sees what came of the one before.
    with context.store.lock(f"conversation-{request.conversation_id}") if request.conversation else nullcontext():
        return _ask(context, request)


def _ask(context: Context, request: Request) -> Json:
    board, now = Board(context.store), datetime.now(UTC)
    turn_id = _admit(context, board, request)
    # A token that is stored or shown to the model could end up in a draft.
    text, material = redact(request.text.strip()), [redact(text) for text in request.material]
    fresh = Turn(id=turn_id, request=text, key=request.key, material=material, created_at=now, changed_at=now, tasks=[])
    fresh.conversation, fresh.allow_duplicate = request.conversation_id, request.allow_duplicate
    first_task(context, fresh, is_yes=bool(request.conversation) and read_text(text).verdict is Verdict.APPROVE)
    with board.attend(turn_id):
        is_new = board.open(fresh, request.files)
        with board.edit(turn_id) as turn:
            for task in turn.tasks:
                if task.stage is Stage.FAILED and not task.is_delegated and not is_new:
                    task.reopen()
        Worker(context, turn_id, FIRST_WORKER).work()
    report = _report(context, turn_id, is_new=is_new)
    if _normal(turn.request) != _normal(text):
        report["warning"] = "This key belongs to an earlier request with other words. Nothing new was asked."
    return report


def answer(context: Context, task_id: str, request: Request) -> Json:
    """Answer a task's question. With no words, retry a task that failed or was interrupted."""
    board, turn_id = Board(context.store), turn_of(task_id)
    board.read(turn_id).task(task_id)
    words = redact(request.text.strip())
    with board.attend(turn_id):
        with board.edit(turn_id) as turn:
            task = turn.task(task_id)
            has_news = bool(words or request.files or request.material)
            if is_new := has_news and not _is_repeat(task, words, request):
                _must_be_open(context, task, WAITING, "it waits for no answer")
                task.exchanges.append(_exchange(task, words, request.key))
                task.material += map(redact, request.material)
                task.given += request.files
                turn.allow_duplicate |= request.allow_duplicate
                board.keep_files(turn, request.files)
                task.reopen(keep_draft=False)
            elif task.stage is Stage.FAILED or (task.stage is Stage.OUT_OF_ROUNDS and not has_news):
                task.reopen()
        Worker(context, turn_id, task.worker).work()
    return _report(context, turn_id, is_new=is_new, only=task_id, since=turn)


def delegate(context: Context, task_id: str, material: list[str]) -> Json:
    """Take a task from the turn's worker, and work on it apart."""
    board, turn_id = Board(context.store), turn_of(task_id)
    board.read(turn_id).task(task_id)
    material = [redact(text) for text in Request("", material).material]
    with board.attend(turn_id):
        with proposing_lock(board, task_id), board.edit(turn_id) as turn:
            task = turn.task(task_id)
            if is_new := not task.is_delegated:
                _must_be_open(context, task, (Stage.WORKING, *WAITING), "nothing is left to delegate")
                task.worker = f"delegate-{task.id}"
            if task.stage is Stage.FAILED or (task.stage in WAITING and (is_new or material)):
                task.reopen()
            task.material += [text for text in material if text not in task.material]
        Worker(context, turn_id, task.worker).work()
    return _report(context, turn_id, is_new=is_new, only=task_id, since=turn)


def dismiss(context: Context, task_id: str) -> Json:
    """Give up a task that waits for a person."""
    board, turn_id = Board(context.store), turn_of(task_id)
    board.read(turn_id).task(task_id)
    with board.attend(turn_id):
        with board.edit(turn_id) as turn:
            task = turn.task(task_id)
            if is_new := task.stage is not Stage.DISMISSED:
                _must_be_open(context, task, WAITING, "there is nothing to dismiss")
                task.is_whole_request = False
                task.reach(TaskOutcome(stage=Stage.DISMISSED, text=Wording(context.settings)("assistant.dismissed")))
        Worker(context, turn_id, task.worker).work()
    return _report(context, turn_id, is_new=is_new, only=task_id, since=turn)


def _admit(context: Context, board: Board, request: Request) -> str:
    """The id of the request's turn: by its key for ever, else by its content for a while, else a new one."""
    by_key = jsontext.digest({"key": request.key}) if request.key else None
    if by_key and request.conversation:  # Some chats number their messages each on its own.
        by_key = jsontext.digest([by_key, request.conversation])
    with context.store.lock("board"):
        if by_key and (turn_id := board.turn_for(by_key)):
            return turn_id
        turn_id = board.turn_for(request.digest)
        if turn_id is None or _is_over(context, board.find(turn_id)):
            turn_id = board.reserve()
            board.point(request.digest, turn_id)
        if by_key:
            board.point(by_key, turn_id)
        return turn_id


def _is_over(context: Context, turn: Turn | None) -> bool:
    """Whether a repeated request gets a new turn. Never while the old turn is unfinished: both would propose."""
    if turn is None or any(task.stage is Stage.WORKING or task.is_whole_request for task in turn.tasks):
        return False
    if turn.conversation:  # There, the same word may be the answer to a new question.
        is_last = Board(context.store).listed(turn.conversation)[-1:] == [turn.id]
        if not is_last or any(task.stage is Stage.QUESTION for task in turn.tasks):
            return True
    return datetime.now(UTC) - turn.changed_at >= context.settings.assistant.repeat_window


def _is_repeat(task: Task, words: str, request: Request) -> bool:
    if request.key and any(exchange.key == request.key for exchange in task.exchanges):
        return True
    # Two questions in a row may both be answered "yes", and a failure may be answered with a new file.
    is_awaited = task.stage is Stage.QUESTION or (task.stage in WAITING and bool(request.files or request.material))
    return not is_awaited and bool(task.exchanges) and _normal(task.exchanges[-1].answer) == _normal(words)


def _exchange(task: Task, words: str, key: str | None) -> Exchange:
    outcome = task.outcome
    confirmed = outcome.to_confirm if outcome.to_confirm and read_text(words).verdict is Verdict.APPROVE else []
    return Exchange(question=outcome.text, answer=words, key=key, confirmed=confirmed)


def _must_be_open(context: Context, task: Task, stages: tuple[Stage, ...], so: str) -> None:
    if task.stage not in stages:
        run = latest_run(context.store, task.run_id) if task.stage is Stage.PROPOSED else None
        standing = f"has run {run.id}, which is {run.state}" if run else f"is {task.stage}"
        raise WrongState(f"Task {task.id} {standing}, so {so}. See `gateway board`.")


def _report(
    context: Context, turn_id: str, *, is_new: bool, only: str | None = None, since: Turn | None = None
) -> Json:
    """A command's JSON report on the whole turn, or on the task `only` and any tasks that were split from it."""
    turn = Board(context.store).read(turn_id)
    others = {task.id for task in since.tasks} - {only} if since else set()
    tasks = [describe(context, turn, task) for task in turn.tasks if task.id not in others]
    return {"turn_id": turn_id, "is_new": is_new, "warning": None, "tasks": tasks}


def _normal(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


# The assistant's part of `prune`: old requests, with their files and answers, once nothing hangs on them.


def prune(store: Store, before: datetime, pruned: Collection[str], *, remove: bool) -> list[str]:
    """The ids of old, finished turns, which are deleted if `remove`. `pruned` are the runs that go with them."""
    board, asks, gone = Board(store), Asks(store), set(pruned)

    def is_over(task: Task) -> bool:
        runs = set(filter(None, (task.run_id, task.revises, task.outcome.replaces))) - gone
        return not (task.needs_worker or task.stage in WAITING or any((store.root / run).exists() for run in runs))

    def is_old(turn: Turn) -> bool:
        is_idle = turn.id not in waiting and not board.is_attended(turn.id)
        return turn.changed_at < before and all(map(is_over, turn.tasks)) and is_idle

    with store.lock("board"):
        waiting = asks.waiting()
        old = [turn.id for turn in board.each() if is_old(turn)]
        if remove:
            board.remove(set(old))
            asks.forget(before, {turn.conversation for turn in board.each() if turn.conversation})
    return old
