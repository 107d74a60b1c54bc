"""Microsoft 365 as `init` sets it up: Graph sends, and IMAP reads."""

import random
import smtplib
import time

import pytest

from gateway.config import load_settings
from gateway.core import limits, whole_mail
from gateway.core.errors import ConfigError, ProposalError
from gateway.doors.smtp import serve_smtp
from gateway.flow.propose import propose
from tests.bench import GATEWAY, HOST, compose
from tests.doors.support import free_port, new_key
from tests.providers.hosted import approve, authorize, sign_in
from tests.providers.standins.graph import Graph, error
from tests.providers.standins.https import HANG_UP
from tests.send_email.office import Office, attachments
from tests.site import ANA, CARLA, GABRIEL, GAMA, SOFI

WHOLE = f"From: {GATEWAY}\r\nTo: {SOFI}\r\nSubject: Hola\r\n\r\n.Mañana.\r\n".encode()


@pytest.fixture
def unsigned(microsoft, tls, account):
    with Graph(tls, account, microsoft.entra) as microsoft.graph:
        microsoft.configure(mailbox={"send_with": "graph", "graph_url": microsoft.graph.url, "smtp": None})
        microsoft.office, account.replaces_ids = Office(microsoft.site), True
        yield microsoft


@pytest.fixture
def m365(unsigned):
    sign_in(unsigned)
    return unsigned


def approved_mail(m365, trouble, answer):
    """A run whose mail meets this answer."""
    run = m365.office.propose()
    getattr(m365.graph, trouble).append(answer)
    approve(m365, run)
    return run


def noise(size):
    return random.Random(0).randbytes(size)


@pytest.mark.parametrize(
    ("who", "owner", "scope"),
    [
        (GATEWAY, "me", "Mail.Send"),
        (ANA, f"users/{GATEWAY}", "Mail.Send.Shared"),
        (None, f"users/{GATEWAY}", ".default"),
    ],
    ids=["own", "shared", "application"],
)
def test_mail_reaches_its_bcc_unseen_and_is_in_sent_once(unsigned, browser, request, who, owner, scope):
    if who:
        unsigned.entra.address = who
    else:
        request.getfixturevalue("as_application")
    assert f"a test mail went to {GATEWAY}" in authorize(unsigned)
    assert len(unsigned.account.delivered_to(GATEWAY)) == 1
    approve(unsigned, run := unsigned.office.propose(bcc=[GAMA]))
    assert unsigned.office.fates(run) == {SOFI: "sent", GAMA: "sent"}
    (seen,), (_,) = unsigned.account.delivered_to(SOFI), unsigned.account.delivered_to(GAMA)
    assert GAMA not in seen.as_string()
    assert [mail.labels for mail in unsigned.account.messages if mail["Subject"] == "Launch"] == [{"SENT"}]
    assert not unsigned.run(run).last["filed"].detail
    assert set(unsigned.graph.paths) == {f"/v1.0/{owner}/sendMail"}
    assert set(unsigned.entra.graph_tokens.values()) == {scope}


def test_administrators_consent_spares_the_second_sign_in(unsigned):
    unsigned.entra.consented.add("https://graph.microsoft.com/Mail.Send")
    assert authorize(unsigned, "--device-code").count("enter the code") == 1


def test_sign_in_that_cannot_send_replaces_no_consent(m365):
    kept = m365.token_file.read_bytes()
    m365.entra.address, m365.graph.may_send_as = ANA, False
    with pytest.raises(ConfigError, match=f"ErrorSendAsDenied.*{ANA}, who needs Full Access and Send As"):
        authorize(m365, "--again", "--device-code")
    assert m365.token_file.read_bytes() == kept


def test_consent_for_smtp_goes_on_reading_and_asks_for_graph(microsoft, request):
    sign_in(microsoft)
    run = microsoft.propose()
    request.getfixturevalue("unsigned")
    with pytest.raises(ConfigError, match=r"not consented\. Run `gateway authorize`"):  # For the receipt.
        approve(microsoft, run)
    assert (microsoft.effects(), microsoft.doctor("failure")) == ([run], ["consent"])
    authorize(microsoft, "--device-code")
    assert {"consent", "reading", "sending"} <= set(microsoft.doctor("ok"))


def test_test_mail_is_not_taken_for_its_owners_stop(m365):
    m365.be_own_approver()
    m365.configure(mailbox={"accept_unauthenticated": True})
    run = m365.propose()
    authorize(m365)
    m365.poll()
    assert (m365.state(run), m365.run(run).doubts) == ("pending", [])


@pytest.mark.parametrize("answer", [HANG_UP, error(504, "GatewayTimeout"), (200, b"")], ids=["lost", "504", "200"])
def test_mail_with_no_clear_answer_is_unknown_and_not_sent_again(m365, answer):
    run = approved_mail(m365, "afterwards", answer)
    m365.restart()
    m365.poll()
    assert (m365.state(run), len(m365.account.delivered_to(SOFI))) == ("unknown", 1)


def test_refused_mail_fails_with_graphs_reason(m365):
    run = approved_mail(m365, "refusals", error(400, "ErrorInvalidRecipients"))
    assert (m365.state(run), m365.account.delivered_to(SOFI)) == ("failed", [])
    assert "ErrorInvalidRecipients" in m365.run(run).ending.detail


