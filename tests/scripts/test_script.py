"""The script executor."""

import os
import sys

import pytest

from gateway.core import limits
from gateway.core.errors import ConfigError, ProposalError
from tests.site import RECORD_EFFECT, eventually, text_of


def outcome(site, body, **proposal):
    site.script(body)
    run = site.propose(**proposal)
    site.approve(run)
    return site.result(run)


@pytest.mark.promise(5)
@pytest.mark.parametrize(
    ("body", "status"), [("exit 0", "done"), ("exit 1", "failed"), ("exit 75", "unknown"), ("kill $$", "unknown")]
)
def test_exit_is_never_mistaken_and_never_retried(site, body, status):
    site.scope(unknown_exit_codes=[75])
    assert outcome(site, f"{RECORD_EFFECT}; {body}")["status"] == status
    site.restart()
    site.poll()
    assert len(site.effects()) == 1


@pytest.mark.promise(5)
def test_timeout_is_unknown_and_leaves_no_child_running(site):
    site.scope(timeout="500ms")
    assert outcome(site, "sleep 60 & echo $! > child; wait")["status"] == "unknown"
    child = (site.folder / "child").read_text().strip()
    eventually(lambda: os.popen(f"ps -o stat= -p {child}").read().strip()[:1] in ("", "Z"))


def test_daemon_left_by_a_script_does_not_hold_the_run_open(site):
    assert outcome(site, "sleep 5 & echo started")["result"]["stdout"] == "started\n"


