"""DKIM keys: looking them up, and saving those of an approval. Domains retire keys, so `verify` needs a copy."""

from datetime import UTC, datetime, timedelta
from functools import cached_property

from gateway.core import agenda, events
from gateway.core.run import Run
from gateway.flow.ports import Context
from gateway.mail.auth import DnsUnavailable, KeyLookup, dns_lookup, fetch_keys, verify_dkim
from gateway.store.folder import RunFolder

_GIVE_UP_AFTER = timedelta(days=1)


class KeyRing:
    def __init__(self, context: Context) -> None:
        self._context = context

    def look_up(self, name: str) -> str | None:
        """Fetch a DKIM key. After a timeout, the same name fails at once for a while, so an outage delays little."""
        backoff, what = self._context.backoff, f"dns {name}"
        if not backoff.ready(what):
            raise DnsUnavailable(f"DNS gave no answer for {name} a moment ago")
        try:
            key = self._resolver(name)
        except DnsUnavailable:
            backoff.failed(what)
            raise
        backoff.forget(what)
        return key

    def save(self, folder: RunFolder, run: Run) -> str | None:
        """Save the DKIM keys of the run's approvals. Returns what held that back, if anything did."""
        for reply in agenda.unsaved_keys(run):
            raw = folder.content(reply.file) or b""
            try:
                keys = fetch_keys(raw, self.look_up)
            except DnsUnavailable as error:
                if datetime.now(UTC) - run.last["reply_accepted"].at < _GIVE_UP_AFTER:
                    return f"Cannot save a DKIM key yet: {error}."
                keys = {}
            # So that `verify` can tell a signature that was broken on the way in from one that was broken since.
            found = verify_dkim(raw, reply.sender, keys.get, tied_by=reply.tied_by, at=reply.at)
            with folder.edit() as change:
                if any(still.file == reply.file for still in agenda.unsaved_keys(change.run)):
                    change.record(events.DkimKeys(file=reply.file, keys=keys, verified=found.passed))
        return None

    @cached_property
    def _resolver(self) -> KeyLookup:
        return dns_lookup(self._context.settings.mailbox.dns_server)
