"""Moving a file's front matter into the payload, so that it is shown, checked and hashed like any other field."""

import re

from gateway.core import jsontext, limits
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.proposal import Files
from gateway.core.text import decode, one_line

_OPENING = re.compile(r"\s*---[ \t]*\r?\n")
_BLOCK = re.compile(_OPENING.pattern + r"(.*?)^---[ \t]*(?:(?:\r?\n)+|\Z)", re.DOTALL | re.MULTILINE)
_CUT_OFF = re.compile(r"[ \t]+#\w")  # As in "title: We are #1" and "tags: #llm".
_NONE = ("", "~", "null")
_MOST_CHARS = 10_000
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


def lift(name: str, payload: Json, files: Files, properties: Json) -> tuple[Json, Files]:
    """The payload with the fields of the file `name`, and the files with that one as UTF-8 and without them."""
    if name not in files:
        return payload, files
    try:
        text = decode(files[name])
        if not _OPENING.match(text):
            return payload, {**files, name: text.encode()}
        if not (block := _BLOCK.match(text)):
            raise ValueError("it has no closing line of ---")
        if _OPENING.match(body := text[block.end() :]):
            raise ValueError("a second block follows it; write a rule there as ***")
        fields = {key: _typed(value, properties.get(key)) for key, value in _fields(block[1]).items()}
        jsontext.check(fields)
    except ValueError as error:
        raise ProposalError(f"The front matter of {name} cannot be read: {one_line(str(error), 200)}.") from None
    for key in fields.keys() & payload.keys():
        if fields[key] != payload[key]:
            raise ProposalError(f"The payload and the front matter of {name} disagree about {key!r}. Give it once.")
    return fields | payload, {**files, name: body.encode()}


def _fields(source: str) -> dict[str, str | list[str]]:
    import yaml  # noqa: PLC0415 (library)

    if len(source) > _MOST_CHARS:
        raise ValueError(f"it is longer than {_MOST_CHARS} characters")
    try:
        scanner = yaml.BaseLoader(source)
        for token in iter(scanner.get_token, None):
            if scanner.flow_level > limits.PROPOSAL_DEPTH:  # Each token costs as much as there are open brackets.
                raise ValueError(f"it is nested more than {limits.PROPOSAL_DEPTH} levels deep")
            if isinstance(token, yaml.AliasToken):
                raise ValueError("put quotes around a value that starts with *")
            if _CUT_OFF.match(source, token.end_mark.index):
                raise ValueError(f"in line {token.end_mark.line + 2}, # starts a comment; put quotes around the value")
        fields = yaml.load(source, yaml.BaseLoader) or {}  # All is text to it, so a title may be 1984 or No.
    except (yaml.YAMLError, RecursionError, OverflowError) as error:
        place = f" in line {mark.line + 2}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise ValueError(f"it is not YAML{place}; put quotes around a value that has a colon") from None
    if not isinstance(fields, dict):
        raise ValueError("each line must be `name: value`")
    return {
        key: value.strip() if isinstance(value, str) else value for key, value in fields.items() if value not in _NONE
    }


def _typed(value: str | list[str], schema: object) -> object:
    """A field converted to the schema's type. What does not fit is left as it is, for the schema to refuse."""
    if not (isinstance(value, str) and isinstance(schema, dict)):
        return value
    match schema.get("type"):
        case "array":
            return [item.strip() for item in value.split(",") if item.strip()]
        case "boolean":
            return _BOOLEANS.get(value.lower(), value)
        case "integer" | "number" if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", value):
            return jsontext.parse(value)
    return value
