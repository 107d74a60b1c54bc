"""On a new machine only the mailbox knows what has run. It has each claim before the effect, or an old yes is void."""

import time
from contextlib import closing

import pytest

from gateway.core.errors import WrongState
from gateway.flow import execute, manage
from gateway.flow.propose import renew
from gateway.mail.ports import RECORD_FOLDER
from gateway.setup.doctor import examine
from tests.bench import GATEWAY
from tests.bench.front import Front
from tests.record.moves import back_up
from tests.site import text_of

pytestmark = pytest.mark.promise(5)


@pytest.fixture
def lose_machine(site, tmp_path_factory, monkeypatch):
    """Takes a backup. Returns the function that restores it on a machine which has nothing else."""

    def take():
        restore = back_up(site)
        return lambda: (restore(), monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("home"))))

    return take


@pytest.fixture
def refuse(site):
    """Has the server give this answer to a command, or to none."""
    with closing(Front(site.bench, without=["LITERAL+"])) as front:
        site.configure(mailbox={"imap": front.url})

        def refuse(command, answer=b"NO [NOPERM] Permission denied"):
            front.answer = lambda line: answer if command and line.split()[1:2] == [command] else None

        yield refuse


def test_machine_lost_in_the_middle_of_an_action_does_not_start_it_again(site, lose_machine):
    site.scope(hold="1ms")
    run = site.propose()
    assert site.approve(run) == "approved"
    restore = lose_machine()
    claim = site.claim(run)
    with claim.worker:
        assert execute.act(site.app, claim).state == "done"
    restore()
    site.poll()
    assert (site.effects(), site.state(run)) == ([run], "unknown")


@pytest.mark.parametrize("answer", [b"NO [OVERQUOTA] Full", pytest.param(b"NO APPEND failed.", marks=pytest.mark.slow)])
def test_note_that_is_refused_for_now_holds_the_start(site, refuse, answer):
    run = site.propose()
    refuse(b"APPEND", answer)
    assert (site.approve(run), site.effects()) == ("approved", [])
    refuse(None)
    site.restart()
    site.poll()
    assert site.effects() == [run]


@pytest.mark.parametrize("command", [b"CREATE", pytest.param(b"APPEND", marks=pytest.mark.slow)])
def test_account_that_takes_no_notes_asks_again_on_a_new_machine(site, refuse, lose_machine, command):
    refuse(command)
    run = site.propose()
    restore = lose_machine()
    assert site.approve(run) == "done"
    restore()
    site.poll()
    site.poll()
    again = site.run(run).successor
    assert (site.effects(), site.state(run), site.state(again)) == ([run], "cancelled", "pending")
    assert "cannot tell whether this already ran" in text_of(site.mails(again)[0])
    assert site.approve(again) == "done"
    assert "notes" in [finding.check for finding in examine(site.config_file) if finding.status == "warning"]


@pytest.mark.slow
def test_notes_that_were_allowed_only_after_the_backup_are_not_trusted(site, refuse, lose_machine):
    refuse(b"CREATE")
    site.approve(site.propose(payload={"n": 0}))
    run = site.propose()
    restore = lose_machine()
    site.approve(run)
    restore()
    refuse(None)
    site.poll()
    assert (site.effects().count(run), site.state(run)) == (1, "cancelled")


@pytest.mark.slow
def test_without_notes_neither_a_fresh_home_nor_a_yes_after_a_move_is_asked_about(
    site, refuse, lose_machine, monkeypatch, tmp_path
):
    refuse(b"CREATE")
    first, second = site.propose(), site.propose(payload={"n": 2})
    site.restart()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "fresh"))
    assert site.approve(first) == "done"
    lose_machine()()
    site.poll()
    time.sleep(1)  # The server dates a mail to the second.
    assert site.approve(second) == "done"


@pytest.mark.parametrize("key", ["refund-77", pytest.param(None, marks=pytest.mark.slow)], ids=["key", "renewal"])
def test_what_has_run_is_not_asked_for_again_after_a_restore(site, lose_machine, key):
    old = site.propose(payload={"n": 0})
    manage.cancel(site.app, old, "operator")
    restore = lose_machine()

    def ask():
        return site.propose(key=key) if key else renew(site.app, old, "operator").run.id

    site.approve(first := ask())
    restore()
    retry = ask()
    assert (site.approve(retry), site.effects()) == ("cancelled", [first])
    assert site.run(retry).ending.reason == "already_ran"
    with pytest.raises(WrongState, match=f"already started as run {first}"):
        renew(site.app, retry, "operator")


@pytest.mark.slow
def test_backlog_does_not_wait_for_a_note_for_each_run_when_the_mailbox_is_far_away(site):
    runs = [site.propose(payload={"n": n}) for n in range(12)]
    for run in runs:
        site.reply(run, "approve")
    with closing(Front(site.bench, delay=0.05)) as front:
        site.configure(mailbox={"imap": front.url})
        site.poll()
    with site.bench.imap(GATEWAY) as client:
        notes = client.select_folder(RECORD_FOLDER, readonly=True)[b"EXISTS"]
    assert (sorted(site.effects()), notes < len(runs)) == (sorted(runs), True)
