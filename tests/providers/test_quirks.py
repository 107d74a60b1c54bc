"""Servers that keep to the standards in their own way, or not quite."""

import pytest

from gateway.core.errors import ConfigError
from tests.bench import HOST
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
