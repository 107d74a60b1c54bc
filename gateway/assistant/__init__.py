"""Turns a person's request into proposals. It can propose, and nothing else.

    commands or intake → board → worker → memory → prompt → claude → outcomes → duplicates → proposals → answers

The model is asked for drafts and trusted with nothing: who works on what, who receives a mail and what counts
as the same task are all settled in code. `store/locks.py` has the order in which locks are taken.
"""
