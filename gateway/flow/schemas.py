"""The JSON Schema that a scope may declare for its payloads."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.core import jsontext
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.jsontext import Json
from gateway.core.text import decode, one_line

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator

    from gateway.core.settings.scope import Scope
    from gateway.executors.ports import Executor
    from gateway.flow.ports import Context


def declared_schema(scope: Scope) -> Json | None:
    source = scope.payload_schema
    if not isinstance(source, Path):
        return source
    try:
        return dict(jsontext.parse(decode(source.read_bytes())))
    except (OSError, ValueError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ConfigError(f"Cannot use the schema {source}: {cause}. Check the scope's `schema`.") from None


def schema_of(context: Context, scope: Scope) -> Json:
    """What to show an agent that wants to propose in this scope."""
    return declared_schema(scope) or context.executor(scope.executor).payload_schema


class Schema:
    """A scope's schema, read once. If the scope declares none, every payload fits."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self.declared = scope, declared_schema(scope)
        properties = (self.declared or {}).get("properties")
        self.properties: Json = properties if isinstance(properties, dict) else {}

    @property
    def labels(self) -> Json:
        """What the request needs to show a payload in the schema's words."""
        return {key: {"title": title} for key, title in self._said_of_fields("title").items()}

    def check(self, payload: Json) -> None:
        """Raise ProposalError if the payload does not fit, and ConfigError if the schema cannot be used."""
        if not (problems := self._problems(payload)):
            return
        from jsonschema.exceptions import best_match  # noqa: PLC0415 (jsonschema)

        problem, front_matter = best_match(problems), self._scope.front_matter
        place = ".".join(["payload", *map(str, problem.absolute_path)])
        source = f" Front matter is read only from a file named {front_matter}." if front_matter else ""
        raise ProposalError(
            f"The payload does not fit the scope's schema: {one_line(f'{place}: {problem.message}', 300)}.{source}"
        )

    def defaults_for(self, executor: Executor, payload: Json) -> Json:
        """The defaults for the fields that a payload leaves out, if the schema and the action both take them."""
        defaults = Json()
        for key, default in self._said_of_fields("default").items():
            is_wanted = key not in payload and executor.has_place_for(self._scope, payload | defaults, key)
            if is_wanted and _is_json(default) and not self._problems(payload | defaults | {key: default}):
                defaults[key] = default
        return defaults

    def idle_defaults(self, executor: Executor) -> Iterator[tuple[str, str]]:
        """Each field whose default no payload ever gets, with the cause."""
        for key, default in self._said_of_fields("default").items():
            if not executor.has_place_for(self._scope, {}, key):
                yield key, "the action has no place for that field"
            elif isinstance(required := (self.declared or {}).get("required"), list) and key in required:
                yield key, "the field is required"
            elif not _is_json(default):
                yield key, "it is no JSON value"
            elif own := [one for one in self._problems({key: default}) if [*one.schema_path][:1] == ["properties"]]:
                yield key, one_line(own[0].message, 200)

    def _said_of_fields(self, word: str) -> Json:
        return {key: field[word] for key, field in self.properties.items() if isinstance(field, dict) and word in field}

    def _problems(self, payload: Json) -> list[ValidationError]:
        if self.declared is None:
            return []
        from jsonschema import SchemaError  # noqa: PLC0415 (jsonschema)
        from referencing.exceptions import Unresolvable  # noqa: PLC0415 (referencing)

        try:
            return list(self._validator.iter_errors(payload))
        except (SchemaError, Unresolvable) as error:
            cause = one_line(getattr(error, "message", str(error)), 200)
            raise ConfigError(f"The scope's `schema` is not a usable JSON Schema: {cause}.") from None

    @cached_property
    def _validator(self) -> Validator:
        from jsonschema.validators import validator_for  # noqa: PLC0415 (jsonschema)
        from referencing import Registry  # noqa: PLC0415 (referencing)

        assert self.declared is not None
        validator = validator_for(self.declared)
        validator.check_schema(self.declared)
        return validator(self.declared, registry=Registry())  # With its own registry, it fetches no $ref.


def _is_json(value: object) -> bool:
    """False for a TOML date, for example."""
    try:
        jsontext.check(value)
    except ValueError:
        return False
    return True
