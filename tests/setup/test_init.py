import os
import pty
import re
import select
import subprocess
import sys

import keyring
import pytest
from keyring.backend import KeyringBackend

from gateway.config import load_settings
from gateway.mail.passwords import Password
from tests.bench import AUTHSERV_ID, GATEWAY, HOST, PASSWORD
from tests.site import ANA, GABRIEL

OWN_SERVER = ("--address", GATEWAY, "--approver", GABRIEL, "--imap", "imap.example.org", "--smtp", "smtp.example.org")


@pytest.fixture
def gateway(gateway):
    """`init` would try the password at servers that these tests only name."""
    return lambda *arguments, **how: gateway(*arguments, *["--offline"] * (arguments[0] == "init"), **how)


def password_of(config):
    settings = load_settings(config)
    return Password(settings.mailbox, settings.mailbox.address, settings.folder).secret()


def test_what_init_writes_passes_doctor_and_its_sample_goes_out(gateway, site, bench, home):
    servers = ("--imap", f"{HOST}:{bench.imaps_port}", "--smtp", f"{HOST}:{bench.smtps_port}")
    trust = ("--ca-file", bench.ca_file, "--authserv-id", AUTHSERV_ID, "--dns-server", f"{HOST}:{bench.dns_port}")
    ran = gateway("init", "--address", GATEWAY, "--approver", GABRIEL, *servers, *trust)
    assert "gateway propose proposal.json" in ran.out and "gateway pair" in ran.out

    checked = gateway("doctor", "--json")
    assert (checked.code, [f["check"] for f in checked.findings(status="warning")]) == (0, ["poll", "hello"])

    assert gateway("propose", "proposal.json").code == 0
    bench.reply(bench.wait_for(GABRIEL, lambda mail: True), "approve", GABRIEL)
    assert gateway("poll").code == 0
    assert "Hello from the gateway" in [mail["Subject"] for mail in bench.messages(GABRIEL)]


def test_the_commented_lines_are_not_a_trap(gateway, home):
    gateway("init", *OWN_SERVER)
    config = home / "gateway.toml"
    config.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", config.read_text()))
    settings = load_settings(config)
    assert settings.scopes["publish_post"].executor == "script"
    assert settings.timezone and settings.mailbox.authserv_id


def test_gmail_is_led_to_an_app_password_and_not_to_tokens_that_die(gateway, home):
    ran = gateway("init", "--address", "Ana <Ana@Gmail.com>")
    settings = load_settings(home / "gateway.toml")
    assert (settings.mailbox.auth, settings.mailbox.imap_server.host) == ("password", "imap.gmail.com")
    assert settings.scopes["send_email"].approvers == ("ana@gmail.com",)
    assert (settings.mailbox.address, settings.mailbox.login) == ("ana+approvals@gmail.com", "ana@gmail.com")
    assert "app password" in ran.out


def test_assistant_gets_an_address_of_its_own_a_time_zone_and_its_contacts(gateway, home):
    given = ("init", "--assistant", "--address", "ana+ok@gmail.com", "--approver", "ana@gmail.com")
    assert "such as America/Argentina/Buenos_Aires" in gateway(*given, "--timezone", "buenos aires").err
    contacts = ("--contact", "Sofía Pérez <Sofi@example.net>", "--contact", "Sofía Pérez <sofi@example.com>")
    ran = gateway(*given, "--timezone", "europe/madrid", *contacts)
    settings = load_settings(home / "gateway.toml")
    assert (settings.assistant.ask_address, settings.timezone) == ("ana+assistant@gmail.com", "Europe/Madrid")
    assert settings.people["Sofía Pérez"].emails == ("sofi@example.net", "sofi@example.com")
    assert "ANTHROPIC_API_KEY" in ran.out and "ana+assistant@gmail.com" in ran.out


def test_the_next_steps_do_not_lead_to_another_config(gateway, home, monkeypatch):
    monkeypatch.setenv("GATEWAY_CONFIG", "elsewhere.toml")
    assert f"--config {home / 'gateway.toml'} doctor" in gateway("init", *OWN_SERVER).out


def test_microsoft_is_led_to_oauth_and_not_to_a_password_that_it_refuses(gateway, home):
    ran = gateway("init", "--address", GATEWAY, "--provider", "microsoft", "--client-id", "1234")
    mailbox = load_settings(home / "gateway.toml").mailbox
    assert (mailbox.auth, mailbox.client_id, mailbox.password_env) == ("oauth", "1234", None)
    assert mailbox.send_with == "graph"
    assert "gateway authorize" in ran.out


@pytest.mark.parametrize(
    ("flags", "piped", "trusts"),
    [((), "", False), ((), "yes\n", True), (("--colleagues",), "", True), (("--no-colleagues",), "yes\n", False)],
)
def test_colleagues_are_trusted_only_when_someone_says_so(gateway, home, flags, piped, trusts):
    given = ("--address", GATEWAY, "--provider", "microsoft", "--client-id", "1234", "--language", "en")
    gateway("init", *given, *flags, piped=f"boss@example.org\n{piped}")
    assert load_settings(home / "gateway.toml").mailbox.trust_exchange_internal is trusts


def test_piped_answers_are_taken_and_the_password_stays_out_of_the_config(gateway, home):
    answers = [GATEWAY, "other", "imap.example.org", "smtp.example.org:587", ANA, "es", "file", 'pa"ss wörd']
    ran = gateway("init", "--config", home / "new folder" / "g.toml", piped="\r\n".join(answers))
    config = home / "new folder" / "g.toml"
    settings = load_settings(config)
    assert (settings.language, settings.mailbox.smtp) == ("es", "smtp://smtp.example.org:587")
    assert password_of(config) == 'pa"ss wörd'
    assert "wörd" not in config.read_text() + ran.out
    assert os.stat(settings.mailbox.password_command[1]).st_mode & 0o777 == 0o600  # noqa: PTH116
    assert f"gateway --config '{config}' doctor" in ran.out


