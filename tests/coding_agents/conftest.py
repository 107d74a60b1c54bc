from contextlib import closing

import pytest

from tests.coding_agents.programs import Claude, Codex, Gemini
from tests.doors.conftest import elsewhere, site, url  # noqa: F401


@pytest.fixture(params=[Claude, Codex, Gemini], ids=lambda kind: kind.key)
def agent(request, site):  # noqa: F811
    with closing(request.param(site.folder)) as agent:
        yield agent
