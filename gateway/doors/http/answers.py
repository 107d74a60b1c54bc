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
    run_id: str
    state: State
    plan_hash: str
    decision_scope: str
    summary: str
    proposer: str
    executor: str
    approvers: list[str]
    quorum: int
    rule: Rule
    """Whose yeses are enough, as frozen in the plan."""
    waiting_for: list[str]
    decided_by: list[str]
    stood_in: dict[str, list[str]]
    """By stand-in, for whom their yes counted."""
    requested_by: str | None
    created_at: datetime
    not_before: datetime | None
    expires_at: datetime
    approved_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    """Null while the run is open."""
    reason: str | None
    """A code for why it ended so."""
    detail: str
    words: str
    """What the person wrote, if they ended it."""
    by: str | None
    """Who ended it, unless the executor or the clock did."""
    result: dict[str, Any] | None
    bounced: str | None
    revises: str | None
    renews: str | None
    successor: str | None


class Status(_Run):
    asked_again: bool
    """A yes was read too late, so this expired run goes on as its successor."""


class Proposed(Status):
    is_new: bool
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
