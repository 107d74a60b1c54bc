"""What a turn may know beyond its own request: its conversation, and what its person still has open.

SECURITY: a task can be continued or cancelled only if it is in `open`, and nobody else's ever is.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial

from gateway.assistant.board import Board
from gateway.assistant.report import latest_run
from gateway.assistant.tasks import WAITING, Stage, Task, Turn
from gateway.core.asks import PROPOSER, Forwarded, turn_of
from gateway.core.errors import Damaged, NotFound
from gateway.core.plan import Plan
from gateway.core.run import Run
from gateway.core.states import CLAIMED, UNCLAIMED, State
from gateway.core.times import at_the_latest
from gateway.flow.ports import Context
from gateway.store.runs import Store

HISTORY = 10  # Turns.
MOST_OPEN = 20  # Tasks.
_LOOKED_AT = 50  # A person's latest turns, besides those that have an open run.
_DECLINED = (State.CHANGES_REQUESTED, State.REJECTED, State.CANCELLED, State.EXPIRED)

Shelf = dict[str, Callable[[], bytes]]  # Files by name, read on demand.


@dataclass(frozen=True)
class Known:
    """A task of an earlier turn."""

    turn: Turn
    task: Task
    run: Run | None  # The latest that it leads to.

    @property
    def open_run(self) -> Run | None:
        return self.run if self.run and self.run.state in UNCLAIMED else None

    @property
    def draft(self) -> Run | None:
        """The run that a new version would revise: an open one, or one that ended for want of a yes."""
        return self.run if self.run and self.run.state in _DECLINED else self.open_run

    @property
    def conversation(self) -> str | None:
        return self.task.origin.conversation if self.task.origin else self.turn.conversation


class Memory:
    def __init__(self, context: Context, turn: Turn) -> None:
        self._context, self._board, self._turn = context, Board(context.store), turn

    @cached_property
    def history(self) -> list[Turn]:
        if not self._turn.conversation:
            return []
        ids = self._board.listed(self._turn.conversation, before=self._turn.created_at)
        return self._board.readable(ids[-HISTORY:])

    @cached_property
    def open(self) -> dict[str, Known]:
        """Drafts that can still be approved, and tasks that wait for this person. Oldest first."""
        turn = self._turn
        if not turn.conversation:
            return {}
        found = [known for known in self.known if known.task.stage in WAITING or known.open_run or self.is_under(known)]
        # A bridge may serve several people. And a forwarded mail must have no way to what is not its business.
        if not turn.origin or self.forwarded:
            found = [known for known in found if known.conversation == turn.conversation or self.is_under(known)]
        return {known.task.id: known for known in sorted(found, key=self.is_under)[-MOST_OPEN:]}

    def is_under(self, known: Known) -> bool:
        """Whether this turn's message was written as a reply to the known task's draft."""
        return known.draft is not None and known.draft.id == self._turn.under

    @cached_property
    def recent(self) -> list[Known]:
        """The known tasks whose draft is open, or has run within its scope's duplicate window."""

        def has_just_run(run: Run) -> bool:
            window = timedelta(seconds=run.terms.policy.duplicate_window or 0)
            ran = run.state in CLAIMED and run.state not in (State.FAILED, State.DUPLICATE)
            return ran and datetime.now(UTC) - run.events[-1].at < window

        return [known for known in self.known if known.run and (known.open_run or has_just_run(known.run))]

    @cached_property
    def asked(self) -> list[Task]:
        """The questions that were the last thing said in the conversation when this turn was written."""
        here = [known.task for known in self.open.values() if known.conversation == self._turn.conversation]
        written = at_the_latest(self._turn.asked_at or self._turn.created_at)
        said = (task.told_at for task in (*here, *(task for turn in self.history for task in turn.tasks)))
        last = max((at for at in said if at and at < written), default=None)
        return [task for task in here if task.stage is Stage.QUESTION and last and task.told_at == last]

    @property
    def forwarded(self) -> Forwarded | None:
        return next((turn.forwarded for turn in (self._turn, *reversed(self.history)) if turn.forwarded), None)

    def files(self) -> Shelf:
        """All that the person has attached: to this turn, in its conversation, or for a task that is open."""
        turns = [*(known.turn for known in self.open.values() if known.turn.person == self._turn.person), *self.history]
        return {name: partial(self._board.file, turn, name) for turn in (*turns, self._turn) for name in turn.files}

    @cached_property
    def known(self) -> list[Known]:
        """The person's latest tasks, and any that is open. Oldest first."""
        store, person = self._context.store, self._turn.person
        ids = {*self._board.listed_for(person)[-_LOOKED_AT:], *(turn.id for turn in self.history)}
        for row in store.in_state(*UNCLAIMED):
            with suppress(Damaged, NotFound):
                if row.proposer == PROPOSER:
                    ids.add(turn_of(store.folder(row.run_id).read().terms.key or ""))
        found: dict[str, Known] = {}
        for turn in self._board.readable(ids - {self._turn.id}):
            for task in turn.tasks:
                is_asked = task.origin and task.origin.person == person and task.stage in WAITING
                if (turn.person == person or is_asked) and task.stage not in (Stage.MERGED, Stage.DISMISSED):
                    run = latest_run(store, task.run_id or task.outcome.replaces)
                    # Of the tasks that lead to one run, the last speaks for it.
                    found[run.id if run and task.stage is Stage.PROPOSED else task.id] = Known(turn, task, run)
        return list(found.values())


def frozen(store: Store, run_id: str) -> tuple[Plan, Shelf]:
    folder = store.folder(run_id)
    plan = folder.exact_plan(run := folder.read())
    return plan, {file.name: partial(folder.stored, run, f"files/{file.name}") for file in plan.files}
