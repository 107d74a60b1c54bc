"""Secrets that nobody meant to put in a mail: in a closure, an object's attributes or a server's command line.

Each is shown as a fingerprint, so that two accounts still make two plans. They are known by their name or shape,
which is a guess: `not_shown` is the sure way.
"""

import hashlib
import os
import re
from functools import lru_cache

from gateway.core.tokens import is_secret_name

_SHAPE = re.compile(
    r"://[^/\s]*:[^/\s]*@|[?&]\w*(key|token|secret|sig|signature)=|-----BEGIN |\bBearer \S"
    r"|\b(sk|rk|whsec|gh[opsu]|github_pat|glpat|xox[a-z])[-_]\w|\bAKIA|\beyJ|(?=[A-Za-z]{0,31}\d)[A-Za-z0-9]{32}"
)


def looks_secret(text: str) -> bool:
    held = (value for name, value in os.environ.items() if len(value) >= 8 and name != "PWD" and is_secret_name(name))
    return bool(_SHAPE.search(text)) or any(value in text for value in held)


@lru_cache(maxsize=256)
def mask(secret: str) -> str:
    """A fingerprint in place of a secret. It is slow to compute, and so little help in guessing a password."""
    fingerprint = hashlib.pbkdf2_hmac("sha256", secret.encode(errors="replace"), b"gateway mask", 100_000)
    return f"<secret {fingerprint.hex()[:8]}>"


def masked_command(words: list[str]) -> list[str]:
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        follows_its_flag = before.startswith("-") and "=" not in before and is_secret_name(before)
        if follows_its_flag or looks_secret(word):
            shown.append(mask(word))
        else:
            shown.append(f"{name}={mask(value)}" if equals and is_secret_name(name) else word)
    return shown
