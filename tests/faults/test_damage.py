"""Broken files and broken mail. The service carries on with everything else."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from gateway.audit.verify import verify_run
from gateway.channels.mail import parked
from gateway.core import events, limits
from gateway.core.approval import NotYet
from gateway.core.errors import ConfigError, Damaged, Unavailable
from gateway.flow import execute
from gateway.flow.inbox import open_inbox
from gateway.mail.ports import RECORD_FOLDER, Incoming
from gateway.store.runs import Store
from tests.bench import GATEWAY, needs_dovecot
from tests.site import GABRIEL

pytestmark = pytest.mark.promise(7)


def delete(cache):
    shutil.rmtree(cache)


def corrupt(cache):
    for path in cache.iterdir():
        path.write_bytes(b"not a database" * 500)


def truncate(cache):
    for path in cache.iterdir():
        path.write_bytes(path.read_bytes()[:5000])


def delete_with_all_state(cache):
    shutil.rmtree(cache)
    shutil.rmtree(cache.parent / ".state")


@pytest.mark.parametrize("ruin", [delete, corrupt, truncate, delete_with_all_state])
def test_ruined_index_is_mended_before_it_is_asked(site, ruin):
    keyed, waiting = site.propose(key="once"), site.propose(payload={"n": 2})
    site.approve(keyed)
    site.reply(waiting)
    site.restart()
    ruin(site.runs / ".cache")
    assert site.propose(key="once") == keyed
    site.poll()
    assert site.effects() == [keyed, waiting]


def test_index_deleted_under_a_running_gateway_is_rebuilt(site):
    run = site.propose()
    delete(site.runs / ".cache")
    assert site.approve(run) == "done"


def test_index_ruined_while_a_run_is_built_does_not_fail_its_publication(site, tmp_path):
    run, store = site.propose(), Store(site.runs)
    site.restart()
    (site.runs / run).rename(tmp_path / run)
    [index] = (site.runs / ".cache").glob("*.sqlite")
    index.write_bytes(index.read_bytes().replace(b"CREATE INDEX by_age", b"CREATE \xffNDEX by_age"))
    store.publish(tmp_path / run, run)
    assert site.indexed("state = 'pending'") == [run]


def test_outdated_index_is_not_believed(site, tmp_path):
    site.propose()
    site.restart()
    shutil.copytree(site.runs / ".cache", tmp_path / "old")
    keyed = site.propose(key="once")
    site.restart()
    delete(site.runs / ".cache")
    shutil.copytree(tmp_path / "old", site.runs / ".cache")
    assert site.propose(key="once") == keyed


def test_folder_archived_or_restored_by_hand_is_noticed(site, tmp_path):
    run = site.propose()
    (site.runs / run).rename(tmp_path / run)
    assert site.indexed("1") == []
    (tmp_path / run).rename(site.runs / run)
    assert site.approve(run) == "done"


def test_new_run_does_not_make_a_busy_service_list_every_folder(site, monkeypatch):
    store, listed, listdir = Store(site.runs), [], os.listdir
    store.newest(1)
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    with ThreadPoolExecutor() as pool:
        proposed = pool.submit(lambda: [site.propose(payload={"n": n}) for n in range(5)])
        while not proposed.done():
            store.newest(1)
            time.sleep(0.0002)
    assert sorted(row.run_id for row in store.newest(9)) == sorted(proposed.result())
    assert site.runs not in listed


def test_torn_last_log_line_is_dropped(site):
    run = site.propose()
    with (site.runs / run / "events.jsonl").open("ab") as log:
        log.write(b'{"seq": 7, "at": "2026-')
    assert site.approve(run) == "done"


def tear(site, run, before, after_type):
    """Leave the folder as a power cut would, in the middle of the line after the first `after_type`."""
    log = (site.runs / run / "events.jsonl").read_bytes()
    end = log.index(b"\n", log.index(f'"type": "{after_type}"'.encode()))
    (before / "events.jsonl").write_bytes(log[: end + 20])
    shutil.rmtree(site.runs)
    shutil.copytree(before, site.runs / run)
    site.restart()
    with site.bench.imap(GATEWAY) as mailbox:  # Its witness would have been told only after the sync.
        mailbox.delete_folder(RECORD_FOLDER)


def test_change_torn_between_its_lines_is_undone_whole(site, tmp_path):
    run = site.propose()
    shutil.copytree(site.runs / run, tmp_path / "before")
    site.reply(run, "no")
    site.poll()
    tear(site, run, tmp_path / "before", "rejected")
    site.poll()
    assert (site.result(run)["status"], verify_run(site.runs / run).problems) == ("rejected", [])


@pytest.mark.promise(5)
@pytest.mark.parametrize("last_whole_line", ["claimed", "done"])
def test_torn_write_never_undoes_a_claim_nor_leaves_half_a_result(site, tmp_path, last_whole_line):
    site.scope(hold="300ms")
    run = site.propose()
    site.approve(run)
    shutil.copytree(site.runs / run, tmp_path / "before")
    time.sleep(0.3)
    site.poll()
    tear(site, run, tmp_path / "before", last_whole_line)
    site.poll()
    assert (site.state(run), site.effects(), verify_run(site.runs / run).problems) == ("unknown", [run], [])


def test_well_chained_nonsense_damages_its_own_run_alone(site):
    odd, sound = site.propose(payload={"n": 1}), site.propose(payload={"n": 2})
    with site.app.store.folder(odd).edit() as change:
        change.record(events.Reserved())
    assert site.approve(sound) == "done"
    assert site.indexed("state = 'damaged'") == [odd]


@pytest.mark.promise(5)
def test_log_cut_back_to_before_the_claim_does_not_run_again(site):
    run = site.propose()
    site.approve(run)
    log = site.runs / run / "events.jsonl"
    log.write_bytes(log.read_bytes().partition(b'"type": "claimed"')[0].rpartition(b"\n")[0] + b"\n")
    site.restart()
    delete(site.runs / ".cache")
    site.poll()
    assert site.effects() == [run]
    with pytest.raises(Damaged, match="cut short"):
        site.run(run)


def test_damaged_run_stops_no_other_and_hears_its_replies_once_restored(site):
    site.scope(hold="300ms")
    damaged, sound = site.propose(payload={"n": 1}), site.propose(payload={"n": 2})
    site.reply(sound)
    site.approve(damaged)
    log = site.runs / damaged / "events.jsonl"
    backup = log.read_bytes()
    log.write_bytes(backup.replace(b"Deploy", b"Delete"))
    site.reply(damaged, "stop")
    time.sleep(0.3)
    site.poll()
    assert site.effects() == [sound]
    log.write_bytes(backup)
    site.poll()
    assert (site.state(damaged), site.effects()) == ("cancelled", [sound])


def test_parked_stop_that_has_lost_its_words_does_not_let_the_run_start(site):
    run = site.propose()
    log = site.runs / run / "events.jsonl"
    backup = log.read_bytes()
    log.write_bytes(backup.replace(b"Deploy", b"Delete"))
    site.reply(run)
    site.reply(run, "stop")
    site.poll()
    _, stop = sorted((site.runs / ".state/parked").iterdir())
    stop.write_bytes(stop.read_bytes().partition(b"\n")[0] + b"\n")
    log.write_bytes(backup)
    with pytest.raises(Unavailable, match=f"damaged.{stop.name}"):
        site.poll()
    assert site.effects() == []


def move_away(site, run):
    shutil.rmtree(site.runs / run)


def empty_log_and_lose_index(site, run):
    (site.runs / run / "events.jsonl").write_bytes(b"")
    delete(site.runs / ".cache")


@pytest.mark.parametrize("ruin", [move_away, empty_log_and_lose_index])
def test_stop_to_a_run_that_is_beyond_reading_counts_once_it_is_restored(site, tmp_path, ruin):
    site.scope(hold="1h")
    run = site.propose()
    site.approve(run)
    shutil.copytree(site.runs / run, tmp_path / "backup")
    stop = site.draft_reply(run, "stop")
    ruin(site, run)
    site.bench.send(stop, GABRIEL)
    site.poll()
    shutil.copytree(tmp_path / "backup", site.runs / run, dirs_exist_ok=True)
    site.poll()
    assert site.state(run) == "cancelled"


def test_folder_that_cannot_be_written_stops_no_other_run(site):
    broken, sound = site.propose(payload={"n": 1}), site.propose(payload={"n": 2})
    site.reply(broken)
    shutil.rmtree(site.runs / broken / "mail")
    (site.runs / broken / "mail").write_text("not a folder")
    site.approve(sound)
    assert (site.effects(), site.indexed("state = 'damaged'")) == ([sound], [broken])


def test_run_is_not_claimed_past_a_parked_reply(site):
    site.scope(executor="caller", command=None)
    run = site.propose()
    site.approve(run)
    stop = Incoming(bytes(site.draft_reply(run, "stop")), datetime.now(UTC))
    with open_inbox(site.app) as inbox:
        inbox.read(thorough=True)
        parked.park(site.app.store, run, stop)
        assert execute.claim(inbox, run) is NotYet.UNREAD


def test_parked_replies_keep_their_order(site):
    run = site.propose()
    head = site.runs / run / "head"
    backup = head.read_bytes()
    head.write_bytes(b"0")
    texts = ["approve", "hmm", "yes", "ok", "hmm, let me check"]
    for text in texts:
        site.reply(run, text)
    site.poll()
    head.write_bytes(backup)
    site.poll()
    assert ([reply.data["words"] for reply in site.run(run).replies], site.effects()) == (texts, [])


def test_run_whose_mail_was_purged_keeps_its_key(site):
    run = site.propose(key="once")
    site.approve(run)
    site.reply(run)
    shutil.rmtree(site.runs / run / "mail")
    site.poll()
    assert site.propose(key="once") == run


def test_damaged_runs_key_still_counts_after_the_index_is_lost(site):
    run = site.propose(key="once")
    site.approve(run)
    (site.runs / run / "head").write_text("0")
    site.restart()
    delete(site.runs / ".cache")
    with pytest.raises(Damaged):
        site.propose(key="once")
    assert site.run_ids() == [run]


def nested(depth):
    opening = "".join(f'Content-Type: multipart/mixed; boundary="b{n}"\n\n--b{n}\n' for n in range(depth))
    return f"{opening}\napprove\n"


POISON = [
    "From: a@\nTo: :;a\nMessage-ID: <>\nDate: 99 Foo\n\napprove",
    f"From: {GABRIEL}\nTo: {GATEWAY}\nContent-Type: text/plain; charset=nonsense\n\n\xff\xfe",
    f"From: {GABRIEL}\nTo: {GATEWAY}\nDate: Fri, 31 Dec 9999 23:59:59 -2359\n{nested(30)}",
    f"From: {'(' * 5000}{GABRIEL}\nTo: {GATEWAY}\nReferences: {'<a@b> ' * 5000}\n\napprove",
    "From: mailer-daemon@example.net\nContent-Type: text/plain; charset=utf-7\n\nMessage-ID: <+2AA-@x>",
    "From: =?x?b?!!!?= <\x01@example.com>\nContent-Transfer-Encoding: base64\n\n!!!",
]
COSTLY = [  # The embedded server cannot store these.
    f"From: {GABRIEL}\nTo: {GATEWAY}\n{nested(3000)}",
    f'From: postmaster@example.net\nContent-Type: text/plain; a="{";" * 1_000_000}\n\nx',
    f"From: {GABRIEL}\nTo: {GATEWAY}\n" + "X: y\n" * 200_000 + "\napprove",
    f"From: {GABRIEL}\nTo: {GATEWAY}\n" + "\n" * 1_000_000,
]


@pytest.mark.parametrize("cites", [True, False])
@pytest.mark.parametrize("poisons", [POISON, pytest.param(COSTLY, marks=needs_dovecot)], ids=["malformed", "costly"])
@pytest.mark.slow
def test_poisonous_mail_stops_nothing(site, poisons, cites):
    run = site.propose()
    subject = site.request(run)["Subject"] if cites else "=?utf-8?b?////?= =?no?q?=ZZ?="
    for poison in poisons:
        site.bench.deliver(GATEWAY, f"Subject: {subject}\n{poison}".encode("latin-1"))
    assert site.approve(run) == "done"
    assert len(site.refusals(run)) == (len(poisons) if cites else 0)


def test_oversized_yes_is_not_fetched_whole_and_is_no_yes(site):
    run = site.propose()
    reply = site.draft_reply(run)
    reply.add_attachment(bytes(limits.INCOMING_MAIL_BYTES), maintype="image", subtype="png", filename="a.png")
    site.bench.deliver(
        GATEWAY, b"Authentication-Results: mx.example.org; dmarc=pass header.from=example.com\n" + bytes(reply)
    )
    site.poll()
    (judged,) = site.run(run).of_type(events.ReplyAccepted)
    assert (site.state(run), judged.data["verdict"]) == ("pending", "unclear")
    assert (site.runs / run / judged.data["file"]).stat().st_size < limits.MB


def test_oversized_retraction_withdraws_a_yes_though_the_cut_broke_its_signature(site):
    run = site.propose()
    site.reply(run)
    site.bench.deliver(GATEWAY, bytes(site.draft_reply(run, "no")) + (b"x" * 99 + b"\n") * 110_000)
    site.poll()
    assert (site.state(run), site.effects()) == ("pending", [])


def test_nothing_starts_while_the_config_is_broken(site):
    run = site.propose()
    site.reply(run)
    site.config_file.write_text("[scopes")
    with pytest.raises(ConfigError):
        site.poll()
    assert site.effects() == []
    site.configure()
    site.poll()
    assert site.effects() == [run]
