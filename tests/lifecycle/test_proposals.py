"""Proposals as agents write them. What cannot be frozen exactly is refused, never altered."""

import json
import os
import resource
import socket

import pytest

from gateway.client.intake import read_files
from gateway.core import limits
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.proposal import parse_proposal
from tests.bench import HOST

CLEAN = '{"decision_scope": "deploy",\n "summary": "Añade", "payload": {"n": 1}}'


def with_value(text):
    return CLEAN.replace('"n": 1', f'"n": {text}').encode()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_proposal_reads_the_same_however_it_was_saved(encoding):
    assert parse_proposal(CLEAN.replace("\n", "\r\n").encode(encoding)) == parse_proposal(CLEAN.encode())


@pytest.mark.parametrize("number", ["0.1", "1.50", "1e3", "9007199254740991", "0.10000000000000001", "1e30"])
def test_ordinary_number_is_kept(number):
    assert parse_proposal(with_value(number)).payload["n"] == json.loads(number)


@pytest.mark.promise(1)
@pytest.mark.parametrize(
    ("data", "said"),
    [
        (with_value('1, "n": 2'), "duplicate key 'n'"),
        (with_value("NaN"), "NaN"),
        (with_value("-Infinity"), "Infinity"),
        (with_value("1e999"), "1e999"),
        (with_value("1e-999"), "rounded"),
        (with_value("9007199254740992.0"), "beyond 2\\^53"),
        (with_value("9" * 5000), "39 digits"),
        (with_value("1e20"), "beyond 2\\^53"),
        (with_value("0.12345678901234567890123"), "rounded"),
        (with_value('"\\ud800"'), "surrogate"),
        (with_value("[" * 40 + "]" * 40), "nested"),
        (with_value("[" * 100_000), "nested"),
        (with_value(f'"{"x" * limits.PROPOSAL_BYTES}"'), "too large"),
        (b"", "not valid JSON"),
        (b"[]", "a JSON object"),
        (CLEAN.encode("latin-1"), "not valid UTF-8"),
        (CLEAN.replace("summary", "sumary").encode(), "did you mean 'summary'"),
        (CLEAN.replace("Añade", " ").encode(), "summary"),
        (CLEAN.replace("{", '{"approvers": ["me@example.com"], ', 1).encode(), "the scope decides"),
        (CLEAN.replace("{", '{"allow_duplicate": "no", ', 1).encode(), "allow_duplicate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_proposal_that_cannot_be_frozen_exactly_is_refused(data, said):
    with pytest.raises(ProposalError, match=said):
        parse_proposal(data)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"decision_scope": "deplyo"}, "did you mean 'deploy'"),
        ({"expires_in": "2 days"}, "24 h or less"),
        ({"files": {"../plan.json": b""}}, "not a plain name"),
        ({"files": {"a\u202etxt.exe": b""}}, "not a plain name"),
        ({"files": {"a.txt": b"", "A.TXT": b""}}, "both named"),
        ({"files": {"a": bytes(limits.FILES_BYTES + 1)}}, "too large"),
    ],
)
def test_refused_proposal_leaves_no_run_and_no_mail(site, fields, said):
    with pytest.raises(ProposalError, match=said):
        site.propose(**fields)
    assert (site.run_ids(), site.bench.accepted) == ([], [])


def test_pipe_among_the_files_is_refused_rather_than_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ProposalError, match="not a regular file"):
        read_files(["pipe"], tmp_path)


def test_missing_file_does_not_leave_one_guessing_where_it_was_sought(tmp_path, monkeypatch):
    (here := tmp_path.resolve() / "here").mkdir()
    monkeypatch.chdir(here)
    for name, beside, said in (
        ("post.md", None, f"post.md in {here}:"),
        ("post.md", here, f"post.md in {here}:"),
        ("post.md", here.parent, f"post.md in {here.parent} or {here}:"),
        (here / "post.md", here.parent, f"{here}/post.md:"),
    ):
        with pytest.raises(ProposalError) as error:
            read_files([name], beside)
        assert f"Cannot read the file {said}" in str(error.value)


def test_endless_proposal_is_refused_under_a_memory_cap(site):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (300 * limits.MB,) * 2)

    done = site.cli("propose", "/dev/zero", preexec_fn=cap)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "too large" in done.stderr


@pytest.mark.promise(9)
@pytest.mark.slow
def test_propose_finds_files_beside_the_proposal_and_prints_no_token(site, tmp_path):
    (tmp_path / "post.md").write_text("Hello")
    (tmp_path / "p.json").write_text(CLEAN.replace("{", '{"files": ["post.md"], ', 1))
    done = site.cli("--config", site.config_file, "propose", tmp_path / "p.json", "--json", cwd="/")
    printed = json.loads(done.stdout)
    assert (printed["state"], printed["plan_hash"]) == ("pending", site.plan(printed["run_id"])["plan_hash"])
    assert "approve_" not in done.stdout + done.stderr


@pytest.mark.parametrize("command", [("propose", "-"), ("poll",), ("serve",)])
@pytest.mark.slow
def test_wrong_password_is_a_clear_error_and_leaves_no_run(site, command):
    done = site.cli(*command, input=CLEAN, env=os.environ | {"GATEWAY_PASSWORD": "hunter2"})
    assert (done.returncode, site.run_ids()) == (1, [])
    assert done.stderr.count("refused the login") == 1
    assert "Traceback" not in done.stderr
    assert "hunter2" not in done.stderr


def test_unreachable_server_is_a_clear_error(site):
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        site.configure(mailbox={"imap": f"imaps://{HOST}:{closed.getsockname()[1]}"})
        done = site.cli("poll")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "Cannot reach IMAP server" in done.stderr


@pytest.mark.promise(9)
def test_password_is_not_sent_to_a_server_that_is_not_trusted(site):
    site.configure(mailbox={"ca_file": None})
    for attempt in (site.propose, site.poll):
        with pytest.raises(ConfigError, match="not trusted"):
            attempt()


def test_password_can_come_from_a_command(site, monkeypatch):
    monkeypatch.delenv("GATEWAY_PASSWORD")
    with pytest.raises(ConfigError, match="GATEWAY_PASSWORD is not set"):
        site.propose()
    site.configure(mailbox={"password_env": None, "password_command": ["printf", "secret\\nnotes"]})
    assert site.approve(site.propose()) == "done"


@pytest.mark.promise(9)
def test_password_command_gets_none_of_the_gateways_other_secrets(site, monkeypatch):
    for name in ("TELEGRAM_TOKEN", "GATEWAY_BRIDGE_SECRET", "VAULT_SESSION"):
        monkeypatch.setenv(name, "1:hush")
    site.script("env > seen; echo secret", "password.sh")
    site.configure(mailbox={"password_env": None, "password_command": ["./password.sh"]})
    site.configure(telegram={"token_env": "TELEGRAM_TOKEN"}, bridge={"send_command": ["true"]})
    site.propose()
    assert [line for line in (site.folder / "seen").read_text().split() if "hush" in line] == ["VAULT_SESSION=1:hush"]
