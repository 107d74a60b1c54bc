"""The assistant's part of `prune`: old requests, with their files and answers, once nothing hangs on them."""

from collections.abc import Collection
from datetime import datetime

from gateway.assistant.board import Board
from gateway.assistant.tasks import WAITING, Task, Turn
from gateway.store.asks import Asks
from gateway.store.runs import Store


def prune(store: Store, before: datetime, pruned: Collection[str], *, remove: bool) -> list[str]:
    """Returns the turns' ids. `pruned` are the runs that go with them."""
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
