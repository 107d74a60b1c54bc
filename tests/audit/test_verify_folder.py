"""Damage and careless edits, and how they differ from an interrupted write."""

import json
import os
import random
import shutil

import pytest

from gateway.audit.verify import verify_run
from gateway.store.folder import staged_name
from tests.audit.rewrite import sha256

pytestmark = pytest.mark.promise(8)


def files_of(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def problems(folder):
    return " ".join(verify_run(folder).problems)


def lines_of(folder):
    return (folder / "events.jsonl").read_bytes().splitlines(keepends=True)


@pytest.mark.parametrize("name", ["done", "sent_mail", "whatsapp"])
def test_changed_byte_in_any_file_fails_and_names_it(copy, name):
    folder, chance = copy(name), random.Random(1)
    for path in files_of(folder):
        original = path.read_bytes()
        for at in (0, chance.randrange(len(original)), len(original) - 1):
            path.write_bytes(original[:at] + bytes([original[at] ^ 1]) + original[at + 1 :])
            assert str(path.relative_to(folder)) in problems(folder), at
        path.write_bytes(original)
    assert verify_run(folder).ok


def test_changed_byte_in_any_line_of_the_log_names_the_line(copy):
    folder, chance = copy("rejected"), random.Random(1)
    lines = lines_of(folder)
    for number, line in enumerate(lines):
        for at in (*chance.sample(range(len(line)), 5), len(line) - 1):
            changed = line[:at] + bytes([line[at] ^ 1 << chance.randrange(8)]) + line[at + 1 :]
            (folder / "events.jsonl").write_bytes(b"".join([*lines[:number], changed, *lines[number + 1 :]]))
            assert f"line {number + 1}" in problems(folder), (number, at)


@pytest.mark.parametrize("end", [b"", b" ", b"\r\n", b"\n\n"])
@pytest.mark.parametrize("name", ["head", "events.jsonl"])
def test_last_newline_is_evidence_too(copy, name, end):
    path = copy("rejected") / name
    path.write_bytes(path.read_bytes()[:-1] + end)
    assert name in problems(path.parent)


def test_removed_file_fails_and_names_it(copy):
    folder = copy("done")
    for path in files_of(folder):
        original = path.read_bytes()
        path.unlink()
        assert f"{path.relative_to(folder)} is missing" in problems(folder)
        path.write_bytes(original)


def test_log_cut_anywhere_fails(copy):
    folder = copy("rejected")
    lines = lines_of(folder)
    for kept in range(len(lines)):
        for part in (b"", lines[kept][:30]):
            (folder / "events.jsonl").write_bytes(b"".join(lines[:kept]) + part)
            assert "events.jsonl" in problems(folder)


def test_log_cut_together_with_its_head_leaves_files_that_give_it_away(copy):
    folder = copy("done")
    lines = lines_of(folder)[:7]
    (folder / "events.jsonl").write_bytes(b"".join(lines))
    (folder / "head").write_text(sha256(lines[-1][:-1]) + "\n")
    assert "publish-result.json is not in the log" in problems(folder)


@pytest.mark.parametrize("kept", [5, -1])
def test_head_set_back_in_a_finished_run_does_not_pass_for_an_interrupted_write(copy, kept):
    folder = copy("done")
    (folder / "head").write_text(sha256(lines_of(folder)[:kept][-1][:-1]) + "\n")
    assert "head is behind events.jsonl" in problems(folder)


@pytest.mark.parametrize(("lost", "rest", "place"), [(1, 40, "is torn"), (2, 0, "receipt.eml is stored, but")])
def test_end_of_a_finished_log_cannot_be_cut_by_setting_the_head_back_too(copy, lost, rest, place):
    folder = copy("done")
    lines = lines_of(folder)
    (folder / "events.jsonl").write_bytes(b"".join(lines[:-lost]) + lines[-lost][:rest])
    (folder / "head").write_text(sha256(lines[-lost - 1][:-1]) + "\n")
    assert place in problems(folder)


def test_reordered_log_names_the_line(copy):
    folder = copy("done")
    lines = lines_of(folder)
    lines[4], lines[5] = lines[5], lines[4]
    (folder / "events.jsonl").write_bytes(b"".join(lines))
    assert "line 5 is out of order" in problems(folder)


@pytest.mark.parametrize("name", ["notes.txt", "files/extra.md", "mail/099-reply.eml", ".staged-by-hand"])
def test_added_file_fails(copy, name):
    folder = copy("done")
    (folder / name).write_text("more")
    assert name in problems(folder)


@pytest.mark.parametrize("name", ["plan.json", "events.jsonl", "files"])
def test_link_to_the_very_same_bytes_fails(copy, tmp_path, name):
    folder = copy("done")
    (folder / name).symlink_to((folder / name).rename(tmp_path / "elsewhere"))
    assert f"{name} is a symbolic link" in problems(folder)


def test_pipe_in_place_of_a_file_is_reported_and_not_opened(copy):
    folder = copy("done")
    (folder / "plan.json").unlink()
    os.mkfifo(folder / "plan.json")
    assert "plan.json is missing" in problems(folder)


def test_another_runs_folder_under_this_runs_name_fails(copy):
    rejected = copy("rejected")
    shutil.rmtree(rejected)
    assert "holds run" in problems(copy("done").rename(rejected))


def test_run_ended_as_tampered_fails_even_with_the_file_put_back(copy):
    folder = copy("tampered")
    shutil.copy(copy("done") / "files" / "post.md", folder / "files")
    (problem,) = verify_run(folder).problems
    assert "tampered: files/post.md" in problem


def test_torn_last_line_is_named_and_is_no_tampering(copy):
    folder = copy("pending")
    log = (folder / "events.jsonl").read_bytes()
    seq = log.count(b"\n") + 1
    for torn in (b'{"se', b'{"seq": %d, "at": "2026-' % seq, b"\0" * 40):
        (folder / "events.jsonl").write_bytes(log + torn)
        report = verify_run(folder)
        assert report.ok
        assert f"line {seq} is torn" in report.interrupted[0]


def test_text_added_to_the_log_does_not_pass_for_a_torn_line(copy):
    folder = copy("done")
    with (folder / "events.jsonl").open("ab") as log:
        log.write(b"x")
    assert "events.jsonl has text after line" in problems(folder)


def test_write_stopped_before_its_rename_is_named_and_its_staged_file_is_checked(copy):
    folder = copy("approved")
    lines = lines_of(folder)[:-1]
    stored = json.loads(lines[-2])["data"]
    (folder / "events.jsonl").write_bytes(b"".join(lines))
    (folder / "head").write_text(sha256(lines[-3][:-1]) + "\n")
    staged = (folder / stored["path"]).rename(folder / staged_name(stored["path"], stored["sha256"]))
    (folder / staged_name("mail/next.eml", "0")).write_text("never logged")
    report = verify_run(folder)
    assert report.ok
    behind, still_staged, never_placed = report.interrupted
    assert ("head is behind" in behind, "still staged" in still_staged, "never put" in never_placed) == (True,) * 3
    staged.write_text("changed")
    assert f"{stored['path']} was altered" in problems(folder)
