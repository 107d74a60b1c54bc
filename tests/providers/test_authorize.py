"""`gateway authorize` for Gmail, the token file, and the settings behind them."""

import json
import stat

import pytest
from typer.testing import CliRunner

from gateway import cli
from gateway.config import load_settings
from gateway.core.errors import ConfigError
from gateway.mail.account import account_advice
from gateway.mail.token_file import TokenFile
from tests.site import ANA


@pytest.mark.slow
def test_command_keeps_what_was_granted_in_a_private_file(unauthorized):
    api = unauthorized
    api.google.unticked = {"modify"}
    process = api.spawn("authorize", "--no-browser")
    api.visit(next(line.strip() for line in process.stdout if line.startswith("https://")))
    said = process.stdout.read()
    assert (process.wait(), process.stderr.read()) == (0, "")
    grant = json.loads(api.token_file.read_text())["grant"]
    assert [scope.rpartition("/")[2] for scope in grant["scopes"]] == ["gmail.readonly", "gmail.send"]
    assert stat.S_IMODE(api.token_file.stat().st_mode) == 0o600
    assert "gmail.modify is not granted" in said and grant["refresh_token"] not in said


def test_consent_that_works_is_not_asked_for_twice(api):
    result = CliRunner().invoke(cli.app, ["authorize", "--no-browser", "--config", str(api.config_file)])
    assert "already has consent" in result.output
    assert api.google.calls.count("auth") == 1


def test_useless_consent_does_not_replace_a_working_one(api):
    kept = api.token_file.read_bytes()
    with pytest.raises(ConfigError, match="both to read and to send"):
        api.authorize("send", "modify")
    api.account.address = ANA
    with pytest.raises(ConfigError, match=f"signed in as {ANA}"):
        api.authorize()
    api.google.denies = True
    with pytest.raises(ConfigError, match="access_denied"):
        api.authorize()
    assert api.token_file.read_bytes() == kept


def test_missing_consent_is_named_with_its_remedy(unauthorized):
    with pytest.raises(ConfigError, match="no consent"):
        unauthorized.propose()
    [advice] = account_advice(unauthorized.app.settings)
    assert (advice.status, advice.remedy) == ("failure", "Run `gateway authorize`.")


def test_doctor_warns_of_partial_consent_and_names_a_revoked_one_once(unauthorized):
    api = unauthorized
    api.authorize("modify")
    assert api.doctor("warning") == ["labels", "notes", "poll", "hello"]
    api.google.refresh_tokens.clear()
    assert api.doctor("failure") == ["consent"]


def test_token_is_never_kept_among_the_runs(unauthorized):
    unauthorized.configure(mailbox={"token_file": "secrets/../runs/token.json"})
    with pytest.raises(ConfigError, match="inside the runs folder"):
        unauthorized.authorize()


def test_token_is_by_default_kept_away_from_the_project(unauthorized, tmp_path):
    unauthorized.configure(mailbox={"token_file": None})
    unauthorized.authorize()
    assert list((tmp_path / "home").rglob("*.json")) == [TokenFile(unauthorized.app.settings).path]


def test_token_of_another_mailbox_is_not_used(api):
    api.configure(mailbox={"address": ANA})
    with pytest.raises(ConfigError, match=f"no consent for {ANA}"):
        api.poll()


def test_damaged_or_exposed_token_file_is_pointed_out(api):
    api.token_file.chmod(0o644)
    assert any("chmod 600" in advice.remedy for advice in account_advice(api.app.settings))
    whole = json.loads(api.token_file.read_text())
    in_the_clear = whole["grant"] | {"token_uri": "ftp://127.0.0.1/token"}
    for content in ["{", "3", json.dumps(whole | {"grant": {}}), json.dumps(whole | {"grant": in_the_clear})]:
        api.token_file.write_text(content)
        assert "is damaged" in account_advice(api.app.settings)[0].detail


@pytest.mark.parametrize("content", ["", "[]", '{"web": {}}', '{"type": "service_account"}'])
def test_wrong_kind_of_client_file_is_explained(unauthorized, content):
    (unauthorized.folder / "client.json").write_text(content)
    with pytest.raises(ConfigError, match="Desktop app"):
        unauthorized.authorize()


GMAIL = 'address = "a@gmail.com"\nauth = "oauth"\nclient_secrets_file = "client.json"\n'
MICROSOFT = 'address = "a@outlook.com"\nauth = "oauth"\nclient_id = "1"\n'


@pytest.mark.parametrize(
    ("mailbox", "complaint"),
    [
        ('address = "a@gmail.com"\nauth = "oauth"', "needs `client_secrets_file`"),
        ('address = "a@outlook.com"\nauth = "oauth"', "needs `client_id`"),
        ('address = "a@fastmail.com"\nauth = "oauth"', 'needs `provider = "gmail"`'),
        ('address = "a@outlook.com"\nclient_id = "1"', 'needs `auth = "oauth"`'),
        (GMAIL + 'tenant = "x"', "not for a gmail mailbox"),
        (GMAIL + 'api_url = "http://gmail.example.org"', "https://"),
        (GMAIL + 'relay = {password_env = "X"}', "remove `relay`"),
        (GMAIL + 'label = "Trash"', "Gmail's own labels"),
        (GMAIL + 'dns_server = "127.0.0.1:port"', "dns_server: must be a host"),
        (GMAIL + 'dns_server = "udp://127.0.0.1"', "dns_server: must be a host"),
        (MICROSOFT + 'client_secret = "hunter2"', "use client_secret_env"),
        (MICROSOFT + 'client_secret_env = "Q~8.hunter2"', "not the secret itself"),
        ('address = "a@gmail.com"\npassword_env = "abcd efgh ijkl mnop"', "not the secret itself"),
        (MICROSOFT + 'client_secret_env = "X"', "needs `tenant`"),
        (MICROSOFT + 'login_url = "http://127.0.0.1:1"', "https://"),
        (MICROSOFT + 'tenant = "a/b"', "tenant: must be"),
    ],
)
def test_unusable_settings_are_refused_with_the_remedy(tmp_path, mailbox, complaint):
    (path := tmp_path / "gateway.toml").write_text(f"[mailbox]\n{mailbox}\n")
    with pytest.raises(ConfigError, match=complaint):
        load_settings(path)
