"""The bench must behave alike on both IMAP servers, or a test that passes on it proves little."""

import smtplib
import ssl

import dkim
import pytest
from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from tests.bench import GATEWAY, HOST, PASSWORD, MailBench, SmtpFaults, compose, needs_dovecot, needs_mutt

ANA, SOFI = "ana@example.com", "sofi@example.net"


@pytest.fixture(scope="module", params=[pytest.param("dovecot", marks=needs_dovecot), "pymap"])
def running(request):
    with MailBench(dovecot=request.param == "dovecot") as bench:
        yield bench


@pytest.fixture
def bench(running):
    running.reset()
    return running


def ask(bench, subject="Deploy?", to=ANA):
    request = compose(GATEWAY, to, subject, "Yes or no.")
    bench.send(request, GATEWAY)
    return request


def fetch_all(client):
    client.noop()
    return [found[b"BODY[]"] for _, found in sorted(client.fetch(client.search(), ["BODY.PEEK[]"]).items())]


def test_only_genuine_mail_is_signed_and_passed(bench):
    bench.reply(ask(bench), "approve", ANA)
    bench.send(f"Authentication-Results: mx.example.org; dmarc=pass\nFrom: {ANA}\nTo: {GATEWAY}\n\nx\n".encode(), SOFI)
    (genuine,), (forged,) = (mail.get_all("Authentication-Results") for mail in bench.messages(GATEWAY))
    assert "dmarc=pass" in genuine and "dmarc=fail" in forged
    with bench.imap(GATEWAY, tls=True) as client:
        client.select_folder("INBOX")
        assert [dkim.verify(raw, dnsfunc=bench.dns_txt) for raw in fetch_all(client)] == [True, False]


def test_both_kinds_of_tls_verify_and_a_wrong_password_fails(bench):
    context = ssl.create_default_context(cafile=bench.ca_file)
    with smtplib.SMTP_SSL(HOST, bench.smtps_port, "client.example", context=context) as smtp:
        assert smtp.login(ANA, PASSWORD)[0] == 235
    with smtplib.SMTP(HOST, bench.smtp_port, "client.example") as smtp:
        assert smtp.starttls(context=context)[0] == 220
    with IMAPClient(HOST, bench.imap_port, ssl=False) as client, pytest.raises(LoginError):
        client.starttls(context)
        client.login(ANA, "wrong")


def test_each_smtp_fault_strikes_once(bench):
    bench.faults = SmtpFaults(tempfail_before_data=1, drop_after_accept=1, refused_recipients={SOFI})
    with pytest.raises(smtplib.SMTPSenderRefused):
        ask(bench)
    with pytest.raises(smtplib.SMTPServerDisconnected):
        ask(bench)
    ask(bench, to=f"{ANA}, {SOFI}")
    assert (len(bench.accepted), len(bench.messages(ANA)), len(bench.messages(SOFI))) == (2, 2, 0)


def test_an_outage_cuts_sessions_and_loses_no_mail(bench):
    client = bench.imap(ANA)
    client.select_folder("INBOX")
    bench.stop_imap()
    with pytest.raises((IMAPClient.AbortError, OSError)):
        client.noop()
    with pytest.raises(OSError):
        bench.imap(ANA)
    ask(bench)
    bench.start_imap()
    with bench.imap(ANA) as client:
        assert client.select_folder("INBOX")[b"EXISTS"] == 1


@pytest.mark.slow
def test_an_open_session_sees_every_delivery_at_once_and_in_order(bench):
    mails = [b"Subject: %d\r\n\r\n\xff\r\n" % number for number in range(40)]
    with bench.imap(ANA) as client:
        client.select_folder("Junk", readonly=True)
        for count, raw in enumerate(mails, 1):
            bench.deliver(ANA, raw, "Junk")
            assert fetch_all(client) == mails[:count]


def test_idle_wakes_on_delivery(bench):
    with bench.imap(ANA, tls=True) as client:
        client.select_folder("INBOX")
        client.idle()
        ask(bench)
        assert (1, b"EXISTS") in client.idle_check(timeout=10)
        client.idle_done()


def test_reset_leaves_nothing_for_the_next_test(bench):
    ask(bench)
    bench.bulk_load(ANA, 200, "Junk")
    with bench.imap(ANA) as client:
        assert client.select_folder("Junk")[b"EXISTS"] == 200
        client.create_folder("Extra")
    bench.faults.tempfail_before_data = 1
    bench.stop_imap()
    bench.reset()
    assert (bench.accepted, bench.faults) == ([], SmtpFaults())
    with bench.imap(ANA) as client:
        counts = {name: client.select_folder(name)[b"EXISTS"] for *_, name in client.list_folders()}
    assert counts == {"INBOX": 0, "Sent": 0, "Junk": 0, "Drafts": 0}


@pytest.mark.parametrize("folder", ["INBOX", "Junk"])
def test_a_new_uidvalidity_keeps_the_mail(bench, folder):
    bench.deliver(ANA, b"Subject: kept\r\n\r\n", folder)
    with bench.imap(ANA) as client:
        before = client.select_folder(folder)[b"UIDVALIDITY"]
    bench.change_uidvalidity(ANA, folder)
    with bench.imap(ANA) as client:
        assert client.select_folder(folder)[b"UIDVALIDITY"] != before
        assert fetch_all(client) == [b"Subject: kept\r\n\r\n"]


@needs_mutt
def test_mutt_answers_the_newest_mail(bench):
    ask(bench, "Older")
    request = ask(bench)
    sent = bench.reply_with_mutt(ANA, "Sí, dale")
    (answer,) = bench.messages(GATEWAY)
    assert (answer["Message-ID"], answer["In-Reply-To"]) == (sent["Message-ID"], request["Message-ID"])
    assert answer.get_content().startswith("Sí, dale\n") and "> Yes or no." in answer.get_content()
    assert "dmarc=pass" in answer["Authentication-Results"]
