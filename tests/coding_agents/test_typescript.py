"""The TypeScript example, as it stands. It is here since it needs Node too."""

import os
import subprocess

from tests.coding_agents.programs import PROGRAMS
from tests.doors.support import answer, started
from tests.doors.test_examples import EXAMPLES


def test_example_pays_once_though_it_is_run_twice(site, elsewhere):
    def run():
        command = [PROGRAMS / "tsx", EXAMPLES / "http_with_typescript.mts"]
        env = elsewhere["env"] | {"PATH": os.environ["PATH"]}
        return subprocess.check_output(command, cwd=elsewhere["cwd"], env=env, text=True, timeout=90)

    first = started(run)
    approved = answer(site)
    assert ("Refunded 4200" in first.result(90), site.state(approved)) == (True, "done")
    assert run().strip() == "done"
