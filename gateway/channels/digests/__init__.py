"""Numbered lists: the digest of what waits for a person, and the list of what their loose message has held.

`occasions` says when a digest is sent, `write` stores it and the answers to it, and `letter` words both. `reply` reads
what a mail chooses from one. `held` answers a loose message. What a run's log keeps is in `core/listings.py`.
"""
