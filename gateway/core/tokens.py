"""The reply token: proof that a reply answers a mail that we sent. And the names that other secrets go by."""

import hashlib
import re
import secrets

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
    """The text without reply tokens. For what leaves, use `masking.mask`, which does this too."""
    return PATTERN.sub("[token]", text)


def is_secret_name(name: str, *, eagerly: bool = False) -> bool:
    """Whether a name suggests a secret. `eagerly` also takes DBPASS, and AUTHOR: only for a script's output."""
    return bool(_SECRET_NAME.search(name) or (eagerly and _SECRET_SYLLABLE.search(name)))