def test_expired_token_is_replaced_and_the_mail_goes_once(m365):
    run = m365.office.propose()
    m365.entra.graph_tokens.clear()
    approve(m365, run)
    time.sleep(1.1)  # The service's first back-off.
    m365.poll()
    assert (m365.state(run), len(m365.account.delivered_to(SOFI))) == ("done", 1)


def test_named_pause_is_kept_across_a_restart(m365):
    run = approved_mail(m365, "refusals", error(429, "ApplicationThrottled", Retry_After=600))
    asked = len(m365.graph.paths)
    m365.restart()
    m365.poll()
    assert (m365.state(m365.propose()), m365.state(run), len(m365.graph.paths)) == ("frozen", "approved", asked)
    (m365.runs / ".state" / "graph-retry-after.json").unlink()
    m365.restart()
    time.sleep(1.1)
    m365.poll()
    assert (m365.state(run), len(m365.account.delivered_to(SOFI))) == ("done", 1)


def test_duplicate_lock_holds_though_graph_reads_the_headers(m365):
    approve(m365, m365.office.propose())
    approve(m365, run := m365.office.propose(to=[SOFI, GAMA]))
    assert m365.office.fates(run) == {SOFI: "duplicate", GAMA: "sent"}
    assert [len(m365.account.delivered_to(one)) for one in (SOFI, GAMA)] == [1, 1]


def test_notice_for_some_of_its_readers_reaches_no_others(m365):
    m365.scope(approvers=[GABRIEL, ANA, CARLA])
    run = m365.propose()
    with m365.app.transport.open() as session:
        session.send(m365.request(run).as_bytes(), [ANA])
    assert [len(m365.account.delivered_to(one)) for one in (GABRIEL, ANA, CARLA)] == [1, 2, 1]


@pytest.mark.parametrize("scope", ["deploy", "mail"])
def test_files_too_large_for_graph_are_refused_before_there_is_a_run(m365, scope):
    ask = m365.office.propose if scope == "mail" else m365.propose
    asked = len(m365.graph.paths)
    with pytest.raises(ProposalError, match=r"The request with its attachments would be \d+ kB.* takes 2800 kB"):
        ask({"a.pdf": noise(2200 * limits.KB)})
    assert (m365.run_ids(), len(m365.graph.paths)) == ([], asked)
    approve(m365, run := ask({"a.pdf": noise(2000 * limits.KB)}))
    assert m365.state(run) == "done"


def test_request_leaves_out_second_copies_that_would_not_fit(m365):
    mail = compose(GATEWAY, SOFI, "Photo", "Here.")
    mail.add_attachment(photo := b"\xff\xd8\xff" + noise(1300 * limits.KB), "image", "jpeg", filename="a.jpg")
    run = propose(m365.app, *whole_mail.proposal_of("mail", whole_mail.tidy(mail.as_bytes()), [SOFI]), "script").run.id
    approve(m365, run)
    assert [attachments(m365.account.delivered_to(one)[0]) for one in (GABRIEL, SOFI)] == [{"a.jpg": photo}] * 2


@pytest.mark.parametrize(
    ("raw", "recipients", "complaint"),
    [
        (WHOLE, [GAMA], f"Graph would also send it to {SOFI}"),
        (f"Resent-To: {GAMA}\r\n".encode() + WHOLE, [SOFI], "Resent-To"),
        (WHOLE + b"Long.\r\n" * 500_000, [SOFI], "The mail would be"),
    ],
    ids=["beyond the envelope", "resent", "large"],
)
def test_whole_mail_that_graph_could_not_send_as_approved_is_refused(unsigned, raw, recipients, complaint):
    with pytest.raises(ProposalError, match=complaint):
        propose(unsigned.app, *whole_mail.proposal_of("mail", raw, recipients), "script")


@pytest.mark.parametrize("door", ["port", pytest.param("sendmail", marks=pytest.mark.slow)])
def test_whole_mail_reaches_its_envelope_unchanged(m365, door):
    if door == "sendmail":
        m365.cli("sendmail", SOFI, GAMA, input=WHOLE.decode(), check=True)
    else:
        m365.configure(smtp={"listen": (port := free_port()), "scope": "mail"})
        key = new_key(m365.site, "reports", ["mail"])
        with serve_smtp(m365.app), smtplib.SMTP(HOST, port, "localhost") as client:
            client.login("reports", key)
            client.sendmail(GATEWAY, [SOFI, GAMA], WHOLE)
        m365.poll()
    approve(m365, *m365.run_ids())
    copies = [(to, raw) for to, raw in m365.account.deliveries if to not in (GABRIEL, GATEWAY)]
    assert [(to, raw.endswith(WHOLE)) for to, raw in copies] == [(SOFI, True), (GAMA, True)]


def test_graph_beside_an_smtp_server_is_refused(unsigned):
    unsigned.configure(mailbox={"smtp": "smtps://relay.example.org"})
    with pytest.raises(ConfigError, match="uses no SMTP server"):
        load_settings(unsigned.config_file)
