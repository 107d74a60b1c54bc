"""What an agent may ask for. It names a scope, and never an approver or an executor."""

import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, StrictBool, StringConstraints, ValidationError, field_validator

from gateway.core import jsontext, limits
from gateway.core.errors import ProposalError
from gateway.core.text import decode, one_line
from gateway.core.validation import OneOrMany, PositiveDuration, Strict, explain, suggestion

Files = Mapping[str, bytes]

_TOO_LARGE = f"The proposal is too large: the limit is {limits.in_words(limits.PROPOSAL_BYTES)}. Use `files` for bulk."
_Risk = Annotated[str, StringConstraints(max_length=limits.RISK_CHARS)]


class Proposal(Strict):
    decision_scope: str
    summary: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.SUMMARY_CHARS)]
    payload: dict[str, Any]
    risks: Annotated[tuple[_Risk, ...], OneOrMany, Field(max_length=limits.RISKS)] = ()
    files: Annotated[tuple[str, ...], OneOrMany, Field(max_length=limits.FILES)] = ()
    expires_in: PositiveDuration | None = None
    key: Annotated[str, StringConstraints(min_length=1, max_length=limits.KEY_CHARS)] | None = None
    allow_duplicate: StrictBool = False
    revises: str | None = None

    @field_validator("risks", "files", mode="before")
    @classmethod
    def _null_is_empty(cls, value: object) -> object:
        return () if value is None else value

    @classmethod
    def hint(cls, key: str, known: list[str]) -> str:
        if key in ("approver", "approvers", "executor", "command", "quorum"):
            return "; the scope decides that, not the proposal"
        return suggestion(key, known)


def parse_proposal(data: bytes) -> Proposal:
    """A proposal from a file or a request body."""
    if len(data) > limits.PROPOSAL_BYTES:
        raise ProposalError(_TOO_LARGE)
    try:
        return make_proposal(jsontext.parse(decode(data)))
    except ValueError as error:
        raise ProposalError(f"The proposal was refused: {one_line(str(error))}.") from None


def make_proposal(fields: object) -> Proposal:
    """A proposal from Python values."""
    if not isinstance(fields, dict):
        raise ProposalError("A proposal is a JSON object with decision_scope, summary and payload.")
    try:
        content = {key: value for key, value in fields.items() if key != "expires_in"}
        jsontext.check(content)
        if len(jsontext.dump(content)) > 2 * limits.PROPOSAL_BYTES:  # Twice: the dump adds spaces.
            raise ProposalError(_TOO_LARGE)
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
        plain = name == one_line(name) and not any(part in name for part in ("/", "\\", "=?"))
        if not plain or name in ("", ".", "..") or len(name.encode()) > 200:
            raise ProposalError(f"The file name {one_line(name, 80)!r} is not a plain name. Rename the file.")
        folded = unicodedata.normalize("NFC", name).casefold()
        if folded in seen:
            raise ProposalError(f"Two files are both named {name!r}. Rename one.")
        seen.add(folded)
