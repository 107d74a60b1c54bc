"""The frozen mail as bytes. The same mail, id and date always give the same bytes."""

from collections.abc import Sequence
from email.headerregistry import Address

from gateway.core.approval import Approval
from gateway.core.headers import OWN_MARK
from gateway.core.outgoing import Outgoing, Party
from gateway.letters import envelope

_PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"></head><body>
{}
</body></html>
"""


def to_bytes(approval: Approval, mail: Outgoing, message_id: str, date: str) -> bytes:
    """It is a person's mail, so it has no Auto-Submitted. Bcc is in the envelope only."""
    message = envelope.body(mail.text, None if mail.html is None else _PAGE.format(mail.html), approval.files)
    for number, part in enumerate(part for part in message.walk() if part.is_multipart()):
        part.set_boundary(f"=_part{number}_")  # RFC 2045 section 6.7: "=_" cannot occur in an encoded body.
    message["From"] = _addresses([mail.sender])
    message["To"] = _addresses(mail.to) or "undisclosed-recipients:;"
    if mail.cc:
        message["Cc"] = _addresses(mail.cc)
    message["Subject"] = mail.subject
    message["Date"] = date
    message["Message-ID"] = message_id
    if mail.in_reply_to:
        message["In-Reply-To"] = mail.in_reply_to
    if mail.references:
        message["References"] = " ".join(mail.references)
    message[OWN_MARK] = approval.plan.run_id
    return message.as_bytes()


def _addresses(parties: Sequence[Party]) -> list[Address]:
    return [Address(envelope.header_text(party.name), *party.address.rsplit("@", 1)) for party in parties]
