"""Run folders that an earlier version wrote must still open, list, show and verify."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gateway.audit.verify import verify_run
from gateway.core import events
from gateway.core.proposal import make_proposal
from gateway.core.states import State
from gateway.flow import freeze
from gateway.store.folder import RunFolder
from tests.site import GABRIEL

pytestmark = pytest.mark.promise(8)

ROOT = Path(__file__).parents[2]


def test_no_state_lacks_a_stored_run(recorded):
    assert {run["state"] for run in recorded.values()} == set(State)


def test_each_stored_run_still_lists(gateway, archive, recorded):
    listed = {entry["run_id"]: entry["state"] for entry in gateway("list", "--json").json}
    assert listed == {run["run_id"]: run["state"] for run in recorded.values()}


def test_each_stored_run_still_shows(gateway, archive, recorded):
    for run in recorded.values():
        assert run.items() <= gateway("show", run["run_id"], "--json").json.items()
        text = gateway("show", run["run_id"]).out
        assert text.startswith(f"Run {run['run_id']} is {run['state']}\n")
        assert "does not know" not in text


def test_each_stored_run_still_verifies(copy, recorded):
    for name, run in recorded.items():
        report = verify_run(folder := copy(name), [run["head"]])
        assert (report.state, report.ok, report.notes) == (run["state"], name != "tampered", []), report.problems
        signed = RunFolder(folder).read().of_type(events.DkimKeys)
        assert sum("DKIM signature" in claim for claim in report.proved) == len(signed)


def test_run_whose_empty_folders_were_lost_in_copying_carries_on(site):
    proposal = make_proposal({"decision_scope": "deploy", "summary": "Deploy", "payload": {}})
    with site.app.store.lock("propose"):  # As when the proposer is killed between the freeze and the request.
        run = freeze.freeze(site.app, freeze.draft(site.app, proposal, {}, "agent")).id
    for name in ("mail", "files"):
        (site.runs / run / name).rmdir()
    assert verify_run(site.runs / run).ok
    site.poll()
    assert len(site.mails(run, GABRIEL)) == 1
    assert site.approve(run) == "done"


@pytest.mark.skipif(not (shutil.which("jq") and shutil.which("sha256sum")), reason="needs jq and sha256sum")
def test_format_pages_recipe_checks_a_run_without_the_gateway(copy):
    recipe = re.search(
        r"```sh\n(# The chain.*?)```", (ROOT / "docs" / "reference" / "run-folder.md").read_text(), re.DOTALL
    )[1]
    folder = copy("resolved")
    out = subprocess.run(["sh", "-ec", recipe], cwd=folder, capture_output=True, text=True, check=True).stdout
    assert out.startswith("chain: OK\nplan.json: OK\n")
    assert json.loads((folder / "plan.json").read_text())["plan_hash"] in out
