from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bench import AUTHSERV_ID, GATEWAY
from tests.bench.messages import compose_reply
from tests.site import ANA, GABRIEL, MALLORY, eventually


@pytest.fixture
def trip(doctor, site, bench):
    """A round trip, in which `answer(request)` is what the approver does."""
    site.configure(mailbox={"poll_every": "100ms"})

    def run(answer, *arguments, user=GABRIEL, timeout=60):
        def approver():
            answer(bench.wait_for(user, lambda mail: "runs nothing" in mail["Subject"], timeout=30))

        with ThreadPoolExecutor() as pool:
            answered = pool.submit(approver)
            ran = doctor("--round-trip", "--timeout", timeout, *arguments)
            answered.result()
        return ran

    return run


@pytest.fixture
def says(bench):
    return lambda text, user=GABRIEL: lambda request: bench.reply(request, text, user)


def test_a_good_reply_is_explained_and_nothing_else_starts(trip, says, site):
    waiting = site.propose()
    site.reply(waiting)
    site.script("touch told", "tell.sh")
    site.configure(notify_command=["./tell.sh"])
    ran = trip(says("Dale, mandalo"))
    assert ran.code == 0
    assert "approve" in ran.said("verdict", "ok") and "dmarc" in ran.said("authentication", "ok")
    assert "sender_authenticated" in ran.said("check", "ok")
    assert (site.run_ids(), site.state(waiting), site.effects()) == ([waiting], "pending", [])
    assert not (site.folder / "told").exists() and "approve_" not in ran.out + ran.err
    site.poll()
    assert site.effects() == [waiting]


def test_a_running_service_does_not_take_the_reply(trip, says, site):
    with site.serving():
        eventually(lambda: site.app.store.read_note("poll"))
        ran = trip(says("approve"))
    assert (ran.code, site.run_ids(), site.effects()) == (0, [], [])


def test_relative_paths_still_start_at_the_config(trip, says, site, bench):
    (site.folder / "ca.pem").write_bytes(bench.ca_file.read_bytes())
    (site.folder / "password").write_text("secret")
    site.configure(mailbox={"ca_file": "ca.pem", "password_env": None, "password_command": ["cat", "password"]})
    assert trip(says("approve")).code == 0


def test_a_wrong_authserv_id_is_answered_with_the_real_one(trip, says, site, bench):
    site.configure(mailbox={"authserv_id": "mx.wrong.example"})
    stamp = f"Authentication-Results: {AUTHSERV_ID}; spf=pass smtp.mailfrom={GABRIEL}\r\n".encode()
    ran = trip(lambda request: bench.deliver(GATEWAY, stamp + compose_reply(request, "yes", GABRIEL).as_bytes()))
    assert ran.code == 1
    assert f'authserv_id = "{AUTHSERV_ID}"' in ran.said("authentication", "failure")
    assert ran.said("check", "failure").startswith("sender_authenticated")


def test_a_reply_that_the_receiver_failed_is_not_blamed_on_the_setting(trip, bench):
    said = trip(lambda request: bench.send(compose_reply(request, "yes", GABRIEL), None)).said(
        "authentication", "failure"
    )
    assert "dmarc=fail" in said and "authserv_id =" not in said


def test_an_unchecked_reply_to_oneself_is_explained(trip, site, bench):
    site.scope(approvers=[GATEWAY])
    ran = trip(lambda request: bench.deliver(GATEWAY, compose_reply(request, "yes", GATEWAY)), user=GATEWAY)
    assert "another mailbox" in ran.said("authentication", "failure")


def test_a_colleagues_unsigned_reply_is_answered_with_the_exchange_setting(trip, site, bench):
    site.configure(mailbox={"provider": "microsoft", "authserv_id": None})  # On the bench's servers.
    mark = b"X-MS-Exchange-Organization-AuthAs: Internal\r\n"
    ran = trip(lambda request: bench.deliver(GATEWAY, mark + compose_reply(request, "yes", GABRIEL).as_bytes()))
    assert "trust_exchange_internal" in ran.said("authentication", "failure")


@pytest.mark.slow
def test_a_dns_outage_is_not_called_silence(trip, says, site, bench):
    site.configure(mailbox={"authserv_id": None})
    bench.dns.outage = "servfail"
    assert "DNS" in trip(says("approve"), timeout=3).said("reply", "failure")


def test_a_reply_from_another_address_is_explained(trip, says, site):
    site.scope(approvers=[GABRIEL, ANA])
    ran = trip(says("approve", GABRIEL), "--to", ANA, user=ANA)
    assert ran.code == 1 and "[people.NAME]" in ran.said("reply", "failure")


def test_a_reply_that_is_not_understood_fails(trip, says):
    ran = trip(says("zorblat"))
    assert ran.code == 1 and "vocabulary" in ran.said("verdict", "failure")


def test_an_out_of_office_reply_is_not_taken_for_the_answer(trip, bench):
    def away_then_back(request):
        away = compose_reply(request, "I am away.", GABRIEL)
        away["Auto-Submitted"] = "auto-replied"
        bench.send(away, GABRIEL)
        bench.reply(request, "approve", GABRIEL)

    assert trip(away_then_back).code == 0


def test_silence_ends_in_a_failure(trip):
    ran = trip(lambda request: None, timeout=0.2)
    assert ran.code == 1 and "No reply came" in ran.said("reply", "failure")


def test_a_request_that_cannot_leave_is_not_waited_for(doctor, bench):
    bench.faults.tempfail_before_data = 5
    assert "451" in doctor("--round-trip").said("request", "failure")


def test_only_an_approver_is_written_to(doctor, bench):
    ran = doctor("--round-trip", "--to", MALLORY)
    assert (ran.code, bench.accepted) == (1, [])
    assert GABRIEL in ran.said("request", "failure")


def test_a_signature_is_learnt_before_the_first_real_request(trip, says, site):
    signed = "approve\n\nGabriel\nMaking spreadsheets sing"
    assert "Making spreadsheets sing" in trip(says(signed)).said("verdict", "ok")
    run = site.propose()
    site.reply(run, signed)
    site.poll()
    assert site.effects() == [run]
