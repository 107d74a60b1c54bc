"""Asking by mail, and hearing the replies.

Out: `letters/` writes a notice and `send` posts it. In: `read` fetches what `match` wants, and `examine` makes a
`Reply` of it. `parked` keeps the mail of a damaged run, `keys` saves DKIM keys, and `labels` tidies Gmail.
"""
