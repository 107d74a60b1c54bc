"""The reply token: proof that a reply answers a mail that we sent. And the names that other secrets go by."""

import hashlib
import re
import secrets
from base64 import b64encode
from collections.abc import Iterable

_ALPHABET = "abcdefghjkmnpqrstvwxyz0123456789"
_CHARS = 20  # 100 random bits
LENGTH = len("approve_") + _CHARS
PATTERN = re.compile(r"approve_[a-z0-9]{16,}", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"secret|token|passw|passphrase|credential|authorization|cookie|bearer|(?<![a-z])(auth|pwd?|pass|pin|dsn)(?![a-z])"
    r"|(?<![a-z])keys?(?![a-z])|(api|access|private)key|webhook",
    re.IGNORECASE,
)
_SECRET_SYLLABLE = re.compile(r"key|pass|auth", re.IGNORECASE)


def new_token() -> str:
    return "approve_" + "".join(secrets.choice(_ALPHABET) for _ in range(_CHARS))


def fingerprint(token: str) -> str:
    """What the log and the index keep in place of the token."""
    return hashlib.sha256(token.lower().encode()).hexdigest()


def find(text: str) -> list[str]:
    """Each distinct thing in `text` that could be a token, in order."""
    return list(dict.fromkeys(match[:LENGTH].lower() for match in PATTERN.findall(text)))


def redact(text: str) -> str:
    return PATTERN.sub("[token]", text)


def mask(text: str, values: Iterable[str]) -> str:
    """The text without tokens or these secrets, also where JSON, a URL, HTML or base64 spells them."""

    def spellings(char: str) -> str:
        if char.isalnum() and char.isascii():
            return char
        escapes = rf"\\{{1,2}}u{ord(char):04x}|%{ord(char):02x}|&#?\w{{2,6}};"
        return rf"(?:(?i:{escapes})|\\{{0,3}}{re.escape(char)})"

    for value in sorted((value for value in values if len(value) >= 4), key=len, reverse=True):
        encoded = b64encode(value.encode()).decode().rstrip("=")
        text = re.sub("|".join("".join(map(spellings, form)) for form in (value, encoded)), "[secret]", text)
    return redact(text)


def is_secret_name(name: str, *, eagerly: bool = False) -> bool:
    """Whether a name suggests a secret. `eagerly` also takes DBPASS, and AUTHOR: only for a script's output."""
    return bool(_SECRET_NAME.search(name) or (eagerly and _SECRET_SYLLABLE.search(name)))
