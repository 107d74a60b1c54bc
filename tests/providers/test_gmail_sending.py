"""Sending by API: one request, to exactly the recipients, with a truthful outcome."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.core.errors import ConfigError, OutcomeUnknown, Unavailable, Undeliverable
from tests.bench import GATEWAY, compose
from tests.bench.messages import on_the_wire
from tests.providers.standins.google import error
from tests.providers.standins.https import HANG_UP
from tests.site import ANA, CARLA, GABRIEL, GAMA, SOFI


def mail(to=SOFI, **headers):
    message = compose(GATEWAY, to, "News", "Hello.\nBcc: not-a-header@example.net\n")
    for name, value in headers.items():
        message[name] = value
    return on_the_wire(message)


def send(api, raw, recipients=(SOFI,)):
    with api.app.transport.open() as session:
        return session.send(raw, recipients)


def receivers(api):
    return sorted(to for to, _ in api.account.deliveries)


def test_connection_dropped_during_a_send_makes_one_request_and_is_unknown(api):
    api.google.faults["messages.send"] = [lambda handle: (handle(), HANG_UP)[1]]
    with pytest.raises(OutcomeUnknown):
        send(api, mail())
    assert (api.google.calls.count("messages.send"), receivers(api)) == (1, [SOFI])


@pytest.mark.parametrize(
    ("answer", "failure"),
    [
        (error(401, "authError"), Unavailable),
        (error(429, "rateLimitExceeded"), Unavailable),
        (error(403, "userRateLimitExceeded"), Unavailable),
        (error(403, "insufficientPermissions"), ConfigError),
        (error(403, "accessNotConfigured"), ConfigError),
        (error(400, "failedPrecondition"), Unavailable),
        (error(400, "invalidArgument"), Undeliverable),
        ((413, b"Too large"), Undeliverable),
        (error(500, "backendError"), OutcomeUnknown),
        ((502, b"<html>Bad gateway</html>"), OutcomeUnknown),
        ((200, b"<html></html>"), OutcomeUnknown),
        ((307, b"", {"Location": "/upload/gmail/v1/users/me/messages/send?uploadType=multipart"}), OutcomeUnknown),
    ],
    ids=lambda value: str(value[0]) if isinstance(value, tuple) else value.__name__,
)
@pytest.mark.slow
def test_failed_send_is_not_repeated_or_mistaken_for_another_kind(api, answer, failure):
    api.google.faults["messages.send"] = [answer]
    with pytest.raises(failure):
        send(api, mail())
    assert api.google.calls.count("messages.send") == 1


def test_refused_connection_is_known_not_to_have_sent(api):
    with api.app.transport.open() as session:
        api.google.__exit__()
        with pytest.raises(Unavailable, match="no connection"):
            session.send(mail(), [SOFI])


def test_revoked_token_shows_before_anything_is_sent(api):
    send(api, mail())
    api.google.revoke()
    with pytest.raises(ConfigError), api.app.transport.open():
        pass


def test_recipient_who_is_skipped_gets_nothing_and_hidden_ones_stay_hidden(api):
    raw = mail(f'"Pérez, Sofi" <Sofi@Example.net>, Gama <{GAMA}>', Cc=f"{ANA}, {GAMA}", Bcc=GABRIEL)
    assert send(api, raw, [SOFI, ANA, CARLA]).accepted == [SOFI, ANA, CARLA]
    assert receivers(api) == [ANA, CARLA, SOFI]
    _, got = api.account.deliveries[0]
    assert got.partition(b"\r\n\r\n")[2] == raw.partition(b"\r\n\r\n")[2]
    assert CARLA.encode() not in got
    [seen] = api.account.delivered_to(SOFI)
    assert ([to.display_name for to in seen["To"].addresses], seen["Cc"]) == (["Pérez, Sofi"], ANA)


def test_mail_whose_every_named_recipient_is_skipped_still_reaches_the_rest(api):
    send(api, mail(GAMA), [SOFI])
    assert receivers(api) == [SOFI]


def test_failure_to_read_the_new_id_back_is_not_a_failed_send(api):
    assert send(api, mail()).message_id == api.account.messages[0]["Message-ID"]
    api.google.faults["messages.get"] = [error(500, "backendError")]
    delivery = send(api, mail())
    assert (delivery.accepted, delivery.message_id) == ([SOFI], None)


def test_preview_under_an_id_that_we_never_learned_approves_nothing(api):
    api.be_own_approver()
    api.google.faults["messages.get"] = [error(500, "backendError")]
    run = api.propose(summary="approve")
    api.poll()
    assert api.state(run) == "pending"
    api.self_reply(run)
    api.poll()
    assert api.effects() == [run]


def test_receipt_stays_in_the_thread_and_reaches_the_archive(api):
    api.configure(audit_bcc=[CARLA])
    run = api.propose()
    api.reply(run)
    api.poll()
    request, receipt = api.sent(run)
    assert receipt.thread == request.thread
    assert receivers(api) == [CARLA, GABRIEL, GABRIEL]


def approve_mail(api, subject, to, **more):
    api.scope("mail", approvers=[GABRIEL], executor="send_email")
    payload = {"to": to, "subject": subject, "text": "The launch is on Monday."} | more
    run = api.propose(decision_scope="mail", summary=subject, payload=payload, files={"plan.pdf": b"%PDF\0\xff"})
    api.reply(run)
    api.poll()
    return run


@pytest.mark.promise(6)
def test_duplicate_lock_holds_although_the_api_goes_by_headers(api):
    approve_mail(api, "Launch", [SOFI])
    run = approve_mail(api, "About the launch", [SOFI, GAMA], bcc=[CARLA])
    assert api.state(run) == "done"
    assert [to for to in receivers(api) if to != GABRIEL] == [CARLA, GAMA, SOFI]
    [attachment] = api.account.delivered_to(GAMA)[0].iter_attachments()
    assert attachment.get_content() == b"%PDF\0\xff"


@pytest.mark.promise(5)
def test_approved_mail_whose_answer_is_lost_ends_unknown_and_is_never_resent(api):
    preview = None
    api.google.faults["messages.send"] = [preview, lambda handle: (handle(), HANG_UP)[1]]
    run = approve_mail(api, "Launch", [SOFI])
    api.restart()
    api.poll()
    assert (api.state(run), receivers(api).count(SOFI)) == ("unknown", 1)


def test_sends_from_several_threads_do_not_mix(api):
    people = [SOFI, GAMA, ANA, CARLA] * 2
    transport = api.app.transport

    def send_to(person):
        with transport.open() as session:
            return session.send(mail(person), [person]).message_id

    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(send_to, people))
    assert [api.account.with_id(id)[0]["To"] for id in ids] == people
