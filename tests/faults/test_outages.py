"""Servers that go away, hang, renumber and put us off."""

import json
import math
import os
import re
import signal
import socket
import time

import pytest

from gateway.core.errors import ConfigError, Unavailable
from gateway.flow.ports import Backoff
from gateway.service.health import health
from gateway.store.locks import Lock
from tests.bench import GATEWAY, HOST, needs_dovecot
from tests.faketime import FAKED, needs_faketime
from tests.faults.saboteur import refuse_writes
from tests.site import ANA, GABRIEL, RECORD_EFFECT, eventually

pytestmark = pytest.mark.promise(7)


@pytest.fixture
def silent_port():
    """Accepts connections and says nothing."""
    with socket.create_server((HOST, 0)) as listener:
        yield listener.getsockname()[1]


@pytest.mark.slow
def test_mail_that_arrives_in_an_outage_is_caught_up_without_spinning(site):
    site.script("cat >> told.jsonl", name="tell.sh")
    site.configure(notify_command=["./tell.sh"], mailbox={"poll_every": "1h"})
    first, second = site.propose(payload={"n": 1}), site.propose(payload={"n": 2})
    with site.serving():
        eventually(lambda: health(site.app)["ok"])
        site.bench.stop_imap()  # In the middle of IDLE.
        site.reply(first)
        cpu = time.process_time()
        time.sleep(1.5)
        assert time.process_time() - cpu < 0.5
        site.bench.start_imap()
        eventually(site.effects)
        site.reply(second)  # Only IDLE can bring this one within the hour.
        eventually(lambda: len(site.effects()) == 2)


def test_outage_is_reported_once_and_so_is_its_end(site):
    site.script("cat >> told.jsonl", name="tell.sh")
    site.configure(notify_command=["./tell.sh"])
    site.bench.stop_imap()
    for _ in range(2):
        with pytest.raises(Unavailable):
            site.poll()
        site.restart()
    assert not health(site.app)["ok"]
    site.bench.start_imap()
    site.poll()
    told = map(json.loads, (site.folder / "told.jsonl").read_text().splitlines())
    assert [event["event"] for event in told] == ["outage", "recovery"]
    assert (health(site.app)["ok"], health(site.app)["outages"]) == (True, {})


def test_outage_that_a_full_disk_cannot_record_is_still_reported_once(site, monkeypatch):
    site.script("cat >> told.jsonl", name="tell.sh")
    site.configure(notify_command=["./tell.sh"])
    site.bench.stop_imap()
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", os.write)  # To have it restored.
        refuse_writes('{"since"', math.inf)
        for _ in range(2):
            with pytest.raises(Unavailable):
                site.poll()
    assert health(site.app)["outages"] == {}
    site.bench.start_imap()
    site.poll()
    told = map(json.loads, (site.folder / "told.jsonl").read_text().splitlines())
    assert [event["event"] for event in told] == ["outage", "recovery"]


def test_old_good_poll_is_stale(site):
    site.app.store.write_note("poll", {"at": "2026-01-01T00:00:00.000Z"})
    assert not health(site.app)["ok"]


def test_approved_run_does_not_start_while_the_mailbox_cannot_be_read(site):
    site.scope(hold="300ms")
    run = site.propose()
    site.approve(run)
    site.bench.stop_imap()
    site.reply(run, "stop")
    time.sleep(0.3)
    with pytest.raises(Unavailable):
        site.poll()
    site.bench.start_imap()
    site.poll()
    assert (site.state(run), site.effects()) == ("cancelled", [])


def test_server_that_hangs_times_out(site, silent_port):
    site.configure(mailbox={"imap": f"imap://{HOST}:{silent_port}", "timeout": "300ms"})
    with pytest.raises(Unavailable, match="timed out"):
        site.poll()


def test_back_off_stops_at_thirty_seconds():
    backoff = Backoff()
    assert [backoff.failed("imap") for _ in range(7)] == [1, 2, 4, 8, 16, 30, 30]
    assert not backoff.ready("imap")


