"""gateway.toml, as types. It holds no secret: it only says where to find them.

`make docs` makes the manual's page from the docstring under each key, in this folder.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, PrivateAttr, field_validator, model_validator

from gateway.core import limits
from gateway.core.plan import SEND_EMAIL, Approver
from gateway.core.settings.assistant import AssistantSettings
from gateway.core.settings.chats import BridgeSettings, TelegramSettings, WhatsAppSettings
from gateway.core.settings.http import HttpSettings, SmtpSettings
from gateway.core.settings.mailbox import MailboxSettings
from gateway.core.settings.scope import Person, Scope
from gateway.core.settings.types import Command, ConfigPath
from gateway.core.validation import Address, OneOrMany, Strict, parse_address, suggestion


class Settings(Strict):
    runs: Annotated[ConfigPath, Field(validate_default=True)] = Path("runs")
    """The folder for runs. It needs a local disk, for its locks, and is made readable by its owner alone."""
    language: Literal["en", "es"] = "en"
    """Of every mail and card. Replies are read in six languages either way."""
    timezone: str | None = None
    """Such as `"Europe/Madrid"`, for times in mails and proposals. Without it, mails use the machine's."""
    max_requests_per_hour: Annotated[int, Field(ge=1)] = 60
    """For each proposer. A runaway agent gets an error, and the approver no flood."""
    notify_command: Command | None = None
    """A program that gets each request, ending and outage [as JSON](operations.md#notify_command)."""
    digest_at: Annotated[tuple[str, ...], OneOrMany, Field(max_length=24)] = ()
    """Times of day, such as `["09:00"]`, at which each approver gets a [digest](digest.md) of what waits."""
    audit_bcc: Annotated[tuple[Address, ...], OneOrMany] = ()
    """Who gets a blind copy of every receipt."""
    vocabulary: Annotated[tuple[ConfigPath, ...], OneOrMany] = ()
    """Files with more [reply phrases](replies.md)."""
    mailbox: MailboxSettings
    """The account that sends requests and receives replies."""
    people: dict[str, Person] = {}
    """One person, however many addresses. They count once in a quorum, and are the assistant's contacts."""
    groups: dict[str, Annotated[tuple[str, ...], OneOrMany, Field(max_length=limits.GROUP)]] = {}
    """Each key names a list of people, addresses or other groups: `finance = ["ana", "sofi@example.net"]`. A group can
    be named wherever a person can, so no person may have its name.
    """
    scopes: dict[str, Scope] = {}
    """A kind of action: who approves it, and what then runs. A proposal can name neither."""
    assistant: AssistantSettings = Field(default_factory=AssistantSettings)
    """Which model drafts for the [assistant](assistant.md), and how far it may go."""
    whatsapp: WhatsAppSettings | None = None
    """[Cards](chat.md) through WhatsApp's Cloud API, and the webhook that hears their answers."""
    bridge: BridgeSettings | None = None
    """[Any chat](chat.md), through a program of yours."""
    telegram: TelegramSettings | None = None
    """A [Telegram bot](chat.md). The gateway polls it, so it needs no public address."""
    http: HttpSettings | None = None
    """The agents' [HTTP API](agents.md). Without this section it is off."""
    smtp: SmtpSettings | None = None
    """A port that takes [any program's mail](agents.md#any-programs-mail). Without this section it is off."""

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
        """The environment variables that lead to the gateway's own secrets, by their value or by a file's path."""
        return {name + suffix for name in self.secret_names for suffix in ("", "_FILE")}

    @property
    def secret_names(self) -> set[str]:
        """The environment variables that hold the gateway's own secrets: by convention, every key ending in `_env`."""
        sections = [value for _, value in (*self, *self.mailbox) if isinstance(value, Strict)]
        return {value for section in sections for key, value in section if key.endswith("_env") and value}

    @property
    def everyone_asked(self) -> tuple[Approver, ...]:
        """Everyone who could be asked, in any scope and for any proposal."""
        return self.everyone_in(*self.scopes.values())

    @property
    def assistant_users(self) -> tuple[Approver, ...]:
        return self.approvers(self.assistant.users)

    @cached_property
    def everyone(self) -> tuple[Approver, ...]:
        """Whoever the config names and can be mailed: approvers, the assistant's users, and all of `[people]`."""
        named = tuple(name for name, person in self.people.items() if person.emails)
        return self.approvers(
            (*named, *self.groups, *self.assistant.users, *(e for s in self.scopes.values() for e in s.named))
        )

    @property
    def own_addresses(self) -> frozenset[str]:
        """The mailbox's addresses that are also a person's own. Mail to them is mostly for that person."""
        return self.mailbox.addresses & {email for person in self.everyone for email in person.emails}

    @property
    def writes_from(self) -> str:
        """The From of a plan's mail. A plus address in an approver's own account is only for the gateway's mail."""
        mailbox = self.mailbox
        return mailbox.login if not mailbox.username and mailbox.login in self.own_addresses else mailbox.address

    def person_at(self, address: str) -> Approver | None:
        return next((person for person in self.everyone if address in person.emails), None)

    def everyone_in(self, *scopes: Scope) -> tuple[Approver, ...]:
        """Everyone whom these scopes could ask: at first, on escalation, by a rule or as a stand-in."""
        named = tuple(entry for scope in scopes for entry in scope.named)
        listed = (self.people[one.id] for one in self.approvers(named) if one.id in self.people)
        return self.approvers((*named, *(one.stand_in for one in listed if one.stand_in and one.absence)))

    def approvers(self, entries: tuple[str, ...]) -> tuple[Approver, ...]:
        """The distinct people behind a list of names, groups and addresses."""
        if entries not in self._behind:
            found: dict[str, Approver] = {}
            for person in map(self._approver, self._without_groups(entries, set())):
                found.setdefault(person.id, person)
            self._behind[entries] = tuple(found.values())
        return self._behind[entries]

    @cached_property
    def _behind(self) -> dict[tuple[str, ...], tuple[Approver, ...]]:
        """What `approvers` has found. Each reply and claim asks again, and each entry is compared with every person."""
        return {}

    def _without_groups(self, entries: tuple[str, ...], opened: set[str]) -> Iterator[str]:
        """The entries with groups replaced by their members. Each group is opened once, so groups may nest."""
        for entry in entries:
            group = next((name for name in self.groups if name.casefold() == entry.strip().casefold()), None)
            if group is None:
                yield entry
            elif group not in opened:
                opened.add(group)
                yield from self._without_groups(self.groups[group], opened)

    def _approver(self, entry: str) -> Approver:
        address = parse_address(entry) if "@" in entry else None
        for name, person in self.people.items():
            if address in person.emails or name.casefold() == entry.strip().casefold():
                if not person.emails:
                    raise ValueError(f"people.{name} needs an address in `emails` to be an approver")
                emails = sorted(person.emails, key=lambda email: email != address)
                return Approver(
                    id=name,
                    emails=tuple(emails),
                    whatsapp=person.whatsapp,
                    bridge=person.bridge if self.bridge else None,
                    telegram=person.telegram if self.telegram else None,
                )
        if address is None:
            hint = suggestion(entry, [*self.people, *self.groups])
            raise ValueError(f"{entry!r} is neither an address nor in [people] or [groups]{hint}")
        return Approver(id=address, emails=(address,))

    @field_validator("digest_at", mode="before")
    @classmethod
    def _times_of_day(cls, value: object) -> list[str]:
        """Times of day as HH:MM, from strings or from TOML's own unquoted times."""
        given = value if isinstance(value, list) else [value]
        found = [re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", str(time).strip()) for time in given]
        if not all(found):
            raise ValueError('write times of day, such as ["09:00", "17:30"]')
        return [f"{time[1]:0>2}:{time[2]}" for time in found if time]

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
            chats = Approver(id=name, emails=(), **person.model_dump(include={"whatsapp", "bridge", "telegram"})).chats
            for address in (*person.emails, *chats.values()):
                if owners.setdefault(address, name) != name:
                    raise ValueError(f"people: {address} is given to both {owners[address]} and {name}")
        return self

    @model_validator(mode="after")
    def _each_name_is_known(self) -> Self:
        taken = {name.casefold() for name in self.people}
        for name in self.groups:
            if name.casefold() in taken or not re.fullmatch(r"\w[\w .-]{0,63}", name):
                raise ValueError(f"groups: {name!r} must be a plain name that no person or other group has")
            taken.add(name.casefold())
        lists = {f"groups.{name}": members for name, members in self.groups.items()}
        lists |= {f"people.{name}.stand_in": (one.stand_in,) for name, one in self.people.items() if one.stand_in}
        lists["assistant.users"] = self.assistant.users
        for place, entries in lists.items():
            try:
                found = self.approvers(entries)
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from None
            if [f"people.{person.id}.stand_in" for person in found] == [place]:
                raise ValueError(f"{place}: nobody stands in for themselves")
        return self

    @model_validator(mode="after")
    def _requests_can_be_told_apart(self) -> Self:
        address, own = self.assistant.ask_address, self.mailbox.addresses
        if address and not self.assistant_users:
            raise ValueError("assistant.users: name who may write to `ask_address`")
        if address in own and any(own.intersection(user.emails) for user in self.assistant_users):
            plus = self.mailbox.address.replace("@", "+assistant@")
            raise ValueError(f"assistant.ask_address: each note to yourself would be a request; use one such as {plus}")
        return self

    @model_validator(mode="after")
    def _smtp_has_a_scope(self) -> Self:
        known = [name for name, scope in self.scopes.items() if scope.executor == SEND_EMAIL]
        if self.smtp and self.smtp.scope not in known:
            raise ValueError(f'smtp.scope: name one with executor = "send_email"{suggestion(self.smtp.scope, known)}')
        return self

    @model_validator(mode="after")
    def _each_scope_can_be_approved(self) -> Self:
        for name, scope in self.scopes.items():
            if not re.fullmatch(r"\w[\w.-]{0,63}", name):
                raise ValueError(f"scopes: {name!r} is not a plain name; use letters, digits, _ and -")
            try:
                first = {person.id for person in self.approvers(scope.approvers)}
                further = {person.id for person in self.approvers(scope.escalate_to)}
                self.approvers(scope.named)
            except ValueError as error:
                raise ValueError(f"scopes.{name}: {error}") from None
            if first & further:
                raise ValueError(f"scopes.{name}.escalate_to: {min(first & further)} is already an approver")
            if scope.quorum > len(first):
                raise ValueError(f"scopes.{name}.quorum: {scope.quorum} is more than its {len(first)} approver(s)")
        return self
