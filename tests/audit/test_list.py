"""`gateway list`: filters, dates, damage and export."""

import csv
import io
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from gateway.audit import dates
from gateway.core.proposal import make_proposal
from gateway.flow import freeze
from tests.site import ANA, GABRIEL


@pytest.fixture
def names(gateway, archive):
    by_id = {run_id: name for name, run_id in archive.items()}
    return lambda *options: [by_id[entry["run_id"]] for entry in gateway("list", "--json", *options).json]


def test_newest_run_comes_first(names, archive):
    assert names() == list(archive)[::-1]


def test_filters_narrow_together(names):
    assert names("--state", "Changes-Requested,failed", "--state", "expired") == [
        "expired",
        "changes_requested",
        "failed",
    ]
    assert names("--scope", "mail") == ["duplicate", "sent_mail"]
    assert names("--scope", "mail", "--state", "done") == ["sent_mail"]
    assert names("--approver", ANA.upper()) == ["quorum"]
    assert names("--approver", "gabriel") == ["whatsapp"]
    assert names("--scope", "x' OR 1=1 --") == []


def test_until_a_date_includes_that_day(gateway, names, archive):
    created = gateway("show", archive["done"], "--json").json["created_at"]
    day = datetime.fromisoformat(created).date()
    assert "done" in names("--since", day, "--until", day)
    assert names("--until", day - timedelta(days=1)) == names("--until", created) == []
    assert names("--since", day + timedelta(days=2)) == []
    assert names("--since", created) == names()


@pytest.mark.parametrize(
    "text",
    ["2026-08-19", "2026/8/19", "20260819", "19/08/2026", "8/19/2026", "19.8.2026", "19 Aug 2026", "August 19, 2026"],
)
def test_day_is_read_as_people_write_it_in_their_own_zone(zone, text):
    zone("America/Argentina/Buenos_Aires")
    assert (dates.since(text), dates.until(text)) == ("2026-08-19T03:00:00.000Z", "2026-08-20T03:00:00.000Z")


def test_months_years_moments_and_ages_are_dates_too(zone):
    assert (dates.until("2026-02"), dates.until("2026")) == ("2026-03-01T00:00:00.000Z", "2027-01-01T00:00:00.000Z")
    assert dates.since("2026-08-19 14:00") == dates.since("2026-08-19T11:00-03:00") == "2026-08-19T14:00:00.000Z"
    assert dates.until("yesterday") == dates.since("Today")
    age = datetime.now(UTC) - datetime.fromisoformat(dates.since("7 days ago"))
    assert timedelta(days=7) <= age < timedelta(days=7, minutes=1)


def test_day_on_which_clocks_change_is_included_whole(zone):
    zone("Europe/Madrid")
    assert (dates.since("2026-10-25"), dates.until("2026-10-25")) == (
        "2026-10-24T22:00:00.000Z",
        "2026-10-25T23:00:00.000Z",
    )


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--state", "pendign"], "did you mean 'pending'"),
        (["--since", "09/08/2026"], "day-month or month-day"),
        (["--since", "2026-02-30"], "is not a date"),
        (["--until", "9999-12-31"], "is not a date"),
        (["--since", "today", "--until", "2020"], "Swap them"),
        (["--csv", "--json"], "Choose one"),
    ],
)
def test_mistake_is_an_error_and_not_an_empty_list(gateway, archive, options, complaint):
    ran = gateway("list", *options)
    assert (ran.code, ran.out, ran.err.count("\n")) == (1, "", 1)
    assert complaint in ran.err


def test_run_damaged_or_restored_by_hand_is_listed_as_it_now_is(gateway, names, archive, tmp_path):
    assert names("--state", "damaged") == []
    log = tmp_path / "runs" / archive["done"] / "events.jsonl"
    original = log.read_bytes()
    log.write_bytes(original.replace(b"Dale", b"Nope"))
    line = gateway("list").out.splitlines()[-1]
    assert line.split()[:2] == [archive["done"], "damaged"]
    assert "events.jsonl line" in line
    assert f"{archive['done']},damaged" in gateway("list", "--csv").out
    log.write_bytes(original)
    assert gateway("list", "--json").json[-1]["state"] == "done"


def test_csv_says_who_decided_and_when(gateway, archive):
    rows = {row["run_id"]: row for row in csv.DictReader(io.StringIO(gateway("list", "--csv").out))}
    quorum, rejected, expired = (rows[archive[name]] for name in ("quorum", "rejected", "expired"))
    assert quorum["decided_by"] == f"{GABRIEL} {ANA}"
    assert quorum["created_at"] < quorum["decided_at"] <= quorum["started_at"] <= quorum["ended_at"]
    assert (rejected["decided_by"], rejected["decided_at"]) == (GABRIEL, rejected["ended_at"])
    assert (expired["decided_by"], expired["decided_at"]) == ("", "")


def freeze_only(site, summary):
    proposal = make_proposal({"decision_scope": "deploy", "summary": summary, "payload": {}})
    with site.app.store.lock("propose"):
        return freeze.freeze(site.app, freeze.draft(site.app, proposal, {}, "@agent")).id


def test_agents_words_are_no_formula_in_a_spreadsheet_and_no_command_to_a_terminal(site, gateway):
    for summary in ("=1+1", " +1", "\t-1", "@SUM(A1)", "＝1", "a;=1", 'a;"=1', "a\r\n=1", "\x1b[2J[red]a[/b]\u202e"):
        freeze_only(site, summary)
    out = gateway("list", "--csv", "-c", site.config_file).out
    for delimiter in ",;":
        cells = [cell for row in csv.reader(io.StringIO(out), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]
    table = gateway("list", "-c", site.config_file).out
    assert len(table.splitlines()) == len(out.splitlines()) == 10
    assert "<U+001B>[2J[red]a[/b]<U+202E>" in table


def test_list_stops_at_fifty_and_says_so_but_an_export_does_not(site, gateway):
    runs = [freeze_only(site, f"Run {number}") for number in range(52)]
    config = ("-c", site.config_file)
    assert {entry["run_id"] for entry in gateway("list", "--json", *config).json} == set(runs[2:])
    assert "--all" in gateway("list", *config).err
    assert len(gateway("list", "--json", "--all", *config).json) == 52
    assert len(gateway("list", "--csv", *config).out.splitlines()) == 53


HEAVY = {"jinja2", "imapclient", "dkim", "httpx", "fastapi", "anthropic", "mcp", "rich", "ssl", "asyncio", "jsonschema"}


def test_list_loads_no_heavy_library(gateway, archive, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "gateway", "list"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "sqlite3" in loaded
    assert not loaded & HEAVY


def test_broken_config_is_named_and_the_runs_are_still_listed(gateway, archive, tmp_path):
    assert gateway("list").err == ""
    config = tmp_path / "gateway.toml"
    config.write_text('langage = "es"\n' + config.read_text())
    ran = gateway("list")
    assert "did you mean 'language'" in ran.err
    assert archive["done"] in ran.out
