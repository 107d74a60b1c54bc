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

    id: str
    emails: tuple[str, ...]
    whatsapp: str | None = None
    bridge: str | None = None
    telegram: int | None = None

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

    kind: ExecutorKind
    command: tuple[str, ...] = ()
    scripts: dict[str, str] = {}  # Path as configured → SHA-256.
    env_file: str | None = None
    sender: str | None = None
    method: str | None = None
    url: str | None = None  # As configured, like the headers: with no payload and no secret in it.
    headers: dict[str, str] = {}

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
    quorum: int
    expires_in: float
    timeout: float
    action: Action
    unknown_exit_codes: tuple[int, ...] = ()
    hold: float = 0
    remind_after: float | None = None
    escalate_after: float | None = None
    escalate_to: tuple[Approver, ...] = ()
    duplicate_window: float | None = None
    yes_phrases: tuple[str, ...] = ()
    rule: Rule | None = None  # Unless `quorum` says it all. Ask `needs`.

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
    name: str
    sha256: str
    size: int


class Terms(_Stored):
    """The plan without its content or token. The log's first event repeats it, so a run outlives a ruined plan."""

    format: int
    run_id: str
    plan_hash: str
    decision_scope: str
    summary: str
    proposer: str
    executor: str
    created_at: datetime
    expires_at: datetime
    policy: Policy
    files: tuple[FrozenFile, ...] = ()
    allow_duplicate: bool = False
    key: str | None = None
    revises: str | None = None
    requested_by: str | None = None
    not_before: datetime | None = None
    renews: str | None = None
    renewed_by_gateway: bool = False
    authors: tuple[str, ...] = ()  # Of the earlier versions in its line.
    asked_before: tuple[Approver, ...] = ()  # They were asked about an earlier version, and can stop this one.
    bound: dict[str, str] | None = (
        None  # Keyed hashes: see `core/binding.py`. None in a plan from before there were any.
    )
    changes_in_a_row: int = 0  # How often the gateway has asked again in its line because one of those changed.

    @property
    def parent(self) -> str | None:
        return self.renews or self.revises

    @property
    def due_at(self) -> datetime:
        """The moment from which the plan's `expires_in` counts."""
        return self.not_before or self.created_at


class Plan(Terms):
    reply_token: str
    risks: tuple[str, ...] = ()
    payload: dict[str, Any]
    prepared: dict[str, Any] = {}  # What the executor made of the payload before the hash, such as a rendered mail.
    labels: dict[str, dict[str, Any]] = {}  # By payload key, the `title` and `default` in the scope's schema.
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
