"""The same body never reaches the same recipient twice within the window, unless the plan says so."""

import json
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from gateway.core import duplicates
from gateway.core.proposal import make_proposal
from gateway.flow import execute
from gateway.flow.propose import propose
from tests.mail.test_letters import press
from tests.send_email.office import attachments
from tests.site import GABRIEL, GAMA, SOFI, eventually, html_of, text_of

pytestmark = pytest.mark.promise(6)


def propose_at_once(site, *proposals):
    for number, proposal in enumerate(proposals):
        (site.folder / f"{number}.json").write_text(json.dumps(proposal))
    processes = [site.spawn("propose", f"{number}.json", "--json") for number in range(len(proposals))]
    return [json.loads(process.communicate()[0])["run_id"] for process in processes]


def claimed(site, run):
    """Approve and claim, as the service does just before it starts a worker."""
    site.reply(run)
    return site.claim(run)


@pytest.mark.slow
def test_two_processes_with_one_proposal_make_one_run_and_one_preview(office, site):
    proposal = office.proposal(to=[SOFI, GAMA])
    first, second = propose_at_once(site, proposal, proposal)
    assert site.run_ids() == [first] == [second]
    assert len(office.inbox(GABRIEL)) == 1


@pytest.mark.slow
def test_two_processes_with_two_subjects_send_sofi_and_gama_one_mail(office, site):
    (site.folder / "plan.pdf").write_bytes(b"%PDF plan")
    mails = [office.proposal(to=[SOFI, GAMA], subject=subject, markdown="It is **Friday**.") for subject in "AB"]
    runs = propose_at_once(site, *(mail | {"files": ["plan.pdf"]} for mail in mails))
    for run in runs:
        site.reply(run)
    for poller in [site.spawn("poll"), site.spawn("poll")]:
        poller.communicate()
    assert sorted(map(site.state, runs)) == ["done", "duplicate"]
    for user in (SOFI, GAMA):
        [mail] = office.inbox(user)
        preview = site.request(mail["X-Approval-Gateway"])
        assert all("<p>It is <strong>Friday</strong>.</p>" in html_of(each) for each in (mail, preview))
        assert attachments(mail) == attachments(preview) == {"plan.pdf": b"%PDF plan"}


def test_workers_that_start_together_send_one_mail(office, site):
    claims = [claimed(site, office.propose(subject=f"Launch {number}")) for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(lambda claim: execute.act(site.app, claim), claims))
    for claim in claims:
        claim.worker.release()
    assert sorted(outcome.state for outcome in outcomes) == ["done", "duplicate", "duplicate", "duplicate"]
    assert len(office.inbox()) == 1


def test_failed_send_does_not_block_a_twin_before_its_result_is_recorded(office, site):
    first, second = (claimed(site, office.propose(subject=subject)) for subject in "AB")
    site.bench.faults.tempfail_before_data = 1
    with first.worker, second.worker:
        assert [execute.act(site.app, claim).state for claim in (first, second)] == ["approved", "done"]


@pytest.mark.promise(7)
def test_lock_survives_a_kill_during_the_send_and_a_deleted_index(office, site, monkeypatch):
    run = office.propose()
    site.reply(run)
    arrived, killed, deliver = threading.Event(), threading.Event(), site.bench.deliver

    def deliver_and_stall(user, raw):
        deliver(user, raw)
        arrived.set()
        killed.wait(60)

    with monkeypatch.context() as server:
        server.setattr(site.bench, "deliver", deliver_and_stall)
        poller = site.spawn("poll")
        assert arrived.wait(60)
        poller.kill()
        poller.wait()
        killed.set()
    site.restart()
    shutil.rmtree(site.runs / ".cache")
    twin = office.send(subject="Again")
    assert (site.state(run), site.state(twin), len(office.inbox())) == ("unknown", "duplicate", 1)


def test_only_those_who_have_the_mail_are_skipped_and_they_are_named(office, site):
    office.send()
    run = office.send(to=[GAMA], bcc=["SOFI@Example.NET"], subject="Other", text=" The launch\r\nis on\u00a0Friday.\n")
    assert office.fates(run) == {GAMA: "sent", SOFI: "duplicate"}
    assert (len(office.inbox(SOFI)), len(office.inbox(GAMA))) == (1, 1)
    assert f"with the same words went to {SOFI}" in text_of(site.mails(run)[0])
    assert f"{SOFI}: skipped" in text_of(site.mails(run)[-1])


def test_preview_and_rejection_leave_no_fingerprint(office, site):
    office.propose(subject="Left pending")
    site.reply(office.propose(subject="Rejected"), "reject")
    assert site.state(office.send()) == "done"


@pytest.mark.slow
def test_reminder_goes_out_when_the_plan_allows_it_and_the_approver_is_told(office, site):
    first = office.send()
    environment = os.environ | {"PLANT_MAIL_IGUAL": "1"}
    printed = site.cli("propose", "-", "--json", input=json.dumps(office.proposal()), env=environment).stdout
    run = json.loads(printed)["run_id"]
    assert all("Duplicate allowed" in part(site.request(run)) for part in (text_of, html_of))
    assert "Duplicate allowed" not in text_of(site.request(first))
    assert (site.approve(run), len(office.inbox())) == ("done", 2)


