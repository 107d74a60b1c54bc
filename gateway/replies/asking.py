"""Take apart a mail that answers no request, such as one to the assistant.

It has what its writer typed, what they quote or forward, and its files.

SECURITY: only typed words are instructions, and vouch for an address. Whatever cannot be told apart is material.
"""

import mimetypes
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import EmailMessage, Message
from email.utils import collapse_rfc2231_value
from itertools import chain, count

from gateway.core import eml
from gateway.core.additions import Addition
from gateway.core.asks import MATERIAL_CHARS, WORDS_CHARS, Forwarded
from gateway.core.headers import Headers, message_ids
from gateway.core.text import one_line
from gateway.core.verdict import Objection, Reading, Stop, Verdict
from gateway.replies import mime
from gateway.replies.attribution import FIELD, Attributions
from gateway.replies.mail import sender, view_lines
from gateway.replies.orders import with_orders
from gateway.replies.reader import read_reply
from gateway.replies.subject import REFERENCE, read_subject
from gateway.replies.text import Line, words
from gateway.replies.vocabulary import Kind, Vocabulary

_SOURCE_CHARS = 2_000_000
_BLOCK_LINES = 60
_LOGO_CHARS = 30_000  # In base64.
_LABELS = {Kind.FROM_LABEL: "from", Kind.DATE_LABEL: "date", Kind.SUBJECT_LABEL: "subject"}
# The vocabulary has these as one kind, since a reply's verdict does not depend on them.
_ADDRESS_LABELS = {
    "to": {"to", "para", "a", "an", "pour"},
    "cc": {"cc", "kopie", "copie", "copia"},
    "reply-to": {"reply to", "responder a", "responder para", "antwort an", "repondre a", "rispondi a"},
}
_MAILTO = re.compile(r"<mailto:[^<>]*>")
_OUTLOOK_ADDRESS = re.compile(r"\[mailto:([^\[\]]*)\]")


@dataclass
class FreshMail:
    words: str = ""
    quoted: str = ""
    forwarded: Forwarded | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    reading: Reading = field(default_factory=lambda: Reading(Verdict.UNCLEAR, "empty"))
    """Of the words, without signature."""


def read_ask(raw: bytes, vocabulary: Vocabulary) -> FreshMail:
    """Take apart a mail to the assistant. Raises OverLimit, and whatever the email package does on malformed mail."""
    headers, contents = Headers(raw), _contents(eml.parse(raw))
    subject = read_subject(headers.text("subject"), (), vocabulary)
    names = sender(headers.text("from")).names | sender(headers.text("to")).names
    attributions, lines = Attributions((), names, vocabulary), _lines(contents)
    starts = (n for n in range(len(lines)) if _opens_quote(lines, n, attributions))
    outermost = read_subject(f"{headers.text('subject').partition(':')[0]}:", (), vocabulary)  # "Re: Fwd:" is a reply.
    is_forward = Kind.FORWARD_PREFIX in subject.prefixes & outermost.prefixes or "x-forwarded-message-id" in headers
    enclosed = next((part for part in contents.attachments if part.get_content_type() == "message/rfc822"), None)
    start = next(starts, 0 if is_forward and enclosed is None else len(lines))
    typed, rest = lines[:start], lines[start:]
    is_forward |= any(attributions.is_rule(line, Kind.FORWARDED_MESSAGE) for line in rest[:1])

    asked = FreshMail(files=_files([part for part in contents.attachments if part is not enclosed], {}))
    if enclosed is not None:
        asked.forwarded = _enclosed(enclosed, asked.files)
    elif is_forward:
        asked.forwarded = _inline(rest, headers, attributions)
        asked.forwarded.subject = asked.forwarded.subject or subject.added
        asked.forwarded.files = list(asked.files)
    if not is_forward or enclosed is not None:
        asked.quoted = _text(rest)[:MATERIAL_CHARS]
        if not (_text(typed) or asked.forwarded):
            typed = list(_below_quote(rest, vocabulary))
    # People put a short request in the subject. That of a reply or a forward is not theirs.
    own_subject = (
        ""
        if subject.prefixes - {Kind.SUBJECT_TAG} or asked.forwarded or headers.references
        else headers.text("subject")
    )
    asked.words = f"{own_subject}\n\n{_text(typed)}".strip()
    if len(asked.words) > WORDS_CHARS or (asked.forwarded and len(asked.forwarded.text) > MATERIAL_CHARS):
        raise eml.OverLimit("too_large")
    asked.reading = _reading(own_subject, _text(typed), headers, vocabulary)
    return asked


