"""Putting a mail together, with headers that agent text cannot break out of and that robots do not answer."""

import base64
import io
import mimetypes
import re
import secrets
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email import policy
from email.header import Header
from email.message import EmailMessage, MIMEPart
from email.utils import format_datetime, formataddr
from typing import NamedTuple

from gateway.core.events import Event
from gateway.core.headers import OWN_MARK, PROOF_MARK
from gateway.core.outgoing import Party
from gateway.core.proof import Proof
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.text import one_line
from gateway.letters.wording import Wording

# At the default 78 columns, folding mangles long Message-IDs.
_POLICY = policy.SMTP.clone(max_line_length=998, cte_type="7bit")
_BODY_POLICY = _POLICY.clone(max_line_length=76)
_GAP = "=_file_="  # RFC 2045 section 6.7: "=_" cannot occur in an encoded body.
_CHUNK = 57 * 4096  # Whole lines of base64.
_ACCENTED_WORDS = re.compile(r"(?<![^ ])([^ ]*[^ -~](?:.*[^ -~])?[^ ]*)")


@dataclass(frozen=True)
class Letter:
    raw: bytes
    message_id: str


def new_message_id(address: str) -> str:
    """Unguessable: a reply that names it is tied to the run, even with its subject cut."""
    return f"<{secrets.token_hex(16)}@{address.rpartition('@')[2]}>"


def is_own_id(message_id: str, address: str) -> bool:
    """Whether it has the form that `new_message_id` gives."""
    return bool(re.fullmatch(rf"<[0-9a-f]{{32}}@{re.escape(address.rpartition('@')[2])}>", message_id))


def header_text(text: str, limit: int | None = None) -> str:
    """Text made safe for a header. The email package would decode "=?" words, line breaks and all."""
    return one_line(text, limit).replace("=?", "= ?")


class Picture(NamedTuple):
    """An inline picture, which the HTML shows as cid:ID."""

    id: str
    subtype: str
    content: bytes


class Mail:
    """Content first, then headers, then bytes. The same calls always give the same bytes."""

    def __init__(
        self, text: str, html: str | None, attachments: Mapping[str, bytes], pictures: Sequence[Picture] = ()
    ) -> None:
        self._message = message = EmailMessage(_BODY_POLICY)
        message.set_content(text, cte="quoted-printable")
        if html is not None:
            message.add_alternative(html, subtype="html", cte="quoted-printable")
            page: MIMEPart = list(message.iter_parts())[-1]
            for picture in pictures:
                page.add_related(b"", "image", picture.subtype, cid=f"<{picture.id}>")
        for name, content in attachments.items():
            kind, parameters = _content_type(name, content)
            message.add_attachment(b"", *kind.split("/"), filename=name, params=parameters)
        # The email package would hold a dozen copies of each file, so it writes gaps, which `as_bytes` fills.
        self._files = [*(picture.content for picture in pictures), *attachments.values()]
        for number, part in enumerate(message.walk()):
            if part.is_multipart():
                part.set_boundary(f"=_part{number}_")
            elif part["Content-Transfer-Encoding"] == "base64":
                part.set_payload(_GAP)
        message.policy = _POLICY

    def __setitem__(self, name: str, value: str) -> None:
        self._message[name] = value

    def prove(self, proofs: Iterable[Proof]) -> None:
        for proof in proofs:
            self[PROOF_MARK] = str(proof)

    def subject(self, text: str) -> None:
        """Set the subject through `Header`. Left alone, the email package writes overlong words or loses spaces."""
        if text.isascii():
            self["Subject"] = text
            return
        header = Header(header_name="Subject", maxlinelen=76)
        for words in filter(None, (part.strip(" ") for part in _ACCENTED_WORDS.split(text))):  # Our tag stays legible.
            header.append(words, "us-ascii" if words.isascii() else "utf-8")
        self._message.set_raw("Subject", header.encode())

    def people(self, name: str, parties: Iterable[Party]) -> None:
        self._message.set_raw(name, ",\n ".join(map(_party, parties)))

    def as_bytes(self) -> bytes:
        first, *rest = self._message.as_bytes().split(f"\r\n\r\n{_GAP}".encode())
        whole = io.BytesIO()  # A list of the chunks would be one more copy, and the heap may not give it back.
        whole.write(first)
        for content, following in zip(self._files, rest, strict=True):
            whole.write(b"\r\n\r\n")
            for at in range(0, len(content), _CHUNK):
                whole.write(base64.encodebytes(content[at : at + _CHUNK]).replace(b"\n", b"\r\n"))
            whole.write(following)
        return whole.getvalue()


