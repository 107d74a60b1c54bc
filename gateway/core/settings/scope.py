"""[scopes.NAME] and [people.NAME]: who may approve what, and what then runs."""

import re
from datetime import date, timedelta
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, StrictBool, field_validator, model_validator

from gateway.core import conditions, limits
from gateway.core.plan import ExecutorKind
from gateway.core.settings.types import Command, ConfigPath
from gateway.core.validation import Address, Duration, OneOrMany, PositiveDuration, Strict

_ONLY_FOR = {
    "command": "script",
    "pin": "script",
    "env_file": "script",
    "unknown_exit_codes": "script",
    "duplicate_window": "send_email",
}

_Require = Annotated[
    dict[str, Annotated[int, Field(ge=1, le=limits.GROUP, strict=True)]], Field(max_length=limits.NEEDS)
]


class Person(Strict):
    emails: Annotated[tuple[Address, ...], OneOrMany] = ()
    whatsapp: str | None = None
    bridge: str | None = None
    telegram: int | None = None
    name: str | None = None
    aliases: Annotated[tuple[str, ...], OneOrMany] = ()
    away_until: date | None = None  # Their last day away.
    stand_in: str | None = None

    @property
    def known_as(self) -> list[str]:
        """Every name, address and chat number that they have."""
        values = (value for key, value in self if value and key not in ("away_until", "stand_in"))
        return [str(one) for value in values for one in (value if isinstance(value, tuple) else [value])]

    @field_validator("away_until", mode="before")
    @classmethod
    def _a_day(cls, value: object) -> object:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
            raise ValueError("write their last day away, such as 2027-01-10")
        return value

    @field_validator("whatsapp")
    @classmethod
    def _international(cls, number: str) -> str:
        compact = re.sub(r"[\s().-]", "", number)
        if not re.fullmatch(r"\+[1-9][0-9]{6,14}", compact):
            raise ValueError('write the number with its country code, such as "+15555550142"')
        return compact

    @field_validator("bridge", mode="before")
    @classmethod
    def _as_the_bridge_has_it(cls, id: object) -> str:
        if type(id) not in (str, int) or not re.fullmatch(r"[^\x00-\x1f]{1,200}", str(id).strip()):
            raise ValueError('write what the bridge calls them, such as "5491155550142"')
        return str(id).strip()

    @field_validator("telegram", mode="before")
    @classmethod
    def _a_user_id(cls, id: object) -> int:
        if not re.fullmatch(r"[1-9][0-9]{0,15}", str(id)) or int(str(id)) >= 2**53:
            raise ValueError("must be their numeric id, not a username or a phone; `gateway pair` finds it")
        return int(str(id))


class PayloadRule(Strict):
    when: Annotated[dict[str, Any], AfterValidator(conditions.usable)]
    require: Annotated[_Require, Field(min_length=1)]


class Scope(Strict):
    approvers: Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)]
    executor: ExecutorKind
    description: str = ""
    payload_schema: Annotated[dict[str, Any] | ConfigPath | None, Field(alias="schema")] = None
    front_matter: str | None = None
    check: Command | None = None
    expires_in: PositiveDuration = timedelta(hours=24)
    schedule_ahead: Duration | None = None
    timeout: PositiveDuration = timedelta(minutes=10)

    quorum: Annotated[int, Field(ge=1)] = 1
    require: _Require = {}
    rules: Annotated[tuple[PayloadRule, ...], Field(max_length=limits.RULES)] = ()
    self_approval: StrictBool = True
    yes_phrases: Annotated[tuple[str, ...], OneOrMany, Field(max_length=50)] = ()
    hold: Duration = timedelta()
    remind_after: PositiveDuration | None = None
    escalate_after: PositiveDuration | None = None
    escalate_to: Annotated[tuple[str, ...], OneOrMany] = ()

    command: Command | None = None
    pin: Annotated[tuple[str, ...], OneOrMany] = ()
    env_file: str | None = None
    unknown_exit_codes: tuple[Annotated[int, Field(ge=1, le=255)], ...] = ()
    duplicate_window: PositiveDuration = timedelta(hours=12)

    @property
    def furthest_start(self) -> timedelta:
        """How far off `not_before` may be."""
        return self.expires_in if self.schedule_ahead is None else self.schedule_ahead

    @property
    def named(self) -> tuple[str, ...]:
        """Every person and group that some proposal could call on."""
        tables = (self.require, *(rule.require for rule in self.rules))
        return (*self.approvers, *self.escalate_to, *(group for table in tables for group in table))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.executor == "script" and not self.command:
            raise ValueError('executor = "script" needs a `command`')
        for key, executor in _ONLY_FOR.items():
            if key in self.model_fields_set and self.executor != executor:
                raise ValueError(f'`{key}` is only for executor = "{executor}"')
        if (self.escalate_after is None) != (not self.escalate_to):
            raise ValueError("`escalate_after` and `escalate_to` go together")
        for key in ("hold", "remind_after", "escalate_after"):
            if (getattr(self, key) or timedelta()) >= self.expires_in:
                raise ValueError(f"`{key}` must be shorter than `expires_in`")
        return self
