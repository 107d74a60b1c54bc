"""Whether two domains belong to one organisation.

DMARC's relaxed alignment (RFC 7489 section 3.1) needs the public suffix list, which goes stale. This is narrower:
a domain, its parents and its children, and never its siblings. So two tenants of one host, or two companies
under co.uk, stay apart whether or not their shared parent is named below.
"""

import re

_HOST_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})+")
_REGISTRY = re.compile(r"(ac|co|com|edu|go|gob|gouv|gov|gv|int|ltd|me|mil|ne|net|nom|or|org|plc|sch|tur)\.[a-z]{2}")
_SHARED_HOSTS = frozenset({"onmicrosoft.com", "mail.onmicrosoft.com", "gappssmtp.com", "eu.org", "uk.com", "us.com"})


def domain_of(address: str) -> str:
    """The domain of an address; a bare domain is its own."""
    return address.rpartition("@")[2].lower()


def is_host_name(name: str) -> bool:
    return len(name) <= 253 and _HOST_NAME.fullmatch(name) is not None


def is_within(domain: str, parent: str) -> bool:
    domain, parent = _ascii(domain), _ascii(parent)
    if not is_host_name(domain) or not is_host_name(parent):
        return False
    is_public = parent in _SHARED_HOSTS or _REGISTRY.fullmatch(parent) is not None
    return domain == parent or (domain.endswith(f".{parent}") and not is_public)


def aligned(one: str, other: str) -> bool:
    return is_within(one, other) or is_within(other, one)


def _ascii(domain: str) -> str:
    """Punycode with no folding: Python's "idna" codec would make straße.de and strasse.de one domain."""
    if domain.isascii() or len(domain) > 253:
        return domain
    labels = domain.split(".")
    return ".".join(label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in labels)
