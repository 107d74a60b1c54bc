"""The MCP server, through the real client. test_examples.py has it over standard input and output."""

import asyncio
from contextlib import closing

import mcp
import pytest

from gateway.client.connect import connect
from gateway.doors.mcp import server
from tests.doors.support import PROPOSAL, answer, new_key

SCHEMA = {"type": "object", "properties": {"version": {"type": "string"}}, "required": ["version"]}


@pytest.fixture(params=["local", "remote"])
def call(request, site):
    site.scope(description="Put a version live", schema=SCHEMA)
    remote = request.param == "remote"
    options = {"url": request.getfixturevalue("url"), "api_key": new_key(site)} if remote else {}

    async def call_tool(tool, arguments):
        async with mcp.Client(app) as client:
            result = await client.call_tool(tool, arguments)
        return result.content[0].text if result.is_error else result.structured_content

    with closing(connect(None if remote else site.config_file, **options)) as backend:
        app = server(backend)
        yield lambda tool, **arguments: asyncio.run(call_tool(tool, arguments))


@pytest.mark.slow
def test_model_learns_the_schema_the_words_and_what_to_do_next(site, call, tmp_path, monkeypatch):
    scope = call("list_scopes")["scopes"][0]
    assert (scope["name"], scope["description"], scope["schema"]) == ("deploy", "Put a version live", SCHEMA)

    monkeypatch.setenv("PLANT_MAIL_IGUAL", "1")
    (notes := tmp_path / "notes.txt").write_text("Fixes the login")
    first = call("propose", **PROPOSAL, files=[str(notes)])
    assert (first["state"], "gateway serve" in first["warning"]) == ("pending", True)
    assert site.plan(first["run_id"])["allow_duplicate"]
    assert (site.runs / first["run_id"] / "files/notes.txt").read_text() == "Fixes the login"
    assert call("check", run_id=first["run_id"], wait_seconds=0.1)["state"] == "pending"

    answer(site, "Use version 1.4.3 instead")
    checked = call("check", run_id=first["run_id"], wait_seconds=600)
    assert (checked["words"], "revises" in checked["next"]) == ("Use version 1.4.3 instead", True)
    second = call("propose", **PROPOSAL | {"payload": {"version": "1.4.3"}}, revises=first["run_id"])
    assert call("cancel", run_id=second["run_id"], reason="Not today")["state"] == "cancelled"


def test_errors_are_not_hidden_from_the_model(site, call):
    assert "'version' is a required property" in call("propose", **PROPOSAL | {"payload": {}})
    assert "did you mean 'deploy'" in call("propose", **PROPOSAL | {"decision_scope": "deplo"})
    assert "did you mean 'files'" in call("propose", **PROPOSAL, file=["notes.txt"])
    assert "Cannot read the file" in call("propose", **PROPOSAL, files=["missing.txt"])
    assert "There is no run" in call("check", run_id="abcdefgh")
    assert "There is no run" in call("cancel", run_id="abcdefgh")
    assert site.run_ids() == []
