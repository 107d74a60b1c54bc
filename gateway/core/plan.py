"""The frozen plan. Its hash is always taken over the stored JSON, never over these models."""

from datetime import datetime
from functools import cached_property
from typing import Any, Final, Literal

from pydantic import BaseModel, ConfigDict

from gateway.core.jsontext import Json, canonical, sha256
from gateway.core.rule import Need, Rule

FORMAT = 3  # Of every new plan. A release refuses a format that is later than its own.
SHORT_HASH = 12

ExecutorKind = Literal["script", "send_email", "http", "caller"]
SEND_EMAIL: Final = "send_email"
SENDMAIL: Final = "sendmail"  # A plan's `executor`, if `send_email` is to send a whole message as it stands.
HTTP: Final = "http"
CALLER: Final = "caller"


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class Approver(_Stored):
    """One person, however many addresses. Mail goes to the first."""

    id: str  # Their name in `[people]`, or else their address.
    emails: tuple[str, ...]  # Their addresses.
    whatsapp: str | None = None  # Their number.
    bridge: str | None = None  # What the chat bridge calls them.
    telegram: int | None = None  # Their Telegram id.

    @property
    def chats(self) -> dict[str, str]:
        """The person's address by provider. All but a phone number get a prefix, or they could pass for another's."""
        named = {name: f"{name}:{id}" for name in ("bridge", "telegram") if (id := getattr(self, name))}
        return named | ({"whatsapp": self.whatsapp} if self.whatsapp else {})

    def answers_from(self, sender: str) -> bool:
        return sender in self.emails or sender in self.chats.values()

    def is_same(self, other: "Approver") -> bool:
        """Whether two entries, such as a plan's and today's, are one person: by their name, or by any address."""
        return self.id == other.id or any(map(self.answers_from, (*other.emails, *other.chats.values())))


class Action(_Stored):
    """How the plan will run. Any difference between the frozen action and today's stops it."""

    kind: ExecutorKind  # The scope's `executor`.
    command: tuple[str, ...] = ()  # A script's program and arguments.
    scripts: dict[str, str] = {}  # By path as configured, each script's SHA-256.
    env_file: str | None = None  # Its path as configured.
    sender: str | None = None  # A mail's From.
    method: str | None = None  # An HTTP call's method.
    url: str | None = None  # As configured: with no payload and no secret in it.
    headers: dict[str, str] = {}  # As configured, like the URL.

    @property
    def is_callers(self) -> bool:
        """The proposer's own process claims the run and acts. The service never starts it."""
        return self.kind == CALLER

    @property
    def is_mail(self) -> bool:
        """The plan's `prepared` is an `Outgoing`, and the duplicate lock applies."""
        return self.kind == SEND_EMAIL


class Policy(_Stored):
    """A scope's rules at one moment. Durations are in seconds."""

    approvers: tuple[Approver, ...]  # Everyone who is asked at first.
    quorum: int  # How many of them must say yes.
    expires_in: float  # How long a request stays open.
    timeout: float  # How long the action may take.
    action: Action  # How the plan will run.
    unknown_exit_codes: tuple[int, ...] = ()  # The exit codes that mean "it may have happened".
    hold: float = 0  # The wait between approval and start.
    remind_after: float | None = None  # When to remind those who have not approved.
    escalate_after: float | None = None  # When to ask `escalate_to`.
    escalate_to: tuple[Approver, ...] = ()  # Further approvers, who count from then on.
    duplicate_window: float | None = None  # For how long the same body cannot reach a recipient again.
    yes_phrases: tuple[str, ...] = ()  # Further phrases that approve.
    rule: Rule | None = None
    """Only if `quorum` does not say it all. `tables`: the quorum and each `require`, as lists of `count`, `people`,
    `group` and `on_escalation`. `barred`: who does not count. `stand_ins`: by the person who is away."""

    def needs(self, *, escalated: bool = False) -> Rule:
        return self._rule.escalated() if escalated else self._rule

    @cached_property
    def _rule(self) -> Rule:
        first, further = (tuple(person.id for person in people) for people in (self.approvers, self.escalate_to))
        return self.rule or Rule(tables=((Need(count=self.quorum, people=first, on_escalation=further),),))

    @property
    def everyone(self) -> tuple[Approver, ...]:
        return self.approvers + self.escalate_to

    def person(self, sender: str) -> Approver | None:
        return next((person for person in self.everyone if person.answers_from(sender)), None)


