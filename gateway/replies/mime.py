"""Take a message apart into the ways that a mail client could show it."""

import re
from dataclasses import dataclass, field
from email.message import Message
from hashlib import sha256

GMAIL_REACTION = "text/vnd.google.email-reaction+json"
_BODIES = {"text/plain", "text/html", "text/watch-html", GMAIL_REACTION}
# Exchange makes a file of whatever follows a picture in Apple Mail's body.
_REST_OF_BODY = re.compile(r"ATT\d{5}\.(?:html?|txt)")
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
        is_file = part.get_content_disposition() == "attachment" or part.get_filename()
        if kind in _BODIES and (not is_file or _REST_OF_BODY.fullmatch(part.get_filename(""))):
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


def fingerprint(part: Message) -> str:
    """A file by its type and content: clients number the names of pictures anew in each mail."""
    content = part.get_payload(decode=True)
    return f"{part.get_content_type()[:40]} {sha256(content if isinstance(content, bytes) else b'').hexdigest()[:16]}"
