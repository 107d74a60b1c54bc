"""An export of what release 0.1.0 stored. `tests/fixtures/make_entangled.py` tells how its runs hold one another."""

import json
import tarfile

import pytest

from gateway.core.events import ListClosed
from tests.record.moves import command
from tests.record.test_audiences import all_text
from tests.upgrade.installation import FIXTURE


@pytest.mark.promise(9)
def test_export_of_stored_runs_has_no_token_that_approves_and_names_the_text_that_it_holds(site):
    with tarfile.open(FIXTURE / "entangled.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(site.folder)
    runs, out = json.loads((site.folder / "names.json").read_text()), site.folder / "out"
    done = json.loads(command("export", out, "--json", "--config", site.config_file)[1])

    def named(part):
        return {name for name, run in runs.items() if run in done[part]}

    assert (named("runs"), named("held_back")) == ({"listed", "stopped", "alike"}, {"encloses"})
    assert named("quoted") == {"listed_open", "stopped_open", "alike_open"}
    assert [run for run in done["still_open"] if site.plan(run)["reply_token"] in all_text(out)] == []
    assert site.run(runs["listed_open"]).latest(ListClosed)
    assert (done["with_secrets"], command("verify", out, "--strict")[0]) == ([], 0)
