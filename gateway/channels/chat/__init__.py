"""WhatsApp, through Meta's Cloud API.

Out: `card` is the channel, `wording` writes its texts and `cloud` posts them. `ledger` reads what was sent off a run.
In: `inbound` parses a webhook, `spool` keeps it until it is read, and `meaning` says what a message means, and where.
"""
