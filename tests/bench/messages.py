"""Writing and reading test mail."""

import email.policy
import re
from email.message import EmailMessage
from email.utils import formatdate, getaddresses, make_msgid

# Folding at 78 columns turns a long Message-ID into encoded words, which breaks threading.
_UNFOLDED = email.policy.default.clone(max_line_length=998)


def parse(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


def compose(sender, to, subject, text):
    message = EmailMessage(_UNFOLDED)
    message["From"], message["To"], message["Subject"] = sender, to, subject
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain="bench.example")
    message.set_content(text)
    return message


def compose_reply(original, text, sender):
    body = original.get_body(("plain",))
    quoted = "".join(f"> {line}\n" for line in (body.get_content() if body else "").splitlines())
    text = f"{text}\n\nOn {original['Date']}, {original['From']} wrote:\n{quoted}"
    answer = compose(sender, original["Reply-To"] or original["From"], f"Re: {original['Subject']}", text)
    if parent := (original["Message-ID"] or "").strip():
        answer["In-Reply-To"], answer["References"] = parent, f"{original['References'] or ''} {parent}".strip()
    return answer


def on_the_wire(message):
    return re.sub(rb"\r?\n", b"\r\n", message if isinstance(message, bytes) else message.as_bytes())


def addresses(raw, *headers):
    message = email.message_from_bytes(raw)
    values = [str(value) for name in headers for value in message.get_all(name, [])]
    return [address.lower() for _, address in getaddresses(values) if address]


def filler(user, number):
    """A mail that has nothing to do with the gateway."""
    return (
        f"From: news@outside.example\r\nTo: {user}\r\nSubject: Newsletter {number}\r\n"
        f"Message-ID: <{number}@outside.example>\r\nDate: Mon, 05 Jan 2026 09:00:00 +0000\r\n\r\nNothing new.\r\n"
    ).encode()
