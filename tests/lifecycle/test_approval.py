"""The way from a proposal to one execution."""

import hashlib
import json
import stat

import pytest
import rfc8785

from tests.bench import GATEWAY, compose, needs_dovecot, needs_mutt
from tests.site import ANA, GABRIEL, RECORD_EFFECT, eventually, text_of


@needs_dovecot
@needs_mutt
def test_reply_typed_in_mutt_runs_the_script_once(site):
    run = site.propose()
    site.bench.reply_with_mutt(GABRIEL, "Dale, mandalo")
    site.poll()
    site.poll()
    assert site.effects() == [run]
    assert site.result(run)["status"] == "done"
    assert site.result(run)["decided_by"] == [GABRIEL]


@pytest.mark.promise(2)
def test_nothing_runs_before_a_reply(site):
    run = site.propose()
    site.poll()
    assert (site.state(run), site.effects()) == ("pending", [])


@pytest.mark.promise(1)
def test_script_gets_the_hashed_bytes_and_no_token(site):
    site.script("cat > stdin.bin")
    run = site.propose(payload={"z": 1, "a": "ñ\u2028"})
    site.approve(run)
    plan, given = site.plan(run), (site.folder / "stdin.bin").read_bytes()
    assert hashlib.sha256(given).hexdigest() == plan["plan_hash"]
    assert given == rfc8785.dumps({k: v for k, v in plan.items() if k not in ("plan_hash", "reply_token")})


@pytest.mark.promise(5)
def test_second_approve_runs_nothing_and_is_answered(site):
    run = site.propose()
    for _ in range(3):
        site.approve(run)
    assert site.effects() == [run]
    assert site.refusals(run) == ["already_decided", "already_decided"]
    request, receipt, answer, _ = site.mails(run)
    assert "already ran" in text_of(answer)
    assert receipt["In-Reply-To"] == answer["In-Reply-To"] == request["Message-ID"]


@pytest.mark.promise(5)
def test_two_services_on_one_folder_execute_once(site):
    runs = [site.propose(payload={"n": n}) for n in range(5)]
    services = [site.spawn("serve"), site.spawn("serve")]
    for service in services:
        assert "Starting" in service.stderr.readline()
    for run in runs:
        site.reply(run)
    eventually(lambda: all(len(site.mails(run)) == 2 for run in runs))
    for service in services:
        service.terminate()
    logs = "".join(service.communicate()[1] for service in services)
    assert sorted(site.effects()) == sorted(runs)
    assert [len(site.mails(run)) for run in runs] == [2] * 5
    assert logs.count("reply from") == 5
    assert "approve_" not in logs
    assert [service.returncode for service in services] == [0, 0]


@pytest.mark.promise(10)
@pytest.mark.parametrize(("afterthought", "state"), [("no", "rejected"), ("hmm, let me check", "pending")])
def test_yes_taken_back_in_the_same_batch_runs_nothing(site, afterthought, state):
    run = site.propose()
    site.reply(run)
    site.reply(run, afterthought)
    site.poll()
    assert (site.state(run), site.effects()) == (state, [])


def test_idle_wakes_the_service_long_before_the_next_poll(site):
    site.configure(mailbox={"poll_every": "1h"})
    run = site.propose()
    with site.serving():
        eventually(lambda: site.app.store.read_note("poll"))
        site.reply(run)
        eventually(site.effects)
    assert site.state(run) == "done"


def test_slow_script_holds_up_neither_polling_nor_other_runs(site):
    site.script(f"until [ -e go ]; do sleep 0.05; done; {RECORD_EFFECT}", name="slow.sh")
    site.scope("slow", approvers=[GABRIEL], executor="script", command=["./slow.sh"], timeout="30s")
    slow, quick = site.propose(decision_scope="slow"), site.propose()
    with site.serving():
        site.reply(slow)
        eventually(lambda: site.state(slow) == "running")
        site.reply(quick)
        eventually(lambda: len(site.mails(quick)) == 2)
        (site.folder / "go").touch()
    assert site.effects() == [quick, slow]


@pytest.mark.slow
def test_sigterm_lets_a_running_action_finish(site):
    site.script(f"touch started; sleep 1; {RECORD_EFFECT}")
    run = site.propose()
    site.reply(run)
    service = site.spawn("serve")
    eventually((site.folder / "started").exists)
    service.terminate()
    assert service.wait() == 0
    assert (site.state(run), site.effects()) == ("done", [run])
    assert "Done" in text_of(site.mails(run)[-1])


@pytest.mark.promise(9)
def test_others_cannot_read_the_runs_folder(site):
    site.runs.mkdir(mode=0o755)
    site.approve(site.propose(files={"post.md": b"Hello"}))
    assert [path for path in (site.runs, *site.runs.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


@pytest.mark.promise(8)
def test_log_is_a_hash_chain_that_ends_at_head_and_holds_no_token(site):
    run = site.propose()
    site.approve(run)
    lines = (site.runs / run / "events.jsonl").read_bytes().splitlines()
    hashes = [hashlib.sha256(line).hexdigest() for line in lines]
    assert [json.loads(line)["prev"] for line in lines[1:]] == hashes[:-1]
    assert (site.runs / run / "head").read_text().strip() == hashes[-1]
    assert site.plan(run)["reply_token"].encode() not in b"".join(lines)
    assert any(digest in site.mails(run)[-1]["X-Approval-Gateway-Proof"] for digest in hashes)


@pytest.mark.promise(9)
def test_unrelated_mail_is_not_stored_flagged_or_answered(site):
    run = site.propose()
    site.bench.send(compose(ANA, GATEWAY, "Lunch?", "approve"), ANA)
    site.poll()
    assert (site.state(run), site.bench.messages(ANA)) == ("pending", [])
    assert not any(b"Lunch" in path.read_bytes() for path in site.runs.rglob("*") if path.is_file())
    with site.bench.imap(GATEWAY) as client:
        client.select_folder("INBOX", readonly=True)
        assert len(client.search("UNSEEN")) == 1
