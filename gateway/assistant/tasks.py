"""What the board keeps: a turn for each request, and its tasks."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, ConfigDict

from gateway.core.asks import Forwarded, Origin
from gateway.core.errors import NotFound
from gateway.core.jsontext import Json

FIRST_WORKER = "turn"
ADDRESSEES = ("to", "cc", "bcc")


class Stage(StrEnum):
    WORKING = "working"  # It needs a draft, or has one that is not yet known to be proposed.
    PROPOSED = "proposed"  # From here on, its run says how it stands.
    ANSWERED = "answered"
    QUESTION = "question"
    MERGED = "merged"  # Another task of the turn already does this.
    FAILED = "failed"
    OUT_OF_ROUNDS = "out_of_rounds"
    DISMISSED = "dismissed"


WAITING = (Stage.QUESTION, Stage.FAILED, Stage.OUT_OF_ROUNDS)  # For a person.


class _Kept(BaseModel):
    model_config = ConfigDict(extra="ignore", defer_build=True)


class TaskDraft(_Kept):
    """A proposal whose recipients are addresses and whose files are the turn's."""

    scope: str
    summary: str
    risks: list[str]
    payload: Json
    files: list[str]
    is_mail: bool
    written: dict[str, str] = {}  # The content of those `files` that the model wrote.
    quote: str = ""  # The end of its body that is somebody else's mail.
    not_before: str | None = None


class TaskOutcome(_Kept):
    """Where a task stands."""

    stage: Stage = Stage.WORKING
    text: str = ""  # The answer, the question, or the reason for a failure.
    note: str = ""
    warning: str = ""  # The flow's, and so in English.
    draft: TaskDraft | None = None
    sketch: Json | None = None  # The draft as the model wrote it, for its next attempt.
    to_confirm: list[str] = []  # What a yes to the question vouches for: addresses, and marks of look-alikes.
    same_as: str | None = None
    cause: str = ""  # Of a failure: an error's code, by which it is told in the person's language.
    retry_at: datetime | None = None
    continues: str | None = None  # The task of an earlier turn that this one answers, changes or cancels.
    replaces: str | None = None  # That task's open run.
    cancels: bool = False
    resembles: str | None = None  # The task of an earlier turn for whose sake it is a question.

    @classmethod
    def failure(cls, reason: str, sketch: Json | None = None, cause: str = "proposal") -> Self:
        return cls(stage=Stage.FAILED, text=reason, sketch=sketch, cause=cause)


class Exchange(_Kept):
    """What the person said to a question, or to a failure."""

    question: str
    answer: str
    key: str | None = None
    confirmed: list[str] = []


class Task(_Kept):
    id: str
    text: str
    is_whole_request: bool = False  # Until the model has split it, so that a request is on the board from the start.
    worker: str = FIRST_WORKER
    outcome: TaskOutcome = TaskOutcome()
    exchanges: list[Exchange] = []
    material: list[str] = []  # Given for this task alone.
    run_id: str | None = None
    revises: str | None = None
    round: int = 0
    untold: bool = False  # notify_command has yet to hear of the outcome, and so has the person.
    told_at: datetime | None = None
    origin: Origin | None = None  # Of whoever asked for this round's changes.
    given: list[str] = []  # Files attached in this round. They take the place of frozen ones.
    quote: str = ""  # That of its last draft.
    retries: int = 0  # By the service, since the model last answered.

    @property
    def stage(self) -> Stage:
        return self.outcome.stage

    @property
    def is_delegated(self) -> bool:
        return self.worker != FIRST_WORKER

    @property
    def needs_worker(self) -> bool:
        return self.stage is Stage.WORKING or self.untold or self.outcome.retry_at is not None

    @property
    def key(self) -> str:
        """The key of the task's proposal. Whoever proposes this round, and however often, there is one run."""
        return f"{self.id}/{self.round}"

    def reach(self, outcome: TaskOutcome) -> None:
        self.outcome, self.untold = outcome, outcome.stage is not Stage.WORKING

    def reopen(self, *, keep_draft: bool = True) -> None:
        old = self.outcome
        # The reason for a failure stays, so that the model can avoid it.
        reason = old.text if old.stage is Stage.FAILED and old.sketch else ""
        kept = {"draft": old.draft, "continues": old.continues, "replaces": old.replaces} if keep_draft else {}
        self.reach(TaskOutcome(text=reason, sketch=old.sketch).model_copy(update=kept))


class Turn(_Kept):
    id: str
    request: str
    key: str | None = None
    material: list[str] = []
    files: dict[str, str] = {}  # Name → SHA-256.
    created_at: datetime
    changed_at: datetime
    tasks: list[Task]
    conversation: str | None = None
    origin: Origin | None = None  # None at a terminal.
    asked_at: datetime | None = None  # If it came by a channel.
    forwarded: Forwarded | None = None
    confirmed: list[str] = []  # It is a yes to questions that asked about these.
    answers: str | None = None  # It is a yes to this task's question, and to no other.
    under: str | None = None  # It is a reply to this run's preview or card.
    allow_duplicate: bool = False

    @property
    def person(self) -> str:
        return self.origin.person if self.origin else ""

    def task(self, task_id: str) -> Task:
        for task in self.tasks:
            if task.id == task_id:
                return task
        raise NotFound(f"There is no task {task_id!r}. See `gateway board`.")

    def add(self, text: str, worker: str) -> Task:
        self.tasks.append(Task(id=f"{self.id}-{len(self.tasks) + 1}", text=text, worker=worker))
        return self.tasks[-1]

    def may_split(self, task: Task) -> bool:
        """Whether the model may split this task. Not beside other tasks, which the split could open again."""
        return task.is_whole_request or (len(self.tasks) == 1 and not task.is_delegated and not task.revises)
