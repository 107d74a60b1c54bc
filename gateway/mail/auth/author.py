"""Whom a mail says that it is from, read strictly.

The receiving server, the DKIM verifier and the reply reader each parse the same bytes. Wherever they could
disagree about which From or Subject counts, the mail is refused.
"""

import re
from email.errors import InvalidHeaderDefect
from email.policy import default
from functools import lru_cache

from gateway.core.headers import Headers
from gateway.mail.auth.trust import Unproven

_LONGEST_FROM = 2000
# A name that no parser could take for an address, whatever else is wrong with it: "Ana [ACME]", or a quoted =?word?=.
_PLAINLY_NAMED = re.compile(r'(?:"[^"\\<>@]*"|[^"\\<>@,;:()])*<([\w.+-]+@[\w.-]+)>', re.ASCII)

# DKIM signs the lowest copy of a field and readers take the highest (RFC 6376 section 8.15).
_AT_MOST_ONCE = ("from", "subject", "to", "cc", "date", "message-id", "content-type", "content-transfer-encoding")


def author(headers: Headers) -> str:
    """The one address in the one From, in lower case."""
    if headers.flaw:
        raise Unproven(f"the mail's headers are {headers.flaw}")
    values = headers.all("from")
    if len(values) != 1 or len(values[0]) > _LONGEST_FROM or not (address := _sole_address(values[0])):
        raise Unproven("the mail does not have exactly one From address")
    return address


def unambiguous_headers(raw: bytes, sender: str, tied_by: str) -> Headers:
    """The headers of a mail that every parser would attribute to `sender`, and to the same run."""
    headers = Headers(raw)
    for name in (*_AT_MOST_ONCE, tied_by):
        if len(headers.all(name)) > 1:
            raise Unproven(f"the mail has more than one {name.title()} header")
    if author(headers) != sender:
        raise Unproven("the mail's From header can be read as another address")
    if not headers.all("subject"):
        raise Unproven("the mail has no Subject header")
    return headers


@lru_cache(maxsize=64)
def _sole_address(value: str) -> str | None:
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
