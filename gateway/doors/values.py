"""Python values as JSON, and back. A value is refused unless it comes back as it was given."""

import json
from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass, fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from uuid import UUID

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter, ValidationError

from gateway.core import jsontext, limits
from gateway.core.text import one_line

_SCALARS = (Decimal, date, time, timedelta, UUID, PurePath)


class _NotPlain(ValueError):
    pass


@dataclass(frozen=True)
class FrozenValue:
    json: Any
    thaw: Callable[[Any], Any]  # Makes the value from JSON.
    is_plain: bool


def freeze(value: Any, annotation: Callable[[], Any], place: str) -> FrozenValue:
    """A value as JSON, with a way back. Plain data goes as it is, and anything else by its annotation."""
    try:
        plain = _copy(value, place)
    except _NotPlain as error:
        if (kind := annotation()) is None:
            raise ValueError(f"{error}, and it has no annotation to be rebuilt by") from None
        return _typed(value, _narrowed(kind, value), place)
    jsontext.check(plain, place)
    return FrozenValue(json.loads(json.dumps(plain)), lambda frozen: _shaped(frozen, plain), is_plain=True)


def whole(value: Any, place: str) -> Any:
    """The JSON of a value that needs no rebuilding. Its own types must show that the JSON leaves nothing out."""
    if isinstance(value, dict):
        return {str(key): whole(item, f"{place}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        items = [whole(item, f"{place}[{index}]") for index, item in enumerate(value)]
        return sorted(items, key=json.dumps) if isinstance(value, Set) else items
    return freeze(value, lambda: type(value), place).json


def rebuild(frozen: Any, kind: Any) -> Any:
    """A value of type `kind` from its JSON, by field names, since an alias may work in one direction only."""
    return TypeAdapter(kind).validate_json(json.dumps(frozen), strict=False, by_alias=False, by_name=True)


def _narrowed(kind: Any, value: Any) -> Any:
    """Narrow a union to a scalar value's own type, since `str | Path` would make a string of a path."""
    bare = get_args(kind)[0] if get_origin(kind) is Annotated else kind
    if isinstance(value, _SCALARS) and get_origin(bare) in (Union, UnionType):
        return type(value) if any(member in type(value).__mro__ for member in get_args(bare)) else kind
    return kind


def _typed(value: Any, kind: Any, place: str) -> FrozenValue:
    name = type(value).__name__
    try:
        adapter = TypeAdapter(kind)
        frozen = adapter.dump_python(value, mode="json", by_alias=False, round_trip=True, warnings="error")
        frozen = _ordered(frozen, value)
        model = rebuild(frozen, kind)
    except (ValueError, TypeError, PydanticUserError) as error:
        said = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        cause = one_line(said.partition("\n")[0], 80).rstrip(".:")
        raise ValueError(f"{place} is of type {name}, which cannot be frozen by its annotation ({cause})") from None
    jsontext.check(frozen, place)
    _mark_as_set(model, value)
    if type(model) is not type(value):
        raise ValueError(f"{place} is of type {name}, which its annotation would turn into {type(model).__name__}")
    if model != value:
        raise ValueError(f"{place} would not come back the same from JSON: part of this {name} is secret or altered")
    return FrozenValue(frozen, lambda frozen: _mark_as_set(rebuild(frozen, kind), model), is_plain=False)


def _ordered(frozen: Any, given: Any) -> Any:
    """The JSON with its sets sorted. Their order differs between processes, and one call must be one plan."""
    if isinstance(given, RootModel):
        return _ordered(frozen, given.root)
    if isinstance(frozen, dict) and isinstance(given, Mapping) and len(frozen) == len(given):
        return {key: _ordered(frozen[key], item) for key, item in zip(frozen, given.values(), strict=True)}
    if isinstance(frozen, dict):
        return {name: _ordered(item, getattr(given, name, None)) for name, item in frozen.items()}
    if isinstance(frozen, list) and isinstance(given, Collection) and len(frozen) == len(given):
        items = [_ordered(*pair) for pair in zip(frozen, given, strict=True)]
        return sorted(items, key=json.dumps) if isinstance(given, Set) else items
    return frozen


def _mark_as_set(rebuilt: Any, given: Any) -> Any:
    """Mark as set only the fields that the caller set, or an update by `exclude_unset` would write the defaults."""
    if isinstance(rebuilt, BaseModel) and isinstance(given, BaseModel):
        rebuilt.model_fields_set.intersection_update(given.model_fields_set)
        _mark_as_set(vars(rebuilt), vars(given))
    elif is_dataclass(rebuilt) and type(rebuilt) is type(given):
        for field in fields(rebuilt):
            _mark_as_set(getattr(rebuilt, field.name, None), getattr(given, field.name, None))
    elif isinstance(rebuilt, dict) and isinstance(given, dict):
        for key in rebuilt.keys() & given.keys():
            _mark_as_set(rebuilt[key], given[key])
    elif isinstance(rebuilt, list | tuple) and isinstance(given, list | tuple):
        for pair in zip(rebuilt, given, strict=False):
            _mark_as_set(*pair)
    return rebuilt


def _copy(value: Any, place: str, depth: int = 0) -> Any:
    """Copy plain data. Types must match exactly: an enum or a named tuple would not come back from JSON as such."""
    kind = type(value)
    if depth > limits.PROPOSAL_DEPTH:
        raise ValueError(f"{place[:60]} is nested more than {limits.PROPOSAL_DEPTH} levels deep")
    if kind is dict:
        if any(type(key) is not str for key in value):
            raise _NotPlain(f"{place[:80]} has a key that is not a string")
        return {key: _copy(item, f"{place}.{key}", depth + 1) for key, item in value.items()}
    if kind in (list, tuple):
        return kind(_copy(item, f"{place}[{index}]", depth + 1) for index, item in enumerate(value))
    if value is None or kind in (str, int, float, bool):
        return value
    raise _NotPlain(f"{place[:80]} is of type {kind.__name__}, which JSON cannot hold")


def _shaped(frozen: Any, given: Any) -> Any:
    """The frozen values, with a tuple wherever the caller gave one."""
    if isinstance(given, dict):
        return {key: _shaped(item, given[key]) for key, item in frozen.items()}
    if isinstance(given, list | tuple):
        return type(given)(_shaped(*pair) for pair in zip(frozen, given, strict=True))
    return frozen
