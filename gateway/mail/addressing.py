"""Recipients for Gmail's API and Microsoft Graph, which take no envelope and deliver to all in To, Cc and Bcc."""

import re
from collections.abc import Sequence
from email.utils import formataddr, getaddresses

from gateway.core.headers import head_and_body

_SHOWN = {b"to": "To", b"cc": "Cc"}


def addressed_to(raw: bytes, recipients: Sequence[str]) -> bytes:
    """The mail without anyone who is no recipient, and with those it does not show in Bcc. The rest is untouched."""
    head, body = head_and_body(raw)
    everyone = unnamed = {recipient.lower(): recipient for recipient in recipients}
    fields: list[bytes] = []
    for field in re.split(rb"\r?\n(?![ \t])", head):
        name, _, value = field.partition(b":")
        name = name.strip().lower()
        if name in _SHOWN:
            named = getaddresses([re.sub(r"\r?\n", "", value.decode(errors="replace"))])
            kept = [entry for entry in named if entry[1].lower() in everyone]
            unnamed = {key: one for key, one in unnamed.items() if key not in (entry[1].lower() for entry in kept)}
            is_true = len(kept) == sum(bool(address) for _, address in named) and (kept or b"@" not in value)
            fields += [field] if is_true else _field(_SHOWN[name], list(map(formataddr, kept)))
        elif name != b"bcc":
            fields.append(field)
    return b"\r\n".join(fields + _field("Bcc", list(unnamed.values()))) + b"\r\n\r\n" + body


def _field(name: str, addresses: list[str]) -> list[bytes]:
    return [(f"{name}: " + ",\r\n ".join(addresses)).encode()] if addresses else []