def files_in(raw: bytes) -> dict[str, bytes]:
    """The files that were attached to a mail, by plain names. It never raises."""
    with suppress(Exception):  # The email package raises many kinds.
        return _files(_contents(eml.parse(raw)).attachments, {})
    return {}


def read_loose(raw: bytes, vocabulary: Vocabulary, known: Sequence[Addition], ours: Sequence[str] = ()) -> Reading:
    """Read a mail that answers no open request. It never raises. `ours` are subjects that the gateway wrote.

    What it quotes is not known, and so cannot be subtracted. Thanks or a command above the quote is harmless all the
    same, provided that nothing is typed between the quoted lines or below them.
    """
    whole = read_reply(raw, [f"Subject: {one}\r\n\r\n".encode() for one in ours], vocabulary, known)
    with suppress(Exception):  # The email package raises many kinds.
        headers = Headers(raw)
        if whole.objection is Objection.NONE or Stop.OPENS in whole.stop or whole.reason == "forward":
            return whole
        if headers.references or REFERENCE.search(headers.subject):
            attributions = Attributions(
                (), sender(headers.text("from")).names | sender(headers.text("to")).names, vocabulary
            )
            lines = _lines(_contents(eml.parse(raw)))
            start = next((n for n in range(len(lines)) if _opens_quote(lines, n, attributions)), len(lines))
            first = next((n for n in range(start, len(lines)) if lines[n].marked), len(lines))
            typed = [*lines[:start], *(line for line in lines[first:] if not line.marked)]
            if (own := _reading("", _text(typed), headers, vocabulary, known)).objection is Objection.NONE:
                return own
    return whole


def _contents(message: Message) -> mime.Contents:
    """A mail's parts, also files that the reader takes for decoration: Gmail marks an attached photo like a logo."""
    contents = mime.contents(message)
    seen = {id(inner) for part in (*contents.attachments, *chain(*contents.views)) for inner in part.walk()}
    for part in (part for part in message.walk() if id(part) not in seen and not part.is_multipart()):
        is_logo = part.get_content_disposition() != "attachment" and len(str(part.get_payload())) < _LOGO_CHARS
        if not (is_logo or part.get_content_maintype() == "application"):  # Such as the mail's own signature.
            contents.attachments.append(part)
    return contents


def _lines(contents: mime.Contents) -> list[Line]:
    """The lines of the first rendering that has any: plain text, which spells out links, unless there is only HTML."""
    views = (view_lines(view, _SOURCE_CHARS) for view in contents.views)
    return next((lines for lines in views if _text(lines)), [])


def _text(lines: Sequence[Line]) -> str:
    return "\n".join(line.text for line in lines).strip("\n_ ")


def _opens_quote(lines: Sequence[Line], at: int, attributions: Attributions) -> bool:
    line = lines[at]
    if not line.key:
        return False
    if line.marked or attributions.is_rule(line, Kind.FORWARDED_MESSAGE) or attributions.length(lines, at):
        return True
    return _opens_block(lines, at, attributions.vocabulary)


def _opens_block(lines: Sequence[Line], at: int, vocabulary: Vocabulary) -> bool:
    fields, _ = _header_block(lines[at : at + _BLOCK_LINES], vocabulary)
    return {"from", "date"} <= fields.keys()


def _below_quote(lines: Sequence[Line], vocabulary: Vocabulary) -> Sequence[Line]:
    """The writer's lines below a marked quote. Under a header block there are none: unmarked lines are quoted too."""
    marked = [number for number, line in enumerate(lines) if line.marked]
    is_unmarked = marked and any(_opens_block(lines, at, vocabulary) for at in range(min(marked[0], _BLOCK_LINES)))
    return lines[marked[-1] + 1 :] if marked and not is_unmarked else []


