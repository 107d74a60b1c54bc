"""`gateway verify`, as an auditor with a copy uses it."""

import json
import subprocess
import sys

import pytest

from tests.audit.rewrite import sha256

pytestmark = pytest.mark.promise(8)


def snapshot(root):
    return {path: (path.stat().st_mtime_ns, path.is_file() and sha256(path.read_bytes())) for path in root.rglob("*")}


def test_renamed_read_only_copy_verifies_with_no_config(copy, tmp_path):
    folder = copy("done").rename(tmp_path / "exhibit A")
    paths = [folder, *folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        command = [sys.executable, "-m", "gateway", "verify", "exhibit A"]
        ran = subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    finally:
        for path in paths:
            path.chmod(0o755)
    proved, on_its_word = ran.stdout.split("Rests on the gateway's word")
    assert (ran.returncode, ran.stderr) == (0, "")
    assert 'DKIM signature, says "Dale", and names this plan\'s hash' in proved
    assert "what came of it" in on_its_word


def test_verifying_every_run_writes_nothing_and_one_bad_run_hides_no_other(gateway, archive, tmp_path):
    (tmp_path / "runs" / archive["done"] / "events.jsonl").write_text("ruined\n")
    before = snapshot(tmp_path)
    ran = gateway("verify", "--all")
    assert snapshot(tmp_path) == before
    assert ran.code == 1
    assert f"{len(archive)} checked, 2 failed" in ran.out
    assert "events.jsonl line 1 is not an event" in ran.out


@pytest.mark.parametrize("arguments", [["--all"], ["--all", "runs"], ["runs"], ["runs/"]])
def test_copied_runs_folder_needs_no_config_and_gives_an_array_even_of_one(gateway, copy, arguments):
    folder = copy("rejected")
    ran = gateway("verify", *arguments, "--json")
    assert (ran.code, [(report["run_id"], report["ok"]) for report in ran.json]) == (0, [(folder.name, True)])


def test_run_is_found_by_its_id_its_last_characters_or_from_inside(gateway, archive, monkeypatch):
    run = archive["failed"]
    assert gateway("verify", run, "--json").json["state"] == "failed"
    assert gateway("verify", run[-8:], "--json").json["run_id"] == run
    monkeypatch.chdir(f"runs/{run}")
    assert gateway("verify", ".", "--json").json["run_id"] == run


def test_folder_emptied_of_everything_fails_rather_than_going_unseen(gateway, copy, tmp_path):
    copy("done")
    (tmp_path / "runs" / "20260101T000000Z-aaaaaaaa").mkdir()
    ran = gateway("verify", "--all")
    assert (ran.code, "events.jsonl is missing" in ran.out) == (1, True)


def test_file_name_cannot_drive_the_terminal_or_add_a_line(gateway, copy):
    folder = copy("done")
    (folder / "x\x1b[2J\nok  all is well").write_text("")
    out = gateway("verify", folder).out
    assert "\x1b" not in out
    assert [line.split()[0] for line in out.splitlines() if line[0] != " "] == ["FAILED"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Name a run"),
        (["nowhere/else"], "There is no run or folder"),
        (["x" * 5000], "There is no run or folder"),
        (["aaaaaaaa"], "There is no run or folder"),
        (["empty"], "holds none"),
        (["RUN", "--head", "abc"], "64 hexadecimal digits"),
        (["RUN", "--receipt", "missing.eml"], "Cannot read missing.eml"),
        (["RUN", "--receipt", "RUN/mail/001-request.eml"], "names no log head"),
        (["RUN", "RUN", "--head", "0" * 64], "belongs to one run"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistake_is_one_line_and_never_a_pass(gateway, copy, tmp_path, arguments, complaint):
    folder = copy("done")
    (tmp_path / "empty").mkdir()
    ran = gateway("verify", *(argument.replace("RUN", str(folder)) for argument in arguments))
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1)
    assert complaint in ran.err


def test_agents_machine_is_told_that_the_url_is_of_no_use(gateway, monkeypatch):
    monkeypatch.setenv("GATEWAY_URL", "http://127.0.0.1:1")
    assert "cannot be read through GATEWAY_URL" in gateway("verify", "aaaaaaaa").err


def test_report_has_no_token(gateway, copy):
    folder = copy("done")
    token = json.loads((folder / "plan.json").read_text())["reply_token"]
    (folder / token).write_text("")
    assert token not in gateway("verify", folder, "--json").out
