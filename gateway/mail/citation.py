"""Finding what a mail says that it answers: in its subject or, where a client cut that, in its quoted text."""

import re
from dataclasses import dataclass

from gateway.core import eml, headers, tokens
from gateway.core.plan import SHORT_HASH

_TAG = re.compile(r"approve_([a-z0-9]*)(?:\s*([0-9a-z]*))?(\s*\])?", re.IGNORECASE)
_WHOLE_HASH = re.compile(r"(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])")
FOOTER = re.compile(rf"(approve_[a-z0-9]{{16,}})[\s>]+([0-9a-f]{{{SHORT_HASH}}})\b")  # Token and hash, perhaps wrapped.
_MOST = 20


@dataclass(frozen=True)
class Tag:
    token: str | None = None
    plan_hash: str | None = None


@dataclass(frozen=True)
class Quoted:
    tokens: list[str]
    hashes: list[str]  # Plan hashes: short ones from the footer, and whole ones from that of older mails.
    message_ids: list[str]


def subject_tag(subject: str) -> Tag:
    """The subject's last tag, which is ours. A token that was cut off counts as absent; an altered one does not."""
    matches = list(_TAG.finditer(subject))
    if not matches:
        return Tag()
    body, digits, closed = (part.lower() for part in matches[-1].groups(""))
    token = f"approve_{body}"
    if len(token) == tokens.LENGTH + SHORT_HASH and not digits:  # Refolding a subject can lose its space.
        token, digits = token[: tokens.LENGTH], token[tokens.LENGTH :]
    if len(token) < tokens.LENGTH and not closed:
        return Tag()
    return Tag(token, digits or None)


def quoted(raw: bytes) -> Quoted:
    """Whatever in the body could be one of our ids. A delivery report quotes the headers of the mail that failed."""
    text = "\n".join([*eml.texts(raw), raw.partition(b"\n\r\n" if b"\r\n" in raw else b"\n\n")[2].decode("latin-1")])
    return Quoted(
        tokens.find(text)[:_MOST],
        [*(digits for _, digits in FOOTER.findall(text)), *_WHOLE_HASH.findall(text)][:1000],
        list(dict.fromkeys(headers.message_ids("\n".join(re.findall(r"(?i)message-id:\s*\S+", text)))))[:_MOST],
    )
