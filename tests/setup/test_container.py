"""The image's command, as its user, on a read-only root. No engine is needed: mounts stand in for the container."""

import json
import os
import re
import shutil
import signal
import smtplib
import ssl
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from gateway.config import secret_in
from gateway.core.errors import ConfigError
from gateway.core.settings import Settings
from tests.bench import GATEWAY, PASSWORD
from tests.doors.support import PROPOSAL, free_port
from tests.site import GABRIEL, eventually

ROOT = Path(__file__).parents[2]
IMAGE = (ROOT / "Dockerfile").read_text()
SERVICE = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["gateway"]
USER = int(re.findall(r"(?m)^USER (\d+)", IMAGE)[0])

# A new root in the folder $1, of this machine's programs and the installation's folders, all read-only but the volume.
CONTAIN = f"""
set -e; root=$1 site=$2; shift 2
mount -t tmpfs -o mode=755 none "$root"
show() {{ mkdir -p "$root$2"; mount --bind "$1" "$root$2"; mount -o "remount,bind,$3" "$root$2"; }}
mkdir "$root/tmp"; [ -n "$NO_TMP" ] || mount -t tmpfs -o mode=1777 none "$root/tmp"
for place in /usr /etc /bin /sbin /lib /lib64 $PROGRAMS; do [ ! -d "$place" ] || show "$place" "$place" ro; done
mkdir "$root/dev"; mount --rbind /dev "$root/dev"
show "$site" /config ro; show "$site/../secrets" /run/secrets ro; show "$site/../data" /data rw
mount -o remount,bind,ro "$root"
exec chroot --userspec={USER}:{USER} "$root" env -C /data "$@"
"""


@pytest.fixture
def container(site, tmp_path):
    if os.geteuid() or not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("It needs root, and a mount namespace.")
    for name in ("root", "secrets", "data"):
        (tmp_path / name).mkdir()
    os.chown(tmp_path / "data", USER, USER)
    (tmp_path / "secrets/mailbox").write_text(f"{PASSWORD}\n")
    shutil.copy(site.bench.ca_file, site.folder / "ca.pem")
    site.configure(runs="/data/runs", mailbox={"ca_file": "ca.pem"})
    places = {sys.base_prefix, sys.prefix, *(str(ROOT / name) for name in ("gateway", "templates"))}
    places |= {place for place in sys.path if place.endswith("site-packages") and not place.startswith(sys.prefix)}
    env = dict(re.findall(r"(?m)^ENV (\w+)=(\S+)", IMAGE)) | SERVICE["environment"]
    env |= {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "PYTHONPATH": str(ROOT), "PROGRAMS": " ".join(sorted(places))}
    processes = []

    def start(*arguments, **more):
        arguments = arguments or json.loads(re.findall(r"(?m)^CMD (.*)", IMAGE)[0])
        command = ["unshare", "-m", "sh", "-c", CONTAIN, "-", tmp_path / "root", site.folder, sys.executable]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen([*command, "-m", "gateway", *arguments], env=env | more, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def is_live(port):
    probe = SERVICE["healthcheck"]["test"][-1].replace("8470", str(port))
    return not subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode


@pytest.mark.slow
def test_a_new_container_on_the_same_volume_asks_nothing_again_and_lets_its_action_finish(site, container, tmp_path):
    import trustme

    port, mail_port, data = free_port(), free_port(), tmp_path / "data"
    (authority := trustme.CA()).issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        site.folder / "pem"
    )
    smtp = {"listen": f"127.0.0.1:{mail_port}", "scope": "mail", "tls_cert": "pem", "tls_key": "pem"}
    site.configure(
        http={"listen": port}, smtp=smtp, scopes={"mail": {"approvers": [GABRIEL], "executor": "send_email"}}
    )
    site.scope(preview=["sh", "-c", "mktemp >/dev/null && echo 3 rows"])
    site.script("touch /etc/x || touch /data/began; until [ -e /data/go ]; do sleep 0.1; done; id -u >> /data/effects")
    key = container("key", "add", "bot", "--scope", "deploy", "--scope", "mail").communicate()[0].strip()
    first = container()
    eventually(lambda: first.poll() is not None or is_live(port), 60)
    assert first.poll() is None, first.stderr.read()
    options = {"headers": {"Authorization": f"Bearer {key}"}, "trust_env": False, "timeout": 60}
    run = httpx.post(f"http://127.0.0.1:{port}/v1/runs", json=PROPOSAL, **options).json()["run_id"]
    with smtplib.SMTP("127.0.0.1", mail_port) as program:
        authority.configure_trust(trusting := ssl.create_default_context())
        program.starttls(context=trusting)
        program.login("bot", key)
        program.sendmail(
            GATEWAY, "sofi@example.net", f"From: {GATEWAY}\r\nTo: sofi@example.net\r\nSubject: Hi\r\n\r\nHi"
        )
    first.terminate()
    assert first.wait(60) == 0
    arrival, site.runs = next(data.glob("runs/.state/arrival*")), data / "runs"
    place = json.loads(arrival.read_text())["place"]
    site.reply(run)

    doctor = container("doctor", NO_TMP="1")
    assert "temporary folder" in doctor.communicate()[0] and doctor.returncode == 1
    second = container()
    eventually((data / "began").exists, 60)
    second.send_signal(signal.SIGTERM)
    next(line for line in second.stderr if "Stopping once" in json.loads(line)["message"])
    (data / "go").touch()
    assert (second.wait(60), site.result(run)["status"], (data / "effects").read_text()) == (0, "done", f"{USER}\n")
    assert json.loads(arrival.read_text())["place"] == place and len(site.run_ids()) == 2
    assert [*data.glob(".local/state/gateway/records/*")] and SERVICE["user"] == f"{USER}:{USER}"


def test_no_secret_is_read_past_the_function_that_also_takes_it_from_a_file():
    sources = (path.read_text() for path in (ROOT / "gateway").rglob("*.py"))
    assert not [found for text in sources for found in re.findall(r"environ(?:\.get\(|\[)[\w.]*_env\b", text)]
    mailbox = {"address": GATEWAY, "imap": "imaps://127.0.0.1:1", "smtp": "smtps://127.0.0.1:1", "password_env": "P"}
    assert "P_FILE" in Settings.model_validate({"mailbox": mailbox}, context={"path": ROOT}).secret_variables


def test_a_replaced_secret_file_is_read_anew_and_a_missing_one_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN_FILE", str(file := tmp_path / "token"))
    with pytest.raises(ConfigError, match="BOT_TOKEN_FILE"):
        secret_in("BOT_TOKEN")
    for token in ("first", "second"):
        file.write_text(f"{token}\r\n")
        assert secret_in("BOT_TOKEN") == token
