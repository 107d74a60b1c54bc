"""Servers that keep to the standards in their own way, or not quite."""

import pytest

from gateway.core.errors import ConfigError, Unavailable
from tests.bench import GATEWAY, HOST, compose
from tests.providers.standins.mail import smtp
from tests.site import GABRIEL


@pytest.mark.parametrize("lacking", ["PLAIN", "LOGIN"])
def test_accented_password_opens_smtp_by_either_mechanism(site, tls, account, monkeypatch, lacking):
    account.password = "Contraseña-€"
    monkeypatch.setenv("GATEWAY_PASSWORD", account.password)
    with smtp(tls, account, auth_exclude_mechanism=[lacking]) as port:
        site.configure(mailbox={"smtp": f"smtp://{HOST}:{port}"})
        site.propose()
    assert len(account.delivered_to(GABRIEL)) == 1


def test_accented_password_opens_imap_that_offers_only_login(app_password, monkeypatch):
    app_password.account.password = "Contraseña-€"
    monkeypatch.setenv("GATEWAY_PASSWORD", app_password.account.password)
    app_password.reply(run := app_password.propose())
    app_password.poll()
    assert app_password.effects() == [run]


def test_server_that_wants_id_opens_its_folders(app_password):
    app_password.imap.wants_id = True
    app_password.reply(run := app_password.propose())
    app_password.poll()
    assert app_password.effects() == [run]


@pytest.mark.parametrize("junk", ["Correo no deseado", "INBOX.Courrier ind&AOk-sirable", "INBOX/&BCEEPwQwBDw-"])
def test_yes_in_an_unmarked_junk_folder_is_read_in_any_language(app_password, junk):
    app_password.imap.names = ("Enviados", junk)
    run = app_password.propose()
    app_password.account.receive(app_password.answer(run), "SPAM")
    app_password.poll()
    assert app_password.effects() == [run]


@pytest.mark.parametrize(
    ("answer", "failure", "said"),
    [
        ("BAD User is authenticated but not connected.", ConfigError, "refused the login .* but not connected. Check"),
        ("NO Mailbox is being moved", Unavailable, "answered: .*Mailbox is being moved"),
    ],
)
def test_imap_refusal_is_not_blamed_on_the_network(app_password, answer, failure, said):
    app_password.imap.refusal = answer
    with pytest.raises(failure, match=said):
        app_password.poll()


def test_refused_imap_login_gives_the_servers_reason(app_password):
    app_password.account.password = "changed"
    with pytest.raises(ConfigError, match=r": \[AUTHENTICATIONFAILED\] Invalid credentials \(Failure\)\. Check"):
        app_password.poll()


def test_reply_with_its_subject_cut_is_tied_though_the_server_replaced_our_id(app_password):
    app_password.account.replaces_ids = True
    run = app_password.propose()
    (request,) = app_password.account.delivered_to(GABRIEL)
    reply = compose(GABRIEL, GATEWAY, "Re: [REVIEW] Deploy the site", "approve")
    reply["In-Reply-To"] = request["Message-ID"]
    reply["References"] = f"{request['References']} {request['Message-ID']}"
    app_password.account.receive(reply)
    app_password.poll()
    assert app_password.effects() == [run]


def test_refused_smtp_login_gives_the_servers_reason(app_password):
    app_password.account.password = "changed"
    said = r"refused the login of \S+: 535 5\.7\.8 Authentication credentials invalid\. Check the password"
    with pytest.raises(ConfigError, match=said), app_password.app.transport.open():
        pass


def test_daily_sending_limit_puts_a_request_off_and_does_not_drop_it(app_password):
    app_password.account.smtp_refusal = "550 5.4.5 Daily user sending limit exceeded."
    run = app_password.propose()
    app_password.account.smtp_refusal = None
    app_password.restart()
    app_password.poll()
    assert (app_password.state(run), len(app_password.account.delivered_to(GABRIEL))) == ("pending", 1)
