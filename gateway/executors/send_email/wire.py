"""The frozen mail as bytes. The same mail, id and date always give the same bytes."""

from gateway.core.approval import Approval
from gateway.core.headers import OWN_MARK
from gateway.core.outgoing import Outgoing
from gateway.letters import envelope

_PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"></head><body>
{}
</body></html>
"""


def to_bytes(approval: Approval, mail: Outgoing, message_id: str, date: str) -> bytes:
    """It is a person's mail, so it has no Auto-Submitted. Bcc is in the envelope only."""
    message = envelope.Mail(mail.text, None if mail.html is None else _PAGE.format(mail.html), approval.files)
    message.people("From", [mail.sender])
    if mail.to:
        message.people("To", mail.to)
    else:
        message["To"] = "undisclosed-recipients:;"
    if mail.cc:
        message.people("Cc", mail.cc)
    message.subject(mail.subject)
    message["Date"] = date
    message["Message-ID"] = message_id
    if mail.in_reply_to:
        message["In-Reply-To"] = mail.in_reply_to
    if mail.references:
        message["References"] = " ".join(mail.references)
    message[OWN_MARK] = approval.plan.run_id
    return message.as_bytes()
