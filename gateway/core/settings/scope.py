"""[scopes.NAME] and [people.NAME]: who may approve what, and what then runs."""

import re
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, field_validator, model_validator

from gateway.core import conditions, limits
from gateway.core.plan import ExecutorKind
from gateway.core.settings.http_call import usable_headers, usable_url
from gateway.core.settings.types import Command, ConfigPath
from gateway.core.validation import Address, Duration, OneOrMany, PositiveDuration, Strict

_ONLY_FOR = {
    "command": ["script"],
    "pin": ["script"],
    "env_file": ["script", "http"],
    "unknown_exit_codes": ["script", "caller"],
    "duplicate_window": ["send_email"],
    "method": ["http"],
    "url": ["http"],
    "headers": ["http"],
}

_Require = Annotated[
    dict[str, Annotated[int, Field(ge=1, le=limits.GROUP, strict=True)]], Field(max_length=limits.NEEDS)
]


class Person(Strict):
    emails: Annotated[tuple[Address, ...], OneOrMany] = ()
    """Requests go to the first, or to the one that the scope names. A reply may come from any."""
    whatsapp: str | None = None
    """Their number, with its country code."""
    bridge: str | None = None
    """What your chat bridge calls them."""
    telegram: int | None = None
    """Their numeric id, which `gateway pair` writes."""
    name: str | None = None
    """Their full name. Mail to them carries it."""
    aliases: Annotated[tuple[str, ...], OneOrMany] = ()
    """What else the assistant may know them by."""
    away_from: date | None = None
    """Their first day away. Without it they are away already, and without `away_until` until further notice."""
    away_until: date | None = None
    """Their last day away, such as `2027-01-10`, in the config's `timezone`."""
    stand_in: str | None = None
    """Who is also asked, and may fill their place, in requests that are made while they are away."""

    @property
    def known_as(self) -> list[str]:
        """Every name, address and chat number that they have."""
        values = (value for key, value in self if value and key not in ("away_from", "away_until", "stand_in"))
        return [str(one) for value in values for one in (value if isinstance(value, tuple) else [value])]

    @property
    def absence(self) -> tuple[date, date] | None:
        """Their first and last day away."""
        return (self.away_from or date.min, self.away_until or date.max) if self.away_from or self.away_until else None

    @model_validator(mode="after")
    def _leaves_first(self) -> Self:
        if self.absence and self.absence[0] > self.absence[1]:
            raise ValueError("`away_from` is after `away_until`")
        return self

    @field_validator("away_from", "away_until", mode="before")
    @classmethod
    def _a_day(cls, value: object) -> object:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
            raise ValueError("write a day, such as 2027-01-10")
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
    """A JSON Schema for the payload."""
    require: Annotated[_Require, Field(min_length=1)]
    """What a payload that fits also needs, written like the scope's `require`."""


class Scope(Strict):
    approvers: Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)]
    """Addresses, or names from `[people]` and `[groups]`."""
    executor: ExecutorKind
    """[What happens after a yes](executors.md)."""
    description: str = ""
    """Shown to agents and to the assistant."""
    payload_schema: Annotated[dict[str, Any] | ConfigPath | None, Field(alias="schema")] = None
    """A JSON Schema that the payload must fit. Its top-level titles and defaults are [used](mails.md#the-request)."""
    front_matter: str | None = None
    """A file of the proposal, such as `"post.md"`, whose YAML front matter [moves into the
    payload](executors.md#before-anyone-is-asked).
    """
    check: Command | None = None
    """A program that may [refuse a plan](executors.md#before-anyone-is-asked) before anyone is asked. It runs again
    just before the start.
    """
    preview: Command | None = None
    """A read-only program that prints [what the plan would do](executors.md#previews). The request shows that, and
    nothing starts if it has changed.
    """
    preview_env_file: str | None = None
    """Like `env_file`, for the `preview`, which never gets that one."""
    expires_in: PositiveDuration = timedelta(hours=24)
    """How long a request stays open. A proposal may ask for less, never more."""
    schedule_ahead: Duration | None = None
    """How far off a proposal's `not_before` may be. Without it, `expires_in`. `"0"` allows none."""
    timeout: PositiveDuration = timedelta(minutes=10)
    """For a script, an HTTP call or a remote caller. Past it the run is `unknown`."""

    quorum: Annotated[int, Field(ge=1)] = 1
    """How many different people of `approvers` must say yes. One no, or one request for changes, ends the run."""
    require: _Require = {}
    """Further people who are asked and must say yes, such as `{ finance = 1, managers = 1 }`. See
    [how they are counted](policy.md#quorums-and-rules).
    """
    rules: Annotated[tuple[PayloadRule, ...], Field(max_length=limits.RULES)] = ()
    """[Further needs](#scopesnamerules) that depend on the payload. A rule never lowers any."""
    self_approval: StrictBool = True
    """If `false`, a yes does not count from the proposer, the proposal's `requested_by` or their stand-ins. They can
    still stop the run.
    """
    yes_phrases: Annotated[tuple[str, ...], OneOrMany, Field(max_length=50)] = ()
    """Further phrases that approve in this scope, such as `["pay it"]`."""
    hold: Duration = timedelta()
    """A wait between approval and start, in which "stop" cancels. It counts from when its notice has left by mail, and
    must end before the request expires.
    """
    remind_after: PositiveDuration | None = None
    """When to remind those who have not approved, once."""
    escalate_after: PositiveDuration | None = None
    """When to send the request to `escalate_to`, once."""
    escalate_to: Annotated[tuple[str, ...], OneOrMany] = ()
    """Further approvers, who count from then on."""

    command: Command | None = None
    """`script`: the program and its arguments. `{files}` is a folder with copies of the frozen files. A bare name is
    looked for beside the config, then on `PATH`.
    """
    pin: Annotated[tuple[str, ...], OneOrMany] = ()
    """`script`: more files that must not change before the start, such as a template that it reads."""
    env_file: str | None = None
    """`script` and `http`: a file of `NAME=value` lines, such as its API key. `${NAME}` is not expanded."""
    unknown_exit_codes: tuple[Annotated[int, Field(ge=1, le=255)], ...] = ()
    """`script`, `gateway run`: the exit codes by which it says "it may have happened"."""
    method: Literal["POST", "PUT", "PATCH", "DELETE", "GET"] = "POST"
    """`http`: the call's method."""
    url: Annotated[str, AfterValidator(usable_url)] | None = None
    """`http`: a URL. In its path, `{name}` is a field of the payload."""
    headers: Annotated[dict[str, str], AfterValidator(usable_headers)] = {}
    """`http`: the call's headers. `${NAME}` comes from the `env_file`."""
    duplicate_window: PositiveDuration = timedelta(hours=12)
    """`send_email`: for how long [the same body](executors.md#the-duplicate-lock) cannot reach the same recipient
    again. An open run uses the longer of its frozen value and today's.
    """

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
        if self.executor == "http" and not self.url:
            raise ValueError('executor = "http" needs a `url`')
        for key, executors in _ONLY_FOR.items():
            if key in self.model_fields_set and self.executor not in executors:
                raise ValueError(f"`{key}` is only for executor = " + " or ".join(f'"{one}"' for one in executors))
        if self.preview_env_file and not self.preview:
            raise ValueError("`preview_env_file` needs a `preview`")
        if (self.escalate_after is None) != (not self.escalate_to):
            raise ValueError("`escalate_after` and `escalate_to` go together")
        for key in ("hold", "remind_after", "escalate_after"):
            if (getattr(self, key) or timedelta()) >= self.expires_in:
                raise ValueError(f"`{key}` must be shorter than `expires_in`")
        return self
