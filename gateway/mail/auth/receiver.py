"""What the gateway's own receiving server found out about the sender.

Anyone can write an Authentication-Results header, and not every receiver deletes forged ones as RFC 8601 section 5
asks. What a sender cannot do is write above the receiver. So only the topmost header counts, or the topmost block
where a provider writes several. Mail between two customers of one provider may skip the check altogether, leaving a
forged header on top; it then stands below the hop at which the mail was handed in, and counts for nothing.
"""

import re
from dataclasses import dataclass

from gateway.core.headers import Headers
from gateway.core.verdict import Authentication
from gateway.mail.auth.domains import aligned, domain_of, is_within
from gateway.mail.auth.results import Clause, Results
from gateway.mail.auth.signatures import signatures
from gateway.mail.auth.trust import Trust, Unproven

_LONGEST_HEADER = 16_000

_HAND_IN = re.compile(
    r"""\bwith\s+(utf8|e)smtps?a\b  # RFC 3848 marks a logged-in client with a final A.
    | \bwith\s+(httprest|mapi)\b  # Gmail's API, and Exchange's own clients.
    | \bwith\s+(utf8)?local\b  # The `sendmail` command of Exim and Courier,
    | \bfrom\s+userid\s+\d  # of Postfix,
    | \(from\s+[^\s()]+@localhost\)  # of Sendmail,
    | \buid\s+\d+\)  # and of qmail and dma.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_BY = re.compile(r"\sby\s+([^\s;]+)")


@dataclass(frozen=True)
class _Receiver:
    authserv_id: str  # a pattern for the whole id
    several_headers: bool = False  # The block then ends with the header that holds the SPF result.
    border: str | None = None  # The one host that takes mail from outside, where that is known.


# These stamp under many ids, so naming one of them stands for all.
_MANY_IDS = {
    "fastmail": _Receiver(r"[a-z0-9-]+\.messagingengine\.com", several_headers=True),
    "icloud": _Receiver(r"(bimi|arc|dmarc|dkim-verifier|spf)\.icloud\.com", several_headers=True),
    "proton": _Receiver(r"([a-z0-9-]+\.)?protonmail\.ch", several_headers=True),
    "yahoo": _Receiver(r"([a-z0-9-]+\.)*yahoo\.com"),  # AOL too.
    "yandex": _Receiver(r"([a-z0-9-]+\.)*yandex\.net"),
}
_PRESETS = _MANY_IDS | {
    "gmail": _Receiver(r"mx\.google\.com", border="mx.google.com"),
    "microsoft": _Receiver(r"(mx\.microsoft\.com)?"),
}
_ENVELOPE = ("smtp.mailfrom", "smtp.mail")  # Yandex writes the second.


def by_receiver(headers: Headers, sender: str, trust: Trust, tied_by: str) -> Authentication:
    domain, clauses = domain_of(sender), _own_clauses(headers, _receiver(trust))
    dmarc, dkim, spf = ([c for c in clauses if c.method == method] for method in ("dmarc", "dkim", "spf"))
    spf = [clause for clause in spf if clause.properties.keys() & _ENVELOPE]  # HELO says nothing about From.

    if len(dmarc) > 1 or len(spf) > 1 or (len(dkim) > 1 and any(clause.result == "none" for clause in dkim)):
        raise Unproven("the receiving server's results contradict each other")
    if any(clause.result == "fail" for clause in dmarc):
        raise Unproven("the mail failed the receiving server's DMARC check")

    # A receiver also passes a replayed mail whose signature leaves room for new text or a new subject.
    replayable = any(aligned(s.domain, domain) and s.weakness(tied_by) for s in signatures(headers))
    if not replayable and any(is_within(domain, name) for name in _passed(dmarc, "header.from")):
        return Authentication(True, "dmarc", f"The receiving server found that DMARC passes for {domain}.")
    if not replayable and any(aligned(domain, name) for name in _passed(dkim, "header.d", "header.i")):
        return Authentication(True, "receiver_dkim", f"The receiving server verified a DKIM signature of {domain}.")
    if any(aligned(domain, name) for name in _passed(spf, *_ENVELOPE)):
        return Authentication(True, "receiver_spf", f"The receiving server found that SPF passes for {domain}.")
    raise Unproven("the receiving server's results do not prove the From domain")


def _receiver(trust: Trust) -> _Receiver:
    preset = _PRESETS.get(trust.provider or "")
    if trust.authserv_id:
        named = trust.authserv_id.lower()
        known = (one for one in (preset, *_MANY_IDS.values()) if one and re.fullmatch(one.authserv_id, named))
        return next(known, _Receiver(re.escape(named)))
    if preset is None:
        raise Unproven("no receiving server is trusted (set authserv_id)")
    return preset


def _own_clauses(headers: Headers, receiver: _Receiver) -> list[Clause]:
    """The clauses that the receiver itself wrote."""
    block: list[Results] = []
    for name, value in headers.fields:
        if name == "received" and (block or _comes_from_sender(value, receiver)):
            break
        if name == "received-spf" and block:  # iCloud may give SPF only so, with the sender's headers next.
            break
        if name != "authentication-results":
            continue
        if len(value) > _LONGEST_HEADER:
            break
        results = Results.parse(value)
        if not re.fullmatch(receiver.authserv_id, results.authserv_id):
            break
        block.append(results)
        if not receiver.several_headers or any(clause.method == "spf" for clause in results.clauses):
            break
    if not block:
        raise Unproven("the trusted receiving server left no Authentication-Results on top of the mail")
    return [clause for results in block for clause in results.clauses]


def _comes_from_sender(hop: str, receiver: _Receiver) -> bool:
    """Whether all that stands below this Received header was written by the sender."""
    if _HAND_IN.search(hop):
        return True
    hop = hop.lower()
    return receiver.border is not None and hop.startswith("from") and _BY.findall(hop) != [receiver.border]


def _passed(clauses: list[Clause], *names: str) -> list[str]:
    """The domain of each passing clause, from the first of these properties that it has."""
    passing = (clause.properties for clause in clauses if clause.result == "pass")
    return [domain_of(next((found[name] for name in names if name in found), "")) for found in passing]
