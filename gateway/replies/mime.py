"""Take a message apart into the ways that a mail client could show it."""

import re
from dataclasses import dataclass, field
from email.message import Message

GMAIL_REACTION = "text/vnd.google.email-reaction+json"
_BODIES = {"text/plain", "text/html", "text/watch-html", GMAIL_REACTION}
# What clients attach unasked: signatures, keys, visiting cards, and Outlook's copy of the body.
_BAGGAGE = re.compile(r"application/(x-)?(pkcs7-signature|pgp-signature|pgp-keys|(vnd\.)?ms-tnef)|text/(x-)?vcard")


@dataclass
class Contents:
    views: list[list[Message]] = field(default_factory=list)
    """Each alternative rendering, as the parts that it shows one after another."""
    attachments: list[Message] = field(default_factory=list)


def contents(part: Message) -> Contents:
    kind = part.get_content_type()
    if not (kind.startswith("multipart/") and part.is_multipart()):
        if kind in _BODIES and part.get_content_disposition() != "attachment" and not part.get_filename():
            return Contents(views=[[part]])
        pictured = kind.startswith("image/") and "Content-ID" in part  # A logo in a signature.
        return Contents(attachments=[] if pictured or _BAGGAGE.fullmatch(kind) else [part])
    children = [contents(child) for child in part.get_payload() if isinstance(child, Message)]
    attachments = [attachment for child in children for attachment in child.attachments]
    shown = [child.views for child in children if child.views]
    if kind == "multipart/alternative":
        return Contents([view for views in shown for view in views], attachments)
    # Parts in a row are all shown, as when Apple Mail splits the text around a picture.
    count = max(map(len, shown), default=0)
    return Contents([[p for views in shown for p in views[min(n, len(views) - 1)]] for n in range(count)], attachments)
