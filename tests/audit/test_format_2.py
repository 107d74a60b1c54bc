"""The stored runs of format 2: scheduled plans, and one that needs a group."""

import json
import shutil

import pytest

from gateway.audit.verify import verify_run
from gateway.store.folder import RunFolder
from tests.audit.conftest import FORMAT_1
from tests.audit.rewrite import rewritten

pytestmark = pytest.mark.promise(8)

FORMAT_2 = FORMAT_1.with_name("format-2")
RECORDED = json.loads((FORMAT_2 / "recorded.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_stored_run_opens_and_verifies(name):
    folder = FORMAT_2 / "runs" / RECORDED[name]["run_id"]
    run = RunFolder(folder).read()
    assert (run.terms.format, run.state) == (2, RECORDED[name]["state"])
    assert verify_run(folder, [RECORDED[name]["head"]]).problems == []


def test_start_before_its_time_fails(tmp_path):
    run_id = RECORDED["on_time"]["run_id"]
    with rewritten(folder := shutil.copytree(FORMAT_2 / "runs" / run_id, tmp_path / run_id)) as draft:
        draft.last("claimed")["at"] = draft.last("approved")["at"]
    assert "before the time for which it was scheduled" in " ".join(verify_run(folder).problems)
