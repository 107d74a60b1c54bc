"""gateway.toml, as types. Secrets never stand in it: it only says where to find them."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, PrivateAttr, field_validator, model_validator

from gateway.core.plan import Approver
from gateway.core.settings.assistant import AssistantSettings
from gateway.core.settings.http import HttpSettings
from gateway.core.settings.mailbox import MailboxSettings
from gateway.core.settings.scope import Person, Scope
from gateway.core.settings.types import Command, ConfigPath
from gateway.core.settings.whatsapp import WhatsAppSettings
from gateway.core.validation import Address, OneOrMany, Strict, parse_address, suggestion


class Settings(Strict):
    runs: Annotated[ConfigPath, Field(validate_default=True)] = Path("runs")
    language: Literal["en", "es"] = "en"
    timezone: str | None = None
    max_requests_per_hour: Annotated[int, Field(ge=1)] = 60
    notify_command: Command | None = None
    audit_bcc: Annotated[tuple[Address, ...], OneOrMany] = ()
    vocabulary: Annotated[tuple[ConfigPath, ...], OneOrMany] = ()
    mailbox: MailboxSettings
    people: dict[str, Person] = {}
    scopes: dict[str, Scope] = {}
    assistant: AssistantSettings = Field(default_factory=AssistantSettings)
    whatsapp: WhatsAppSettings | None = None
    http: HttpSettings | None = None

    _path: Path = PrivateAttr()

    def model_post_init(self, context: dict[str, Path]) -> None:
        self._path = context["path"]

    @property
    def path(self) -> Path:
        return self._path

    @property
    def folder(self) -> Path:
        return self._path.parent

    @property
    def secret_variables(self) -> set[str]:
        """The environment variables that hold the gateway's own secrets: by convention, every key ending in `_env`."""
        sections = [value for _, value in (*self, *self.mailbox) if isinstance(value, Strict)]
        return {value for section in sections for key, value in section if key.endswith("_env") and value}

    @property
    def everyone_asked(self) -> tuple[Approver, ...]:
        """In any scope, at first or on escalation."""
        return self.approvers(
            tuple(one for scope in self.scopes.values() for one in scope.approvers + scope.escalate_to)
        )

    def approvers(self, entries: tuple[str, ...]) -> tuple[Approver, ...]:
        """The distinct people behind a list of names and addresses."""
        found: dict[str, Approver] = {}
        for entry in entries:
            person = self._approver(entry)
            found.setdefault(person.id, person)
        return tuple(found.values())

    def _approver(self, entry: str) -> Approver:
        address = parse_address(entry) if "@" in entry else None
        for name, person in self.people.items():
            if address in person.emails or name.casefold() == entry.strip().casefold():
                if not person.emails:
                    raise ValueError(f"people.{name} needs an address in `emails` to be an approver")
                emails = sorted(person.emails, key=lambda email: email != address)
                return Approver(id=name, emails=tuple(emails), whatsapp=person.whatsapp)
        if address is None:
            raise ValueError(f"{entry!r} is neither an address nor in [people]{suggestion(entry, list(self.people))}")
        return Approver(id=address, emails=(address,))

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'{name!r} is not a time zone; write one such as "Europe/Madrid"') from None
        return name

    @model_validator(mode="after")
    def _each_address_is_one_person(self) -> Self:
        owners: dict[str, str] = {}
        for name, person in self.people.items():
            for address in filter(None, (*person.emails, person.whatsapp)):
                if owners.setdefault(address, name) != name:
                    raise ValueError(f"people: {address} is given to both {owners[address]} and {name}")
        return self

    @model_validator(mode="after")
    def _each_scope_can_be_approved(self) -> Self:
        for name, scope in self.scopes.items():
            if not re.fullmatch(r"\w[\w.-]{0,63}", name):
                raise ValueError(f"scopes: {name!r} is not a plain name; use letters, digits, _ and -")
            try:
                first = {person.id for person in self.approvers(scope.approvers)}
                further = {person.id for person in self.approvers(scope.escalate_to)}
            except ValueError as error:
                raise ValueError(f"scopes.{name}: {error}") from None
            if first & further:
                raise ValueError(f"scopes.{name}.escalate_to: {min(first & further)} is already an approver")
            if scope.quorum > len(first):
                raise ValueError(f"scopes.{name}.quorum: {scope.quorum} is more than its {len(first)} approver(s)")
        return self
