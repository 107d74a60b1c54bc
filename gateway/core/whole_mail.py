"""A mail that another program wrote, and that is sent as it stands: its proposal, and its parts.

Trusted: nothing in it. What two mail apps could read differently is refused, since the preview shows one reading.
"""

import mimetypes
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from email.errors import MessageError
from email.message import Message
from email.utils import getaddresses

from gateway.core import eml, limits
from gateway.core.errors import ProposalError
from gateway.core.headers import Headers, decoded
from gateway.core.jsontext import Json
from gateway.core.outgoing import Party
from gateway.core.proposal import Files, Proposal, make_proposal
from gateway.core.states import CLAIMED, UNCLAIMED, State
from gateway.core.text import one_line
from gateway.core.validation import parse_address

FILE = "message.eml"

_FIELD = re.compile(rb"[!-9;-~]+:.*\n(?:[ \t].*\n)*")
_MOST_NESTED = 2 * limits.RECIPIENTS  # `getaddresses` recurses into each comment and group.
_UNENCODED = ("7bit", "8bit", "binary")
_ENCODINGS = ("base64", "quoted-printable")
_ONCE = ("content-type", "content-transfer-encoding", "content-disposition")


@dataclass
class Contents:
    text: str | None = None
    html: str | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # Every other part, under a name that is safe to attach.
    kinds: dict[str, str] = field(default_factory=dict)  # Each file's declared type.
    inline: list[str] = field(default_factory=list)  # The files that a mail app may show as, or in, the body.
    asides: list[str] = field(default_factory=list)  # Text between the parts, which mail apps skip.
    boundaries: list[str] = field(default_factory=list)


def tidy(raw: bytes) -> bytes:
    """The message as any mail server would take it: lines end in CRLF, and a blank one follows the headers."""
    raw = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")
    raw += b"" if raw.endswith(b"\r\n") else b"\r\n"
    end = sum(map(len, _fields(raw)))
    return raw if raw.startswith(b"\r\n", end) else raw[:end] + b"\r\n" + raw[end:]


def without_bcc(raw: bytes) -> bytes:
    return without(raw, b"bcc:", b"resent-bcc:")


def without(raw: bytes, *names: bytes) -> bytes:
    """The message without the headers that begin with one of `names`, which are in lower case."""
    fields = list(_fields(raw))
    return b"".join(one for one in fields if not one.lower().startswith(names)) + raw[sum(map(len, fields)) :]


def proposal_of(scope: str, raw: bytes, recipients: Sequence[str], **options: object) -> tuple[Proposal, Files]:
    """The proposal to send a tidy message to the envelope's recipients."""
    payload = payload_of(Headers(raw), recipients)
    everyone = [address for key in ("to", "cc", "bcc") for address in payload.get(key, ())]
    summary = one_line(payload["subject"] or ", ".join(everyone), limits.SUMMARY_CHARS)
    fields = {"decision_scope": scope, "summary": summary, "payload": payload}
    return make_proposal(fields | options), {FILE: without_bcc(raw)}


def standing(status: Json) -> str:
    """What the program is told of its mail's run. Raises ProposalError if a retry found one that ended unsent."""
    run, state = status["run_id"], status["state"]
    if state in UNCLAIMED:
        return f"Not sent yet: held for approval as {run}"
    if state in CLAIMED - {State.FAILED}:
        return f"Already taken as {run}, which is {state}. It is not sent again."
    raise ProposalError(f"This very mail was asked about as run {run}, which is {state}. See `gateway renew`.")


def payload_of(headers: Headers, recipients: Sequence[str]) -> Json:
    """The envelope and the subject under a composed mail's keys, so that a scope's rules apply to both kinds."""
    try:
        left = list(dict.fromkeys(map(parse_address, recipients)))
    except ValueError as error:
        raise ProposalError(f"The mail was refused: {error}.") from None
    if not 0 < len(left) <= limits.RECIPIENTS:
        raise ProposalError(f"The mail has {len(left)} recipients, and must have 1 to {limits.RECIPIENTS}.")
    payload: Json = {"message": FILE, "subject": headers.text("subject")}
    for key in ("to", "cc", "bcc"):
        named = left if key == "bcc" else [party.address for party in parties(headers, key)]
        payload |= {key: found} if (found := sorted(set(left) & set(named))) else {}
        left = [address for address in left if address not in found]
    return payload


def parties(headers: Headers, name: str) -> list[Party]:
    """Everyone whom a header names."""
    found = []
    for value in headers.all(name):
        try:
            if value.count("(") + value.count(":") > _MOST_NESTED:
                raise ValueError("it has too many comments or groups")
            entries = [entry for entry in getaddresses([value.rstrip(", ")]) if entry[1]]
            if "@" in value and not entries:
                raise ValueError("it is not a list of addresses")
            found += [Party(address=parse_address(address), name=one_line(decoded(who))) for who, address in entries]
        except ValueError as error:
            raise ProposalError(f"The mail's {name.title()} header was refused: {error}.") from None
    return found


def contents(raw: bytes) -> Contents:
    found = Contents()
    try:
        _take(eml.parse(raw), found)
    except eml.OverLimit:
        raise ProposalError(
            f"The mail has more than {eml.MAX_PARTS} parts, {eml.MAX_DEPTH} levels, or too many lines. Simplify it."
        ) from None
    except (MessageError, ValueError, LookupError, TypeError) as error:
        cause = one_line(str(error), 100)
        raise ProposalError(f"The mail's MIME is malformed ({cause}), so no preview could be true to it.") from None
    return found


def _fields(raw: bytes) -> Iterator[bytes]:
    at = 0
    while found := _FIELD.match(raw, at):
        yield found[0]
        at = found.end()


def _take(part: Message, found: Contents) -> None:
    kind, encoding = part.get_content_type(), str(part.get("content-transfer-encoding", "7bit")).lower()
    content = part.get_payload(decode=True)  # First, since decoding adds to the defects.
    if part.defects:
        raise ValueError(type(part.defects[0]).__name__)
    if encoding.strip() not in _UNENCODED and (part.is_multipart() or encoding not in _ENCODINGS):
        raise ValueError(f"{kind} is encoded as {encoding!r}")
    if twice := [name for name in _ONCE if len(part.get_all(name, ())) > 1]:
        raise ValueError(f"a part has {twice[0]} twice")
    children = [child for child in part.get_payload() if isinstance(child, Message)] if part.is_multipart() else []
    if part.get_content_maintype() == "multipart":
        found.boundaries.append(part.get_boundary(""))
        found.asides += [text for text in (part.preamble, part.epilogue) if text and text.strip()]
        for child in children:
            _take(child, found)
        return
    given = part.get_filename()
    is_inline = part.get_content_disposition() != "attachment"
    if is_inline and not given and kind == "text/plain" and found.text is None:
        found.text = eml.body(part).replace("\r\n", "\n")
    elif is_inline and not given and kind == "text/html" and found.html is None:
        found.html = eml.body(part)
    else:
        name = one_line(decoded(str(given or ""))) or f"part{mimetypes.guess_extension(kind) or ''}"
        name = re.sub(r"[/\\]|=\?", "_", name if len(name) <= 120 else f"{name[:60]}…{name[-59:]}")
        while name.casefold() in map(str.casefold, (FILE, *found.files)):
            name = f"{len(found.files) + 1}-{name}"
        found.files[name] = content if isinstance(content, bytes) else b"".join(map(bytes, children))
        found.kinds[name] = one_line(kind, 100)
        found.inline += [name] if is_inline else []
