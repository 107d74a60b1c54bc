"""[scopes.NAME] and [people.NAME]: who may approve what, and what then runs."""

import re
from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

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


class Person(Strict):
    emails: Annotated[tuple[Address, ...], OneOrMany] = ()
    whatsapp: str | None = None
    name: str | None = None
    aliases: Annotated[tuple[str, ...], OneOrMany] = ()

    @field_validator("whatsapp")
    @classmethod
    def _international(cls, number: str) -> str:
        compact = re.sub(r"[\s().-]", "", number)
        if not re.fullmatch(r"\+[1-9][0-9]{6,14}", compact):
            raise ValueError('write the number with its country code, such as "+15555550142"')
        return compact


class Scope(Strict):
    approvers: Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)]
    executor: ExecutorKind
    description: str = ""
    payload_schema: Annotated[dict[str, Any] | ConfigPath | None, Field(alias="schema")] = None
    front_matter: str | None = None
    check: Command | None = None
    expires_in: PositiveDuration = timedelta(hours=24)
    timeout: PositiveDuration = timedelta(minutes=10)

    quorum: Annotated[int, Field(ge=1)] = 1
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