def test_changed_uidvalidity_loses_no_reply_and_repeats_none(site):
    done, waiting = site.propose(payload={"n": 1}), site.propose(payload={"n": 2})
    site.approve(done)
    site.reply(waiting)
    site.bench.change_uidvalidity(GATEWAY)
    site.poll()
    assert (site.effects(), len(site.run(done).replies)) == ([done, waiting], 1)


def test_reply_filed_in_junk_counts_and_so_does_a_retraction_there(site):
    approved, retracted = site.propose(payload={"n": 1}), site.propose(payload={"n": 2})
    site.poll()
    site.reply(retracted)
    site.reply(retracted, "no")
    site.reply(approved)
    with site.bench.imap(GATEWAY) as client:
        client.select_folder("INBOX")
        client.move(sorted(client.search())[1:], "Junk")
    site.poll()
    assert (site.effects(), site.state(retracted)) == ([approved], "rejected")


@needs_dovecot
@pytest.mark.parametrize("folder", ["Archive", "Spam"])
def test_retraction_is_read_in_a_new_folder_that_the_server_does_not_mark(site, folder):
    run = site.propose()
    site.poll()
    site.reply(run)
    site.reply(run, "no")
    with site.bench.imap(GATEWAY) as client:
        client.create_folder(folder)
        client.select_folder("INBOX")
        client.move([max(client.search())], folder)
        site.poll()
        client.delete_folder(folder)
    assert (site.state(run), site.effects()) == ("rejected", [])


@needs_dovecot
def test_mail_that_the_server_cannot_give_is_named_and_never_skipped(site):
    run = site.propose()
    site.reply(run)
    site.reply(run, "no")
    newest = max((site.bench.root / "mail" / GATEWAY / "new").iterdir(), key=lambda path: path.stat().st_mtime_ns)
    mode = newest.stat().st_mode
    newest.chmod(0)
    with pytest.raises(Unavailable, match=r"UID \d+ in INBOX") as error:
        site.poll()
    assert not re.search(r"\d\d:\d\d:\d\d", str(error.value))  # With a time in it, each retry would be news.
    newest.chmod(mode)
    site.poll()
    assert (site.state(run), site.effects()) == ("rejected", [])


def test_wrong_kind_of_tls_is_named(site):
    site.configure(mailbox={"smtp": site.config["mailbox"]["smtp"].replace("smtp://", "smtps://")})
    site.propose()
    with pytest.raises(Unavailable, match="write smtp:// in"):
        site.poll()


def test_run_stays_frozen_while_smtp_is_down_and_is_mailed_later(site, silent_port):
    working = site.config["mailbox"]["smtp"]
    site.configure(mailbox={"smtp": f"smtp://{HOST}:{silent_port}", "timeout": "300ms"})
    run = site.propose()
    assert site.state(run) == "frozen"
    site.configure(mailbox={"smtp": working, "timeout": None})
    site.poll()
    assert (site.state(run), len(site.mails(run))) == ("pending", 1)


def test_smtp_4xx_is_tried_again(site):
    site.bench.faults.tempfail_before_data = 2
    run = site.propose()
    with site.serving():
        eventually(lambda: site.state(run) == "pending")
    assert len(site.mails(run)) == 1


def test_lasting_4xx_is_an_outage_though_the_login_works(site):
    site.bench.faults.tempfail_before_data = 2
    run = site.propose()
    with pytest.raises(Unavailable, match="451"):
        site.poll()
    assert "451" in health(site.app)["outages"]["sending"]["detail"]
    site.restart()
    site.poll()
    assert (site.state(run), health(site.app)["outages"]) == ("pending", {})


def test_server_that_drops_after_every_mail_does_not_flood_the_approver(site):
    site.bench.faults.drop_after_accept = 100
    run = site.propose()
    for _ in range(5):
        site.restart()
        site.poll()
    assert len(site.mails(run)) == 3
    assert len({mail["Message-ID"] for mail in site.mails(run)}) == 1


def test_reply_proves_that_a_frozen_run_was_mailed(site):
    site.bench.faults.drop_after_accept = 1
    run = site.propose()
    assert (site.state(run), site.approve(run)) == ("frozen", "done")


