"""What an agent may ask for. It names a scope, and never an approver or an executor."""

import unicodedata
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, TypedDict

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    StrictBool,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    field_validator,
)

from gateway.core import jsontext, limits, schedule
from gateway.core.binding import Binding
from gateway.core.errors import ProposalError
from gateway.core.text import decode, one_line, visible
from gateway.core.validation import OneOrMany, PositiveDuration, Strict, explain, suggestion

Files = Mapping[str, bytes]

TOO_LARGE = f"The proposal is too large: the limit is {limits.in_words(limits.PROPOSAL_BYTES)}. Use `files` for bulk."
_Risk = Annotated[str, StringConstraints(max_length=limits.RISK_CHARS)]
_Risks = Annotated[tuple[_Risk, ...], OneOrMany, Field(max_length=limits.RISKS)]
_Paths = Annotated[tuple[str, ...], OneOrMany, Field(max_length=limits.FILES)]
_Summary = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.SUMMARY_CHARS)]
_Key = Annotated[str, StringConstraints(min_length=1, max_length=limits.KEY_CHARS)]
_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.NAME_CHARS)]
_Lifetime = Annotated[
    PositiveDuration, PlainSerializer(lambda span: f"{span.total_seconds():f}s"), WithJsonSchema({"type": "string"})
]
_Moment = Annotated[str, BeforeValidator(schedule.as_written)]
_ORIGINAL = {
    "decision_scope",
    "summary",
    "payload",
    "risks",
    "files",
    "expires_in",
    "key",
    "allow_duplicate",
    "revises",
}


class Proposal(Strict):
    """Every door takes its fields from here. A plan holds each under the same name, as `Terms` or `Plan` declares."""

    decision_scope: str = Field(description="The name of a scope.")
    summary: _Summary = Field(description="One line that tells the approver what will happen.")
    payload: dict[str, Any] = Field(description="Exactly what will run. It must fit the scope's schema.")
    risks: _Risks = Field((), description="What could go wrong, or cannot be undone.")
    files: _Paths = Field((), description="Paths of files to freeze and attach.")
    expires_in: _Lifetime | None = Field(None, description='Such as "90m"; at most what the scope allows.')
    key: _Key | None = Field(None, description="The same key always returns the same run.")
    allow_duplicate: StrictBool = Field(False, description="Send a mail that was already sent lately.")
    revises: str | None = Field(None, description="The run_id of the proposal that this replaces.")
    requested_by: _Name | None = Field(None, description="Who asked you for this: a person's name or mail address.")
    not_before: _Moment | None = Field(
        None,
        description='When to run it, if not at once: RFC 3339, or local to the gateway, such as "2027-01-05T09:00".',
    )
    binding: Binding | None = Field(None, description="In a `caller` scope: what the claim must bring unchanged.")

    def given(self) -> jsontext.Json:
        """The proposal as JSON, without the fields that were left out."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"payload"}) | {"payload": self.payload}

    def additions(self) -> jsontext.Json:
        """The given fields that format 1 began without. An absent one changes no plan and no digest."""
        return {name: value for name, value in self.given().items() if name not in {*_ORIGINAL, "binding"}}

    @field_validator("risks", "files", mode="before")
    @classmethod
    def _null_is_empty(cls, value: object) -> object:
        return () if value is None else value

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        if key in ("approver", "approvers", "executor", "command", "quorum", "require", "rules", "self_approval"):
            return "; the scope decides that, not the proposal"
        return suggestion(key, known)


class Options(TypedDict, total=False):
    """The optional fields as Python callers may give them, for their type checkers."""

    risks: Sequence[str]
    files: Sequence[str | Path] | Files
    expires_in: str | timedelta | None
    key: str | None
    allow_duplicate: bool
    requested_by: str | None
    not_before: str | datetime | None


def parse_proposal(data: bytes) -> Proposal:
    """A proposal from a file or a request body."""
    if len(data) > limits.PROPOSAL_BYTES:
        raise ProposalError(TOO_LARGE)
    try:
        return make_proposal(jsontext.parse(decode(data)))
    except ValueError as error:
        raise ProposalError(f"The proposal was refused: {one_line(str(error))}.") from None


def make_proposal(fields: object) -> Proposal:
    """A proposal from Python values."""
    if not isinstance(fields, dict):
        raise ProposalError("A proposal is a JSON object with decision_scope, summary and payload.")
    try:
        content = {key: value for key, value in fields.items() if not isinstance(value, timedelta | date)}
        jsontext.check(content)
        if len(jsontext.dump(content)) > 2 * limits.PROPOSAL_BYTES:  # Twice: the dump adds spaces.
            raise ProposalError(TOO_LARGE)
        return Proposal.model_validate(fields)
    except ValueError as error:
        cause = explain(error) if isinstance(error, ValidationError) else one_line(str(error))
        raise ProposalError(f"The proposal was refused: {cause}") from None


def check_files(files: Files) -> None:
    """Names are plain and distinct, also on a disk that ignores case; the whole fits in a mail."""
    if len(files) > limits.FILES or sum(map(len, files.values())) > limits.FILES_BYTES:
        size = limits.in_words(limits.FILES_BYTES)
        raise ProposalError(f"The files are too large: the limit is {limits.FILES} files and {size} in all.")
    seen: set[str] = set()
    for name in files:
        plain = name == visible(name).strip() and not any(part in name for part in (*"/\\\t\n", "=?"))
        if not plain or name in ("", ".", "..") or len(name.encode()) > 200:
            raise ProposalError(f"The file name {one_line(name, 80)!r} is not a plain name. Rename the file.")
        folded = unicodedata.normalize("NFC", name).casefold()
        if folded in seen:
            raise ProposalError(f"Two files are both named {name!r}. Rename one.")
        seen.add(folded)