def _party(party: Party) -> str:
    name = header_text(party.name)
    if name.isascii():
        return formataddr((name, party.address))
    return f"{Header(name, 'utf-8', maxlinelen=75).encode()} <{party.address}>"


def _content_type(name: str, content: bytes) -> tuple[str, dict[str, str]]:
    """An attachment's type and parameters. Text of unknown charset is not called text: a reader would garble it."""
    kind, compression = mimetypes.guess_type(name)
    if kind and kind.startswith("text/") and not compression:
        with suppress(ValueError):
            content.decode(charset := "utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8")
            return kind, {"charset": charset}
    elif kind and not compression and not kind.startswith(("message/", "multipart/")):  # Those may not be base64.
        return kind, {}
    return "application/octet-stream", {}


def name_of(settings: Settings, address: str) -> str:
    """The name that [people] gives to an address, or that of the mailbox's owner, or an empty string."""
    owner = settings.mailbox.owner if address in settings.mailbox.addresses else None
    return one_line(next((p.name for p in settings.people.values() if p.name and address in p.emails), owner or ""))


def seal(
    mail: Mail, settings: Settings, about: str, to: Sequence[str], subject: str, thread: Sequence[str], news: str = ""
) -> Letter:
    """Address one of the gateway's own mails. `thread` holds the ids of those that it follows, oldest first.

    `news` goes before the sender's name: an inbox's list shows that, and another subject would break the thread.
    """
    address, name = settings.mailbox.address, settings.mailbox.name or Wording(settings)("request.sender")
    message_id = new_message_id(address)
    mail.people("From", [Party(address=address, name=f"{news} - {name}" if news else name)])
    mail.people("Reply-To", [Party(address=address, name=name)])  # A provider may rewrite From to the login.
    mail.people("To", [Party(address=each, name=name_of(settings, each)) for each in to])
    mail.subject(subject)
    mark(mail, settings, about, message_id, thread, is_reply=subject.startswith("Re: "))
    return Letter(mail.as_bytes(), message_id)


def mark(mail: Mail, settings: Settings, about: str, message_id: str, thread: Sequence[str], *, is_reply: bool) -> None:
    """Set the mail's date, id and thread headers, and those that mark it as the gateway's and automatic."""
    mail["Date"] = format_datetime(datetime.now(UTC))
    mail["Message-ID"] = message_id
    if thread:
        mail["In-Reply-To"] = thread[-1]
    # Outlook.com and some relays replace the Message-ID, but not this copy of it. Gmail's API tells us the new one.
    if references := [*thread, *([] if settings.mailbox.uses_gmail_api else [message_id])]:
        mail["References"] = " ".join(references)
    mail["Auto-Submitted"] = "auto-replied" if is_reply else "auto-generated"  # RFC 3834.
    mail["X-Auto-Response-Suppress"] = "DR, RN, NRN, OOF, AutoReply"
    mail["X-MS-Reactions"] = "disallow"  # An Outlook reaction reaches us as prose, or not at all.
    mail[OWN_MARK] = about


def proof_of_ending(run: Run, entry: Event | None) -> Proof:
    """What a receipt proves. `entry` is the last in the record."""
    proof = Proof(run.id, run.terms.plan_hash, run.events[-1].hash)
    return proof._replace(entry_seq=entry.seq, entry=entry.hash) if entry else proof


def request_id(run: Run) -> list[str]:
    """The id under which the approvers have the run's request, if they have one."""
    return run.notices["request"].message_ids[-1:] if "request" in run.notices else []
