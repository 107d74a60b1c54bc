"""A mail's header fields, read strictly.

The receiving server, the DKIM verifier and the reply reader each parse the same bytes. Wherever they could
disagree about which From or Subject counts, the mail is refused.
"""

import re
from dataclasses import dataclass
from email.errors import InvalidHeaderDefect
from email.policy import default
from typing import NamedTuple

from gateway.mail.auth.trust import Unproven

_END = re.compile(rb"\n\r?\n")
_NEXT_FIELD = re.compile(r"\n(?![ \t])")
_NAME = re.compile(r"[!-9;-~]+")  # RFC 5322 section 3.6.8
_LONGEST_HEAD = 250_000
_LONGEST_FROM = 2000
# A name that no parser could take for an address, whatever else is wrong with it: "Ana [ACME]", or a quoted =?word?=.
_PLAINLY_NAMED = re.compile(r'(?:"[^"\\<>@]*"|[^"\\<>@,;:()])*<([\w.+-]+@[\w.-]+)>', re.ASCII)

# DKIM signs the lowest copy of a field and readers take the highest (RFC 6376 section 8.15).
_AT_MOST_ONCE = ("from", "subject", "to", "cc", "date", "message-id", "content-type", "content-transfer-encoding")


class Field(NamedTuple):
    name: str  # lower case
    value: str  # unfolded


@dataclass(frozen=True)
class Headers:
    fields: tuple[Field, ...]

    @classmethod
    def parse(cls, raw: bytes) -> "Headers":
        end = _END.search(raw)
        if (end.start() if end else len(raw)) > _LONGEST_HEAD:
            raise Unproven("the mail's headers are too long")
        head = raw[: end.start() + 1 if end else None].decode(errors="replace").replace("\r\n", "\n")
        fields = []
        for line in _NEXT_FIELD.split(head.removesuffix("\n")):
            name, colon, value = line.partition(":")
            # A bare CR ends a line for Python's email package, and not for a mail server.
            if not colon or not _NAME.fullmatch(name) or "\r" in value:
                raise Unproven("the mail's headers are malformed")
            fields.append(Field(name.lower(), value.replace("\n", "").strip()))
        return cls(tuple(fields))

    def all(self, name: str) -> list[str]:
        return [field.value for field in self.fields if field.name == name]

    def author(self) -> str:
        """The one address in the one From, in lower case."""
        values = self.all("from")
        if len(values) != 1 or not (address := _sole_address(values[0])):
            raise Unproven("the mail does not have exactly one From address")
        return address


def unambiguous_headers(raw: bytes, sender: str, tied_by: str) -> Headers:
    """The headers of a mail that every parser would attribute to `sender`, and to the same run."""
    headers = Headers.parse(raw)
    for name in (*_AT_MOST_ONCE, tied_by):
        if len(headers.all(name)) > 1:
            raise Unproven(f"the mail has more than one {name.title()} header")
    if not headers.all("subject"):
        raise Unproven("the mail has no Subject header")
    if headers.author() != sender:
        raise Unproven("the mail's From header can be read as another address")
    return headers


def _sole_address(value: str) -> str | None:
    if len(value) > _LONGEST_FROM:
        return None
    if plain := _PLAINLY_NAMED.fullmatch(value):
        return plain[1].lower()
    try:
        header = default.header_factory("from", value)
        (address,) = header.addresses
    except Exception:  # On odd input the email package raises IndexError, AttributeError, RecursionError and more.
        return None
    if any(isinstance(defect, InvalidHeaderDefect) for defect in header.defects):
        return None
    return str(address.addr_spec).lower()
