"""Mailboxes that have many folders, and servers that do not give them all, or not at once."""

import re
from contextlib import ExitStack, closing

import pytest

from gateway.core.errors import Unavailable
from gateway.mail.ports import RECORD_FOLDER
from gateway.setup.check_mail import check_reading
from tests.bench import GATEWAY, compose
from tests.bench.front import Front
from tests.bench.programs import DOVECOT
from tests.site import GABRIEL, SOFI

pytestmark = pytest.mark.skipif(not DOVECOT, reason="needs Dovecot")
slow = pytest.mark.slow
EITHER_SERVER = pytest.mark.parametrize("without", [(), ("LIST-STATUS",)], ids=["list-status", "pipelined"])
BUG = b"NO [SERVERBUG] Internal error occurred."


@pytest.fixture
def behind(site):
    """Puts the mailbox behind a front, with further folders."""
    with ExitStack() as stack:

        def put(*folders, without=()):
            with site.bench.imap(GATEWAY) as client:
                for name in folders:
                    client.create_folder(name)
            front = stack.enter_context(closing(Front(site.bench, without=without)))
            site.configure(mailbox={"imap": front.url})
            return front

        yield put


def numbered(count):
    return [f"Client {number}" for number in range(count)]


def stopped_in(site, folder):
    """A run with a yes in the inbox, and then a stop that a rule filed away."""
    site.reply(run := site.propose())
    site.reply(run, "wait, stop")
    with site.bench.imap(GATEWAY) as client:
        client.select_folder("INBOX")
        client.move(client.search()[-1:], folder)
    return run


def refusing(name, said):
    return lambda line: said if re.search(rb'(STATUS|EXAMINE) "%b' % name, line) else None


def hide_status_of(front, name):
    front.rewrite = lambda line: b"" if line.startswith(b"* STATUS") and name in line else line


@pytest.mark.promise(10)
@pytest.mark.parametrize(
    ("said", "is_known", "without"),
    [
        (BUG, False, ()),
        pytest.param(BUG, True, ["LIST-STATUS"], marks=slow),
        pytest.param(b"BAD Request is throttled.", True, (), marks=slow),
        pytest.param(b"NO [NOPERM] Permission denied", True, (), marks=slow),
    ],
)
def test_folder_that_cannot_be_read_holds_the_start_and_is_named(site, behind, said, is_known, without):
    front = behind("Work", without=without)
    if is_known:
        site.approve(site.propose(summary="Earlier", payload={}))
    before, run = site.effects(), stopped_in(site, "Work")
    front.answer = refusing(b"Work", said)
    hide_status_of(front, b"Work")
    with pytest.raises(Unavailable, match=r"folder Work: .*skip_folders"):
        site.poll()
    assert site.effects() == before
    front.answer = lambda line: None
    site.restart()
    site.poll()
    assert (site.effects(), site.run(run).yeses, len(site.run(run).replies)) == (before, {}, 2)


@slow
@pytest.mark.parametrize("fate", ["renamed", "deleted"])
def test_mail_that_was_withheld_in_a_folder_that_has_gone_holds_no_start_for_ever(site, behind, fate):
    front = behind("Work")
    site.poll()
    site.reply(run := site.propose())
    with site.bench.imap(GATEWAY) as client:
        client.append("Work", compose(SOFI, GATEWAY, "Lunch", "At one?").as_bytes())
        front.answer = lambda line: BUG if b"FETCH 1 " in line and b"Work" in front.commands[-2] else None
        with pytest.raises(Unavailable, match="UID 1 in Work"):
            site.poll()
        client.rename_folder("Work", "Old") if fate == "renamed" else client.delete_folder("Work")
    site.restart()
    site.poll()
    assert site.effects() == [run]


@slow
def test_folder_that_was_never_ours_or_is_skipped_holds_nothing_and_doctor_tells(site, behind):
    front = behind("Boss", "Broken", "Broken.Old", without=["LIST-STATUS"])
    front.answer = lambda line: refusing(b"Boss", b"NO [NOPERM] No")(line) or refusing(b"Broken", BUG)(line)
    found = str(list(check_reading(site.app)))
    assert "may not open Boss" in found and "folder Broken:" in found
    site.configure(mailbox={"skip_folders": "Broken"})
    assert site.approve(site.propose()) == "done"


