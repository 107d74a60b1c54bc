"""Strict models for what people write, and their errors in plain words."""

import difflib
import re
from datetime import timedelta
from email.utils import getaddresses
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from gateway.core.text import one_line
from gateway.core.times import parse_duration

_ADDRESS = re.compile(r"[a-z0-9!#$%&'*+/=?^_`{|}~-]+(\.[a-z0-9!#$%&'*+/=?^_`{|}~-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)*")
_NAMED = re.compile(r'(?:"[^"\r\n]*"\s*|[^<>@"\r\n]*)<([^<>]*)>')


class UnknownKey(ValueError):
    def __init__(self, key: str, hint: str) -> None:
        super().__init__(f"unknown key {key[:60]!r}{hint}")
        self.key = key


class Strict(BaseModel):
    """An unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise UnknownKey(str(key), cls.hint(str(key), known))
        return data

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        return suggestion(key, known)


def suggestion(word: str, known: list[str]) -> str:
    near = difflib.get_close_matches(word[:100].lower(), known, n=1)
    return f"; did you mean {near[0]!r}?" if near else f"; the known ones are: {', '.join(known) or 'none'}"


def no_such_scope(name: str, known: list[str]) -> str:
    return f"There is no scope {one_line(name, 60)!r}{suggestion(name, known)}"


def explain(error: ValidationError) -> str:
    """The first problem, with its place. The value is left out: it may be a secret in the wrong key."""
    first = error.errors()[0]
    place = ".".join(str(part) for part in first["loc"])
    message = "is required" if first["type"] == "missing" else first["msg"].removeprefix("Value error, ")
    message = message.replace("a valid tuple", "a list").replace("Tuple", "List").replace(" after validation", "")
    return one_line(f"{place}: {message}" if place else message)


def parse_address(text: str) -> str:
    """The one address in "Ana <Ana@Example.com>", in lower case."""
    text = text.strip()
    named = _NAMED.fullmatch(text) if len(text) < 1000 else None
    local, _, domain = (named[1] if named else text).strip().lower().removeprefix("mailto:").rpartition("@")
    try:
        address = f"{local}@{domain.encode('idna').decode()}" if len(domain) <= 254 else ""  # It takes quadratic time.
    except UnicodeError:
        address = ""
    if len(address) > 254 or "=?" in address or not _ADDRESS.fullmatch(address):
        is_shallow = len(text) < 1000 and text.count("(") + text.count(":") < 100  # `getaddresses` recurses into each.
        several = is_shallow and sum("@" in found for _, found in getaddresses([text])) > 1
        problem = "holds several addresses; list them one by one" if several else "is not a mail address"
        raise ValueError(f"{text[:80]!r} {problem}")
    return address


def parse_addresses(text: str) -> list[str]:
    """Each address in a typed list. Only what follows an address parts two, so a name may hold a comma."""
    parted = re.sub(r'(@[^\s,;"@]+)[\s,;]+', "\\1\n", text.strip())
    return [parse_address(entry) for entry in parted.rstrip().split("\n")]


def _positive(value: timedelta) -> timedelta:
    if not value:
        raise ValueError("must be longer than zero")
    return value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Address = Annotated[str, AfterValidator(parse_address)]
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
OneOrMany = BeforeValidator(_listed)
