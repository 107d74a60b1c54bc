"""One list, one reply, one receipt."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from gateway.audit.verify import verify_run
from gateway.audit.verify.receipt import read_receipt, read_receipts
from gateway.channels.digests import occasions
from gateway.core import limits
from gateway.core.errors import Unavailable
from gateway.core.headers import RECORD_MARK
from gateway.flow.inbox import LockedInbox
from gateway.store.folder import RunFolder
from tests.audit.rewrite import rewritten
from tests.bench import GATEWAY
from tests.bench.messages import compose, compose_reply, on_the_wire
from tests.mail.test_letters import press
from tests.site import ANA, GABRIEL, MALLORY, SOFI, text_of


class Killed(BaseException):
    pass


@pytest.fixture
def runs(site):
    return [site.propose(summary=f"Deploy {name}", payload={"site": name}) for name in ("shop", "blog", "wiki")]


def digest(site, user=GABRIEL):
    occasions.send_all(site.app, str(datetime.now(UTC)))
    return site.bench.messages(user)[-1]


def say(site, mail, text, user=GABRIEL):
    """Reply, poll, and return what the gateway then sent to that user."""
    had = len(site.bench.messages(user))
    site.bench.reply(mail, text, user)
    site.poll()
    return site.bench.messages(user)[had:]


def states(site, runs):
    return [site.state(run) for run in runs]


def test_one_reply_decides_what_it_names_and_gets_one_receipt_that_verifies(site, runs, tmp_path):
    listed = digest(site)
    later = site.propose()
    assert "1. Deploy shop" in text_of(listed)
    assert "site: wiki" in text_of(listed)
    (receipt,) = say(site, listed, "approve 1 and 3\n\nSent from my iPhone")
    assert states(site, runs) == ["done", "pending", "done"]
    assert site.run(runs[1]).replies == []
    assert "3. ✅ Done" in text_of(receipt)
    assert len(receipt.get_all(RECORD_MARK)) == 2

    (kept := tmp_path / "kept").mkdir()
    (kept / "receipt.eml").write_bytes(on_the_wire(receipt))
    assert [one.run_id for one in read_receipts(kept)] == runs[::2]
    for run in runs[::2]:
        report = verify_run(site.runs / run, [read_receipt(kept / "receipt.eml", run)])
        assert (report.problems, report.notes, report.weak) == ([], [], {})
        assert "lists this plan's hash as number" in " ".join(report.proved)

    (second,) = say(site, receipt, "todos")
    assert (sorted(site.effects()), site.state(later)) == (sorted(runs), "pending")
    assert "already settled" in text_of(second)
    assert [verify_run(site.runs / run).problems for run in runs] == [[], [], []]


@pytest.mark.parametrize("language", [pytest.param("en", marks=pytest.mark.slow), "es"])
@pytest.mark.slow
def test_buttons_decide_their_own_item(site, runs, language):
    site.configure(language=language)
    listed = digest(site)
    labels = (
        ("Reject 2", "Approve 1", "Approve all") if language == "en" else ("Rechazar 2", "Aprobar 1", "Aprobar todos")
    )
    for label, third in zip(labels, ("pending", "pending", "done"), strict=True):
        press(site, listed, label)
        site.poll()
        assert site.state(runs[2]) == third
    assert states(site, runs) == ["done", "rejected", "done"]


@pytest.mark.promise(10)
@pytest.mark.parametrize("text", ["approve all but 2", "approve 1\n\nP.S. not before Friday", "stop", "approve 9"])
@pytest.mark.slow
def test_what_may_be_a_stop_holds_every_listed_run_and_gets_one_answer(site, text):
    runs = [site.propose(payload={"n": n}, not_before=datetime.now(UTC) + timedelta(hours=2)) for n in (1, 2)]
    (receipt,) = say(site, digest(site), "approve all")
    assert (states(site, runs), text_of(receipt).count("Scheduled for")) == (["approved"] * 2, 2)
    (answer,) = say(site, receipt, text)
    assert states(site, runs) == ["pending"] * 2
    assert "decided nothing" in text_of(answer)


@pytest.mark.promise(3)
@pytest.mark.slow
def test_yes_without_a_number_changes_nothing_and_answers_are_bounded(site, runs):
    listed = digest(site)
    answers = [mail for _ in range(7) for mail in say(site, listed, "ok")]
    assert (len(answers), states(site, runs), site.run(runs[0]).doubts) == (5, ["pending"] * 3, [])
    assert "last answer" in text_of(answers[-1])
    assert len(say(site, listed, "approve 2")) == 1


@pytest.mark.slow
def test_choice_in_the_subject_or_the_quote_is_not_passed_over(site, runs):
    listed = digest(site)
    reply = compose_reply(listed, "approve all", GABRIEL)
    reply.replace_header("Subject", f"reject 2 {reply['Subject']}")
    site.bench.send(reply, GABRIEL)
    reply = compose_reply(listed, "approve all", GABRIEL)
    reply.set_content(reply.get_content().replace("site: blog\n", "site: blog\nreject 2\n"))
    site.bench.send(reply, GABRIEL)
    site.poll()
    assert site.effects() == []


@pytest.mark.promise(3)
def test_reply_whose_subject_was_cut_is_not_read_as_a_yes_to_each_run(site, runs):
    listed = digest(site)
    for text in ("ok", "approve 2"):
        reply = compose_reply(listed, text, GABRIEL)
        reply.replace_header("Subject", "Re: [PENDING] 3 requests")
        site.bench.send(reply, GABRIEL)
        site.poll()
    assert site.effects() == [runs[1]]


@pytest.mark.slow
def test_item_that_is_not_shown_whole_is_not_approved_by_the_list(site):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    mail = site.propose(decision_scope="mail", payload={"to": [SOFI], "subject": "Hi", "markdown": "On **Friday**."})
    partial = [site.propose(files={"post.md": b"# Hi"}), site.propose(payload={"text": "long " * 500})]
    listed = digest(site)
    assert text_of(listed).count("answer its own request") == 2
    (receipt,) = say(site, listed, "todos")
    assert states(site, [mail, *partial]) == ["done", "pending", "pending"]
    assert text_of(receipt).count("only be approved in its own request") == 2
    say(site, listed, "reject 3")
    assert site.state(partial[1]) == "rejected"


def test_quorum_and_a_colleagues_doubt_hold_as_for_any_reply(site):
    site.scope(approvers=[GABRIEL, ANA], quorum=2)
    runs = [site.propose(payload={"n": n}) for n in (1, 2)]
    his, hers = digest(site), site.bench.messages(ANA)[-1]
    (progress,) = say(site, his, "approve all")
    assert f"Still needed: {ANA}" in text_of(progress)
    site.reply(runs[1], "Wait!")
    say(site, hers, "approve all", ANA)
    assert states(site, runs) == ["done", "pending"]
    assert "✅ Done" in text_of(site.mails(runs[0])[-1])


@pytest.mark.promise(2)
def test_stranger_and_forger_decide_nothing_and_the_approver_hears_once(site, runs):
    listed = digest(site)
    had = len(site.bench.messages(GABRIEL))
    assert say(site, listed, "approve all", MALLORY) == []
    site.bench.deliver(GATEWAY, on_the_wire(compose_reply(listed, "approve all", GABRIEL)))
    site.poll()
    assert [site.refusals(run) for run in runs] == [["not_approver", "unauthenticated"]] * 3
    assert len(site.bench.messages(GABRIEL)) == had + 1


@pytest.mark.promise(7)
@pytest.mark.parametrize(
    ("owner", "name", "call"), [(LockedInbox, "submit", 2), *((RunFolder, "_commit", n) for n in (2, 3))]
)
@pytest.mark.slow
def test_kill_between_two_runs_loses_and_repeats_nothing(site, runs, monkeypatch, owner, name, call):
    listed, real, calls = digest(site), getattr(owner, name), []
    had = len(site.bench.messages(GABRIEL))

    def dying(*arguments, **options):
        # Of commits, only those that store the receipt count.
        if owner is LockedInbox or any("digest_receipt" in path for path in arguments[1].files):
            calls.append(name)
            if len(calls) == call:
                raise Killed
        return real(*arguments, **options)

    site.bench.reply(listed, "approve 1 and 3, reject 2", GABRIEL)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, name, dying)
        site.poll()
    site.restart()
    site.poll()
    assert (sorted(site.effects()), site.state(runs[1])) == (sorted(runs[::2]), "rejected")
    assert len(site.bench.messages(GABRIEL)) == had + 1


def test_digest_outlasts_an_outage_and_digest_at_sends_once_a_day(site, runs):
    site.configure(digest_at=["0:00"])
    site.bench.faults.tempfail_before_data = 100
    with pytest.raises(Unavailable):
        site.poll()
    site.bench.faults.tempfail_before_data = 0
    assert len(site.bench.messages(GABRIEL)) == 3
    for _ in range(2):
        site.restart()
        (
            site.runs / ".state" / "digests-daily.json"
        ).unlink()  # As for a second service that looked at the same moment.
        site.poll()
    assert [mail["Subject"][:9] for mail in site.bench.messages(GABRIEL)[3:]] == ["[PENDING]"]


def test_pending_is_answered_only_for_an_approver_and_not_without_end(site):
    def ask(subject, text, user=GABRIEL):
        site.bench.send(compose(user, GATEWAY, subject, text), user)

    ask("", "pendientes", MALLORY)
    site.bench.deliver(GATEWAY, on_the_wire(compose(GABRIEL, GATEWAY, "", "pending")))
    ask("Pendientes", "")
    site.poll()
    assert site.bench.messages(MALLORY) == []
    assert [mail["Subject"] for mail in site.bench.messages(GABRIEL)] == ["Nothing is waiting for you"]
    run = site.propose()
    for _ in range(7):
        ask("", "pending?")
    site.poll()
    lists = site.bench.messages(GABRIEL)[2:]
    assert len(lists) == 5
    assert say(site, lists[0], "pendientes") == []
    assert site.run(run).doubts == []
    say(site, lists[0], "dale")
    assert site.effects() == [run]


@pytest.mark.promise(3)
def test_subject_with_several_tokens_approves_none_and_says_so(site, runs):
    tags = " ".join(site.request(run)["Subject"].rpartition(" [")[2].join("[ ") for run in runs[:2])
    site.bench.send(compose(GABRIEL, GATEWAY, f"Re: {tags}", "approve"), GABRIEL)
    site.poll()
    assert site.effects() == []
    assert [len(site.mails(run)) for run in runs] == [2, 2, 1]
    assert "named several requests" in text_of(site.mails(runs[1])[-1])


def test_verify_finds_a_list_or_a_reply_that_was_rewritten(site, runs):
    site.bench.reply(digest(site), "approve 1 and 3", GABRIEL)
    site.poll()
    with rewritten(site.runs / runs[0]) as draft:
        draft.last("listed")["data"]["items"].reverse()
    assert "does not list this plan" in " ".join(verify_run(site.runs / runs[0]).problems)
    with rewritten(site.runs / runs[2]) as draft:
        draft.last("listed")["data"]["items"].insert(1, draft.last("listed")["data"]["items"].pop())
    assert "is recorded as a yes, but it says" in " ".join(verify_run(site.runs / runs[2]).problems)


@pytest.mark.slow
def test_command_says_who_got_one(site, runs):
    assert json.loads(site.cli("digest", "--json").stdout) == [{"to": GABRIEL, "run_ids": runs, "trouble": None}]


@pytest.mark.promise(10)
@pytest.mark.slow
def test_reply_that_was_cut_short_holds_the_runs_that_its_start_does_not_name(site, runs, monkeypatch):
    listed = digest(site)
    monkeypatch.setattr(limits, "INCOMING_MAIL_BYTES", 8000)
    site.bench.send(
        compose(GABRIEL, GATEWAY, f"Re: {listed['Subject']}", "approve 1" + "\n" * 9000 + "stop 2"), GABRIEL
    )
    site.poll()
    assert [len(site.run(run).doubts) for run in runs] == [1, 1, 1]


def test_one_account_for_both_roles_starts_no_loop(site):
    site.scope(approvers=[GATEWAY], hold="1h")
    runs = [site.propose(payload={"n": n}) for n in (1, 2)]
    site.bench.send(compose(GATEWAY, GATEWAY, "", "pendientes"), GATEWAY)
    site.poll()
    listed = site.bench.messages(GATEWAY)[-1]
    assert "After approval it waits 1 h" in text_of(listed)
    say(site, listed, "reject 2", GATEWAY)
    had = len(site.bench.messages(GATEWAY))
    site.poll()
    assert (states(site, runs), site.refusals(runs[0])) == (["pending", "rejected"], [])
    assert len(site.bench.messages(GATEWAY)) == had


def test_count_leaves_out_a_run_that_ended_as_the_digest_was_written(site):
    site.script("true", "other.sh")
    site.scope("other", approvers=[GABRIEL], executor="script", command=["./other.sh"])
    altered, sound = site.propose(decision_scope="other"), site.propose()
    site.script("false", "other.sh")
    assert [one["run_ids"] for one in occasions.send_all(site.app, "now")] == [[sound]]
    assert site.state(altered) == "tampered"