@slow
@pytest.mark.parametrize(("name", "is_read"), [("Calendario.Feriados", False), ("Tasks", True)])
def test_exchanges_calendar_is_left_out_and_an_owners_folder_of_such_a_name_is_not(site, behind, name, is_read):
    front = behind("Calendario", "Contactos", "Tareas", name)
    front.rewrite = lambda line: line.replace(b"Dovecot", b"The Microsoft Exchange IMAP4 service is")
    assert site.approve(site.propose()) == "done"
    assert any(name.encode() in line for line in front.commands) == is_read


@EITHER_SERVER
def test_many_folders_add_no_round_trip_to_a_start_and_hide_no_stop(site, behind, without):
    front = behind(*numbered(30), 'Año "07"', without=without)
    site.approve(site.propose(payload={}))
    site.poll()
    run = stopped_in(site, 'Año "07"')
    front.round_trips = 0
    site.poll()
    assert (run in site.effects(), len(site.run(run).replies)) == (False, 2)
    assert front.round_trips < 20


@slow
@pytest.mark.promise(10)
@EITHER_SERVER
def test_server_that_cuts_every_connection_short_is_read_to_its_end(site, behind, without):
    behind(*numbered(40), without=without).cut_after = 25
    stopped = stopped_in(site, "Client 17")
    site.poll()
    assert (site.effects(), len(site.run(stopped).replies)) == ([], 2)
    assert site.approve(site.propose(payload={})) == "done"


@slow
def test_wait_that_the_server_names_is_kept_across_a_restart_and_so_is_the_progress(site, behind):
    front = behind(*numbered(9))
    front.answer = refusing(b"Client 4", b"BAD Request is throttled. Suggested Backoff Time: 299910 milliseconds")
    site.reply(run := site.propose())
    for _ in range(3):
        with pytest.raises(Unavailable, match="pause until"):
            site.poll()
        site.restart()
    assert (front.connections, site.effects()) == (1, [])
    (site.runs / ".state" / "imap-retry-after.json").unlink()
    front.answer, front.commands = lambda line: None, []
    site.poll()
    assert site.effects() == [run]
    assert 0 < sum(b'EXAMINE "Client' in line for line in front.commands) < 9


@slow
@EITHER_SERVER
def test_server_that_tells_no_uidnext_loses_no_stop_and_brings_up_no_old_mail(site, behind, without):
    with site.bench.imap(GATEWAY) as client:
        old = compose(GABRIEL, GATEWAY, "Stop", "stop").as_bytes()
        client.append(
            "INBOX", old, msg_time=site.run(site.propose(payload={"n": 0})).terms.created_at.replace(2020, 1, 1)
        )
    front = behind("Work", without=without)
    front.rewrite = lambda line: re.sub(rb"\[UIDNEXT \d+\]|UIDNEXT \d+", b"", line)
    site.poll()
    assert site.approve(done := site.propose(payload={})) == "done"
    assert not any(b"FETCH 1 " in line or b"FETCH 1," in line for line in front.commands[:40])
    stopped = stopped_in(site, "Work")
    site.poll()
    assert (site.effects(), len(site.run(stopped).replies)) == ([done], 2)


@slow
def test_server_that_offers_list_status_and_refuses_it_is_asked_folder_by_folder(site, behind):
    behind("Work").answer = lambda line: b"BAD Unknown option" if b" RETURN (" in line else None
    run = stopped_in(site, "Work")
    site.poll()
    assert (site.effects(), len(site.run(run).replies)) == ([], 2)


@slow
def test_sent_and_the_record_are_made_among_the_accounts_own_folders(site, behind):
    front = behind(f"Trash.{RECORD_FOLDER}")
    front.rewrite = lambda line: b"" if b"\\Sent" in line else line.replace(b'NAMESPACE ((""', b'NAMESPACE (("INBOX."')
    site.scope(executor="send_email", command=None)
    assert site.approve(site.propose(payload={"to": [SOFI], "subject": "Note", "text": "Hello."})) == "done"
    with site.bench.imap(GATEWAY) as client:
        names = "INBOX.Sent", f"INBOX.{RECORD_FOLDER}", f"Trash.{RECORD_FOLDER}"
        assert [bool(client.select_folder(name)[b"EXISTS"]) for name in names] == [True, True, False]


def test_note_takes_one_command_on_the_open_connection(site, behind):
    front = behind(RECORD_FOLDER)
    site.poll()
    front.commands = []
    site.app.mailbox.deposit(b"Subject: Note\r\n\r\nHello.\r\n")
    assert [line.split()[1] for line in front.commands] == [b"APPEND"] and front.commands[0].endswith(b"+}\r\n")
