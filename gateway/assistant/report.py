"""How a task stands. Once it has a run, that is read from the run's folder, so the board is never behind."""

from gateway.assistant.board import Board
from gateway.assistant.tasks import Stage, Task, Turn
from gateway.core.errors import Damaged, NotFound
from gateway.core.jsontext import Json
from gateway.core.result import status
from gateway.core.run import Run
from gateway.core.states import State
from gateway.core.times import stamp
from gateway.flow.ports import Context
from gateway.letters.wording import Wording
from gateway.store.runs import Store

_LATEST = 50
_KINDS = {
    Stage.WORKING: "working",
    Stage.PROPOSED: "proposal",
    Stage.ANSWERED: "answer",
    Stage.QUESTION: "question",
    Stage.FAILED: "failure",
    Stage.OUT_OF_ROUNDS: "failure",
    Stage.DISMISSED: "answer",
}


def listing(context: Context, *, everything: bool = False) -> list[Json]:
    """The tasks of the latest turns, and of any other that is unfinished or waits for a person. Oldest first."""
    turns = Board(context.store).turns(latest=None if everything else _LATEST)
    return [describe(context, turn, task) for turn in turns for task in turn.tasks]


def describe(context: Context, turn: Turn, task: Task) -> Json:
    doer = task
    while doer.outcome.same_as:
        doer = turn.task(doer.outcome.same_as)
    note = f"{task.outcome.note} {task.outcome.warning}".strip()
    return {
        "task_id": task.id,
        "turn_id": turn.id,
        "key": turn.key,
        "task": task.text,
        **_standing(context, doer),
        "note": Wording(context.settings)("assistant.merged", task=doer.id) if doer is not task else note,
        "round": doer.round,
        "worker": task.worker,
        "created_at": stamp(turn.created_at),
    }


def latest_run(store: Store, run_id: str | None) -> Run | None:
    """The end of a chain of renewals and revisions. None if a link was archived or is damaged."""
    run = None
    try:
        while run_id:
            run = store.folder(run_id).read()
            run_id = run.successor
    except (NotFound, Damaged):
        return None
    return run


def _standing(context: Context, task: Task) -> Json:
    run, text = latest_run(context.store, task.run_id), task.outcome.text
    # Somebody else may have revised the run that the assistant could not.
    if run is None or (task.stage is not Stage.PROPOSED and run.id == task.revises):
        if task.stage is Stage.PROPOSED:
            text = Wording(context.settings)("assistant.run_gone", run_id=task.run_id)
        elif task.stage is Stage.WORKING:
            text = Wording(context.settings)("assistant.working")
        return {"kind": _KINDS[task.stage], "state": task.stage.value, "text": text, "run_id": task.run_id}
    now = status(run)
    detail = text if run.state is State.FROZEN else now["words"] or now["detail"]
    text = f"{now['summary']}\n{detail}".strip()
    return {"kind": "proposal", "state": now["state"], "text": text, "run_id": run.id}
