"""The JSON Schema that a scope may declare for its payloads."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.core import jsontext
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.jsontext import Json
from gateway.core.text import decode, one_line

if TYPE_CHECKING:
    from gateway.core.settings.scope import Scope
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


def properties_of(scope: Scope) -> Json:
    properties = (declared_schema(scope) or {}).get("properties")
    return properties if isinstance(properties, dict) else {}


def defaults_for(context: Context, scope: Scope, payload: Json) -> Json:
    """The schema's defaults for the fields that a payload leaves out, if the schema and the action both take them."""
    executor, defaults = context.executor(scope.executor), Json()
    for key, default in _said_of_fields(scope, "default").items():
        with suppress(ProposalError, ValueError):  # As for a `null` that stands for "no value", or a TOML date.
            if key not in payload and executor.has_place_for(scope, payload | defaults, key):
                jsontext.check(default)
                check_payload(scope, payload | defaults | {key: default})
                defaults[key] = default
    return defaults


def labels_of(scope: Scope) -> Json:
    """What the request needs to show a payload in the schema's words."""
    return {key: {"title": title} for key, title in _said_of_fields(scope, "title").items()}


def _said_of_fields(scope: Scope, word: str) -> Json:
    fields = properties_of(scope).items()
    return {key: field[word] for key, field in fields if isinstance(field, dict) and word in field}


def check_payload(scope: Scope, payload: Json) -> None:
    schema = declared_schema(scope)
    if schema is None:
        return
    from jsonschema import exceptions, validators  # noqa: PLC0415 (jsonschema)
    from referencing import Registry  # noqa: PLC0415 (referencing)
    from referencing.exceptions import Unresolvable  # noqa: PLC0415 (referencing)

    validator = validators.validator_for(schema)
    try:
        validator.check_schema(schema)
        # With a registry of its own, jsonschema fetches no $ref from the network.
        problem = exceptions.best_match(validator(schema, registry=Registry()).iter_errors(payload))
    except (exceptions.SchemaError, Unresolvable) as error:
        cause = one_line(getattr(error, "message", str(error)), 200)
        raise ConfigError(f"The scope's `schema` is not a usable JSON Schema: {cause}.") from None
    if problem:
        place = ".".join(["payload", *map(str, problem.absolute_path)])
        source = f" Front matter is read only from a file named {scope.front_matter}." if scope.front_matter else ""
        raise ProposalError(
            f"The payload does not fit the scope's schema: {one_line(f'{place}: {problem.message}', 300)}.{source}"
        )
