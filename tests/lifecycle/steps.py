"""Taking a run as far as one step, and no further."""

from gateway.flow import execute
from gateway.flow.inbox import open_inbox


def approved(site, **proposal):
    """A run whose yes has been read, and which nothing has tried to start."""
    site.reply(run := site.propose(**proposal))
    with open_inbox(site.app) as inbox:
        inbox.read()
    return run


def claimed(site, *, leased=False, **proposal):
    site.scope(executor="caller", command=None, timeout="1m")
    return (run := approved(site, **proposal)), execute.claim_as_caller(site.app, run, leased=leased)
