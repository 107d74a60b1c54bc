"""What a subject holds besides our own."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gateway.core.additions import LINES_CODE
from gateway.core.reply import SEEN_CODE
from gateway.replies.text import key, words
from gateway.replies.vocabulary import Kind, Vocabulary

# The token and the hash, which a client may have cut short; and the codes that a button adds.
REFERENCE = re.compile(
    rf"\[?approve_[a-z0-9]*(?:\s+[0-9a-f]{{8,64}}\b|\s+[0-9a-f]+(?=\.\.\.|…|$))?\]?"
    f"|{LINES_CODE.pattern}|{SEEN_CODE.pattern}",
    re.IGNORECASE,
)
_PIECE = re.compile(r"[^\s\[\]:：]*[\[\]:：]|[^\s\[\]:：]+")
_PREFIX = re.compile(
    r"(?<![^\s\]:：*])([^\s\d:：()\[\].*^]{1,15}(?: [^\W\d]{3}(?=:))??)(?:\[\d+\]|\(\d+\)|\^?\d|\.)?\s?[:：]"
)
_TAG = re.compile(r"[\[({*]{1,20}+([^\[\](){}*]{1,40})[\])}*]+:?|\b([A-Z]{3,10})\b(?!:)")
_CUT = re.compile(r"(\.\.\.|…)\]?\s*$")


class Subject(NamedTuple):
    added: str
    """Whatever is neither our subject, a reply prefix nor a mail filter's tag."""
    prefixes: frozenset[str]
    """The kinds of its prefixes, such as "Fwd:"."""


def read_subject(subject: str, ours: Iterable[str], vocabulary: Vocabulary) -> Subject:
    added = min((_subtract(subject, mine) for mine in ours), key=len, default=subject)
    kinds: set[str] = set()

    def drop_prefix(found: re.Match[str]) -> str:
        kinds.update(mine := vocabulary.kinds(*words(found[1])))
        return (
            " "
            if mine & {Kind.REPLY_PREFIX, Kind.FORWARD_PREFIX, Kind.REPLY_OR_FORWARD_PREFIX, Kind.SUBJECT_TAG}
            else found[0]
        )

    def drop_tag(found: re.Match[str]) -> str:
        return " " if vocabulary.cover(words((found[1] or found[2]).rstrip("?")), {Kind.SUBJECT_TAG}) else found[0]

    added = _TAG.sub(drop_tag, _PREFIX.sub(drop_prefix, added))
    return Subject(" ".join(added.split()).strip(" -–—:") if key(added) else "", frozenset(kinds))


def _subtract(subject: str, mine: str) -> str:
    """Cut out the longest run that is the start of our subject: the summary in it is the agent's, not the person's."""
    pieces = _PIECE.findall(_CUT.sub("", REFERENCE.sub(" ", subject)))
    keys, target = [key(piece) for piece in pieces], _key_of(mine)
    best = (0, 0, 0)
    for start in [number for number, piece in enumerate(keys) if piece and target.startswith(piece)][:8]:
        end, length = start, 0
        while end < len(keys) and target.startswith(keys[end], length):
            end, length = end + 1, length + len(keys[end])
        best = max(best, (length, start, end))
    return " ".join(pieces[: best[1]] + pieces[best[2] :]).replace("[ ", "[").removesuffix("[")


@lru_cache(maxsize=64)
def _key_of(subject: str) -> str:
    """Our subject from its tag on, since a help mail's own "Re:" may be gone or translated."""
    return key(REFERENCE.sub(" ", subject.removeprefix("Re: ")))
