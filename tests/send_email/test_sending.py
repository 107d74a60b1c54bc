"""From an approved preview to one real mail."""

import re
import tracemalloc
from datetime import UTC, datetime

import pytest

from gateway.core import events
from gateway.core.headers import Headers
from gateway.core.states import State
from gateway.letters.envelope import Mail
from gateway.replies import read_reply
from tests.bench import GATEWAY
from tests.bench.smtp import Submission
from tests.send_email.office import attachments
from tests.site import ANA, GABRIEL, GAMA, SOFI, eventually, html_of, text_of


@pytest.mark.promise(1)
def test_recipients_get_the_body_and_attachments_that_the_preview_had(office, site):
    files = {"año 2026.pdf": bytes(range(256)), "notes.txt": b"one\ntwo\r\n.\n"}
    markdown = "Hola **Sofi**,\n\n- [the plan](https://example.org/plan)\n- día 2"
    run = office.propose(files, to="Sofía Pérez <Sofi@Example.net>", cc=[GAMA], bcc=[ANA], markdown=markdown)
    assert office.inbox() == []
    assert site.approve(run) == "done"

    preview, frozen = site.mails(run)[0], site.plan(run)["prepared"]
    for user in (SOFI, GAMA, ANA):
        [mail] = office.inbox(user)
        assert frozen["html"] in html_of(mail) and frozen["html"] in html_of(preview)
        assert text_of(mail) == "Hola Sofi,\n\n- the plan <https://example.org/plan>\n- día 2\n"
        assert attachments(mail) == attachments(preview) == files
        assert (mail["From"], mail["To"], mail["Cc"]) == (GATEWAY, f"Sofía Pérez <{SOFI}>", GAMA)
    assert office.fates(run) == {SOFI: "sent", GAMA: "sent", ANA: "sent"}
    assert site.result(run)["decided_by"] == [GABRIEL]


@pytest.mark.promise(9)
def test_real_mail_shows_nothing_of_the_review_nor_who_is_in_bcc(office, site):
    run = office.send(bcc=[ANA])
    [sent] = [mail for mail in site.bench.accepted if SOFI in mail.recipients]
    assert sent.recipients == (SOFI, ANA)
    for absent in ("approve_", "REVIEW", site.plan(run)["plan_hash"][:12], ANA, "Auto-Submitted"):
        assert absent.encode() not in sent.raw
    [mail] = office.inbox()
    assert (mail["X-Approval-Gateway"], mail.get_content_type()) == (run, "text/plain")
    assert [path.read_bytes() for path in (site.runs / run / "mail").glob("*-sent.eml")] == [sent.raw]


def test_mail_is_filed_under_sent_once(office, site):
    office.send()
    site.poll()
    assert [mail["Subject"] for mail in site.bench.messages(GATEWAY, "Sent")] == ["Launch"]


def test_long_accented_headers_and_the_thread_arrive_unchanged(office):
    subject, parent = " ".join(["Reunión del año 🎉"] * 16), f"<{'Ab+=' * 30}@mail.example.net>"
    office.send(to=None, bcc=SOFI, subject=subject, in_reply_to=parent[1:-1], references="<first@example.net>")
    [mail] = office.inbox()
    assert (mail["Subject"], mail["To"]) == (subject, "undisclosed-recipients:;")
    assert (mail["In-Reply-To"], mail["References"]) == (parent, f"<first@example.net> {parent}")


def test_encoded_words_are_short_and_people_have_their_names(office, site):
    name, subject = (
        "Sofía " * 20 + "Pérez",
        "Re: Invitación a la reunión de planificación del próximo año en Córdoba ok",
    )
    site.configure(people={"i": {"emails": GATEWAY, "name": "Gabriel, Jr."}, "g": {"emails": GAMA, "name": "Gama"}})
    office.send(to=[f"{name} <{SOFI}>", GAMA], subject=subject)
    [mail] = office.inbox()
    assert (mail["Subject"], mail["From"]) == (subject, f'"Gabriel, Jr." <{GATEWAY}>')
    assert mail["To"].addresses[1].display_name == "Gama"
    for sent in (sent for sent in site.bench.accepted if sent.auth_user == GATEWAY):
        assert 0 < max(map(len, re.findall(rb"=\?utf-8\?\S+\?=", sent.raw))) <= 75
        assert SOFI not in sent.recipients or name in Headers(sent.raw).text("to")


@pytest.mark.parametrize("subject", ["ℹ️ Hoy‼️ ©️ 🙂‍↔️ 🏴󠁧󠁢󠁳󠁣󠁴󠁿", "نامه\u200cها PDF\u200cها \u200fسلام"])
def test_ordinary_spelling_is_not_taken_for_hidden_text(office, site, subject):
    run = office.send({f"{subject}  1.txt": b"1"}, subject=subject)
    [mail] = office.inbox()
    assert (mail["Subject"], list(attachments(mail))) == (subject, [f"{subject}  1.txt"])
    assert "⚠" not in text_of(site.request(run))


