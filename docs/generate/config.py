"""The keys of gateway.toml, and the fixed limits."""

import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from docs.generate import source
from docs.generate.kinds import kind
from gateway.core import limits
from gateway.core.settings import Settings


def _model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model, get_args(annotation))), None)


def _is_named(name: str) -> bool:
    """Its keys are the operator's own names."""
    return isinstance(Settings.model_fields[name].default, dict)


_SECTIONS = [name for name, field in Settings.model_fields.items() if _model(field.annotation) or _is_named(name)]


def sections() -> Iterator[tuple[str, str, type[BaseModel] | None]]:
    """Each one's heading, description and model."""
    for name in _SECTIONS:
        model = _model(Settings.model_fields[name].annotation)
        heading = f"[{name}.NAME]" if model and _is_named(name) else f"[{name}]"
        yield heading, source.described(name, source.fields(Settings)[name]), model


def keys(model: type[BaseModel]) -> str:
    notes, hints = source.fields(model), get_type_hints(model, include_extras=True)
    names = [name for name in model.model_fields if model is not Settings or name not in _SECTIONS]
    own_first = [name for base in model.__mro__ for name in vars(base).get("__annotations__", ()) if name in names]
    rows = []
    for name in own_first:
        field = model.model_fields[name]
        meaning = source.described(f"{model.__name__}.{name}", notes.get(name))
        rows.append(
            [f"`{field.alias or name}`", kind(hints[name], mapping="table") + _bounds(field), _default(field), meaning]
        )
    return source.table(["Key", "Type", "Default", "Meaning"], rows)


def _bounds(field: FieldInfo) -> str:
    words = {"ge": "from", "le": "up to", "max_length": "up to"}
    found = [
        f"{word} {getattr(rule, key)}" for rule in field.metadata for key, word in words.items() if hasattr(rule, key)
    ]
    return ", " + " ".join(found) if found else ""


def _default(field: FieldInfo) -> str:
    match field.default:
        case _ if field.is_required():
            return "required"
        case bool() | int():
            return f"`{json.dumps(field.default)}`"
        case empty if not empty:
            return ""
        case timedelta() as span:
            seconds = int(span.total_seconds())
            unit, size = next((unit, size) for unit, size in (("h", 3600), ("m", 60), ("s", 1)) if seconds % size == 0)
            return f'`"{seconds // size}{unit}"`'
        case (host, port):
            return f'`"{host}:{port}"`'
    return f'`"{field.default}"`'


def fixed_limits() -> str:
    rows = []
    for name, note in source.notes(limits).items():
        if name not in ("KB", "MB"):
            value = getattr(limits, name)
            rows.append(
                [limits.in_words(value) if name.endswith("_BYTES") else f"{value:,}", source.described(name, note)]
            )
    return source.table(["At most", "Of"], rows)
