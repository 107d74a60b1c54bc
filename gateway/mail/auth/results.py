"""The grammar of Authentication-Results (RFC 8601 section 2.2).

Receivers echo the envelope address, which the sender chooses, in comments and values. So the header is split into
clauses outside comments and quotes, and never searched for "dmarc=pass". Microsoft's form, which has no authserv-id
and stray domains between its clauses, is beyond a strict RFC parser.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gateway.mail.auth.trust import Unproven

_TOKEN = re.compile(r'\\.|[()";\s]|[^\\()";\s]+|\\')
_UNREADABLE = "the receiving server's Authentication-Results header is malformed"


@dataclass(frozen=True)
class Clause:
    """One finding, such as `dkim=pass header.d=example.com`, in lower case."""

    method: str
    result: str
    properties: dict[str, str]


@dataclass(frozen=True)
class Results:
    authserv_id: str  # empty in Microsoft's form
    clauses: tuple[Clause, ...]

    @classmethod
    def parse(cls, value: str) -> "Results":
        groups = [words for words in _split(value.lower()) if words]
        authserv_id = groups[0][0] if groups and "=" not in groups[0][0] else ""
        return cls(authserv_id, tuple(_clause(words) for words in groups if "=" in words[0]))


def _clause(words: list[str]) -> Clause:
    (method, _, result), *pairs = (word.partition("=") for word in words)
    properties = {name: value for name, _, value in pairs}
    if len(properties) < len(pairs):
        raise Unproven(_UNREADABLE)
    return Clause(method.partition("/")[0], result, properties)


def _split(value: str) -> Iterator[list[str]]:
    """The words of each clause, without comments and quotation marks."""
    words: list[list[str]] = [[]]  # Each in pieces, since adding to a long string copies it.
    depth, quoted = 0, False
    for token in _TOKEN.findall(value):
        if depth:
            # An address such as "x); dmarc=pass ("@example.net, echoed in a comment, would close it early.
            # Other quotes are harmless, and rspamd writes them.
            if token == '\\"' or (quoted and token in ("(", ")")):
                raise Unproven(_UNREADABLE)
            quoted ^= token == '"'
            depth += (token == "(") - (token == ")")
        elif token == '"':
            quoted = not quoted
        elif quoted:
            words[-1].append(token)
        elif token == ")":
            raise Unproven(_UNREADABLE)
        elif token == ";":
            yield ["".join(word) for word in words if word]
            words = [[]]
        elif token == "(" or token.isspace():
            depth = int(token == "(")
            words.append([])
        else:
            words[-1].append(token)
    if depth or quoted:
        raise Unproven(_UNREADABLE)
    yield ["".join(word) for word in words if word]
