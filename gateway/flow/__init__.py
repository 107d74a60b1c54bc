"""One module a step: propose → freeze → outbox → read → decide → execute. `service` keeps them turning.

Locks are taken in this order, and never against it: a kind of work (inbox, then propose or send), a run's
worker or outbox, the index, a run's folder.
"""