def _header_block(lines: Sequence[Line], vocabulary: Vocabulary) -> tuple[dict[str, str], int]:
    """The fields that a client wrote here, and how many lines. The first gap ends them: a body may mimic them."""
    fields: dict[str, str] = {}
    name = ""
    for number, line in enumerate(lines[:_BLOCK_LINES]):
        found = FIELD.fullmatch(line.text[: eml.MAX_HEADER])
        label = _label(found[1], vocabulary) if found else ""
        if found and label and label not in fields:
            fields[name := label] = found[2]
        elif line.text and name and not label and (name == "subject" or "@" in line.text):  # It was wrapped.
            fields[name] += f" {line.text}"
        else:
            return fields, number
    return fields, min(len(lines), _BLOCK_LINES)


def _label(written: str, vocabulary: Vocabulary) -> str:
    said = words(written)
    kinds = vocabulary.kinds(*said)
    known = [name for kind, name in _LABELS.items() if kind in kinds]
    known += [name for name, labels in _ADDRESS_LABELS.items() if " ".join(said) in labels]
    return known[0] if known else written if Kind.OTHER_LABEL in kinds else ""


def _inline(lines: Sequence[Line], headers: Headers, attributions: Attributions) -> Forwarded:
    rules = (Kind.FORWARDED_MESSAGE, Kind.ORIGINAL_MESSAGE)
    content = (n for n, line in enumerate(lines) if line.key and not any(attributions.is_rule(line, k) for k in rules))
    lines = lines[next(content, len(lines)) :]
    fields, length = _header_block(lines, attributions.vocabulary)
    written = (_OUTLOOK_ADDRESS.sub(r"<\1>", _MAILTO.sub("", f"{name}: {value}\r\n")) for name, value in fields.items())
    # Clients name the original in a forward as they do in a reply.
    own = message_ids(headers.get("x-forwarded-message-id") or headers.get("in-reply-to"))[:1]
    thread = [*message_ids(headers.get("references")), *own]
    return _forwarded(Headers("".join(written).encode()), _text(lines[length:]), thread)


def _enclosed(part: Message, files: dict[str, bytes]) -> Forwarded:
    inner = next(iter(list(part.walk())[1:]))
    head = "".join(f"{name}: {value}\r\n" for name, value in inner.raw_items())
    headers, contents = Headers(head.encode(errors="surrogateescape")), _contents(inner)
    thread = [*message_ids(headers.get("references")), headers.message_id] if headers.message_id else []
    forwarded, own = _forwarded(headers, _text(_lines(contents)), thread), set(files)
    forwarded.files = [name for name in _files(contents.attachments, files) if name not in own]
    return forwarded


def _forwarded(headers: Headers, text: str, thread: list[str]) -> Forwarded:
    return Forwarded(
        author=headers.text("from"),
        reply_to=sorted(headers.addresses("reply-to")) or list(filter(None, [headers.sender])),
        to=sorted(headers.addresses("to")),
        cc=sorted(headers.addresses("cc")),
        date=headers.text("date"),
        subject=headers.text("subject"),
        text=text,
        thread=list(reversed(dict.fromkeys(reversed(thread))))[-50:],
    )


def _files(parts: Sequence[Message], files: dict[str, bytes]) -> dict[str, bytes]:
    """Add each MIME part's content to `files` under a safe, unused name, and return `files`."""
    for part in parts:
        content = part.get_payload(decode=True)
        if not isinstance(content, bytes):
            content = b"".join(inner.as_bytes() for inner in list(part.walk())[1:2])
        taken = {name.casefold() for name in files}
        files[next(name for name in _names(part) if name.casefold() not in taken)] = content
    return files


def _names(part: Message) -> Iterator[str]:
    written = collapse_rfc2231_value(part.get_filename(""))
    name = Headers(f"Name: {' '.join(written.split())}".encode(errors="replace")).text("name")
    name = re.sub(r"[/\\]|=\?", "_", one_line(name)).encode()[-180:].decode(errors="ignore").strip(". ")
    name = name or f"file{mimetypes.guess_extension(part.get_content_type()) or ''}"
    yield name
    yield from (f"{number}-{name}" for number in count(2))


def _reading(
    subject: str, typed: str, headers: Headers, vocabulary: Vocabulary, known: Sequence[Addition] = ()
) -> Reading:
    """Read the subject and typed words as a mail of their own, so that a signature is left out as in any reply."""
    alone = EmailMessage()
    alone.set_content(f"{subject}\n\n{typed}".strip())
    reading = read_reply(f"From: {headers.get('from')}\n".encode() + alone.as_bytes(), [], vocabulary, known)
    return with_orders(reading, vocabulary, subject)
