"""The only writer of transitions, one module a step: propose → freeze → outbox → inbox → execute.

Locks are taken in this order, and never against it: a kind of work (inbox, then propose or send), a run's
worker or outbox, the index, a run's folder.
"""
