"""The three guides, followed as they are written.

GUIDES_BIN names the `bin` folder of another installation to follow them with, such as a wheel's.
GUIDES_PICTURES=1 takes their pictures anew. With `-s`, what each command printed is shown.
"""

import os
import re
import ssl
import sys
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from gateway.cli import app
from gateway.core.proposal import parse_proposal
from gateway.core.settings import Settings
from tests.assistant.model import KEY, Model, mail
from tests.bench import GATEWAY, HOST, compose, parse
from tests.bench.messages import compose_reply, on_the_wire
from tests.guides.camera import photograph
from tests.guides.reader import Reader, steps
from tests.providers.standins.account import Account
from tests.providers.standins.mail import Imap, smtp
from tests.site import ANA, CARLA, GABRIEL, SOFI, eventually, text_of

DOCS = Path(__file__).parents[2] / "docs"
GUIDES = [DOCS / name for name in ("one-account.md", "own-agent.md", "teams.md")]


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *GUIDES], ids=lambda page: page.name)
def test_no_command_flag_key_or_proposal_has_rotted(page):
    commands = get_command(app).commands
    typed = re.findall(r"(?m)(?:^|[$|`=]\w* ?)gateway ([a-z-]+)([^`#\n]*)", page.read_text())
    assert typed
    for name, rest in typed:
        known = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert set(re.findall(r" (--[a-z-]+)", rest)) <= known, name
    for name, text in steps(page):
        if name == "gateway.toml":
            mailbox = {"mailbox": {"address": GATEWAY, "provider": "gmail"}}
            assert Settings.model_validate(mailbox | tomllib.loads(text), context={"path": DOCS / name}).scopes
        elif name.endswith(".json") and isinstance(text, str):
            assert parse_proposal(text.encode())


@pytest.fixture
def follow(bench, tmp_path):
    readers = []

    def follow(name, imap=bench.imaps_port, smtp=bench.smtp_port, **variables):
        env = {
            "PATH": f"{os.environ.get('GUIDES_BIN', Path(sys.executable).parent)}:{os.defpath}",
            "HOME": str(tmp_path),
            "LOGNAME": "gabriel",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        servers = f"--imap imaps://{HOST}:{imap} --smtp smtp://{HOST}:{smtp}"
        servers += f" --ca-file {bench.ca_file} --dns-server {HOST}:{bench.dns_port}"
        readers.append(Reader(DOCS / f"{name}.md", tmp_path / "approvals", env | variables, servers))
        return readers[-1]

    yield follow
    for reader in readers:
        for terminal in reader.terminals:
            terminal.interrupt()


@pytest.fixture
def picture(tmp_path):
    def picture(name, mail):
        if os.environ.get("GUIDES_PICTURES"):
            photograph(mail, DOCS / "pictures" / f"{name}.png", tmp_path)

    return picture


def approve(bench, user, subject):
    request = bench.wait_for(user, lambda mail: mail["Subject"].startswith(f"[REVIEW] {subject}"), 60)
    bench.reply(request, "approve", user)
    return request


def answer_the_test_mail(reader, bench, user):
    doctor = reader.start("--round-trip")
    approve(bench, user, "Test")
    doctor.finish()


@pytest.mark.slow
def test_own_agent(follow, bench, picture):
    reader = follow("own-agent")
    answer_the_test_mail(reader, bench, GABRIEL)
    reader.run("gateway propose")
    picture("own-agent", approve(bench, GABRIEL, "Publish"))
    refund = reader.start("python refund.py")
    approve(bench, GABRIEL, "Call refund")
    refund.finish()
    reader.finish()
    assert "Paying" not in reader.terminals[-1].text


@pytest.mark.slow
def test_teams(follow, bench, picture):
    reader = follow("teams")
    answer_the_test_mail(reader, bench, ANA)
    reader.run("gateway propose")
    requests = [approve(bench, user, "Refund") for user in (ANA, CARLA, GABRIEL)]
    picture("teams", requests[0])
    reader.finish()
    assert (reader.folder / "audit" / "runs.csv").exists()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The guide shows systemd's commands.")
def test_one_account(follow, bench, picture):
    def send(mail):
        gmail.submit(on_the_wire(mail), [me], "by mail.gmail.com with HTTP")

    def say_dale(subject):
        found = eventually(lambda: [m for m in gmail.messages if m["Subject"].startswith(f"[REVISAR] {subject}")], 60)
        send(compose_reply(preview := parse(found[0].raw), "dale", me))
        return preview

    gmail, tls = Account(me := "gabriel@gmail.com"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(bench.root / "server.pem")
    with Imap(tls, gmail) as imap, smtp(tls, gmail) as smtp_port, Model() as model:
        reader = follow("one-account", imap.port, smtp_port, ANTHROPIC_BASE_URL=model.url, TYPED_ANTHROPIC_API_KEY=KEY)
        doctor = reader.start("--round-trip")
        say_dale("Prueba")
        doctor.finish()

        config = reader.folder / "gateway.toml"  # The stand-in has no IDLE.
        config.write_text(config.read_text().replace("[mailbox]", '[mailbox]\npoll_every = "1s"'))
        service = reader.start("gateway serve")
        eventually((reader.folder / "runs" / ".state" / "poll.json").exists, 60)
        body = "Hola Sofi:\n\nNos vemos el jueves a las 10.\n\nGabriel"
        model.will(mail(["Sofi"], "Nos vemos el jueves", body, scope="send_email", summary="Avisarle a Sofi"))
        send(compose(me, "gabriel+assistant@gmail.com", "Avisale a Sofi que nos vemos el jueves a las 10", ""))
        picture("one-account", say_dale("Nos vemos"))
        sent = eventually(lambda: gmail.delivered_to(SOFI), 60)[0]
        assert (sent["From"].addresses[0].addr_spec, "el jueves a las 10" in text_of(sent)) == (me, True)
        assert all(f'"address": "{me}"' in plan.read_text() for plan in reader.folder.glob("runs/*/plan.json"))
        service.interrupt()
        service.finish()
        reader.finish()
