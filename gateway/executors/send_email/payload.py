"""What an agent writes to ask for a mail. Nothing that passes here can break out of a header."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.limits import BODY_CHARS, RECIPIENTS
from gateway.core.outgoing import Party
from gateway.core.text import visible
from gateway.core.validation import Strict, explain, parse_address, suggestion

_SUBJECT_CHARS = 300
_MOST_REFERENCES = 100
BODIES = ("text", "markdown", "html")
_LIST_ITEM = re.compile(r'(?:"[^"]*"|[^,;])+')
_MESSAGE_ID = re.compile(r"<?([!-;=?-~]{1,250}@[!-;=?-~]{1,250})>?")


def _strings(description: str, most: int) -> Json:
    listed = {"type": "array", "items": {"type": "string"}, "maxItems": most}
    return {"anyOf": [listed, {"type": "string"}], "description": description}


def _body(description: str) -> Json:
    return {"type": "string", "maxLength": BODY_CHARS, "description": description}


PAYLOAD_SCHEMA: Json = {
    "type": "object",
    "description": "A mail: at least one recipient, and exactly one of text, markdown and html. `files` are attached.",
    "properties": {
        "to": _strings('Addresses, such as "ana@example.com" or "Ana <ana@example.com>".', RECIPIENTS),
        "cc": _strings("Addresses that get a copy.", RECIPIENTS),
        "bcc": _strings("Addresses that get a copy, unseen by the others.", RECIPIENTS),
        "subject": {"type": "string", "minLength": 1, "maxLength": _SUBJECT_CHARS},
        "text": _body("The body as plain text."),
        "markdown": _body("The body as Markdown."),
        "html": _body("The body as HTML, with inline styles only."),
        "in_reply_to": {"type": "string", "description": "The Message-ID of the mail that this one answers."},
        "references": _strings("The Message-IDs of that thread, oldest first.", _MOST_REFERENCES),
    },
    "required": ["subject"],
    "additionalProperties": False,
}


def _texts(value: object) -> list[str]:
    items: Sequence[Any] = [] if value is None else value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) for item in items):
        raise ValueError("must be a string or a list of strings")
    return [item for item in items if item.strip()]


def _header_text(text: str) -> str:
    """Refuse text that is unsafe in a header. The email package decodes "=?" words, line breaks and all."""
    text = text.strip()
    if "\n" in text or visible(text) != text or "=?" in text:
        raise ValueError('must be one line, with no invisible characters and no "=?"')
    return " ".join(text.split())


def _party(text: str) -> Party:
    address = parse_address(text)
    name = _header_text(text.rpartition("<")[0].strip().strip('"'))
    return Party(address=address, name="" if "@" in name else name)  # A name must not pass for another address.


def _parties(value: object) -> list[Party]:
    parties = []
    for text in _texts(value):
        try:
            parties.append(_party(text))  # First as one, for the comma in "Pérez, Ana <ana@example.com>".
        except ValueError:
            parties += [_party(item) for item in _LIST_ITEM.findall(text) if item.strip()]
    return parties


def _message_id(text: str) -> str:
    match = _MESSAGE_ID.fullmatch(text.strip())
    if match is None or "=?" in text:
        raise ValueError(f"{text[:80]!r} is not a Message-ID, such as <1234@example.com>")
    return f"<{match[1]}>"


def _message_ids(value: object) -> list[str]:
    return [_message_id(word) for text in _texts(value) for word in text.replace("><", "> <").split()]


_Parties = Annotated[tuple[Party, ...], BeforeValidator(_parties)]
_Body = Annotated[str | None, Field(max_length=BODY_CHARS)]


class Payload(Strict):
    to: _Parties = ()
    cc: _Parties = ()
    bcc: _Parties = ()
    subject: Annotated[str, Field(max_length=_SUBJECT_CHARS)]
    text: _Body = None
    markdown: _Body = None
    html: _Body = None
    in_reply_to: str | None = None
    references: Annotated[tuple[str, ...], BeforeValidator(_message_ids), Field(max_length=_MOST_REFERENCES)] = ()

    @classmethod
    def read(cls, payload: Json) -> Self:
        try:
            return cls.model_validate(payload)
        except ValidationError as error:
            field = next(map(str, error.errors()[0]["loc"]), None)
            raise ProposalError(f"The mail was refused: {explain(error)}", field=field) from None

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        return {
            "from": "; mail always comes from the gateway's own address",
            "body": "; give the body as `text`, `markdown` or `html`",
            "attachments": "; list them in the proposal's `files`",
        }.get(key) or suggestion(key, known)

    @field_validator("subject")
    @classmethod
    def _one_line(cls, subject: str) -> str:
        if not subject.strip():
            raise ValueError("must not be empty")
        return _header_text(subject)

    @field_validator("in_reply_to")
    @classmethod
    def _bracketed(cls, text: str | None) -> str | None:
        return _message_id(text) if text else None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        count = len(self.to + self.cc + self.bcc)
        if not count:
            raise ValueError("it has no recipient; give `to`")
        if count > RECIPIENTS:
            raise ValueError(f"it has {count} recipients and the limit is {RECIPIENTS}; split it up")
        if sum(getattr(self, kind) is not None for kind in BODIES) != 1:
            raise ValueError("give exactly one of `text`, `markdown` and `html`")
        return self
