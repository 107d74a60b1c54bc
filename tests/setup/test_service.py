import plistlib
import re
import shlex
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.bench import PASSWORD
from tests.site import Site, eventually

AWKWARD = "pa ss\"w\\o$rd`%s' #"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


@pytest.fixture
def site(site, bench, tmp_path):
    """In a folder whose name needs every kind of quoting, beside a file that would shadow the standard library."""
    with Site(bench, tmp_path / '100% my $HOME\'s "site"') as awkward:
        (awkward.folder / "email.py").write_text("raise SystemExit('shadowed')")
        yield awkward


@pytest.fixture
def service(gateway, site):
    return lambda *arguments: gateway("service", "--config", site.config_file, *arguments)


@pytest.fixture
def unit(home):
    return home / ".config/systemd/user/email-approval-gateway.service"


def values(text, key):
    """As systemd reads them: a lone % is a specifier."""
    found = re.findall(rf"(?m)^{key}=(.*)$", text)
    assert not any("%" in value.replace("%%", "") for value in found)
    return [value.replace("%%", "%") for value in found]


def assignments(path):
    found = re.findall(r'(?m)^(\w+)="(.*)"$', path.read_text())
    return {name: re.sub(r'\\(["\\$`])', r"\1", value) for name, value in found}


@contextmanager
def started(command, folder, environment):
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_systemd_unit_polls_with_nothing_but_its_own_environment(service, site, unit):
    service("--systemd")
    text = unit.read_text()
    (line,), (folder,), (secrets,) = (values(text, key) for key in ("ExecStart", "WorkingDirectory", "EnvironmentFile"))
    assert "$" not in line.replace("$$", "") and PASSWORD not in re.findall(r"\w+", text)
    environment = dict(shlex.split(value)[0].split("=", 1) for value in values(text, "Environment"))
    environment |= assignments(site.folder / secrets)
    with started(shlex.split(line.replace("$$", "$")), folder, environment) as process:
        eventually(lambda: process.poll() is not None or site.app.store.read_note("poll"), 60)
        assert process.poll() is None, process.stderr.read()


@pytest.mark.slow
def test_the_launchd_unit_gets_its_secrets_and_lets_an_action_finish_on_stop(service, site, home):
    site.script("touch began; while [ ! -e go ]; do sleep 0.05; done")
    site.reply(run_id := site.propose())
    service("--launchd")
    text = (home / "Library/LaunchAgents/email-approval-gateway.plist").read_text()
    job = plistlib.loads(text.encode())
    assert PASSWORD not in re.findall(r"\w+", text) and job["KeepAlive"] == {"SuccessfulExit": False}
    with started(job["ProgramArguments"], job["WorkingDirectory"], job["EnvironmentVariables"]) as process:
        try:
            eventually(lambda: process.poll() is not None or (site.folder / "began").exists(), 60)
            process.send_signal(signal.SIGTERM)
            assert any("Stopping once" in line for line in process.stderr)
        finally:
            (site.folder / "go").touch()
        assert process.wait(60) == 0
    assert site.state(run_id) == "done"


@needs_systemd
@pytest.mark.parametrize("kind", [(), ("--system", "--user", "daemon")])
def test_systemd_accepts_the_unit(service, tmp_path, kind):
    path = tmp_path / "gateway.service"
    assert service("--systemd", "--output", path, *kind).code == 0
    verified = subprocess.run(["systemd-analyze", "verify", "--man=no", path], capture_output=True, text=True)
    assert verified.returncode == 0 and path.name not in verified.stderr, verified.stderr


def test_a_stop_does_not_cut_the_longest_action_short(service, site):
    site.scope(timeout="2h")
    text = service("--systemd", "--print").out
    assert (values(text, "KillMode"), values(text, "Restart")) == (["mixed"], ["on-failure"])
    assert int(values(text, "TimeoutStopSec")[0]) > 7200
    assert plistlib.loads(service("--launchd", "--print").out.encode())["ExitTimeOut"] > 7200


def test_launchd_unit_in_a_folder_that_macos_guards_is_warned_of(gateway, bench, home):
    with Site(bench, home / "Documents" / "site") as site:
        ran = gateway("service", "--config", site.config_file, "--launchd")
    assert "keeps a service out of" in ran.out + ran.err