class FrozenFile(_Stored):
    name: str  # Its name under `files/`.
    sha256: str  # Its hash.
    size: int  # In bytes.


class Terms(_Stored):
    """The plan without its content or token. The log's first event repeats it, so a run outlives a ruined plan."""

    format: int  # 3 in a new plan; 1 and 2 open too. An unknown one is refused, since it could be started wrongly.
    run_id: str  # The folder's name.
    plan_hash: str
    """The SHA-256 of the plan's RFC 8785 form, without `plan_hash` and `reply_token`. An integer beyond 2^53 keeps
    all its digits."""
    decision_scope: str  # The scope's name.
    summary: str  # The agent's one line for the approver.
    proposer: str  # Who proposed it.
    executor: str  # The script's name, or `send_email`, `sendmail` (a whole message), `http` or `caller`.
    created_at: datetime  # When it was frozen.
    expires_at: datetime  # From when nothing may start.
    policy: Policy  # The scope as it was then.
    files: tuple[FrozenFile, ...] = ()  # The proposal's files.
    allow_duplicate: bool = False  # Whether a mail may pass the duplicate lock.
    key: str | None = None  # The agent's name for this one action.
    revises: str | None = None  # The run that it replaces.
    requested_by: str | None = None  # Who asked the agent for it.
    not_before: datetime | None = None  # The earliest start.
    renews: str | None = None  # The run that it asks for again.
    renewed_by_gateway: bool = False  # Whether the gateway asked again by itself.
    authors: tuple[str, ...] = ()  # Who wrote the earlier versions in its line.
    asked_before: tuple[Approver, ...] = ()  # Who was asked about those versions, and can stop this one.
    bound: dict[str, str] | None = None  # By name, a keyed hash of each thing that is bound. Older formats have none.
    changes_in_a_row: int = 0  # How often the gateway has asked again in its line because a bound thing changed.

    @property
    def parent(self) -> str | None:
        return self.renews or self.revises

    @property
    def due_at(self) -> datetime:
        """The moment from which the plan's `expires_in` counts."""
        return self.not_before or self.created_at


class Plan(Terms):
    reply_token: str  # `approve_` and 100 random bits.
    risks: tuple[str, ...] = ()  # What the agent says could go wrong.
    payload: dict[str, Any]  # What the executor gets.
    prepared: dict[str, Any] = {}
    """What the executor made of the payload before the hash, such as a rendered mail; or `unpinned`, for code that
    is not frozen."""
    filled: tuple[str, ...] = ()  # The payload's keys that the proposal left out, and that got the schema's `default`.
    labels: dict[str, dict[str, Any]] = {}  # By payload key, the schema's `title`. Formats 1 and 2 add its `default`.
    shown: dict[str, str] = {}  # What the request shows of bound things, by their names.
    unbound: tuple[str, ...] = ()  # What could not be bound.

    @property
    def tag(self) -> str:
        """The end of every subject."""
        return f"[{self.reply_token} {self.plan_hash[:SHORT_HASH]}]"


def hashed_bytes(document: Json) -> bytes:
    """What the hash covers, and what a script reads on standard input."""
    return canonical({key: value for key, value in document.items() if key not in ("plan_hash", "reply_token")})


def plan_hash(document: Json) -> str:
    return sha256(hashed_bytes(document))


def terms_of(document: Json) -> Json:
    return {key: value for key, value in document.items() if key in Terms.model_fields}
