"""What an auditor asks of a month's evidence."""

import csv
import io
import mailbox
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from gateway.audit.verify import Report, trust
from gateway.core.times import stamp
from tests.site import ANA, GABRIEL, eventually

SECRET = "sk_live_" + "a1B2c3D4" * 3


def test_one_receipt_does_not_read_as_all_and_an_mbox_holds_them(site, gateway, tmp_path):
    runs = [site.propose(payload={"n": n}) for n in range(2)]
    assert [site.approve(run) for run in runs] == ["done", "done"]
    box, said = mailbox.mbox(tmp_path / "receipts"), []
    for run in runs:
        for mail in site.mails(run):
            box.add(mail)
        box.flush()
        said.append(gateway("verify", site.runs, "--receipts", "receipts").out)
    box.close()
    assert "pin 1 of 2" in said[0] and f"word: {runs[1]}." in said[0]
    assert "pin 2 of 2" in said[1] and "Not pinned" not in said[1]
    assert "No receipt pins" in gateway("verify", site.runs).out
    report = gateway("verify", site.runs / runs[0], "--receipt", "receipts", "--json").json
    ((name, (key,)),) = report["dkim_keys"].items()
    assert report["pinned"] and f"{name}  2 run(s)  p={key}" in said[1] and "different keys" not in said[1]


def test_two_keys_under_one_name_are_named_with_their_runs(tmp_path):
    keys = {"first": {"s._domainkey.a": ["A"]}, "second": {"s._domainkey.a": ["B"], "s._domainkey.b": ["A"]}}
    *_, last = trust.dkim_keys([Report(tmp_path, run, dkim_keys=used) for run, used in keys.items()])
    assert last.startswith("s._domainkey.a has 2 different keys: one in first; one in second.")


@pytest.mark.promise(9)
def test_the_table_has_who_asked_for_what_as_text_and_a_search_finds_no_secret(site, gateway):
    site.configure(people={"g": {"emails": [GABRIEL], "away_until": "2999-01-01", "stand_in": ANA}})
    payload = {"to": {"name": "José"}, "to.name": "=1+1", "id": "007", "cents": 1250, "api_key": SECRET, "a;=b": [1, 2]}
    run = site.propose(payload=payload, key="order-77", requested_by="carla")
    site.reply(run, user=ANA)
    site.poll()
    site.propose()
    assert gateway("export", "month", "-c", site.config_file).code == 0
    text = (site.folder.parent / "month/runs.csv").read_text("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(text))
    assert [*row.items()][15:] == [
        ("key", "order-77"),
        ("requested_by", "carla"),
        ("stood_in", f"{ANA} for g"),
        ('payload."a;\'=b"', "1, 2"),
        ('payload."to.name"', "'=1+1"),
        ("payload.api_key", "[secret]"),
        ("payload.cents", "1250"),
        ("payload.id", "'007"),
        ("payload.to.name", "José"),
    ]
    assert gateway("list", "month", "--csv").out.splitlines() == text.splitlines()
    for place in (["month"], ["-c", site.config_file]):
        for words, count in {"JOSE": 1, "order-7": 1, "1250": 1, "%": 0, SECRET[4:16]: 0}.items():
            assert [one["run_id"] for one in gateway("list", *place, "--search", words, "--json").json] == [run] * count


@pytest.mark.slow
@pytest.mark.promise(11)
@pytest.mark.parametrize("is_taken_early", [False, True])
def test_a_run_that_was_open_at_one_export_is_in_the_next(site, gateway, tmp_path, is_taken_early):
    settled, late = site.propose(payload={"n": 1}), site.propose(payload={"n": 2})
    site.approve(settled)
    border = stamp((datetime.now(UTC) + timedelta(hours=is_taken_early, seconds=1)).replace(microsecond=0))
    eventually(lambda: is_taken_early or stamp(datetime.now(UTC)) > border)
    gateway("export", "first", "--until", border, "-c", site.config_file)
    site.approve(late)
    gateway("export", "second", "--since", border, "-c", site.config_file)
    assert [[one.name for one in (tmp_path / name).glob("2*")] for name in ("first", "second")] == [[settled], [late]]
    assert [gateway("verify", name, "--strict").code for name in ("first", "second")] == [0, 0]
    shutil.rmtree(tmp_path / "second" / late)
    assert "It was removed" in gateway("verify", "second").out
