"""The manual says what the code does."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from docs import generate
from docs.generate import config, source
from gateway.audit import glossary
from gateway.config import load_settings
from gateway.core.checks import Code
from gateway.core.plan import Action, Plan, Policy
from gateway.core.proposal import Proposal, parse_proposal
from gateway.core.settings.chats import TelegramSettings
from gateway.doors.http.answers import Proposed

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("examples/*/README.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def page(name):
    return (ROOT / "docs" / "reference" / name).read_text()


def example(name, language):
    return re.search(rf"(?s)```{language}\n(.*?)```", page(name))[1]


def codes_in(*patterns):
    """Codes are written where they arise, so only the source has them all."""
    text = "".join(path.read_text() for path in (ROOT / "gateway").rglob("*.py"))
    return {code for pattern in patterns for code in re.findall(pattern, text)}


def tokens(path):
    return MarkdownIt().enable("table").parse(path.read_text())


@cache
def anchors(path):
    """As GitHub makes them."""
    found = tokens(path)
    titles = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_no_generated_page_is_stale(real_taps):
    """Making them also fails for a key, command, flag, state, event or field that has no description."""
    assert [path.name for path, text in generate.pages().items() if path.read_text() != text] == [], "run `make docs`"


def test_key_without_a_description_is_not_left_out_in_silence():
    class Extended(TelegramSettings):
        proxy: str = ""

    with pytest.raises(source.Undescribed, match=r"Extended\.proxy"):
        config.keys(Extended)


def test_no_reading_lacks_a_description():
    found = codes_in(r'Verdict\.[A-Z]+, (?:reason=)?"(\w+)"', r'OverLimit\("(\w+)"')
    assert len(found) > 30
    assert found - set(glossary.READINGS) == set()


def test_no_cause_of_an_ending_lacks_a_description():
    found = codes_in(r'(?:ENDINGS\[[\w.]+\]|Withdrawn|ending)\([^()]*reason="(\w+)"')
    assert len(found) > 5
    assert found - {*glossary.CAUSES, *Code} == set()


def test_no_key_of_a_proposal_or_of_its_answer_is_undocumented():
    assert parse_proposal(example("agents.md", "json").encode())
    keys = (*Proposal.model_fields, *Proposed.model_fields)
    assert [key for key in keys if f"`{key}`" not in page("proposals.md")] == []


def test_no_field_of_a_plan_is_undocumented():
    fields = (*Plan.model_fields, *Policy.model_fields, *Action.model_fields)
    assert [field for field in fields if f"`{field}`" not in page("plan.md")] == []


def test_example_config_loads(tmp_path):
    (tmp_path / "gateway.toml").write_text(example("config.md", "toml"))
    assert set(load_settings(tmp_path / "gateway.toml").scopes) == {"mail", "deploy"}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_no_link_is_broken(path):
    def leads_somewhere(link):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        return target.exists() and (not anchor or anchor in anchors(target.resolve()))

    inline = (child for token in tokens(path) for child in token.children or ())
    links = [link for child in inline if (link := child.attrs.get("href") or child.attrs.get("src"))]
    links += re.findall(r'<img src="([^"]+)"', path.read_text())
    assert [link for link in links if not re.match("https?:|mailto:", link) and not leads_somewhere(link)] == []


def test_mail_only_service_loads_no_heavy_library(site):
    program = "import sys, gateway.cli, gateway.app; gateway.app.App().service().poll(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=site.folder, text=True).split()
    assert not {"anthropic", "googleapiclient", "fastapi", "mcp", "msal", "pymap", "keyring"} & set(loaded)
