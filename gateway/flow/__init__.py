"""The only writer of transitions, one module a step: propose → freeze → outbox → inbox → execute.

`store/locks.py` has the order in which locks are taken.
"""
