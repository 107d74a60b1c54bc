"""An operator's vocabulary, the command, and the manual page."""

import json
import re

import pytest
import typer
from typer.testing import CliRunner

from gateway.cli.read_reply import read_reply_command
from gateway.replies import load_vocabulary, read_text
from tests.replies.clients import REFERENCE, mail, request


def run(*arguments):
    app = typer.Typer()
    app.command()(read_reply_command)
    return CliRunner().invoke(app, list(map(str, arguments)))


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_extra_words_do_not_leak_into_the_built_in_vocabulary(tmp_path):
    dutch = write(tmp_path / "nl.toml", 'approve = "akkoord|verstuur {it} [maar]"\n[terms]\nit = "het|dit"')
    assert read_text("Ok, verstuur het maar", load_vocabulary([dutch])).verdict == "approve"
    assert read_text("Akkoord, morgen", load_vocabulary([dutch])).verdict != "approve"
    assert read_text("Akkoord").verdict == "unclear"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("approve = [", "Invalid value"),
        ('aprove = "x"', 'unknown key "aprove"'),
        ("approve = 3", "must be a string or a list"),
        ('approve = "(a|b"', '")" is missing'),
        ('approve = "a]"', "closes nothing"),
        ('approve = "{it}"', "{it} is not defined"),
        ('approve = "a ... b"', "allowed only in"),
        ('edit = "a*"', "at least 4 letters"),
        ("terms = 1", "must be a table"),
        (b"\xff", "utf-8"),
    ],
)
@pytest.mark.slow
def test_a_bad_vocabulary_file_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(ValueError, match=f"bad.toml.*{re.escape(cause)}"):
        load_vocabulary([write(tmp_path / "bad.toml", content)])


def test_the_command_prints_no_token(tmp_path):
    sent, reply = write(tmp_path / "request.eml", request()), write(tmp_path / "a.eml", mail(f"ok {REFERENCE}\x1b[2J"))
    for result in (run(reply, "--request", sent), run(reply, "--request", sent, "--json")):
        assert "[token]" in result.stdout
        assert "t5w8c3" not in result.stdout
        assert "\x1b" not in result.stdout


def test_a_missing_file_does_not_cost_the_other_verdicts(tmp_path):
    sent, reply = write(tmp_path / "request.eml", request()), write(tmp_path / "a.eml", mail("ok"))
    result = run(tmp_path / "missing.eml", reply, "--request", sent, "--json")
    assert json.loads(result.stdout) == {"file": str(reply), "verdict": "approve", "reason": "yes", "words": "ok"}
    assert result.exit_code == 1
    assert result.stderr.startswith(f"Cannot read {tmp_path / 'missing.eml'}")


def test_a_missing_vocabulary_is_one_line_and_no_traceback(tmp_path):
    sent = write(tmp_path / "request.eml", request())
    result = run(sent, "--request", sent, "--vocabulary", tmp_path / "missing.toml")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "missing.toml" in result.stderr
