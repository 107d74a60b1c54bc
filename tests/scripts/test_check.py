"""A scope's `check` runs before anyone is asked."""

import hashlib

import pytest

from gateway.core.errors import ConfigError, ProposalError
from gateway.setup.check_scopes import check_scopes


@pytest.mark.promise(9)
def test_check_gets_the_bytes_that_are_frozen_and_no_secret_and_a_replay_is_not_checked_again(site):
    (site.folder / "deploy.env").write_text("API_KEY=hunter22\n")
    site.script('cat >> input; env > variables; cp "$1" copy; echo spoilt >> "$1"', "check.sh")
    site.scope(check=["./check.sh", "{files}/a.txt"], env_file="deploy.env")
    run = site.propose({"a.txt": b"text"}, key="once")
    assert site.propose({"a.txt": b"text"}, key="once") == run
    assert hashlib.sha256((site.folder / "input").read_bytes()).hexdigest() == site.plan(run)["plan_hash"]
    variables = (site.folder / "variables").read_text()
    assert run in variables and "hunter22" not in variables and "GATEWAY_PASSWORD" not in variables
    assert (site.folder / "copy").read_bytes() == (site.runs / run / "files" / "a.txt").read_bytes() == b"text"


@pytest.mark.parametrize(
    ("body", "error", "cause"),
    [
        ("echo still a draft >&2; exit 3", ProposalError, "refused the proposal: still a draft"),
        ("echo still a draft; exit 1", ProposalError, "refused the proposal: still a draft"),
        ("exec sleep 60", ConfigError, "took more than"),
        ("kill -9 $$", ConfigError, "signal 9"),
    ],
)
def test_check_that_does_not_pass_leaves_no_run_and_the_revised_one_open(site, body, error, cause):
    first = site.propose()
    site.script(body, "check.sh")
    site.scope(check=["./check.sh"], timeout="1s")
    with pytest.raises(error, match=cause):
        site.propose(payload={}, revises=first)
    assert (site.run_ids(), site.state(first), len(site.bench.accepted)) == ([first], "pending", 1)


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"check": ["./gone.sh"]}, "does not exist"), ({"command": ["sh", "-c", "cd a && ./b.sh"]}, "not pinned")],
)
def test_doctor_names_a_missing_check_and_code_that_is_not_pinned(site, keys, said):
    assert said not in str(list(check_scopes(site.app.settings)))
    site.scope(**keys)
    assert said in str(list(check_scopes(site.app.settings)))
