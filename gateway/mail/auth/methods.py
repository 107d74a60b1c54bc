"""The ways of proving a sender, cheapest first. The first that holds decides; if none does, the mail fails."""

from collections.abc import Callable

from gateway.core.verdict import Authentication
from gateway.mail.auth.author import unambiguous_headers
from gateway.mail.auth.inside import by_exchange_mark, by_gmail_account
from gateway.mail.auth.keys import KeyLookup
from gateway.mail.auth.receiver import by_receiver
from gateway.mail.auth.trust import Trust, Unproven, failure
from gateway.mail.auth.verify import by_signature


def authenticate(
    raw: bytes,
    sender: str,
    trust: Trust,
    lookup: KeyLookup,
    *,
    labels: frozenset[str] = frozenset(),
    tied_by: str = "subject",
) -> Authentication:
    """Whether `raw` comes from `sender`. Raises only `DnsUnavailable`.

    `labels` come from the server, never from a header. `tied_by` names what ties the reply to its run, and so must
    be signed: "subject", "in-reply-to", "references" or "body".
    """
    if not trust.required:
        return Authentication(True, "unchecked", "Sender authentication is turned off.")
    try:
        headers = unambiguous_headers(raw, sender, tied_by)
    except Unproven as doubt:
        return failure(doubt)

    proofs: list[Callable[[], Authentication]] = [lambda: by_receiver(headers, sender, trust, tied_by)]
    if trust.provider == "microsoft" and trust.exchange_internal:
        proofs.append(lambda: by_exchange_mark(headers))
    if trust.provider == "gmail" and sender in trust.own_addresses:
        proofs.append(lambda: by_gmail_account(headers, labels))
    proofs.append(lambda: by_signature(raw, headers, sender, lookup, tied_by))

    doubts = []
    for prove in proofs:
        try:
            return prove()
        except Unproven as doubt:
            doubts.append(doubt)
    return failure(*doubts)
