"""Asking by mail, and hearing the replies.

Out: `letters/` writes a notice and `send` posts it. In: `read` fetches what `match` wants, and hands each mail to the
router as a `message`. `examine` makes a `Reply` of it, and `requests` a request to the assistant. `parked` keeps mail
that cannot be judged yet, `key_ring` saves DKIM keys, and `labels` tidies Gmail.
"""
