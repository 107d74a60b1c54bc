"""Filming a stretch of a site's life, in order to start it again from each moment."""

import smtplib
import subprocess
from contextlib import closing, contextmanager
from typing import NamedTuple

from gateway.core.errors import GatewayError
from tests.bench import parse
from tests.power_cut.disk import Disk
from tests.power_cut.restart import flaws, lay_out, never_synced, one_at_a_time


class World(NamedTuple):
    """What a power cut does not take back. The index is as it was before the film."""

    unsynced: tuple
    acknowledged: tuple = ()  # What the gateway has told someone that it has done, or has stored.
    effects: tuple = ()
    mails: int = 0  # How many the mail server has taken.
    outside: object = None


class Film:
    def __init__(self, site, monkeypatch):
        self.site, self._monkeypatch = site, monkeypatch

    @contextmanager
    def rolling(self, outside=lambda: None):
        site = self.site
        site.restart()
        self._world = World(never_synced(site))

        def observe():
            return self._world._replace(
                effects=tuple(site.effects()), mails=len(site.bench.accepted), outside=outside()
            )

        with self._monkeypatch.context() as patch, closing(Disk(site.runs, patch, observe)) as self.disk:
            self._mark_after(patch, smtplib.SMTP, "data")
            self._mark_after(patch, subprocess.Popen, "wait")
            one_at_a_time(patch)
            yield
            self.disk.mark("the end")

    def acknowledge(self, what):
        self._world = self._world._replace(acknowledged=(*self._world.acknowledged, what))
        self.disk.mark(f"after {what}")

    def faults(self, cuts, carry_on):
        """`carry_on(world)` lets the site go on from a cut, and yields what is wrong then."""
        for cut in cuts:
            lay_out(self.site, cut, cut.world.effects)
            self._cut, self._restarted = cut, len(self.site.bench.accepted)
            try:
                faults = [*carry_on(cut.world), *flaws(self.site)]
            except GatewayError as error:
                faults = [f"it does not go on without an operator: {error}"]
            yield from (f"{cut.where}: {fault}" for fault in faults)

    def mails(self, user, kind):
        """What the user got before the cut, and since the restart."""
        accepted = self.site.bench.accepted
        both = (*accepted[: self._cut.world.mails], *accepted[self._restarted :])
        theirs = (parse(mail.raw) for mail in both if user in mail.recipients)
        return [mail for mail in theirs if mail["X-Approval-Gateway"] == kind]

    def _mark_after(self, patch, owner, name):
        real = getattr(owner, name)

        def call_and_mark(*arguments, **options):
            result = real(*arguments, **options)
            self.disk.mark(f"after {name}")
            return result

        patch.setattr(owner, name, call_and_mark)
