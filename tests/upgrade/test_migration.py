"""The conversion of the files that release 0.1.0 left in `.state/`, and the manual's table of that folder."""

import re
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch
from pathlib import Path

import pytest

from gateway.app import App
from gateway.channels.bridge.provider import Bridge
from gateway.channels.chat.spool import Spool
from gateway.channels.mail import parked
from gateway.channels.telegram.provider import Telegram
from gateway.channels.whatsapp.provider import WhatsApp
from gateway.core.errors import Unavailable
from gateway.mail.ports import Incoming
from gateway.store import pause
from gateway.store.api_keys import Keys
from gateway.store.asks import Asks
from gateway.store.migration import migrate
from gateway.store.rest import Rest
from gateway.store.runs import Store
from tests.assistant.model import reply
from tests.faketime import needs_faketime
from tests.power_cut.disk import Disk
from tests.upgrade.installation import FIXTURE, RUNS, upgraded

ROOT = Path(__file__).parents[2]
OBSOLETE = [".state/digests-asked.json", ".state/digests-asked-in-chat.json", ".cache/config-passed"]
QUEUED = re.compile(r"site/runs/(\.state/(parked|bridge|asks/waiting|asks/unsent)/.+)")


def old_files():
    """The release's own queues, and batches under its names for the two chats that the fixture lacks."""
    with tarfile.open(FIXTURE / "stored.tar.xz") as archive:
        files = {found[1]: archive.extractfile(one).read() for one in archive if (found := QUEUED.fullmatch(one.name))}
    for spool in ("chat", "telegram"):
        files[f".state/{spool}/01798724213755997026-ffffffff.jsonl"] = '{"text": "sí"}\n{"text": "esperá"}\n'.encode()
        files[f".state/{spool}/01798724213755997027-00000000.jsonl"] = b'{"text": "stop"}\n'
    return dict(sorted(files.items())) | dict.fromkeys(OBSOLETE, b"{}")


def lay_out(root):
    for name, content in old_files().items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return Store(root)


def waiting(store):
    """What today's readers find, in their order."""
    chats = {one.spool: Spool(store, one).waiting() for one in (WhatsApp, Telegram, Bridge)}
    return {name: [batch.body() for batch in batches] for name, batches in chats.items()} | {
        "parked": [(entry.key, parked.load(entry).raw) for entry in parked.parked(store)],
        "asks": [ask.id for ask in Asks(store).in_hand()],
        "answers": [answer.id for answer in Asks(store).unsent()],
    }


@pytest.fixture(scope="module")
def everything():
    files = old_files()
    folders = {name: [files[one] for one in files if f"/{name}/" in one] for name in ("chat", "telegram", "bridge")}
    mails = [files[one].partition(b"\n")[2] for one in files if "/parked/" in one]
    return folders | {
        "parked": list(zip([RUNS["stop_parked"], "ask"], mails, strict=True)),
        "asks": ["8961731189"],
        "answers": ["22bee2a1fe580cf72fb2ad82ee827c80"],
    }


def watched_migration(tmp_path, monkeypatch):
    store = lay_out(tmp_path / "runs")
    with closing(Disk(store.root, monkeypatch, lambda: None)) as disk:
        migrate(store)
        disk.mark("the end")
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    return store.root, disk


def migrated_again(root, cut):
    shutil.rmtree(root)
    root.mkdir()
    cut.lay_out(root)
    migrate(store := Store(root))
    return store


@pytest.mark.slow
def test_migration_cut_short_at_any_point_loses_and_doubles_nothing(tmp_path, monkeypatch, everything):
    root, disk = watched_migration(tmp_path, monkeypatch)
    print(f"\n{len(cuts := disk.cuts())} disk states")
    assert len(cuts) > 30
    for cut in cuts:
        assert waiting(migrated_again(root, cut)) == everything, cut.where
        assert not [name for name in old_files() if (root / name).exists()], cut.where


