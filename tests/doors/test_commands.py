"""`gateway key`, and the other commands on an agent's machine."""

import json

from gateway.core.errors import ConfigError, NotFound
from tests.doors.support import PROPOSAL, answer, invoke


def test_key_is_shown_once_and_never_stored(site, client, monkeypatch):
    monkeypatch.chdir(site.folder)
    secret = invoke("key", "add", "billing", "--scope", "deploy").stdout.strip()
    run = client(secret).post("/v1/runs", json=PROPOSAL).json()["run_id"]
    assert not [path for path in site.folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    assert (site.runs / ".state/keys.json").stat().st_mode & 0o077 == 0

    assert run in invoke("key", "revoke", "billing").stdout
    assert client(secret).get("/v1/runs").status_code == 401
    listed = invoke("key", "list", "--json").stdout
    assert [(key["name"], key["scopes"], bool(key["revoked_at"])) for key in json.loads(listed)] == [
        ("billing", ["deploy"], True)
    ]
    assert secret not in listed + invoke("key", "list").stdout


def test_mistaken_key_command_changes_nothing(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    assert "[http]" in invoke("key", "add", "billing", "--scope", "deploy").stderr
    before = (keys := site.runs / ".state/keys.json").read_bytes()
    for command, kind, words in (
        ("add billing --scope refund", ConfigError, "--rotate"),
        ("add other", ConfigError, "--scope"),
        ("add other --scope deplo", ConfigError, "did you mean 'deploy'"),
        ("add Ana(boss) --scope deploy", ConfigError, "no name for a key"),
        ("add other --rotate", NotFound, "no key"),
        ("revoke other", NotFound, "no key"),
    ):
        error = invoke("key", *command.split()).exception
        assert (type(error), words in str(error)) == (kind, True), command
    assert keys.read_bytes() == before
    keys.write_text("{")
    assert "damaged" in str(invoke("key", "add", "other", "--scope", "deploy").exception)


def test_commands_need_only_a_url_and_a_key(site, elsewhere, monkeypatch):
    monkeypatch.chdir(folder := elsewhere["cwd"])
    for name, value in elsewhere["env"].items():
        monkeypatch.setenv(name, value)
    (folder / "notes.txt").write_text("Fixes the login")
    (folder / "proposal.json").write_text(json.dumps(PROPOSAL | {"files": ["notes.txt"], "expires_in": "1h"}))

    first = json.loads(invoke("propose", "proposal.json", "--json").stdout)["run_id"]
    assert invoke("wait", first, "--timeout", "0").exit_code == 4
    assert "cancelled" in invoke("cancel", first, "--reason", "Too early").stdout
    assert invoke("wait", first).exit_code == 3
    second = json.loads(invoke("renew", first, "--json").stdout)["run_id"]
    answer(site)
    assert (invoke("wait", second[-8:]).exit_code, site.effects()) == (0, [second])
    assert "notes.txt" in invoke("show", second).stdout
    listed = invoke("list", "--json", "--all", "--state", "done,failed", "--scope", "deploy", "--since", "1h")
    assert [entry["run_id"] for entry in json.loads(listed.stdout)] == [second]

    for command in (["resolve", second, "done"], ["key", "list"], ["serve"], ["poll"], ["board"]):
        assert "does not work through GATEWAY_URL" in str(invoke(*command).exception), command


def test_wait_does_not_leave_an_unclaimed_run_unexplained(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    site.approve(run := site.propose(decision_scope="refund"))
    waited = invoke("wait", run, "--timeout", "0")
    assert (waited.exit_code, "must now claim it" in waited.stdout) == (4, True)
    assert json.loads(invoke("wait", run, "--timeout", "0", "--json").stdout)["state"] == "approved"


def test_misspelt_scope_does_not_pass_for_one_without_runs(site, monkeypatch):
    monkeypatch.chdir(site.folder)
    assert "no scope 'claude'; did you mean 'claude_code'?" in invoke("list", "--scope", "refund,claude").stderr
    assert json.loads(invoke("list", "--scope", "claude", "--json").stdout) == []
    site.propose()
    site.configure(scopes={"deploy": None})
    assert invoke("list", "--scope", "deploy,refund", "--state", "done").stderr == "No run matches.\n"
