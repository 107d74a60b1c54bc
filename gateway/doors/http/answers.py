"""What the routes answer, for OpenAPI. These only describe: the answers themselves are the doors' own JSON."""

from datetime import datetime
from types import GenericAlias
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from gateway.audit.listing import FIELDS
from gateway.core.plan import ExecutorKind, FrozenFile
from gateway.core.rule import Rule
from gateway.core.states import State


class _Answer(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Error(_Answer):
    error: str
    """A stable code."""
    message: str


class Health(_Answer):
    ok: bool
    last_good_poll: datetime | None
    config: bool | None = None
    """False while the config does not load."""
    reading: bool | None = None
    sending: bool | None = None
    """False while requests cannot leave."""
    unsent_requests: int | None = None
    paused: bool | None = None
    age_seconds: float | None = None
    stale_after_seconds: float | None = None
    outages: dict[str, dict[str, str]] | None = None
    """Only with a key."""


class Scope(_Answer):
    name: str
    description: str
    executor: ExecutorKind
    expires_in_seconds: float
    schedule_ahead_seconds: float
    timezone: str | None
    """In which a `not_before` without an offset is read."""
    payload_schema: dict[str, Any] = Field(alias="schema")


class _Run(_Answer):
    run_id: str  # The run's id, and its folder's name.
    state: State  # How far it has got.
    plan_hash: str  # The hash of the frozen plan.
    decision_scope: str  # The scope's name.
    summary: str  # As proposed.
    proposer: str  # Who proposed it.
    executor: str  # What carries it out, as in the plan.
    approvers: list[str]  # Who has been asked.
    quorum: int  # How many of the scope's approvers must say yes.
    rule: Rule
    """Whose yeses are enough, as frozen in the plan."""
    waiting_for: list[str]  # While it is pending, who could give a missing yes.
    decided_by: list[str]  # The addresses of those who decided it.
    stood_in: dict[str, list[str]]
    """By stand-in, for whom their yes counted."""
    requested_by: str | None  # As proposed.
    created_at: datetime  # When it was frozen. All times are in UTC.
    not_before: datetime | None  # The earliest start.
    expires_at: datetime  # From when nothing may start.
    approved_at: datetime | None  # When it had enough yeses.
    started_at: datetime | None  # When it was claimed.
    ended_at: datetime | None
    """Null while the run is open."""
    reason: str | None
    """A code for why it ended so."""
    detail: str  # That reason, in a sentence.
    words: str
    """What the person wrote, if they ended it."""
    by: str | None
    """Who ended it, unless the executor or the clock did."""
    result: dict[str, Any] | None  # What the action reported.
    bounced: str | None  # Why a mail bounced, if one did.
    revises: str | None  # The run that it replaces.
    renews: str | None  # The run that it asks for again.
    successor: str | None  # The run that follows it.


class Status(_Run):
    asked_again: bool
    """The gateway itself asks again, as when a yes was read too late, so this run goes on as its successor."""


class Proposed(Status):
    is_new: bool  # False if the proposal found an earlier run.
    warning: str | None
    """Why the request has not been mailed yet."""


class Step(_Answer):
    seq: int
    at: datetime
    type: str
    text: str
    details: list[str]


class Story(_Run):
    payload: dict[str, Any] | None
    risks: list[str]
    files: list[FrozenFile]
    altered: list[str]
    replies: list[dict[str, Any]]
    timeline: list[Step]
    head: str
    next: str | None


_LISTED: dict[str, Any] = {name: field.annotation for name, field in _Run.model_fields.items()}
_LISTED |= {"state": State | Literal["damaged"], "decided_at": datetime}
_COLUMNS: dict[str, Any] = {name: (_LISTED[name] | None, ...) for name in FIELDS}
Entry = create_model(
    "Entry", __doc__="A damaged run has the cause as its summary, and null for what cannot be read.", **_COLUMNS
)
Entries: Any = GenericAlias(list, Entry)


class Claim(_Answer):
    ticket: str
    run_id: str
    plan_hash: str
    payload: dict[str, Any]
    files: list[FrozenFile]
    unknown_exit_codes: list[int]
    """If the action is a command that exits with one of these, report `unknown`."""
    lease_seconds: float
    """Report or extend within this time."""
