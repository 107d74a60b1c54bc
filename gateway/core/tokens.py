"""The reply token: proof that a reply answers a mail that we sent."""

import hashlib
import re
import secrets

_ALPHABET = "abcdefghjkmnpqrstvwxyz0123456789"
_CHARS = 20  # 100 random bits
LENGTH = len("approve_") + _CHARS
PATTERN = re.compile(r"approve_[a-z0-9]{16,}", re.IGNORECASE)


def new_token() -> str:
    return "approve_" + "".join(secrets.choice(_ALPHABET) for _ in range(_CHARS))


def fingerprint(token: str) -> str:
    """What the log and the index keep in place of the token."""
    return hashlib.sha256(token.lower().encode()).hexdigest()


def find(text: str) -> list[str]:
    """Each distinct thing in `text` that could be a token, in order."""
    return list(dict.fromkeys(match[:LENGTH].lower() for match in PATTERN.findall(text)))


def redact(text: str) -> str:
    """The text without reply tokens. For what leaves, use `masking.mask`, which does this too."""
    return PATTERN.sub("[token]", text)
