"""The manual and the layout say what the code does."""

import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from pydantic import BaseModel
from typer.main import get_command

from gateway.cli import app
from gateway.config import load_settings
from gateway.core import checks, states
from gateway.core.proposal import Proposal, parse_proposal
from gateway.core.settings import Settings
from gateway.doors.http.answers import Proposed

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def page(name):
    return (ROOT / "docs" / name).read_text()


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from keys_of(field.annotation)
    for argument in typing.get_args(annotation):
        yield from keys_of(argument)


def test_no_setting_is_undocumented():
    assert [key for key in keys_of(Settings) if not re.search(rf"`\[?(\w+\.)?{key}\b|\[{key}[\].]", MANUAL)] == []


def test_no_key_of_a_proposal_or_of_its_answer_is_undocumented():
    section = page("reference/agents.md").partition("## Proposals")[2].partition("## Python")[0]
    assert parse_proposal(re.search(r"(?s)```json\n(.*?)```", section)[1].encode())
    assert [key for key in (*Proposal.model_fields, *Proposed.model_fields) if f"`{key}`" not in section] == []


def test_no_check_or_refusal_code_is_undocumented():
    names = [check.__name__ for check in (*checks.IDENTITY, *checks.TIMING, *checks.STANDING)]
    assert re.findall(r"(?m)^\| `(\w+)` \| `", page("reference/security.md")) == names
    assert [code for code in checks.Code if f"`{code}`" not in page("reference/security.md")] == []


def test_no_command_is_undocumented():
    assert [name for name in get_command(app).commands if not re.search(rf"(gateway |`){name}\b", MANUAL)] == []


def diagram():
    lines = [
        f"    {state} --> {to}" + ("" if event == to else f": {event}")
        for state, moves in states.NEXT.items()
        for event, to in moves.items()
    ]
    return "\n".join(["stateDiagram-v2", "    direction LR", *lines])


def test_state_diagram_is_the_transition_table():
    assert f"```mermaid\n{diagram()}\n```" in page("architecture.md")


def test_example_config_loads(tmp_path):
    (tmp_path / "gateway.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", page("reference/configuration.md"))[1])
    assert set(load_settings(tmp_path / "gateway.toml").scopes) == {"mail", "deploy"}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_no_link_is_broken(path):
    links = re.findall(r"\]\((?!https?:|mailto:)([^)#]+)", path.read_text())
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_mail_only_service_loads_no_heavy_library(site):
    program = "import sys, gateway.cli, gateway.app; gateway.app.App().service().poll(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=site.folder, text=True).split()
    assert not {"anthropic", "googleapiclient", "fastapi", "mcp", "msal", "pymap", "keyring"} & set(loaded)