def test_print_writes_nothing(service, site, home):
    assert "[Service]" in service("--systemd", "--print").out
    assert not list(home.iterdir()) and not list(site.folder.glob("*.env"))


def test_an_awkward_password_survives_and_is_private(service, site, monkeypatch):
    monkeypatch.setenv("GATEWAY_PASSWORD", AWKWARD)
    ran, path = service(), site.folder / "gateway-service.env"
    shell = subprocess.run(
        ["/bin/sh", "-c", '. "$0"; printf %s "$GATEWAY_PASSWORD"', path], capture_output=True, env={}
    )
    assert shell.stdout.decode() == assignments(path)["GATEWAY_PASSWORD"] == AWKWARD
    assert path.stat().st_mode & 0o777 == 0o600 and AWKWARD not in ran.out + ran.err


def test_a_secret_that_is_not_set_is_asked_for_and_never_erased(service, site, monkeypatch):
    path = site.folder / "gateway-service.env"
    monkeypatch.delenv("GATEWAY_PASSWORD")
    assert "GATEWAY_PASSWORD is not set" in service().err
    path.write_text('HTTPS_PROXY="mine"\nGATEWAY_PASSWORD="typed in"\n')
    assert service().err == ""
    assert assignments(path)["GATEWAY_PASSWORD"] == "typed in"
    monkeypatch.setenv("GATEWAY_PASSWORD", "changed")
    service()
    assert assignments(path).items() >= {"HTTPS_PROXY": "mine", "GATEWAY_PASSWORD": "changed"}.items()


def test_the_assistants_key_does_not_go_without_its_address(service, site, monkeypatch):
    theirs = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": "http://127.0.0.1"}
    for name, value in theirs.items():
        monkeypatch.setenv(name, value)
    service()
    assert assignments(site.folder / "gateway-service.env") == theirs | {"GATEWAY_PASSWORD": PASSWORD}


def test_another_unit_is_not_overwritten_without_force(service, unit):
    assert "systemctl --user enable --now email-approval-gateway" in service("--systemd").out
    unit.write_text("mine")
    assert (service("--systemd").code, unit.read_text()) == (1, "mine")
    assert service("--systemd", "--force").code == 0 and "[Service]" in unit.read_text()


def test_a_system_unit_is_sandboxed_and_takes_a_secrets_file_for_its_variable(service, site, monkeypatch):
    monkeypatch.delenv("GATEWAY_PASSWORD")
    monkeypatch.setenv("GATEWAY_PASSWORD_FILE", "/run/credentials/mailbox")
    ran = service("--systemd", "--system", "--user", "daemon")
    (text,), (secrets,) = (
        [one.read_text() for one in site.folder.glob(name)] for name in ("*.service", "*-service.env")
    )
    assert "ProtectSystem=strict" in text and text.count("ReadWritePaths=") == 2 and "PrivateTmp=yes" in text
    assert "GATEWAY_PASSWORD_FILE=" in secrets and "is not set" not in ran.out + ran.err


def test_a_system_unit_does_not_run_as_root_unasked(service, site):
    assert "--user" in service("--system").err
    ran = service("--systemd", "--system", "--user", "daemon")
    assert values((site.folder / "email-approval-gateway.service").read_text(), "User") == ["daemon"]
    assert "sudo install" in ran.out and "sudo systemctl enable" in ran.out


def test_a_keyring_that_the_service_cannot_open_is_not_relied_on_in_silence(service, site):
    site.configure(mailbox={"password_env": None})
    assert "locked until you log in" in service().err
    ran = service("--system", "--user", "daemon")
    assert ran.code == 1 and "no keyring" in ran.err


@pytest.mark.parametrize("variable", ["GATEWAY_PASSWORD", "PATH"])
def test_a_line_break_cannot_add_a_line(service, unit, monkeypatch, variable):
    monkeypatch.setenv(variable, "/one\nTWO=2")
    assert service("--systemd").code == 1 and not unit.exists()


def test_a_name_cannot_be_a_path(service, home):
    assert service("--name", "../other").code == 1 and not list(home.iterdir())
