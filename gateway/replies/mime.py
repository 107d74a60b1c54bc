"""Take a message apart into the ways that a mail client could show it. Its declared charset is not trusted."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass, field
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message

from gateway.core.eml import MAX_HEADER

GMAIL_REACTION = "text/vnd.google.email-reaction+json"
_BODIES = {"text/plain", "text/html", "text/watch-html", GMAIL_REACTION}
# What clients attach unasked: signatures, keys, visiting cards, and Outlook's copy of the body.
_BAGGAGE = re.compile(r"application/(x-)?(pkcs7-signature|pgp-signature|pgp-keys|(vnd\.)?ms-tnef)|text/(x-)?vcard")
_SURROGATE = re.compile("[\ud800-\udfff]")  # UTF-7 can produce a lone one, which no file can store.
_NOT_CHARSETS = {"punycode", "idna", "unicode-escape", "raw-unicode-escape"}
_CONTINUATION = "[\x80-\xbf" + bytes(range(0x80, 0xA0)).decode("cp1252", "ignore") + "]"
_MOJIBAKE = re.compile(f"[ÂÃ]{_CONTINUATION}|[âï]{_CONTINUATION}{{2}}|ð{_CONTINUATION}{{3}}")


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


def body(part: Message) -> str:
    payload = part.get_payload(decode=True)
    return _decode(payload, part.get_content_charset()) if isinstance(payload, bytes) else ""


def header(message: Message, name: str) -> str:
    """Every header of this name, decoded and on one line."""
    name = name.lower()
    return _decode_header(" ".join(value for field, value in message.raw_items() if field.lower() == name)[:MAX_HEADER])


def _decode_header(value: str) -> str:
    value = " ".join(value.split())
    if not value.isascii():
        return _decode(value.encode("utf-8", "surrogateescape"), None)
    if "=?" in value:
        with suppress(HeaderParseError):
            chunks = decode_header(value)
            return "".join(text if isinstance(text, str) else _decode(text, charset) for text, charset in chunks)
    return value


def _decode(data: bytes, charset: str | None) -> str:
    try:
        declared = codecs.lookup(charset or "utf-8").name
    except (LookupError, ValueError):
        declared = "utf-8"
    if declared in _NOT_CHARSETS or declared in ("ascii", "iso8859-1"):
        declared = "cp1252"
    # Eight-bit text that is valid UTF-8 is UTF-8, whatever its label says.
    seven_bit_or_wide = declared.startswith(("utf-7", "utf-16", "utf-32", "iso2022"))
    for encoding in (declared, "utf-8") if seven_bit_or_wide else ("utf-8", declared):
        with suppress(LookupError, ValueError):
            return _repair(data.decode(encoding))
    return _repair(data.decode("cp1252", "replace"))


def _repair(text: str) -> str:
    """Undo UTF-8 that was once read as Windows-1252: "SÃ­" for "Sí"."""
    return text if text.isascii() else _MOJIBAKE.sub(_reread, _SURROGATE.sub("\ufffd", text))


def _reread(found: re.Match[str]) -> str:
    data = b"".join(char.encode("latin-1" if char <= "\xff" else "cp1252") for char in found[0])
    try:
        return data.decode()
    except UnicodeDecodeError:
        return found[0]