def test_request_that_nobody_can_receive_is_an_error_and_not_left_open(site):
    site.bench.faults.refused_recipients = {GABRIEL}
    with pytest.raises(ConfigError, match=GABRIEL):
        site.propose()
    site.scope(approvers=[GABRIEL, ANA])
    assert [site.state(run) for run in (site.run_ids()[0], site.propose())] == ["cancelled", "pending"]


def test_dns_timeout_is_never_judged_and_holds_only_its_own_run(site):
    site.configure(mailbox={"authserv_id": None})
    run = site.propose()
    site.bench.dns.outage = "servfail"
    site.reply(run)
    site.reply(run, "no")
    site.poll()
    assert (site.state(run), site.refusals(run), len(site.run(run).unjudged)) == ("pending", [], 2)
    site.bench.dns.outage = None
    site.restart()
    site.poll()
    assert (site.state(run), site.effects()) == ("rejected", [])


def test_replies_that_wait_on_one_dns_name_cost_one_timeout(site):
    site.configure(mailbox={"authserv_id": None})
    site.bench.dns.outage = "servfail"
    site.reply(site.propose())
    site.poll()
    for_one = len(site.bench.dns.queries)
    for number in range(3):
        site.reply(site.propose(payload={"n": number}))
    site.restart()
    site.poll()
    assert len(site.bench.dns.queries) < 4 * for_one


def test_dns_outage_delays_no_receipt_and_the_key_is_saved_later(site):
    site.bench.dns.outage = "servfail"
    run = site.propose()
    assert (site.approve(run), len(site.mails(run))) == ("done", 2)
    site.bench.dns.outage = None
    site.restart()
    site.poll()
    assert site.run(run).last["dkim_keys"].data["keys"]


def test_approved_run_waits_for_a_later_reply_that_dns_holds_up(site):
    site.configure(mailbox={"authserv_id": None})
    site.scope(hold="300ms")
    run = site.propose()
    site.approve(run)
    site.restart()  # Forgets the cached key.
    site.bench.dns.outage = "servfail"
    site.reply(run, "stop")
    time.sleep(0.3)
    site.poll()
    assert (site.state(run), site.effects()) == ("approved", [])


@pytest.mark.promise(5)
def test_script_that_outlives_a_killed_service_is_running_then_unknown(site):
    site.script(f"sleep 0.5; touch started; until [ -e go ]; do sleep 0.05; done; seq 99999 && {RECORD_EFFECT}")
    run = site.propose()
    site.reply(run)
    service = site.spawn("serve")
    eventually((site.folder / "started").exists)
    service.kill()
    service.wait()
    site.poll()
    assert site.state(run) == "running"
    (site.folder / "go").touch()
    eventually(lambda: site.poll() or site.state(run) == "unknown")
    assert (site.effects(), len(site.mails(run))) == ([run], 2)


@pytest.mark.promise(4)
@needs_dovecot
@pytest.mark.slow
def test_laptop_that_slept_through_the_expiry_runs_nothing_and_asks_again(site):
    service = site.spawn("serve")
    eventually(lambda: health(site.app)["ok"])
    run = site.propose(expires_in="3s")
    with site.app.store.lock("inbox"), Lock(site.runs / ".cache"):  # So that it does not fall asleep holding them.
        service.send_signal(signal.SIGSTOP)
    site.reply(run)
    time.sleep(3)
    service.send_signal(signal.SIGCONT)
    renewal = eventually(lambda: site.run(run).successor)
    eventually(lambda: site.mails(renewal))
    assert (site.state(run), site.effects()) == ("expired", [])


@needs_faketime
@pytest.mark.slow
def test_clock_that_is_set_back_does_not_stop_the_service(site):
    clock = site.folder / "clock"
    clock.write_text("+0")
    fake = {"FAKETIME_TIMESTAMP_FILE": str(clock), "FAKETIME_NO_CACHE": "1"}
    site.spawn("serve", env=os.environ | FAKED | fake)
    before = eventually(lambda: health(site.app)["last_good_poll"])
    clock.write_text("-1h")
    polls = set()
    eventually(lambda: polls.add(health(site.app)["last_good_poll"]) or sum(at < before for at in polls) >= 3)
