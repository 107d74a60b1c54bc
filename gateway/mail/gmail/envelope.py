"""The API takes no envelope: it delivers to whoever stands in To, Cc and Bcc. So those must say what SMTP's would."""

import re
from collections.abc import Sequence
from email.utils import formataddr, getaddresses

_SHOWN = {b"to": "To", b"cc": "Cc"}


def addressed_to(raw: bytes, recipients: Sequence[str]) -> bytes:
    """The mail without anyone who is no recipient, and with those it does not show in Bcc. The rest is untouched."""
    head, body = re.split(rb"\r?\n\r?\n", raw, maxsplit=1)
    unnamed = {recipient.lower(): recipient for recipient in recipients}
    fields = []
    for field in re.split(rb"\r?\n(?![ \t])", head):
        name, _, value = field.partition(b":")
        name = name.strip().lower()
        if name in _SHOWN:
            named = getaddresses([re.sub(r"\r?\n", "", value.decode(errors="replace"))])
            kept = [formataddr(entry) for entry in named if unnamed.pop(entry[1].lower(), None)]
            fields += _field(_SHOWN[name], kept)
        elif name != b"bcc":
            fields.append(field)
    return b"\r\n".join(fields + _field("Bcc", list(unnamed.values()))) + b"\r\n\r\n" + body


def _field(name: str, addresses: list[str]) -> list[bytes]:
    return [(f"{name}: " + ",\r\n ".join(addresses)).encode()] if addresses else []
