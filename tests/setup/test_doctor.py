import os
import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from gateway.core.errors import Unavailable
from gateway.core.times import stamp
from tests.bench import GATEWAY, PASSWORD
from tests.site import GABRIEL

WHATSAPP = {"phone_number_id": "1", "api_url": "http://127.0.0.1"} | dict.fromkeys(
    ("token_env", "app_secret_env", "verify_token_env"), "GATEWAY_PASSWORD"
)


@pytest.mark.slow
def test_a_fresh_installation_passes_with_a_warning_that_nothing_polls(site):
    ran = site.cli("doctor")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "never read the mailbox" in ran.stdout and "0 failure(s), 2 warning(s)" in ran.stdout


def test_default_that_is_never_filled_in_does_not_go_unmentioned(doctor, site):
    fields = {"count": {"type": "integer", "default": "5"}, "day": {"default": date(2027, 1, 1)}}
    fields |= {"env": {"default": "prod"}, "sound": {"default": 1}}
    site.scope(schema={"properties": fields, "required": ["env"]})
    site.scope("mail", approvers=[GABRIEL], executor="send_email", schema={"properties": {"tone": {"default": "dry"}}})
    site.scope("refund", approvers=[GABRIEL], executor="caller", schema={"properties": fields})
    said = doctor().said("scope", "warning")
    causes = {
        "count": "'5' is not of type",
        "day": "it is no JSON",
        "env": "the field is required",
        "tone": "the action",
    }
    assert all(f"{key} is never filled in: {cause}" in said for key, cause in causes.items())
    assert "sound" not in said and "refund" not in said


def test_doctor_sends_nothing_runs_nothing_and_takes_no_reply(doctor, site, bench):
    site.script("touch told", "tell.sh")
    run_id = site.propose()
    site.configure(notify_command=["./tell.sh"])
    site.reply(run_id)
    sent = len(bench.accepted)
    ran = doctor()
    assert (ran.code, len(bench.accepted), site.effects(), site.state(run_id)) == (0, sent, [], "pending")
    assert ran.findings("notify", "ok") and not (site.folder / "told").exists()
    site.poll()
    assert site.effects() == [run_id]


@pytest.mark.parametrize(
    ("changes", "check", "named"),
    [
        ({"mailbox": {"adress": "x"}}, "config", "did you mean 'address'"),
        ({"mailbox": {"password_env": "NEVER_SET"}}, "secrets", "NEVER_SET"),
        ({"mailbox": {"relay": {"password_command": ["false"]}}}, "secrets", "password_command"),
        ({"mailbox": {"ca_file": None}}, "reading", "ca_file"),
        ({"mailbox": {"folders": ["Nowhere"]}}, "reading", "mailbox.folders"),
        ({"assistant": {"api_key_env": "NEVER_SET"}}, "assistant", "NEVER_SET"),
        ({"assistant": {"scopes": ["deplyo"]}}, "assistant", "did you mean 'deploy'"),
        ({"whatsapp": WHATSAPP | {"app_secret_env": "NEVER_SET"}}, "whatsapp", "NEVER_SET"),
        ({"http": {"tls_cert": "deploy.sh", "tls_key": "deploy.sh"}}, "http", "PEM"),
        ({"runs": "deploy.sh/runs"}, "runs", "`runs`"),
        ({"vocabulary": "missing.toml"}, "vocabulary", "missing.toml"),
        ({"notify_command": ["./missing.sh"]}, "notify", "Give its path"),
        ({"notify_command": ["gateway.toml"]}, "notify", "chmod +x"),
        ({"scopes": {"deploy": {"command": ["./missing.sh"]}}}, "scope", "missing.sh"),
        ({"scopes": {"deploy": {"env_file": "missing.env"}}}, "scope", "missing.env"),
        ({"scopes": {"deploy": {"schema": {"type": "thing"}}}}, "scope", "JSON Schema"),
    ],
)
@pytest.mark.slow
def test_a_broken_setting_fails_with_its_remedy(doctor, site, changes, check, named):
    site.configure(**changes)
    ran = doctor()
    assert ran.code == 1 and named in ran.said(check, "failure")