@pytest.mark.slow
def test_migration_that_did_not_sync_its_files_would_be_noticed(tmp_path, monkeypatch, everything):
    root, disk = watched_migration(tmp_path, monkeypatch)
    assert any(waiting(migrated_again(root, cut)) != everything for cut in disk.cuts(without=r".*\.tmp"))


def test_processes_that_start_together_double_nothing(tmp_path, everything):
    store = lay_out(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(migrate, [Store(tmp_path) for _ in range(4)]))
    assert waiting(store) == everything


def test_old_backup_copied_over_converted_files_doubles_nothing(tmp_path, everything):
    migrate(lay_out(tmp_path))
    migrate(store := lay_out(tmp_path))
    assert waiting(store) == everything


def test_old_mail_does_not_overwrite_another_with_its_number(tmp_path, everything):
    migrate(store := lay_out(tmp_path))
    facts = old_files()[".state/parked/000002.ask.reply"].partition(b"\n")[0]
    (store.state / "parked/000002.ask.reply").write_bytes(facts + b"\nanother stop")
    migrate(store)
    assert waiting(store)["parked"] == [*everything["parked"], ("ask", b"another stop")]


def test_command_that_only_looks_takes_no_stop_from_a_running_old_service(site):
    lay_out(site.runs)
    for command in (["list"], ["verify", "--all"], ["key", "list"]):
        assert "Traceback" not in site.cli(*command).stderr
    assert {name: (site.runs / name).read_bytes() for name in old_files()} == old_files()


def test_gmails_pause_is_not_forgotten(site):
    keys = {"provider": "gmail", "auth": "oauth", "client_secrets_file": "client.json", "token_file": "token.json"}
    site.configure(mailbox=keys | dict.fromkeys(["imap", "smtp", "password_env", "authserv_id"]))
    until = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    (file := site.folder / "token.json.send-after").write_text(until.isoformat())
    for _ in range(2):
        with App(site.config_file):  # Opening it makes no call.
            assert Rest(file).until() == until


@pytest.mark.parametrize("names_the_run", [True, False])
def test_run_does_not_start_past_a_parked_mail_that_is_damaged(site, names_the_run):
    run = site.propose()
    parked.park(site.app.store, run if names_the_run else parked.NO_RUN, Incoming(b"stop", datetime.now(UTC)))
    parked.parked(site.app.store)[0].path.write_bytes(b"{\nstop")
    with pytest.raises(Unavailable, match="is a damaged message"):
        site.approve(run)
    assert (site.state(run), site.effects()) == ("approved", [])


def undocumented(names):
    section = (ROOT / "docs/reference/run-folder.md").read_text().partition("## The state folder")[2]
    listed = re.findall(r"`([^`/]+)/?`", "".join(re.findall(r"^\|[^|]+", section, re.MULTILINE)))
    return {name for name in names if not any(fnmatch(name, pattern) for pattern in listed)}


def test_worked_site_has_no_entry_that_the_manual_lacks(site):
    site.approve(site.propose())
    Keys(site.app.store).add("billing", ["deploy"])
    pause.pause(site.app.store, "operator", "")
    assert undocumented(["unheard-of.json", *(path.name for path in site.app.store.state.iterdir())]) == {
        "unheard-of.json"
    }


@needs_faketime
@pytest.mark.slow
def test_upgraded_site_has_no_entry_that_the_manual_lacks(bench, tmp_path):
    with upgraded(bench, tmp_path) as old:
        old.model.will(reply("Bueno."))
        old.gateway("poll")
        assert not undocumented(path.name for path in (old.site.runs / ".state").iterdir())


def test_source_names_no_entry_that_the_manual_lacks():
    source = "".join(path.read_text() for path in (ROOT / "gateway").rglob("*.py"))
    notes = [f"{name}.json" for name in re.findall(r'write_note\(f?"([^"]+)"', source)]
    assert not undocumented([*notes, *re.findall(r'\bstate / f?"([a-z][^"]*)"', source)])