def test_variable_in_the_service_overrides_nothing(office, site, monkeypatch):
    office.send()
    run = office.propose()
    monkeypatch.setenv("PLANT_MAIL_IGUAL", "1")
    assert site.approve(run) == "duplicate"


@pytest.mark.parametrize(
    ("frozen", "today", "state"), [("1s", "1s", "done"), ("1s", "12h", "duplicate"), ("12h", "1s", "duplicate")]
)
@pytest.mark.slow
def test_window_ends_but_a_config_change_cannot_shorten_it(office, site, frozen, today, state):
    site.scope("mail", duplicate_window=frozen)
    sent_at = site.run(office.send()).last["delivered"].at
    run = office.propose()
    site.scope("mail", duplicate_window=today)
    eventually(lambda: (datetime.now(UTC) - sent_at).total_seconds() > 1)
    assert site.approve(run) == state


@pytest.mark.parametrize(("language", "label"), [("en", "Send again"), ("es", "Repetir envío")])
@pytest.mark.slow
def test_mail_that_the_lock_will_block_says_so_and_its_button_asks_again_on_purpose(office, site, language, label):
    site.configure(language=language)
    office.send({"march.pdf": b"3"})
    proposal, files = make_proposal(office.proposal() | {"key": "k"}), {"april.pdf": b"4"}
    proposed = propose(site.app, proposal, files, "agent")
    assert SOFI in proposed.warning and "allow_duplicate" in proposed.warning
    preview = site.request(run := proposed.run.id)
    assert re.search(r"- \w+: march.pdf .*\n +\+ \w+: april.pdf", text_of(preview))
    assert not re.search("Approve|Aprobar", html_of(preview))

    press(site, preview, label)
    again = site.run(run).successor
    assert (site.state(again), site.plan(again)["allow_duplicate"], len(office.inbox())) == ("pending", True, 1)
    assert propose(site.app, proposal, files, "agent").run.id == again
    assert (len(site.mails(run)), site.approve(again), len(office.inbox())) == (1, "done", 2)
    assert site.cli("verify", "--all").returncode == 0


def test_further_words_after_the_send_again_button_go_to_the_agent(office, site):
    office.send()
    run = office.propose(to=[SOFI, GAMA])
    press(site, site.request(run), "Send again to everyone", " but say Monday")
    assert (site.state(run), site.run(run).successor) == ("changes_requested", None)


def test_near_twin_is_found_behind_newer_mail_and_unrelated_mail_earns_no_warning(office, site):
    office.send()
    unrelated = office.send(subject="Lunch", text="Shall we have lunch at noon? The usual place.")
    assert "⚠" not in text_of(site.request(unrelated))
    preview = site.request(office.propose(subject="Date", text="The launch is on Friday. Saludos."))
    assert text_of(preview).count("⚠") == 1 and "+ text: The launch is on Friday. Saludos." in text_of(preview)
    assert "> Saludos.</strong>" in html_of(preview)


def test_reworded_twin_is_pointed_out(office, site):
    first = office.propose(to=[SOFI, GAMA])
    warned = text_of(site.request(office.propose(text="We launch this Friday.")))
    assert f"A similar mail is waiting to go to {SOFI}" in warned
    site.approve(first)
    assert f"A similar mail went to {GAMA}" in text_of(site.request(office.propose(to=GAMA, text="Friday it is.")))


@pytest.mark.parametrize(
    "body",
    [
        {"text": "Hi Sofi,\n* see the plan\n* pay 5 €"},
        {"text": "Hi So\u034ffi,\u2800see the plan\u3164pay 5 €\ufe0e"},
        {"text": "# Hi **Sofi**,\n\n- see the plan\n- pay 5 €"},
        {"markdown": "# Hi **Sofi**,\n\n- see [the plan](https://example.org/?v=2)\n- pay 5 €"},
        {"html": "<p>Hi So\u200bfi,<i style='display:none'>7</i></p><ul><li>see the plan<li>pay 5&nbsp;&euro;</ul>"},
    ],
)
def test_same_words_are_the_same_body_however_they_are_written(office, body):
    plain = office.prepare(text="Hi Sofi, see the plan pay 5 €")
    assert office.prepare({"other.pdf": b"1"}, **body).body_sha256 == plain.body_sha256


def test_corrected_figure_is_another_body():
    assert len({duplicates.body_digest(f"Balance: {figure}") for figure in ("5", "-5", "0.5", "05", "5%")}) == 5


def test_mails_without_words_are_told_apart_by_their_attachments(office):
    one, renamed, other = (office.prepare(f, text="") for f in ({"a.jpg": b"1"}, {"b.jpg": b"1"}, {"a.jpg": b"2"}))
    assert one.body_sha256 == renamed.body_sha256 != other.body_sha256