@pytest.mark.parametrize(
    ("changes", "check", "named"),
    [
        ({"mailbox": {"accept_unauthenticated": True}}, "senders", "forged From"),
        ({"mailbox": {"authserv_id": None}}, "senders", "DKIM"),
        ({"scopes": {"deploy": {"approvers": [GATEWAY]}}}, "same_account", "Whatever can send from it can approve"),
        ({"scopes": {"deploy": {"approvers": [GATEWAY]}}}, "same_account", "Outside Gmail"),
        ({"whatsapp": WHATSAPP}, "whatsapp", "No approver has a number"),
        ({"whatsapp": WHATSAPP | {"verify_token_env": "NEVER_SET"}}, "whatsapp", "NEVER_SET"),
        ({"whatsapp": WHATSAPP | {"listen": "0.0.0.0:8791"}}, "whatsapp", "other machines"),
        ({"http": {"listen": "0.0.0.0:8470"}}, "http", "clear text"),
        ({"http": {"listen": 8470}}, "http", "gateway key add"),
        ({"scopes": None}, "scope", "no scope"),
        ({"scopes": {"deploy": {"env_file": "open.env"}}}, "scope", "chmod 600"),
        ({"mailbox": {"password_env": None, "password_command": ["cat", "open.env"]}}, "secrets", "chmod 600"),
    ],
)
def test_a_weak_setting_is_pointed_out_and_does_not_fail(doctor, site, changes, check, named):
    (site.folder / "open.env").write_text(PASSWORD if check == "secrets" else "API_KEY=abc")
    (site.folder / "open.env").chmod(0o644)
    site.configure(**changes)
    ran = doctor()
    assert ran.code == 0 and named in ran.said(check, "warning")


def test_a_schema_that_wants_a_payload_is_not_called_broken(doctor, site):
    site.scope(schema={"type": "object", "required": ["version"]})
    assert doctor().code == 0


def test_one_fault_does_not_hide_the_next_and_no_password_is_shown(doctor, site, monkeypatch):
    monkeypatch.setenv("GATEWAY_PASSWORD", "hunter2")
    site.configure(scopes={"other": {"approvers": [GABRIEL], "executor": "script", "command": ["./missing.sh"]}})
    (site.folder / "deploy.sh").chmod(0o644)
    ran = doctor()
    assert [finding["check"] for finding in ran.findings(status="failure")] == ["scope", "scope", "reading", "sending"]
    assert "hunter2" not in ran.out + ran.err


def test_what_is_particular_to_the_provider_is_not_left_out(doctor, site):
    site.configure(mailbox={"provider": "gmail"})  # On the bench's servers, which have no labels.
    assert "Gmail's extensions" in doctor().said("labels", "warning")


def test_a_stale_poll_fails(doctor, site):
    site.configure(mailbox={"poll_every": "1m"})
    site.poll()
    assert doctor().findings("poll", "ok")
    site.app.store.write_note("poll", {"at": stamp(datetime.now(UTC) - timedelta(hours=3))})
    ran = doctor()
    assert ran.code == 1 and "3 h ago" in ran.said("poll", "failure")


def test_an_outage_that_the_service_met_is_shown(doctor, site, bench):
    bench.stop_imap()
    with pytest.raises(Unavailable):
        site.poll()
    ran = doctor()
    assert "Cannot reach IMAP" in ran.said("outage", "warning")
    assert ran.findings("reading", "failure") and ran.findings("sending", "ok")


def test_damage_that_the_index_has_not_seen_fails_until_it_is_restored(doctor, site, tmp_path):
    run_id = site.propose()
    site.poll()
    site.configure(mailbox={"poll_every": "1m"})
    log = site.runs / run_id / "events.jsonl"
    shutil.copy(log, tmp_path / "backup")
    log.write_bytes(log.read_bytes().replace(b"Deploy", b"Delete", 1))
    assert run_id in doctor().said("damaged", "failure")
    shutil.copy(tmp_path / "backup", log)
    assert doctor().code == 0


def test_an_unknown_run_is_not_left_waiting_in_silence(doctor, site):
    site.script("kill -9 $$")
    assert site.approve(run_id := site.propose()) == "unknown"
    said = doctor().said("unknown", "warning")
    assert run_id in said and "gateway resolve" in said


def test_files_that_others_can_reach_are_pointed_out(doctor, site):
    site.propose()
    site.runs.chmod(0o755)
    site.config_file.chmod(0o666)
    ran = doctor()
    assert ran.findings("runs", "warning") and ran.findings("config", "warning")
    assert site.runs.stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_root_does_not_leave_files_in_the_services_folder_that_it_could_not_read(doctor, site):
    site.runs.mkdir(mode=0o700)
    os.chown(site.runs, 4242, 4242)
    assert "another user" in doctor().said("runs", "failure")
    assert list(site.runs.iterdir()) == []


@pytest.mark.parametrize(("free", "status"), [(2**20, "failure"), (200 * 2**20, "warning")])
def test_a_filling_disk_is_reported(doctor, monkeypatch, free, status):
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert "Free some space" in doctor().said("disk", status)
