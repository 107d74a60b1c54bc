"""Putting a mail together, with headers that agent text cannot break out of and that robots do not answer."""

import mimetypes
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import format_datetime

from gateway.core.headers import OWN_MARK
from gateway.core.run import Run
from gateway.core.settings import Settings
from gateway.core.text import one_line

# At the default 78 columns, folding loses spaces in accented subjects and mangles long Message-IDs.
POLICY = policy.SMTP.clone(max_line_length=998, cte_type="7bit")
_BODY_POLICY = POLICY.clone(max_line_length=76)


@dataclass(frozen=True)
class Letter:
    raw: bytes
    message_id: str


def new_message_id(address: str) -> str:
    """Unguessable: a reply that names it is tied to the run, even with its subject cut."""
    return f"<{secrets.token_hex(16)}@{address.rpartition('@')[2]}>"


def header_text(text: str, limit: int | None = None) -> str:
    """The email package decodes what looks like an RFC 2047 word, line breaks and all, and writes it out raw."""
    return one_line(text, limit).replace("=?", "= ?")


def body(text: str, html: str | None, attachments: Mapping[str, bytes]) -> EmailMessage:
    """A message with content and no addresses yet."""
    message = EmailMessage(_BODY_POLICY)
    message.set_content(text, cte="quoted-printable")
    if html is not None:
        message.add_alternative(html, subtype="html", cte="quoted-printable")
    for name, content in attachments.items():
        kind, encoding = mimetypes.guess_type(name)
        if kind is None or encoding or kind.startswith(("message/", "multipart/")):  # Those may not be base64.
            kind = "application/octet-stream"
        maintype, subtype = kind.split("/")
        message.add_attachment(content, maintype=maintype, subtype=subtype, filename=name)
    message.policy = POLICY
    return message


def seal(
    message: EmailMessage, settings: Settings, run: Run, to: Sequence[str], subject: str, thread: Sequence[str]
) -> Letter:
    """Address one of the gateway's own mails. `thread` holds the ids of those that it follows, oldest first."""
    mailbox = settings.mailbox
    message_id = new_message_id(mailbox.address)
    message["From"] = Address(header_text(mailbox.name or ""), addr_spec=mailbox.address)
    message["To"] = ", ".join(to)
    message["Subject"] = subject
    message["Date"] = format_datetime(datetime.now(UTC))
    message["Message-ID"] = message_id
    if thread:
        message["In-Reply-To"] = thread[-1]
        message["References"] = " ".join(thread)
    message["Auto-Submitted"] = "auto-replied" if subject.startswith("Re: ") else "auto-generated"  # RFC 3834.
    message["X-Auto-Response-Suppress"] = "DR, RN, NRN, OOF, AutoReply"
    message["X-MS-Reactions"] = "disallow"  # An Outlook reaction reaches us as prose, or not at all.
    message[OWN_MARK] = run.id
    return Letter(message.as_bytes(), message_id)


def request_id(run: Run) -> list[str]:
    """The id under which the approvers have the run's request, if they have one."""
    return run.notices["request"].message_ids[-1:] if "request" in run.notices else []
