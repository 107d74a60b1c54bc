"""A run that was removed or rolled back shows."""

import json
import shutil
from pathlib import Path

import pytest

from gateway.store.api_keys import Keys
from tests.record.moves import back_up, command, verify_all
from tests.site import ANA, GABRIEL

pytestmark = pytest.mark.promise(11)

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1" / "runs"


def entries(site):
    return [json.loads(line) for line in (site.runs / ".state" / "record.jsonl").read_bytes().splitlines()]


def save_receipts(site, folder):
    folder.mkdir()
    for number, mail in enumerate(site.bench.messages(GABRIEL)):
        (folder / f"{number}.eml").write_bytes(bytes(mail))
    return folder


def test_record_has_runs_keys_and_policy_in_order(site):
    site.approve(site.propose())
    Keys(site.app.store).add("bot", ["deploy"])
    site.scope(approvers=[ANA])
    site.poll()
    site.poll()
    told = [entry["data"].get("step", entry["type"]) for entry in entries(site)]
    assert told == ["policy_change", "frozen", "claimed", "done", "key_change", "policy_change"]


def test_runs_of_the_first_release_are_adopted_whole_and_unchanged(site):
    shutil.copytree(FORMAT_1, site.runs)
    before = {path: path.read_bytes() for path in site.runs.glob("2*/**/*") if path.is_file()}
    site.app.store.sync_record()
    steps = {(entry["data"]["run_id"], entry["data"]["step"]) for entry in entries(site)}
    for folder in FORMAT_1.iterdir():
        kinds = {json.loads(line)["type"] for line in (folder / "events.jsonl").read_text().splitlines()}
        assert {(folder.name, kind) for kind in kinds & {"frozen", "claimed", "done", "rejected"}} <= steps
    assert all(path.read_bytes() == content for path, content in before.items())
    shutil.rmtree(site.runs / ".cache")
    site.restart()
    count = len(entries(site))
    site.app.store.sync_record()
    assert len(entries(site)) == count


def test_removed_and_rolled_back_runs_are_named(site):
    removed, rolled, sound = (site.propose(payload={"n": number}) for number in range(3))
    restore = back_up(site, rolled)
    for run in (removed, rolled, sound):
        site.approve(run)
    shutil.rmtree(site.runs / removed)
    restore()
    code, output = verify_all(site, "--json")
    reports = {report["run_id"]: " ".join(report["problems"]) for report in json.JSONDecoder().raw_decode(output)[0]}
    assert (code, "removed" in reports[removed], "rolled back" in reports[rolled], reports[sound]) == (
        1,
        True,
        True,
        "",
    )


def test_entry_cut_out_of_the_record_shows(site):
    site.approve(site.propose())
    path = site.runs / ".state" / "record.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:1] + lines[2:]))
    assert "does not follow" in verify_all(site)[1]


def test_receipts_show_a_run_that_was_removed_with_the_whole_record(site, tmp_path):
    site.approve(run := site.propose())
    receipts = save_receipts(site, tmp_path / "receipts")
    assert verify_all(site, "--receipts", receipts)[0] == 0
    shutil.rmtree(site.runs / run)
    shutil.rmtree(site.runs / ".state")
    assert verify_all(site)[0] == 0
    code, output = verify_all(site, "--receipts", receipts)
    assert (code, "It was removed" in output, "lacks entry 4" in output) == (1, True, True)


def test_torn_last_line_of_the_record_is_no_damage(site):
    site.propose()
    site.app.store.sync_record()
    with (site.runs / ".state" / "record.jsonl").open("ab") as file:
        file.write(b'{"seq": 3, "at": "20')
    assert site.approve(site.propose(payload={"n": 2})) == "done"
    assert verify_all(site, "--strict")[0] == 0


def test_yes_that_was_never_authenticated_does_not_read_as_ok(site):
    site.configure(mailbox={"accept_unauthenticated": True})
    run = site.propose()
    site.bench.deliver("gateway@example.org", site.draft_reply(run))
    site.poll()
    code, output = verify_all(site)
    assert (code, f"weak  {run}" in output, "1 not authenticated" in output) == (0, True, True)
    assert (verify_all(site, "--strict")[0], command("verify", site.runs / run, "--strict")[0]) == (1, 1)
