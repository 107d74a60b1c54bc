import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.bench import HOST
from tests.roundcube.webmail import Webmail, serving


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "Chromium is not installed: see .ci/run"
    with sync_playwright() as playwright:
        only_loopback = f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"
        yield playwright.chromium.launch(executable_path=program, args=[only_loopback])


@pytest.fixture
def webmail(request, browser, bench, tmp_path):
    """Its parameter, if it has one, is the editor: "html" or "plain"."""
    is_html = getattr(request, "param", "plain") == "html"
    with serving(bench, tmp_path / "roundcube", html_editor=is_html) as url, browser.new_context() as context:
        yield Webmail(context.new_page(), url)
