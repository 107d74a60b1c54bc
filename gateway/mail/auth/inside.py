"""Mail that never left its provider, and so was neither signed nor checked.

Each rule trusts a mark that only that provider can set, and holds only for a mailbox hosted there.
"""

from gateway.core.headers import Headers
from gateway.core.verdict import Authentication
from gateway.mail.auth.trust import Unproven

_EXTERNALLY_SECURED = "10"


def by_exchange_mark(headers: Headers) -> Authentication:
    """Prove a sender by Exchange's "internal" mark. Exchange strips such headers from outside mail."""
    if [mark.lower() for mark in headers.all("x-ms-exchange-organization-authas")] != ["internal"]:
        raise Unproven("Exchange did not mark the mail as internal")
    # An "externally secured" connector calls whatever it relays internal, without anyone logging in.
    if _EXTERNALLY_SECURED in headers.all("x-ms-exchange-organization-authmechanism"):
        raise Unproven("the mail reached Exchange through a relay that takes no login")
    return Authentication(True, "exchange_internal", "Exchange marked the mail as sent inside the organisation.")


def by_gmail_account(headers: Headers, labels: frozenset[str]) -> Authentication:
    """Prove that this Gmail account sent the mail. Forgeries can land in SENT, but cannot shed Gmail's own headers."""
    if "SENT" not in labels or labels & {"DRAFT", "SPAM", "TRASH"}:
        raise Unproven("Gmail does not list the mail as sent from this account, or holds it as draft, spam or trash")
    for name, value in headers.fields:
        checked = name in ("authentication-results", "received-spf") or name.startswith("arc-")
        if checked or (name == "received" and "mx.google.com" in value.lower()):
            raise Unproven("the mail bears this account's address but reached Gmail from outside")
    return Authentication(True, "gmail_same_account", "The mail was sent from the gateway's own Gmail account.")
