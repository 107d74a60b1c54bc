import os
import sys
from pathlib import Path

import pytest

from tests.doors.conftest import elsewhere, local, site, url  # noqa: F401

os.environ |= {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples" / "agents"
