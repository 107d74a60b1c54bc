"""The subjects of the gateway's own mails come back in replies, and are not the writer's words."""

from contextlib import suppress
from datetime import timedelta

import pytest

from gateway.core.errors import GatewayError
from tests.assistant.phone import in_days
from tests.bench import GATEWAY, compose
from tests.site import GABRIEL, text_of

pytestmark = [pytest.mark.slow, pytest.mark.promise(10)]


@pytest.mark.parametrize(("language", "thanks"), [("es", "gracias"), ("en", "thanks")])
@pytest.mark.parametrize("under", ["list", "stall"])
def test_thanks_for_a_mail_about_no_run_holds_nothing_and_a_stop_does(site, monkeypatch, language, thanks, under):
    site.configure(language=language)
    site.scope(schedule_ahead="30d")
    run = site.propose(not_before=in_days(2))
    site.approve(run)
    if under == "list":
        site.bench.send(compose(GABRIEL, GATEWAY, "pending", ""), GABRIEL)
    else:
        monkeypatch.setattr("gateway.channels.stalls._PATIENCE", timedelta())
        site.bench.stop_imap()
        try:
            for _ in range(2):
                site.restart()
                with suppress(GatewayError):
                    site.poll()
        finally:
            site.bench.start_imap()
        site.restart()
    site.poll()
    *_, ours = had = site.bench.messages(GABRIEL)
    assert ours["X-Approval-Gateway"] in ("digest", "stall")
    site.bench.reply(ours, thanks, GABRIEL)
    site.poll()
    assert (site.state(run), len(site.bench.messages(GABRIEL))) == ("approved", len(had))
    site.bench.reply(ours, "stop", GABRIEL)
    site.poll()
    assert (site.state(run), "“stop”" in text_of(site.bench.messages(GABRIEL)[-1])) == ("pending", True)