@pytest.mark.parametrize(
    "typed",
    [f"{GABRIEL}, {ANA}", f"{GABRIEL};{ANA},", f"{GABRIEL} {ANA} {GABRIEL}", f'"G, B" <{GABRIEL}>, Pérez, Ana <{ANA}>'],
)
def test_a_list_of_approvers_is_not_refused(gateway, home, typed):
    assert gateway("init", "--address", "me@gmail.com", piped=f"{typed}\n").code == 0
    assert load_settings(home / "gateway.toml").scopes["send_email"].approvers == (GABRIEL, ANA)


def test_a_working_keyring_takes_the_password(gateway, home):
    class Memory(KeyringBackend):
        priority, kept = 1, {}

        def get_password(self, service, username):
            return self.kept.get((service, username))

        def set_password(self, service, username, password):
            self.kept[service, username] = password

    before = keyring.get_keyring()
    keyring.set_keyring(Memory())
    try:
        gateway("init", *OWN_SERVER, "--username", "login", "--password-store", "keyring", piped="hunter2\n")
        assert password_of(home / "gateway.toml") == "hunter2"
    finally:
        keyring.set_keyring(before)
        Memory.priority = 0


def test_a_silent_pipe_does_not_hang_it(gateway, home, monkeypatch):
    monkeypatch.setattr("gateway.setup.questions._PIPE_PATIENCE", 0.05)
    ran = gateway("init", left_open=True)
    assert (ran.code, "--address" in ran.err, list(home.iterdir())) == (1, True, [])


def test_with_flags_it_does_not_eat_a_calling_scripts_input(gateway, home):
    assert gateway("init", *OWN_SERVER, piped="echo the next line\n", left_open=True).code == 0


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (("--address", "nobody"), "--address"),
        (("--address", GATEWAY), "--provider, or --imap and --smtp"),
        (("--address", GATEWAY, "--provider", "aol"), "gmail, microsoft"),
        (("--address", GATEWAY, "--imap", "imap.example.org"), "--smtp"),
        (("--address", GATEWAY, "--provider", "microsoft"), "--client-id"),
        (("--address", GATEWAY, "--provider", "microsoft", "--password-env", "PW"), "OAuth"),
        ((*OWN_SERVER, "--client-id", "1"), "--provider microsoft"),
        ((*OWN_SERVER, "--imap", "imaps://me:hunter2@imap.example.org"), "no login"),
        ((*OWN_SERVER, "--approver", "ana"), "--approver"),
        ((*OWN_SERVER, "--approver", f"{ANA}, carla"), "'carla' is not a mail address"),
        ((*OWN_SERVER, "--language", "fr"), "en, es"),
        ((*OWN_SERVER, "--dns-server", "no server"), "dns_server"),
        ((*OWN_SERVER, "--password-env", "hunter2"), "variable's name"),
        ((*OWN_SERVER, "--password-env", "PW", "--password-store", "file"), "Leave one"),
        ((*OWN_SERVER, "--password-store", "file"), "No password"),
        ((*OWN_SERVER, "--password-store", "keyring"), "no working keyring"),
    ],
)
def test_a_bad_or_missing_answer_is_named_and_nothing_is_written(gateway, home, flags, named):
    ran = gateway("init", *flags)
    assert (ran.code, list(home.iterdir())) == (1, [])
    assert named in ran.err and "hunter2" not in ran.err


def test_nothing_is_overwritten_without_force(gateway, home):
    (home / "proposal.json").write_text("mine")
    in_a_file = (*OWN_SERVER, "--password-store", "file")
    assert gateway("init", *in_a_file, piped="first").code == 0
    assert "--force" in gateway("init", *OWN_SERVER, "--language", "es").err
    assert "--force" in gateway("init", *in_a_file, "--config", "other.toml", piped="second").err
    config = home / "gateway.toml"
    assert (load_settings(config).language, password_of(config)) == ("en", "first")
    assert (home / "proposal.json").read_text() == "mine"

    assert gateway("init", *OWN_SERVER, "--language", "es", "--force").code == 0
    assert load_settings(config).language == "es"


def test_at_a_terminal_a_typo_is_asked_again_and_the_password_is_not_shown(home):
    dialogue = [
        ("sends from: ", "ana@"),
        ("sends from: ", ANA),
        ("or other: ", "gmail"),
        (f"[{ANA}]: ", ""),
        ("[en]: ", ""),
        ("goes out [-]: ", "Ana Paz"),
        ("[file]: ", ""),
        ("App password: ", PASSWORD),
    ]
    ours, theirs = pty.openpty()
    command, screen = [sys.executable, "-m", "gateway", "init", "--offline"], ""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        try:
            for prompt, answer in [*dialogue, ("`gateway pair`.\r\n", "")]:
                seen = ""
                while not seen.endswith(prompt):
                    assert select.select([ours], [], [], 60)[0], screen + seen
                    seen += os.read(ours, 4096).decode()
                screen += seen
                os.write(ours, f"{answer}\n".encode())
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert "is not a mail address" in screen and "apppasswords" in screen and f"{PASSWORD}\r" not in screen
    assert password_of(home / "gateway.toml") == PASSWORD
