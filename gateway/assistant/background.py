"""The assistant's work under `serve` and `poll`: users' messages, redrafts and killed turns.

Every service imports this, whether or not the assistant is used. At rest it costs one look at the index and a few
at empty folders.
"""

import logging
import threading
from collections.abc import Callable
from itertools import islice

from gateway.assistant import answers, intake
from gateway.assistant.board import Board
from gateway.assistant.report import latest_run
from gateway.assistant.tasks import Stage, TaskOutcome
from gateway.assistant.worker import Worker
from gateway.core import agenda, limits
from gateway.core.asks import PROPOSER, turn_of
from gateway.core.errors import GatewayError
from gateway.flow.ports import Chore, Context
from gateway.letters.background import files_with_changes
from gateway.letters.wording import Wording
from gateway.store.asks import Asks

log = logging.getLogger(__name__)

_EVERY = 0.5


def assistant_chores(context: Context) -> list[Chore]:
    watch = _Watch(context)
    return [Chore("assistant", watch.look, _EVERY, watch.stop.set)]


class _Watch:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._board = Board(context.store)
        self.stop = threading.Event()
        self._noted: set[str] = set()  # Runs that need no second look. The board knows it too, but is slower to ask.
        self._at_work: set[str] = set()  # Messages whose worker is in another process.

    def look(self) -> None:
        self._finish_turns()  # First, since a killed worker may not have written down its run.
        for run_id in (row.run_id for row in self._context.store.awaiting_revision(PROPOSER)):
            if run_id not in self._noted:
                self._on_its_own(self._open_revision, run_id)
        self._finish_turns()
        for ask_id in Asks(self._context.store).waiting():
            self._on_its_own(self._take_in, ask_id)
            if ask_id in self._at_work or self.stop.is_set():
                break  # The next message may be about this one's draft.

    def _take_in(self, ask_id: str) -> None:
        self._at_work.discard(ask_id)
        tasks = []
        if self._board.find(ask_id) or intake.open_turn(self._context, ask_id):
            self._finish(ask_id)
            tasks = self._board.read(ask_id).tasks
            if any(task.stage is Stage.WORKING for task in tasks):
                self._at_work.add(ask_id)
            if any(task.stage is Stage.WORKING or task.untold for task in tasks):
                return
        intake.report_outcome(self._context, ask_id, tasks)
        if not any(task.needs_worker for task in tasks):  # Else the model is tried again.
            Asks(self._context.store).understood(ask_id)

    def _finish_turns(self) -> None:
        for turn_id in self._board.busy():
            self._on_its_own(self._finish, turn_id)

    def _finish(self, turn_id: str) -> None:
        if not self._board.is_attended(turn_id):
            turn = self._board.find(turn_id)
            for name in {task.worker for task in turn.tasks if task.needs_worker} if turn else ():
                Worker(self._context, turn_id, name, unattended=True, stop=self.stop).work()
            self._board.rest(turn_id)

    def _open_revision(self, run_id: str) -> None:
        """Reopen the task behind a run that awaits changes. Only the board proves that a run is the assistant's."""
        store, settings = self._context.store, self._context.settings
        run = store.folder(run_id).read()
        if agenda.goes_on(run):
            return  # The gateway itself asks again.
        key = run.terms.key or ""
        if self._board.find(turn_of(key)):
            with self._board.edit(turn_of(key)) as turn:
                task = next((task for task in turn.tasks if task.key == key), None)
                if task and task.stage is Stage.WORKING:
                    return  # Its worker has yet to write the run down.
                if task and (latest := latest_run(store, task.run_id)) and latest.id == run_id:
                    task.revises, task.round = run_id, task.round + 1
                    task.origin, task.retries = answers.origin_of(self._context, turn, run), 0
                    given = dict(islice(files_with_changes(store.folder(run_id), run).items(), limits.FILES))
                    self._board.keep_files(turn, given)
                    task.given = list(given)
                    if task.origin:
                        self._board.enlist(turn, task.origin.person)
                    if task.round <= (rounds := settings.assistant.rounds):
                        task.reach(TaskOutcome())
                    else:
                        text = Wording(settings)("assistant.no_rounds", rounds=rounds)
                        task.reach(TaskOutcome(stage=Stage.OUT_OF_ROUNDS, text=text))
        self._noted.add(run_id)

    def _on_its_own(self, work: Callable[[str], None], subject: str) -> None:
        """Whatever goes wrong with one turn, the others carry on."""
        backoff, name = self._context.backoff, f"assistant {subject}"
        try:
            if backoff.ready(name):
                work(subject)
                backoff.forget(name)
        except Exception as error:
            if not backoff.is_failing(name):
                log.error("%s: %s", name, error, exc_info=not isinstance(error, GatewayError | OSError))
            backoff.failed(name)
