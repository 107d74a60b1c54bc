"""A rule's `when`: a JSON Schema, held to more than JSON Schema asks.

JSON Schema skips a keyword that it does not know, a field that is absent, and a test that is meant for another type.
Each would let a payload slip under a rule, or past one, without a word. Here each is an error.
"""

from collections.abc import Iterator
from typing import Any

from gateway.core import jsontext
from gateway.core.jsontext import Json
from gateway.core.text import one_line
from gateway.core.validation import suggestion

_TESTS = {
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    "string": ("pattern", "minLength", "maxLength"),
    "array": ("items", "contains", "minContains", "maxContains", "minItems", "maxItems", "uniqueItems"),
    "object": ("properties", "required", "minProperties", "maxProperties"),
}
_COMBINING = ("allOf", "anyOf", "oneOf")
_KEYWORDS = [*(word for words in _TESTS.values() for word in words), *_COMBINING, "not", "type", "const", "enum"]
_REMARKS = ("title", "description", "$comment", "$schema")
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def usable(when: Json) -> Json:
    """Check a rule's `when` as the config is loaded. Raises ValueError."""
    from jsonschema import Draft202012Validator, SchemaError  # noqa: PLC0415 (jsonschema)

    jsontext.check(when)
    try:
        Draft202012Validator.check_schema(when)
    except SchemaError as error:
        raise ValueError(f"{'.'.join(map(str, error.absolute_path))}: {one_line(error.message, 200)}") from None
    _check_keywords(when)
    for problem in _wrong_type(when, {}, "payload"):
        raise ValueError(f"{problem}; name the field, as in {{ properties = {{ cents = {{ minimum = 100 }} }} }}")
    return when


def fits(when: Json, payload: Json) -> bool:
    from jsonschema import Draft202012Validator  # noqa: PLC0415 (jsonschema)

    return bool(Draft202012Validator(when).is_valid(payload))


def blind_spots(when: Any, value: Any, place: str = "payload") -> Iterator[str]:
    """Why `when` cannot judge this payload. A field that only `required` names is a test of presence, and may lack."""
    if not isinstance(when, dict):
        return
    yield from _wrong_type(when, value, place)
    for part in _alongside(when):
        yield from blind_spots(part, value, place)
    for name, part in when.get("properties", {}).items() if isinstance(value, dict) else ():
        if name in value:
            yield from blind_spots(part, value[name], f"{place}.{name}")
        else:
            yield f"{place}.{name} is missing"
    for index, item in enumerate(value) if isinstance(value, list) else ():
        for word in ("items", "contains"):
            yield from blind_spots(when.get(word), item, f"{place}.{index}")


def undeclared(when: Any, schema: Any, place: str = "payload") -> Iterator[str]:
    """The fields that `when` names and that the scope's schema, where it lists fields, does not."""
    if not isinstance(when, dict) or not isinstance(schema, dict):
        return
    for part in _alongside(when):
        yield from undeclared(part, schema, place)
    for word in ("items", "contains"):
        yield from undeclared(when.get(word), schema.get("items"), f"{place}[]")
    if isinstance(known := schema.get("properties"), dict):
        for name, part in (dict.fromkeys(when.get("required", ())) | when.get("properties", {})).items():
            yield from undeclared(part, known[name], f"{place}.{name}") if name in known else [f"{place}.{name}"]


def _check_keywords(when: Any) -> None:
    if not isinstance(when, dict):
        return
    for word in when:
        if word not in _KEYWORDS and word not in _REMARKS:
            is_field = isinstance(when[word], dict)
            hint = "; a field's name goes inside `properties`" if is_field else suggestion(word, _KEYWORDS)
            raise ValueError(f"{word[:60]!r} is no keyword that a rule can use{hint}")
    for part in (*_alongside(when), *when.get("properties", {}).values(), when.get("items"), when.get("contains")):
        _check_keywords(part)


def _alongside(when: Json) -> list[Any]:
    """The schemas that judge the same value."""
    return [*(part for word in _COMBINING for part in when.get(word, ())), when.get("not")]


def _wrong_type(when: Json, value: Any, place: str) -> Iterator[str]:
    wanted = [[kind] for kind, words in _TESTS.items() if any(word in when for word in words)]
    if options := [when["const"]] if "const" in when else when.get("enum"):
        wanted.append(list(dict.fromkeys(map(_type_of, options))))
    if declared := when.get("type"):
        wanted = [[declared] if isinstance(declared, str) else declared]
    found = _type_of(value)
    for kinds in wanted:
        if found not in kinds and not (found == "number" and "integer" in kinds and value == int(value)):
            yield f"{place} is of type {found}, not {' or '.join(kinds)}"


def _type_of(value: Any) -> str:
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "null")