def test_text_attachment_names_its_charset_or_is_not_called_text(office):
    files = {f"{charset}.csv": "Muñoz".encode(charset) for charset in ("utf-8", "utf-16", "cp1252")}
    office.send(files | {"empty.txt": b""})
    read = [part.get_content() for part in office.inbox()[0].iter_attachments()]
    assert read == ["Muñoz", "Muñoz", files["cp1252.csv"], ""]


def test_attachment_is_not_copied_a_dozen_times(office, site):
    run = office.propose({"scan.pdf": bytes(2_000_000)})
    reply, request = site.draft_reply(run).as_bytes(), next((site.runs / run / "mail").iterdir()).read_bytes()
    assert read_reply(reply, [request]).verdict == "approve"
    tracemalloc.start()
    try:
        read_reply(reply, [request + b"\r\n"])
        Mail("Hello", None, {"scan.pdf": bytes(2_000_000)}).as_bytes()
        assert tracemalloc.get_traced_memory()[1] < 3.3 * 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.promise(1)
def test_new_from_address_stops_an_open_run(office, site):
    run = office.propose()
    site.configure(mailbox={"address": "audit@example.org"})
    site.bench.send(site.draft_reply(run, To="audit@example.org"), GABRIEL)
    site.poll()
    assert site.run(run).ending and office.inbox() == []


def test_refusal_before_data_is_retried_without_storing_the_mail_again(office, site):
    run = office.propose({"big.bin": bytes(50_000)}, markdown="Hello")
    site.reply(run)
    site.bench.faults.tempfail_before_data = 2
    for _ in range(3):
        site.restart()
        site.poll()
    assert (site.state(run), len(site.run(run).of_type(events.Released)), len(office.inbox())) == ("done", 2, 1)
    assert len(list((site.runs / run / "mail").glob("*-sent.eml"))) == 1


def test_failure_to_connect_hands_the_claim_back(office, site):
    run = office.propose()
    site.reply(run)
    site.configure(mailbox={"smtp": f"smtps://127.0.0.1:{site.bench.smtp_port}"})  # That port speaks no TLS.
    site.poll()
    assert site.state(run) == "approved"
    assert "Cannot reach SMTP" in site.run(run).last["released"].data["detail"]
    site.configure(mailbox={"smtp": f"smtps://127.0.0.1:{site.bench.smtps_port}"})
    site.poll()
    assert (site.state(run), len(office.inbox())) == ("done", 1)


@pytest.mark.promise(5)
def test_drop_after_data_is_unknown_and_never_resent(office, site):
    run = office.propose()
    site.reply(run)
    site.bench.faults.drop_after_accept = 1
    site.poll()
    site.restart()
    site.poll()
    assert (site.state(run), office.fates(run), len(office.inbox())) == ("unknown", {SOFI: "unknown"}, 1)
    assert site.state(office.send(subject="Again")) == "duplicate"


@pytest.mark.promise(6)
def test_partial_refusal_is_reported_and_locks_only_those_who_got_it(office, site):
    site.bench.faults.refused_recipients = {GAMA}
    run = office.send(to=[SOFI, GAMA])
    assert (site.state(run), office.fates(run)) == ("done", {SOFI: "sent", GAMA: "refused"})
    assert f"{GAMA}: refused by the server: 550" in text_of(site.mails(run)[-1])
    site.bench.faults.refused_recipients = set()
    assert office.fates(office.send(to=[SOFI, GAMA])) == {SOFI: "duplicate", GAMA: "sent"}


@pytest.mark.parametrize(
    ("step", "answer", "state"),
    [
        ("handle_RCPT", "550 No such user", "failed"),
        ("handle_RCPT", "450 Greylisted", "approved"),
        ("handle_DATA", "554 Looks like spam", "failed"),
        ("handle_DATA", "452 Out of space", "approved"),
    ],
)
@pytest.mark.slow
def test_clear_refusal_leaves_no_fingerprint(office, site, monkeypatch, step, answer, state):
    async def refuse(*_):
        return answer

    run = office.propose()
    site.reply(run)
    with monkeypatch.context() as server:
        server.setattr(Submission, step, refuse)
        site.poll()
    assert site.state(run) == state
    office.send(subject="Second try")
    assert len(office.inbox()) == 1


@pytest.mark.promise(4)
@pytest.mark.slow
def test_nothing_is_sent_if_the_run_expires_while_it_waits_for_the_lock(office, site):
    run = office.propose(fields={"expires_in": "4s"})
    site.reply(run)
    with site.serving(), site.app.store.lock("send") as lock:
        eventually(lambda: site.state(run) is not State.PENDING and datetime.now(UTC) > site.run(run).terms.expires_at)
        lock.release()
        eventually(lambda: site.run(run).ending)
    assert (site.state(run), office.inbox()) == ("expired", [])
