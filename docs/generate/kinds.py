"""A Python annotation, in the words of someone who writes TOML or reads JSON."""

import json
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from gateway.core.settings.http import Endpoint
from gateway.core.settings.types import Command, PrivateUrl, VariableName
from gateway.core.validation import Address

_NAMES = [
    (Address, "address"),
    (Command, "command"),
    (Endpoint, "host:port"),
    (PrivateUrl, "URL"),
    (VariableName, "variable"),
    (Path, "path"),
    (timedelta, "duration"),
    (date, "date"),
    (bool, "boolean"),
    (int, "number"),
    (str, "string"),
]
_PLURALS = {"address": "addresses"}


def kind(annotation: Any, *, mapping: str, null: bool = False) -> str:
    """`mapping` is the format's word for one. TOML has no null."""

    def inner(part: Any) -> str:
        return kind(part, mapping=mapping, null=null)

    if name := next((name for known, name in _NAMES if known == annotation), None):
        return name
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return inner(parts[0])
    if origin is Literal:
        return ", ".join(f"`{json.dumps(part)}`" for part in parts)
    if origin in (Union, UnionType):
        return " or ".join(
            "null" if part is NoneType else inner(part) for part in parts if null or part is not NoneType
        )
    if origin in (tuple, Sequence):
        item = "list" if get_origin(parts[0]) is Sequence else inner(parts[0])
        return f"list of {_PLURALS.get(item, item + 's')}"
    assert origin in (dict, Mapping) or isinstance(annotation, type), annotation
    return mapping
