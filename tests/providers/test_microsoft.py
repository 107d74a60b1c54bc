"""Microsoft 365: msal's tokens, as XOAUTH2 on IMAP and SMTP."""

import stat

import pytest

from gateway.core.errors import ConfigError, Unavailable
from gateway.mail.account import account_advice
from gateway.mail.microsoft import MicrosoftLogin
from tests.bench import GATEWAY, HOST
from tests.providers.hosted import approve, authorize, sign_in
from tests.providers.standins.entra import TENANT
from tests.site import ANA, GABRIEL


def test_sign_in_needs_no_device_flow_which_tenants_block(microsoft, browser):
    microsoft.entra.allows_public_clients = False
    assert f"{microsoft.entra.url}/{TENANT}/oauth2/v2.0/authorize?" in authorize(microsoft)
    approve(microsoft, run := microsoft.propose())
    assert (microsoft.effects(), microsoft.entra.grants) == ([run], ["authorization_code"])


def test_refusal_in_the_browser_gives_microsofts_reason_and_keeps_nothing(microsoft, browser):
    microsoft.entra.declines = True
    with pytest.raises(ConfigError, match="AADSTS65004: User declined"):
        authorize(microsoft)
    assert not microsoft.token_file.exists()


def test_doctor_warns_of_a_colleague_whose_reply_would_be_refused(microsoft):
    assert "colleagues" not in microsoft.doctor("warning")
    microsoft.scope(approvers=[GABRIEL, "boss@example.org"])
    assert "colleagues" in microsoft.doctor("warning")
    microsoft.configure(mailbox={"trust_exchange_internal": True})
    assert "colleagues" not in microsoft.doctor("warning")


def test_device_flow_once_serves_the_whole_loop(microsoft):
    assert "enter the code F7KQ2" in authorize(microsoft, "--device-code")
    assert stat.S_IMODE(microsoft.token_file.stat().st_mode) == 0o600
    approve(microsoft, run := microsoft.propose())
    assert microsoft.effects() == [run]
    assert len(microsoft.account.delivered_to(GABRIEL)) == 2
    assert set(microsoft.entra.grants) == {"device_code"}


def test_application_needs_no_person_and_keeps_no_file(as_application):
    approve(as_application, run := as_application.propose())
    assert (as_application.effects(), as_application.entra.grants) == ([run], ["client_credentials"])
    assert not as_application.token_file.exists()
    assert "APP_SECRET" in as_application.app.settings.secret_variables


@pytest.mark.parametrize("who", ["microsoft", "as_application"])
def test_refused_token_is_replaced_and_not_offered_again(request, who):
    hosted = request.getfixturevalue(who)
    if who == "microsoft":
        sign_in(hosted)
    hosted.propose()
    hosted.entra.access_tokens.clear()
    with pytest.raises(ConfigError, match=r"SMTP server .* refused the login"), hosted.app.transport.open():
        pass
    hosted.poll()
    assert len(hosted.entra.access_tokens) == 1


def test_new_refresh_token_is_kept(microsoft):
    sign_in(microsoft)
    microsoft.entra.access_tokens.clear()
    with pytest.raises(ConfigError, match=r"IMAP server .* refused the login"):
        microsoft.poll()
    microsoft.poll()
    first, second = microsoft.entra.refresh_tokens
    assert second in microsoft.token_file.read_text() and first not in microsoft.token_file.read_text()


def test_revoked_consent_says_what_to_do_and_new_consent_needs_no_restart(microsoft):
    sign_in(microsoft)
    login = MicrosoftLogin(microsoft.app.settings)
    microsoft.entra.refresh_tokens.clear()
    login.refused()
    with pytest.raises(ConfigError, match=r"AADSTS50173.*revoked\. Run `gateway authorize`\.$"):
        login.secret()
    sign_in(microsoft)
    assert login.secret() in microsoft.entra.access_tokens


@pytest.mark.parametrize(
    ("trouble", "complaint"),
    [
        ({"allows_public_clients": False}, "Allow public client flows"),
        ({"device_answers": ["authorization_declined"]}, "has not agreed.* without --device-code"),
        ({"withheld": "SMTP.Send"}, "did not grant SMTP.Send"),
    ],
)
def test_failed_sign_in_is_explained_and_keeps_nothing(microsoft, trouble, complaint):
    vars(microsoft.entra).update(trouble)
    with pytest.raises(ConfigError, match=complaint):
        sign_in(microsoft)
    assert not microsoft.token_file.exists()


def test_another_persons_sign_in_is_kept_only_if_it_opens_the_mailbox(microsoft):
    microsoft.entra.address = ANA  # As with a shared mailbox.
    sign_in(microsoft)
    kept = microsoft.token_file.read_bytes()
    microsoft.entra.opens_the_mailbox = False
    with pytest.raises(ConfigError, match=f"signed in as {ANA}"):
        sign_in(microsoft)
    assert microsoft.token_file.read_bytes() == kept


def test_doctor_names_missing_consent_once_and_passes_after_it(microsoft):
    assert microsoft.doctor("failure") == ["consent"]
    sign_in(microsoft)
    assert {"consent", "reading", "sending"} <= set(microsoft.doctor("ok"))


def test_outage_is_not_taken_for_a_bad_login(as_application):
    login = MicrosoftLogin(as_application.app.settings)
    for _ in ("at discovery", "at the token endpoint"):
        as_application.entra.outage = True
        with pytest.raises(Unavailable):
            login.secret()
        login, as_application.entra.outage = MicrosoftLogin(as_application.app.settings), False
        login.secret()
        login.refused()


def test_wrong_secret_or_tenant_is_named(as_application, monkeypatch):
    monkeypatch.setenv("APP_SECRET", "stale")
    assert "the secret in APP_SECRET" in account_advice(as_application.app.settings)[0].remedy
    monkeypatch.delenv("APP_SECRET")
    monkeypatch.delenv("APP_SECRET_FILE")
    assert "APP_SECRET is not set" in account_advice(as_application.app.settings)[0].detail
    as_application.configure(mailbox={"tenant": "other.example", "client_secret_env": None})
    with pytest.raises(ConfigError, match=r"Check mailbox\.tenant"):
        sign_in(as_application)


def test_relay_sends_with_its_own_login_and_needs_no_smtp_consent(microsoft):
    relay = {"smtp": f"smtp://{HOST}:{microsoft.bench.smtp_port}", "relay": {"password_env": "GATEWAY_PASSWORD"}}
    microsoft.configure(mailbox=relay)
    microsoft.entra.withheld = "SMTP.Send"
    sign_in(microsoft)
    run = microsoft.propose()
    microsoft.poll()
    assert (len(microsoft.mails(run)), microsoft.account.deliveries) == (1, [])


def test_shared_mailbox_signs_in_to_smtp_as_the_person(microsoft):
    microsoft.entra.address = ANA
    sign_in(microsoft)
    approve(microsoft, run := microsoft.propose())
    assert microsoft.effects() == [run]
    assert microsoft.account.delivered_to(GABRIEL)[0]["From"].addresses[0].addr_spec == GATEWAY


def test_authorize_finds_that_smtp_is_off_and_names_the_way_out(microsoft):
    microsoft.smtp_is_on = False
    with pytest.raises(ConfigError, match='Security defaults turn SMTP off: set send_with = "graph"'):
        sign_in(microsoft)
    assert not microsoft.token_file.exists()
