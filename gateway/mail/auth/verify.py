"""Our own DKIM verification, which also works offline from saved keys.

dkimpy does the cryptography. Left to itself it accepts a signer unrelated to From, text appended after `l=` and a
second Subject; takes a DNS timeout for a forgery; and judges expiry by today's clock.
"""

from datetime import UTC, datetime

from gateway.core.headers import Headers
from gateway.core.verdict import Authentication
from gateway.mail.auth.author import author, unambiguous_headers
from gateway.mail.auth.domains import aligned, domain_of
from gateway.mail.auth.keys import DnsUnavailable, KeyLookup
from gateway.mail.auth.signatures import Signature, signatures
from gateway.mail.auth.trust import Unproven, failure

_MOST_SIGNATURES = 5  # Each can cost a DNS query and a pass over the body (RFC 6376 section 6.1).
_CLOCK_SKEW = 15 * 60
_OVERLONG_BLANK = b" " * 1000  # Longer than any legal line. dkimpy takes quadratic time over such a run.


def verify_dkim(
    raw: bytes,
    sender: str,
    lookup: KeyLookup,
    *,
    tied_by: str = "subject",
    at: datetime | None = None,
    headers_only: bool = False,
) -> Authentication:
    """Whether the sender's domain signed this mail, or just its headers, as judged at `at` (by default, now)."""
    try:
        return by_signature(
            raw, unambiguous_headers(raw, sender, tied_by), sender, lookup, tied_by, at, headers_only=headers_only
        )
    except Unproven as doubt:
        return failure(doubt)


def fetch_keys(raw: bytes, lookup: KeyLookup) -> dict[str, str]:
    """The published keys of the mail's signatures by DNS name: `keys.get` is a lookup that outlives their rotation."""
    try:
        headers = Headers(raw)
        domain = domain_of(author(headers))
    except Unproven:
        return {}
    authors_first = sorted(signatures(headers), key=lambda signature: not aligned(signature.domain, domain))
    names = dict.fromkeys(signature.key_name for signature in authors_first[:_MOST_SIGNATURES])
    return {name: key for name in names if name and (key := lookup(name))}


def by_signature(
    raw: bytes,
    headers: Headers,
    sender: str,
    lookup: KeyLookup,
    tied_by: str,
    at: datetime | None = None,
    *,
    headers_only: bool = False,
) -> Authentication:
    domain, now = domain_of(sender), (at or datetime.now(UTC)).timestamp()
    candidates = [signature for signature in signatures(headers) if aligned(signature.domain, domain)]
    flaw, outage = None, None
    for signature in candidates[:_MOST_SIGNATURES]:
        try:
            flaw = signature.weakness(tied_by) or _untimely(signature, now)
            flaw = flaw or _invalid(raw, signature, lookup, headers_only=headers_only)
        except DnsUnavailable as error:
            outage = error  # Another signature may still settle it.
            continue
        if flaw is None:
            return Authentication(True, "dkim", f"The mail bears a valid DKIM signature of {signature.domain}.")
    if outage:
        raise outage
    raise Unproven(f"the mail's DKIM signature {flaw}" if flaw else "the mail has no DKIM signature of its From domain")


def _untimely(signature: Signature, now: float) -> str | None:
    try:
        signed, expires = (int(signature.tags.get(tag, int(now))) for tag in "tx")
    except ValueError:
        return "is malformed"
    if signed > now + _CLOCK_SKEW:
        return "is dated in the future"
    return "has expired" if expires < now - _CLOCK_SKEW else None


def _invalid(raw: bytes, signature: Signature, lookup: KeyLookup, *, headers_only: bool) -> str | None:
    if not signature.key_name or _OVERLONG_BLANK in raw.replace(b"\t", b" "):
        return "cannot be checked"
    if not (key := lookup(signature.key_name)):
        return "names a key that is not published"
    return None if _verifies(raw, signature.position, key, headers_only=headers_only) else "does not match the mail"


def _verifies(raw: bytes, position: int, key: str, *, headers_only: bool) -> bool:
    """`DKIM.verify`, step by step so as to leave out its clock."""
    import dkim  # noqa: PLC0415 (dkimpy)

    try:
        mail = dkim.DKIM(raw)
        header = [field for field in mail.headers if field[0].lower() == b"dkim-signature"][position]
        tags = dkim.util.parse_tag_value(header[1])
        dkim.validate_signature_fields({tag: value for tag, value in tags.items() if tag not in (b"t", b"x")})
        if headers_only:
            del tags[b"bh"]  # dkimpy then leaves the body alone. The signature still covers that tag.
        covered = [name.strip().lower() for name in tags[b"h"].split(b":")]
        return bool(mail.verify_sig(tags, covered, header, lambda _name, timeout: key.encode()))
    except Exception:  # Besides its own errors, dkimpy lets IndexError, ValueError and others out on bad input.
        return False
