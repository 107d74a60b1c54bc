"""Request bodies: bounded as they arrive, and read by the same strict parser as a proposal file.

Nothing in a body is trusted, and no name in one is ever looked up on the gateway's disk.
"""

import base64
import string
from typing import Annotated, TypeVar

import anyio
from fastapi import Request
from pydantic import StringConstraints, ValidationError

from gateway.asgi import body_within
from gateway.client.errors import TooLarge
from gateway.core import jsontext, limits
from gateway.core.binding import Binding
from gateway.core.errors import ProposalError
from gateway.core.jsontext import Json
from gateway.core.proposal import TOO_LARGE, Files, Proposal, check_files, make_proposal
from gateway.core.text import decode, one_line
from gateway.core.validation import Strict, explain

UPLOAD_BYTES = 2 * limits.PROPOSAL_BYTES + limits.FILES_BYTES * 4 // 3
REPORT_BYTES = 2 * limits.RESULT_BYTES
REASON_BYTES = 64 * limits.KB

_SECONDS_TO_ARRIVE = 150
_BASE64 = (string.ascii_letters + string.digits + "+/=").encode()
_Model = TypeVar("_Model", bound=Strict)


class Reason(Strict):
    reason: Annotated[str, StringConstraints(max_length=limits.WORDS_CHARS)] = ""


class Claiming(Strict):
    binding: Binding | None = None


class Ticket(Strict):
    ticket: Annotated[str, StringConstraints(max_length=100)]


def may_be_large(request: Request) -> bool:
    return "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > limits.MB


async def receive(request: Request, limit: int) -> bytes:
    with anyio.move_on_after(_SECONDS_TO_ARRIVE):
        if (body := await body_within(request, limit)) is None:
            raise TooLarge(f"The request is too large: the limit is {limits.in_words(limit)}.")
        if body or not await request.is_disconnected():
            return body
    raise ProposalError("The request was cut short. Send it again.")


def read_model(model: type[_Model], body: bytes) -> _Model:
    try:
        fields = jsontext.parse(decode(body)) if body else {}
        jsontext.check(fields, depth=-1)  # The envelope does not count against a result's depth.
        return model.model_validate(fields)
    except ValueError as error:
        raise _refusal(error) from None


def read_upload(body: bytes) -> tuple[Proposal, Files]:
    """A proposal whose `files` maps each name to its content in base64."""
    too_large = TooLarge(TOO_LARGE)
    # Parsed, 30 MB of brackets would take a gigabyte. Only base64 may make a body this long.
    if len(body.translate(None, _BASE64)) > limits.PROPOSAL_BYTES:
        raise too_large
    try:
        fields = jsontext.parse(decode(body))
    except ValueError as error:
        raise _refusal(error) from None
    files: Files = {}
    if isinstance(fields, dict):
        files = _decoded(fields.get("files") or {})
        fields["files"] = list(files)
    proposal = make_proposal(fields)
    if len(jsontext.canonical(proposal.payload)) > limits.PROPOSAL_BYTES:
        raise too_large
    check_files(files)
    return proposal, files


def documented(model: type[Strict], *, required: bool = True) -> Json:
    """The OpenAPI description of a body that the route reads by itself, and that FastAPI therefore cannot see."""
    schema = model.model_json_schema()
    if inner := schema.pop("$defs", {}).get("Binding"):  # A reference would not resolve within the whole document.
        schema["properties"]["binding"] = inner
    if model is Proposal:
        content = {"type": "string", "contentEncoding": "base64"}
        schema["properties"]["files"] = {"type": "object", "additionalProperties": content}
    return {"requestBody": {"required": required, "content": {"application/json": {"schema": schema}}}}


def _decoded(uploads: object) -> Files:
    if isinstance(uploads, dict):
        try:
            return {name: base64.b64decode(text.replace("\n", ""), validate=True) for name, text in uploads.items()}
        except (ValueError, AttributeError):
            pass
    raise ProposalError('Files are uploaded, not named: write "files": {"post.md": "<its content in base64>"}.')


def _refusal(error: ValueError) -> ProposalError:
    cause = explain(error) if isinstance(error, ValidationError) else one_line(str(error))
    return ProposalError(f"The request was refused: {cause}.")
