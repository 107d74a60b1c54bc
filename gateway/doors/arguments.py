"""Whether a tool can take a call's arguments. Otherwise a person would approve a call that cannot run."""

from collections.abc import Collection
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from gateway.core.jsontext import Json
from gateway.core.text import one_line


def misfit(schema: object, arguments: Json, supplied: Collection[str] = ()) -> str | None:
    """What a JSON Schema or a pydantic model finds wrong, apart from the fields that the framework has `supplied`.

    A schema that cannot be applied finds nothing: the call is asked about, and its tool has the last word.
    """
    problems: list[tuple[Collection[object], str]] = []
    with suppress(Exception):
        if isinstance(schema, dict):
            from jsonschema import validators  # noqa: PLC0415 (jsonschema)
            from referencing import Registry  # noqa: PLC0415 (referencing)

            kind = validators.validator_for(schema)
            kind.check_schema(schema)
            errors = kind(schema, registry=Registry()).iter_errors(arguments)  # So no $ref is fetched.
            problems = [(error.absolute_path, error.message) for error in errors]
        elif isinstance(schema, type) and issubclass(schema, BaseModel):
            try:
                schema.model_validate(arguments)
            except ValidationError as error:
                found = ((each["loc"], each["msg"]) for each in error.errors())
                problems = [(place, said) for place, said in found if not (place and place[0] in supplied)]
    return (
        one_line("; ".join(f"{'.'.join(['arguments', *map(str, at)])}: {said}" for at, said in problems), 500) or None
    )