@pytest.mark.promise(9)
def test_script_sees_its_own_secrets_and_none_of_the_gateways(site, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-assistants")
    (site.folder / "deploy.env").write_text('DEPLOY_TOKEN="hunter22"\r\nLEAK=${GATEWAY_PASSWORD}\r\n')
    site.scope(env_file="deploy.env")
    result = outcome(site, 'env > env.txt; echo "using $DEPLOY_TOKEN"')
    seen = dict(line.split("=", 1) for line in (site.folder / "env.txt").read_text().splitlines())
    assert (seen["DEPLOY_TOKEN"], seen["GATEWAY_PLAN_HASH"]) == ("hunter22", result["plan_hash"])
    assert not {"secret", "the-assistants"} & set(seen.values())
    assert result["result"]["stdout"] == "using [secret]\n"


@pytest.mark.promise(1)
def test_script_gets_the_frozen_files_and_cannot_spoil_the_evidence(site):
    site.scope(command=["./deploy.sh", "{files}/a b.md", "$(touch shell)"])
    result = outcome(site, 'cat "$1"; echo spoiled > "$GATEWAY_FILES/a b.md"', files={"a b.md": b"frozen"})
    assert result["result"]["stdout"] == "frozen"
    assert (site.runs / result["run_id"] / "files" / "a b.md").read_bytes() == b"frozen"
    assert not (site.folder / "shell").exists()


def test_endless_output_is_bounded_and_its_last_line_still_reports(site):
    result = outcome(site, """yes | head -c 20000000; echo '{"url": "https://example.org/post"}'""")
    assert len(result["result"]["stdout"]) < limits.SCRIPT_OUTPUT_BYTES + 100
    assert result["result"]["output"] == {"url": "https://example.org/post"}
    assert "url: https://example.org/post" in text_of(site.mails(result["run_id"])[-1])


@pytest.mark.promise(9)
def test_token_that_a_script_prints_is_redacted(site):
    assert "approve_" not in outcome(site, 'cat "runs/$GATEWAY_RUN_ID/plan.json"')["result"]["stdout"]


@pytest.mark.promise(1)
@pytest.mark.parametrize(("edited", "state"), [("job.py", "tampered"), ("lib.txt", "tampered"), ("data.log", "done")])
def test_code_behind_an_interpreter_is_frozen_and_data_is_not(site, edited, state):
    for name in ("job.py", "lib.txt", "data.log"):
        (site.folder / name).write_text("")
    site.scope(command=[sys.executable, "-u", "job.py", "data.log"], pin=["lib.txt"])
    run = site.propose()
    (site.folder / edited).write_text("# edited")
    assert (site.plan(run)["executor"], site.approve(run)) == ("job.py", state)


@pytest.mark.promise(1)
@pytest.mark.parametrize("command", [["sh", "-e", "job"], ["nice", "./job"], ["sh", "-c", "cd . && ./job >> out.log"]])
def test_script_behind_a_flag_or_a_wrapper_is_frozen_too(site, command):
    site.script(RECORD_EFFECT, name="job")
    (site.folder / "out.log").touch()
    site.scope(command=command)
    run = site.propose()
    assert list(site.plan(run)["policy"]["action"]["scripts"]) in (["job"], ["./job"])
    site.script("echo edited >> effects.log", name="job")
    assert (site.approve(run), site.effects()) == ("tampered", [])


def test_nobody_is_asked_to_approve_a_script_that_cannot_start(site):
    (site.folder / "deploy.sh").chmod(0o644)
    with pytest.raises(ConfigError, match="chmod"):
        site.propose()
    (site.folder / "deploy.sh").unlink()
    with pytest.raises(ConfigError, match="Cannot read the script"):
        site.propose()
    assert site.run_ids() == []


def test_nobody_is_asked_to_approve_a_script_whose_first_line_would_stop_it(site):
    for content, said in (
        (b"#!/bin/sh\r\necho\r\n", "CRLF.*dos2unix"),
        (b"#!/usr/bin/env sh\r\n", "CRLF"),
        (b"echo\n", "no #! line"),
        (b"", "no #! line"),
        (b"#!\n", "no interpreter"),
        ("#!/bin/sh\n".encode("utf-8-sig"), "byte order mark"),
        ("#!/bin/sh\n".encode("utf-16"), "byte order mark"),
        (b"#! /no/such/shell -e\n", "'/no/such/shell', which is missing"),
        (b"#!/usr/bin/env no-such-shell\n", "'no-such-shell', which is not on PATH"),
        (b"#!/usr/bin/env -S no-such-shell -e\n", "'no-such-shell', which is not on PATH"),
        *([(b"#!/usr/bin/env sh -e\n", "env -S")] if sys.platform == "linux" else []),
    ):
        (site.folder / "deploy.sh").write_bytes(content)
        with pytest.raises(ConfigError, match=f"deploy.sh .*{said}"):
            site.propose()
    assert site.run_ids() == []


def test_script_that_can_start_is_not_refused_for_its_first_line(site):
    (site.folder / "bin").mkdir()
    (site.folder / "bin/own-shell").symlink_to("/bin/sh")
    (site.folder / "deploy.env").write_text("PATH=bin:/usr/bin:/bin\n")
    for command, first in (
        (["./deploy.sh"], "#!/usr/bin/env -S own-shell -e"),
        (["./deploy.sh"], "#! bin/own-shell"),
        (["sh", "deploy.sh"], ""),
        (["true"], ""),
    ):
        (site.folder / "deploy.sh").write_text(f"{first}\ntrue\n")
        site.scope(command=command, env_file="deploy.env")
        assert site.approve(site.propose()) == "done", first


def test_nobody_is_asked_to_approve_a_proposal_without_the_file_that_the_command_names(site):
    for argument in ("{files}/post.md", "--post={files}/post.md"):
        site.scope(command=["./deploy.sh", "-c", argument])
        for files, has in (({}, "none"), ({"Post.md": b""}, "Post.md")):
            with pytest.raises(ProposalError, match=f"named 'post.md', and the proposal has {has}"):
                site.propose(files)
    assert site.run_ids() == []


def test_folder_glob_or_shell_text_is_not_taken_for_a_missing_file(site):
    site.scope(
        command=["sh", "-c", "{files}/run now", "{files}", "{files}/", "{files}/.", "{files}/*.md", "{files}/a/b"]
    )
    assert site.propose()


def test_script_that_never_started_is_failed_not_unknown(site):
    (shell := site.folder / "shell").symlink_to("/bin/sh")
    (site.folder / "deploy.sh").write_text("#!./shell\n")
    run = site.propose()
    shell.unlink()
    assert site.approve(run) == "failed"


def test_payload_outside_the_scopes_schema_is_refused(site):
    site.scope(schema={"type": "object", "properties": {"version": {"type": "string"}}, "required": ["version"]})
    with pytest.raises(ProposalError, match=r"payload\.version: 2 is not of type 'string'"):
        site.propose(payload={"version": 2})
    assert site.propose()
