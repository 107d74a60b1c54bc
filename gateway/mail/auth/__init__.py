"""Whether a reply comes from the address in its From.

`Authentication.method` is one of `dmarc`, `receiver_dkim`, `receiver_spf` (the receiving server's findings),
`exchange_internal`, `gmail_same_account`, `dkim` (our own check), `unchecked`, or `none` for a failure.
"""

from gateway.mail.auth.keys import DnsUnavailable, KeyLookup, dns_lookup
from gateway.mail.auth.methods import authenticate
from gateway.mail.auth.trust import Trust
from gateway.mail.auth.verify import fetch_keys, verify_dkim

__all__ = ["DnsUnavailable", "KeyLookup", "Trust", "authenticate", "dns_lookup", "fetch_keys", "verify_dkim"]
