"""The OpenTofu and migration examples, with their own configs and the real programs."""

import os
import shutil
import sqlite3
import subprocess
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from gateway.core.errors import ProposalError
from tests.site import text_of

pytestmark = pytest.mark.slow
needs_tofu = pytest.mark.skipif(not all(map(shutil.which, ["tofu", "jq", "unzip"])), reason="needs tofu, jq and unzip")

EXAMPLES = Path(__file__).parents[2] / "examples"


def install(site, example):
    shutil.copytree(EXAMPLES / example, site.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("gateway.toml"))
    site.configure(scopes=tomllib.loads((EXAMPLES / example / "gateway.toml").read_text())["scopes"])


def tofu(site, *arguments):
    environment = os.environ | {"CHECKPOINT_DISABLE": "1"}
    subprocess.run(["tofu", "-chdir=infra", *arguments], cwd=site.folder, env=environment, check=True)


def planned(site, release):
    tofu(site, "plan", "-out", "plan.tfplan", "-var", f"release={release}", "-var", "token=hunter2-hunter2")
    saved = (site.folder / "infra/plan.tfplan").read_bytes()
    return site.propose({"plan.tfplan": saved}, decision_scope="apply", payload={})


@needs_tofu
@pytest.mark.promise(1, 9)
def test_saved_plan_is_shown_and_not_attached_and_a_stale_one_does_not_start(site):
    install(site, "opentofu")
    tofu(site, "init")
    first, second = planned(site, "1.5"), planned(site, "1.6")
    request = site.request(first)
    assert all(part in text_of(request) for part in ("1 to add", "runs local-exec: ./release.sh", "not attached"))
    assert ("hunter2" in text_of(request), list(request.iter_attachments())) == (False, [])
    assert (site.approve(first), site.approve(second)) == ("done", "cancelled")
    assert "stale" in site.result(second)["detail"]
    assert (site.folder / "infra/released.log").read_text() == "1.5\n"


@needs_tofu
def test_apply_that_fails_after_its_effect_is_unknown(site):
    install(site, "opentofu")
    site.script("touch began; exit 1", "infra/release.sh")
    tofu(site, "init")
    assert (site.approve(planned(site, "1.5")), (site.folder / "infra/began").exists()) == ("unknown", True)


@pytest.mark.promise(1)
def test_migration_does_not_delete_a_row_that_came_after_the_request(site):
    def query(sql):
        with closing(sqlite3.connect(site.folder / "shop.db", isolation_level=None)) as database:
            return database.execute(sql).fetchall()

    def propose(sql):
        return site.propose({"migration.sql": sql}, decision_scope="migrate", payload={})

    install(site, "migration")
    query("CREATE TABLE orders AS SELECT 'draft' AS state UNION SELECT 'paid'")
    for harmful in (b"VACUUM INTO 'copy.db'", b"COMMIT", b"DROP TABLE missing"):
        with pytest.raises(ProposalError, match="Nothing was changed"):
            propose(harmful)
    run = propose((site.folder / "migration.sql").read_bytes())
    query("INSERT INTO orders VALUES ('draft')")
    assert (site.approve(run), len(query("SELECT * FROM orders"))) == ("tampered", 3)
    assert "+ the preview:     rows changed: 2" in text_of(site.request(again := site.run(run).successor))
    assert (site.approve(again), query("SELECT * FROM orders")) == ("done", [("paid", None)])
