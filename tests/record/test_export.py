"""An export is evidence anywhere, and pruning leaves proof."""

import csv
import json
import shutil

import pytest

from gateway.audit.verify.record import Collection
from gateway.core.errors import WrongState
from tests.record.moves import command, verify_all
from tests.send_email.office import Office


@pytest.fixture
def exported(site, tmp_path, monkeypatch):
    """An export with two ended runs, seen from a place with no config."""
    runs = [site.propose(summary="=Pagá el envío", payload={"n": number}) for number in range(3)]
    for run in runs[:2]:
        site.approve(run)
    assert command("export", tmp_path / "out", "--since", "yesterday", "--config", site.config_file)[0] == 0
    shutil.rmtree(site.runs)
    monkeypatch.chdir(tmp_path / "out")
    return tmp_path / "out", runs


@pytest.mark.promise(8)
def test_export_is_listed_and_verified_with_no_config_and_has_no_live_token(exported):
    folder, runs = exported
    code, output = command("verify", folder, "--strict")
    assert (code, "these are all the runs" in output, runs[2] in output) == (0, True, True)
    assert not (folder / runs[2]).exists()
    for arguments in (["list", folder], ["list"]):
        assert {entry["run_id"] for entry in json.loads(command(*arguments, "--json")[1])} == set(runs[:2])
    with (folder / "runs.csv").open(encoding="utf-8-sig") as table:
        assert [row["summary"] for row in csv.DictReader(table)] == ["'=Pagá el envío"] * 2


@pytest.mark.promise(11)
@pytest.mark.parametrize(("harm", "said"), [("run", "removed"), ("table", "runs.csv"), ("record", "not in the record")])
@pytest.mark.slow
def test_export_with_something_taken_out_fails(exported, harm, said):
    folder, runs = exported
    if harm == "table":
        (folder / "runs.csv").write_text("run_id\n")
    else:
        shutil.rmtree(folder / runs[0])
    if harm == "record":
        (folder / "record.jsonl").unlink()
    code, output = command("verify", folder, "--strict")
    assert (code, said in output) == (1, True)


def test_export_of_a_quiet_period_is_complete_without_the_other_runs(site, tmp_path):
    site.approve(site.propose())
    command("export", tmp_path / "out", "--until", "2020", "--config", site.config_file)
    code, output = command("verify", tmp_path / "out", "--strict")
    assert (code, "0 checked, 0 failed" in output) == (0, True)


def test_export_overwrites_nothing(site):
    assert "not an empty folder" in command("export", site.folder, "--config", site.config_file)[1]


@pytest.mark.promise(11)
def test_prune_keeps_open_runs_keys_the_duplicate_lock_and_proof(site):
    office = Office(site)
    sent, keyed, waiting = office.send(), site.propose(key="once"), site.propose(payload={"n": 2})
    site.approve(keyed)
    prune = ["prune", "--config", site.config_file, "--older-than"]
    assert "0 run(s)" in command(*prune, "7 years", "--yes")[1]
    assert (sent in command(*prune, "0")[1], len(site.run_ids())) == (True, 3)
    command(*prune, "0", "--yes")
    assert (site.run_ids(), site.indexed("1")) == ([waiting], [waiting])
    code, output = verify_all(site, "--strict")
    assert (code, "2 more were pruned" in output) == (0, True)
    site.restart()
    shutil.rmtree(site.runs / ".cache")
    with pytest.raises(WrongState, match="key was already used"):
        site.propose(key="once")
    office.send()
    assert len(office.inbox()) == 1


@pytest.mark.promise(11)
def test_prune_does_not_launder_a_removed_run(site):
    site.approve(run := site.propose())
    shutil.rmtree(site.runs / run)
    command("prune", "--config", site.config_file, "--older-than", "0", "--yes")
    code, output = verify_all(site)
    assert (code, "missing or altered already" in output, verify_all(site, "--strict")[0]) == (0, True, 1)


@pytest.mark.parametrize("change", [{"data": {"still_open": 1}}, {"data": {"covers": None}}, {"type": "recovered"}])
def test_entry_with_odd_fields_is_a_problem_in_the_report_and_no_crash(exported, change):
    *lines, last = (file := exported[0] / "record.jsonl").read_text().splitlines()
    entry = json.loads(last)
    entry |= change | {"data": entry["data"] | change.get("data", {})}
    file.write_text("\n".join([*lines, json.dumps(entry), ""]))
    assert not all(report.ok for report in Collection(exported[0]).reports())
