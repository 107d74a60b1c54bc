"""A scope's `preview`, and its `check` at the start."""

import pytest

from gateway.core import limits
from gateway.core.errors import ProposalError
from tests.site import GABRIEL, eventually, html_of, text_of


@pytest.fixture
def world(site):
    """The file that the scope's preview prints."""
    site.script("cat world", "look.sh")
    site.scope(preview=["./look.sh"])
    (path := site.folder / "world").write_text("exports/old.csv\n")
    return path


@pytest.mark.promise(1)
def test_preview_stands_above_the_claims_and_its_change_is_asked_about(site, world):
    run = site.propose(risks=["None at all"], key="k")
    for body in (text_of(site.request(run)), html_of(site.request(run))):
        assert body.index("What the gateway found") < body.index("exports/old.csv") < body.index("None at all")
    world.write_text("exports/old.csv\nexports/<b>payroll.csv\n")
    assert (site.approve(run), site.effects(), len(site.mails(run))) == ("tampered", [], 1)
    (request,) = site.mails(again := site.run(run).successor)
    assert ("+ the preview: exports/<b>payroll.csv" in text_of(request), "<b>pay" in html_of(request)) == (True, False)
    assert (site.propose(risks=["None at all"], key="k"), site.approve(again), site.effects()) == (
        again,
        "done",
        [again],
    )


@pytest.mark.slow
def test_preview_that_never_settles_is_not_asked_about_for_ever(site, world):
    site.script("echo $$", "look.sh")
    run = site.propose()
    while site.approve(run) == "tampered" and site.run(run).successor:
        run = site.run(run).successor
    assert (len(site.run_ids()), site.effects()) == (1 + limits.CHANGES_IN_A_ROW, [])
    assert "Changed since the request: the preview" in text_of(site.mails(run)[-1])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("echo gone >&2; exit 3", "exited with 3. gone"),
        ("yes | head -c 70000", "more than 64 kB"),
        ("sleep 9", "took more"),
    ],
)
@pytest.mark.slow
def test_preview_that_fails_asks_nobody_and_starts_nothing(site, world, body, said):
    site.scope(timeout="2s")
    run = site.propose()
    site.script(body, "look.sh")
    with pytest.raises(ProposalError, match=said):
        site.propose(payload={"version": "2"})
    assert (site.approve(run), site.effects(), site.run_ids()) == ("cancelled", [], [run])
    assert said in text_of(site.mails(run)[-1])


@pytest.mark.promise(1)
def test_check_that_refuses_by_the_time_of_the_yes_starts_nothing(site):
    site.script("[ ! -e busy ] || { echo in use >&2; exit 1; }", "check.sh")
    site.scope(check=["./check.sh"])
    run = site.propose()
    (site.folder / "busy").touch()
    assert (site.approve(run), site.effects(), "in use" in text_of(site.mails(run)[-1])) == ("cancelled", [], True)


@pytest.mark.promise(9)
def test_preview_gets_only_its_own_secrets_and_stands_for_a_file_that_cannot_be_shown(site, world):
    (site.folder / "write.env").write_text("WRITE_KEY=may-write\n")
    (site.folder / "read.env").write_text("READ_KEY=may-read\n")
    site.script('echo "[$WRITE_KEY] [$READ_KEY] $GATEWAY_FILES $GATEWAY_PLAN_HASH"', "look.sh")
    site.scope(env_file="write.env", preview_env_file="read.env")
    request = site.request(run := site.propose({"saved.plan": b"PK\x03\x04\xff hunter2", "notes.txt": b"Read me"}))
    assert "[] [[secret]]" in text_of(request)
    assert ([part.get_filename() for part in request.iter_attachments()], site.approve(run)) == (["notes.txt"], "done")


@pytest.mark.promise(10)
@pytest.mark.parametrize("is_read_meanwhile", [True, False])
@pytest.mark.slow
def test_slow_preview_holds_up_nothing_and_a_stop_during_it_is_heard(site, world, is_read_meanwhile):
    site.scope("other", approvers=[GABRIEL], executor="script", command=["./deploy.sh"])
    site.configure(mailbox={"poll_every": "1s" if is_read_meanwhile else "1h"})
    run, other = site.propose(), site.propose(decision_scope="other")
    site.script("touch began; until [ -e finish ]; do sleep 0.02; done; cat world", "look.sh")
    site.reply(run)
    with site.serving():
        try:
            eventually((site.folder / "began").exists)
            if is_read_meanwhile:
                site.reply(other)
                eventually(lambda: site.state(other) == "done")
            site.reply(run, "No, stop")
        finally:
            (site.folder / "finish").touch()
        eventually(lambda: not site.run(run).is_open)
    assert (site.state(run) in ("rejected", "cancelled"), run in site.effects()) == (True, False)


@pytest.mark.promise(1)
@pytest.mark.slow
def test_run_does_not_start_on_a_preview_that_another_has_just_made_untrue(site, world):
    site.script('sleep 0.3; echo "$GATEWAY_RUN_ID" | tee -a world >> effects.log')
    runs = [site.propose(payload={"version": version}) for version in "12"]
    for run in runs:
        site.reply(run)
    site.poll()
    assert sorted(map(site.state, runs)) == ["done", "tampered"]


@pytest.mark.promise(1)
@pytest.mark.parametrize(
    ("first_line", "own_path", "command"),
    [
        ("#!/bin/sh -e", "$0", ["bin/job"]),
        ("#!/usr/bin/env bash", "${BASH_SOURCE[0]}", ["bin/job"]),
        ("", "$0", ["bash", "-eo", "nounset", "bin/job.sh"]),
        ("#!/usr/bin/env python3", None, ["bin/job"]),
    ],
)
@pytest.mark.slow
def test_script_that_is_saved_while_it_runs_ends_as_it_was_hashed_and_finds_its_neighbours(
    site, first_line, own_path, command
):
    shell = f'echo "echo PRODUCTION" | tee -a "{own_path}" >/dev/null\n'
    shell += f'echo staging "$(cat "$(dirname "{own_path}")/site")"\n'
    python = (
        "import pathlib\nhere = pathlib.Path(__file__).parent\n(here / 'late.py').write_text('TO = \"PRODUCTION\"')\n"
        "import late\nif __name__ == '__main__':\n    print(late.TO, (here / 'site').read_text())\n"
    )
    (site.folder / "bin").mkdir()
    for name, text in {
        command[-1]: f"{first_line}\n{shell if own_path else python}",
        "bin/site": "blog",
        "bin/late.py": "TO = 'staging'",
    }.items():
        (site.folder / name).write_text(text)
        (site.folder / name).chmod(0o755)
    site.scope(command=command)
    assert (site.approve(run := site.propose()), site.result(run)["result"]["stdout"]) == ("done", "staging blog\n")


@pytest.mark.promise(10)
@pytest.mark.parametrize("words", ["No", "Wait, let me look first"])
@pytest.mark.slow
def test_objection_that_meets_an_edited_script_is_not_asked_about_again(site, words):
    run = site.propose()
    site.script("echo other >> effects.log")
    site.reply(run, words)
    site.poll()
    assert (site.run_ids(), site.effects(), site.run(run).is_open) == ([run], [], False)
