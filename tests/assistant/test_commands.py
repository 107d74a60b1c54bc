"""`ask`, `board` and `delegate`, as a person or a chat bridge types them."""

import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from gateway.assistant import report
from gateway.cli import app
from gateway.core.errors import ConfigError, GatewayError, WrongState
from tests.assistant.model import KEY, mail, question, reply


@pytest.fixture
def gateway(site, office, monkeypatch):
    monkeypatch.chdir(site.folder)
    return lambda *arguments, input=None: CliRunner().invoke(app, arguments, input, catch_exceptions=False)


def test_bridge_carries_a_request_and_its_answer_on_standard_input(site, model, gateway):
    (site.folder / "notes.txt").write_text("Es el jueves", encoding="utf-16")
    model.will(question("¿A qué hora?"))
    asked = gateway("ask", "--json", "--key", "m1", "--context", "notes.txt", "--context", "en casa", input="avisales")
    [task] = json.loads(asked.stdout)["tasks"]
    assert (asked.exit_code, task["kind"], task["key"]) == (0, "question", "m1")
    assert all(text in model.saw() for text in ("avisales", "Es el jueves", "en casa"))
    model.will(mail())
    assert gateway("ask", "--task", task["task_id"], "-", input="a las tres").exit_code == 0
    assert "a las tres" in model.saw()
    assert site.run_ids()[0] in gateway("board").stdout
    assert "earlier request" in gateway("ask", "--key", "m1", "otra cosa").stderr


def test_missing_key_exits_non_zero_and_keeps_the_request(site, model, gateway, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    failed = gateway("ask", "mandale", "el", "correo")
    assert (failed.exit_code, model.requests) == (1, [])
    assert "ANTHROPIC_API_KEY" in failed.stderr
    [task] = json.loads(gateway("board", "--json").stdout)
    assert task["task"] == "mandale el correo"
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    model.will(mail())
    assert gateway("delegate", task["task_id"]).exit_code == 0
    assert len(site.run_ids()) == 1


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["ask", " "], "empty"),
        (["ask", "hola \udcff"], "UTF-8"),
        (["ask", "x" * 2**21], "over 1 MB"),
        (["ask", "hola", "--key", ""], "A key has"),
        (["ask", "hola", "--context", "notse.txt"], "Cannot read notse.txt"),
        (["ask", "hola", "--attach", "gone.pdf"], "gone.pdf"),
        (["ask", "hola", "--task", "../../x"], "gateway board"),
        (["delegate", "0123456789-1"], "gateway board"),
    ],
)
def test_bad_input_is_explained_and_opens_no_turn(office, gateway, arguments, complaint):
    with pytest.raises(GatewayError, match=complaint):
        gateway(*arguments)
    assert office.board() == []


@pytest.mark.parametrize("keys", [{"base_url": "http://example.com"}, {"api_key_env": "sk-ant-secret"}])
def test_setting_that_would_expose_the_key_is_refused(site, gateway, keys):
    site.configure(assistant=keys)
    with pytest.raises(ConfigError, match=f"assistant.{next(iter(keys))}"):
        gateway("board")


def test_old_question_stays_on_the_board_until_it_is_dismissed(site, office, model, gateway, monkeypatch, caplog):
    monkeypatch.setattr(report, "_LATEST", 1)
    model.will(question("¿A qué hora?"))
    model.will(reply("Listo."))
    [asked], [old], [new] = map(office.ask, ("uno", "dos", "tres"))
    (record := site.runs / ".state/board/turns" / old["turn_id"] / "turn.json").write_text("{")
    os.utime(record, (0, 0))
    assert (office.board(), caplog.text) == ([asked, new], "")
    with pytest.raises(WrongState, match="nothing to dismiss"):
        gateway("board", "--dismiss", new["task_id"])
    assert "dismissed" in gateway("board", "--dismiss", asked["task_id"]).stdout
    newest = office.ask("cuatro")
    assert office.board() == newest


def test_damaged_turn_does_not_hide_the_others(site, office, model):
    model.will(reply("Listo."))
    [lost], kept = office.ask("uno"), office.ask("dos")
    (site.runs / ".state/board/turns" / lost["turn_id"] / "turn.json").write_text("{")
    assert office.board() == kept


def test_service_with_nothing_to_draft_does_not_load_the_sdk(site, office, model):
    model.will(mail())
    office.ask()
    assert list(site.runs.glob(".state/board/busy/*")) == []
    code = "import sys, gateway.app; gateway.app.App().service().poll(); sys.exit('anthropic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=site.folder).returncode == 0
