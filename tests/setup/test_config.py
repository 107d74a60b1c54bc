"""Configs as people save them, and as they get them wrong."""

import pytest

from gateway.config import find_config, load_settings
from gateway.core.errors import ConfigError
from gateway.core.times import parse_duration

CLEAN = """\
[mailbox]
address = "gateway@example.org"
imap = "imaps://imap.example.org"
smtp = "smtp://smtp.example.org"

[people.ana]
emails = ["ana@example.com"]

[scopes.deploy]
description = "Añade"
approvers = ["gabriel@example.com", "ana"]
executor = "script"
command = ["./deploy.sh"]
expires_in = "24h"
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "gateway.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(path)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace('"24h"', '"1 Day"').replace('["ana@example.com"]', '"Pérez, Ana <Ana@Example.COM>"'),
    ],
)
def test_config_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(CLEAN)


def test_same_person_listed_in_several_ways_is_one_approver(load):
    settings = load(CLEAN)
    assert [person.id for person in settings.approvers(("Ana", "ANA@example.com", "A <ana@example.com>"))] == ["ana"]


@pytest.mark.parametrize(
    ("text", "seconds"), [("90m", 5400), ("1h 30m", 5400), ("1.5 hours", 5400), ("2 días", 172800)]
)
def test_durations_read_as_people_write_them(text, seconds):
    assert parse_duration(text).total_seconds() == seconds


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("expires_in", "expire_in", "scopes.deploy: unknown key 'expire_in'; did you mean 'expires_in'"),
        ("[mailbox]", "[mailbox]\npassword = 'hunter2'", "secrets do not belong in this file"),
        ('"24h"', "24", "a number and a unit"),
        ('"24h"', '"-1h"', "not a duration"),
        ('"24h"', '"0s"', "longer than zero"),
        ('"24h"', "“24h”", "curly quotes"),
        ('"24h"', '"1h"\nhold = "2h"', "shorter than"),
        ('"24h"', '"1h"\nquorum = 3', "more than its 2 approver"),
        ('"24h"', '"1h"\nescalate_to = ["a@example.com"]', "go together"),
        ('"24h"', '"1h"\nescalate_to = ["ana"]\nescalate_after = "1m"', "already an approver"),
        ('"ana"]', '"anna"]', "did you mean 'ana'"),
        ('"gabriel@example.com"', '"a@example.com, b@example.com"', "one by one"),
        ('["./deploy.sh"]', '"./deploy.sh now"', "no shell reads it"),
        ('command = ["./deploy.sh"]', "", "needs a `command`"),
        ('"script"', '"caller"', "only for executor"),
        ("imaps://imap", "imaps://me:hunter2@imap", "with no login in it"),
        ("[mailbox]", "timezone = 'Mars/Olympus'\n[mailbox]", "not a time zone"),
        ("[mailbox]", "[mailbox]\ntrust_exchange_internal = true", "forgeable"),
        ("[people.ana]", "[people.eva]\nemails = 'ana@example.com'\n[people.ana]", "given to both"),
    ],
)
def test_wrong_config_names_its_cause_in_one_line_and_no_secret(load, old, new, said):
    with pytest.raises(ConfigError, match=said) as error:
        load(CLEAN.replace(old, new))
    assert "\n" not in str(error.value)
    assert "hunter2" not in str(error.value)


def test_top_level_key_added_at_the_end_is_not_taken_for_a_typo(load):
    with pytest.raises(ConfigError, match=r"'notify_command' is under \[scopes.deploy\].*above the first \[section\]"):
        load(CLEAN + 'notify_command = ["./tell-me.sh"]')
    with pytest.raises(ConfigError, match="unknown key 'whatsapp'"):
        load(CLEAN + 'whatsapp = "+15555550142"')


def test_legacy_charset_is_named_rather_than_guessed(load):
    with pytest.raises(ConfigError, match="line 10 is not valid UTF-8"):
        load(CLEAN.encode("cp1252"))


def test_known_providers_preset_is_not_trusted_on_another_server(load):
    at_gmail = CLEAN.replace("gateway@example.org", "me@gmail.com")
    assert load(at_gmail).mailbox.provider is None
    bare = load('[mailbox]\naddress = "me@gmail.com"').mailbox
    assert (bare.provider, bare.imap_server.host) == ("gmail", "imap.gmail.com")


def test_config_is_found_in_the_promised_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("GATEWAY_CONFIG", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ConfigError, match="gateway init"):
        find_config()
    (tmp_path / "gateway.toml").touch()
    assert find_config() == tmp_path / "gateway.toml"
    monkeypatch.setenv("GATEWAY_CONFIG", "named.toml")
    assert (find_config().name, find_config("given.toml").name) == ("named.toml", "given.toml")
