import socket
import ssl

import pytest
import requests

from tests.bench import GATEWAY, HOST
from tests.providers.hosted import Hosted, OnGmailApi
from tests.providers.standins.account import Account
from tests.providers.standins.entra import CLIENT_ID, CLIENT_SECRET, TENANT, Entra
from tests.providers.standins.google import Google
from tests.providers.standins.mail import Imap, smtp


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home" / ".config"))
    monkeypatch.setenv("no_proxy", HOST)


@pytest.fixture(scope="session")
def tls(running_bench):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(running_bench.root / "server.pem")
    return context


@pytest.fixture
def account():
    return Account(GATEWAY)


@pytest.fixture
def unauthorized(site, tls, account):
    with Google(tls, account) as google:
        yield OnGmailApi(site, account, google)


@pytest.fixture
def api(unauthorized):
    unauthorized.authorize()
    return unauthorized


@pytest.fixture
def app_password(site, tls, account):
    with Imap(tls, account) as imap, smtp(tls, account) as smtp_port:
        servers = {"imap": f"imaps://{HOST}:{imap.port}", "smtp": f"smtp://{HOST}:{smtp_port}"}
        site.configure(mailbox={"provider": "gmail", "authserv_id": None} | servers)
        hosted = Hosted(site, account)
        hosted.imap = imap
        yield hosted


@pytest.fixture(params=["api", "app_password"])
def gmail(request):
    """Both set-ups, for what must hold in each."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def microsoft(site, tls, account, monkeypatch):
    resolve = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host == HOST, f"msal reached for {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    hosted = Hosted(site, account)
    hosted.smtp_is_on = True

    class AsSmtpSeesIt:
        """The account, under the name of whoever signed in."""

        address = property(lambda self: entra.address if hosted.smtp_is_on else None)

        def __getattr__(self, name):
            return getattr(account, name)

    with (
        Entra(tls, GATEWAY) as entra,
        Imap(tls, account, entra.access_tokens) as imap,
        smtp(tls, AsSmtpSeesIt(), entra.access_tokens) as smtp_port,
    ):
        servers = {"imap": f"imaps://{HOST}:{imap.port}", "smtp": f"smtp://{HOST}:{smtp_port}", "login_url": entra.url}
        oauth = {"auth": "oauth", "client_id": CLIENT_ID, "tenant": TENANT, "token_file": "token.json"}
        site.configure(mailbox={"provider": "microsoft", "password_env": None, "authserv_id": None} | servers | oauth)
        hosted.entra, hosted.token_file = entra, site.folder / "token.json"
        yield hosted


@pytest.fixture
def as_application(microsoft, monkeypatch):
    (mounted := microsoft.folder / "app-secret").write_text(f"{CLIENT_SECRET}\n")
    monkeypatch.setenv("APP_SECRET_FILE", str(mounted))
    microsoft.configure(mailbox={"client_secret_env": "APP_SECRET"})
    return microsoft


@pytest.fixture
def browser(microsoft, monkeypatch):
    def visit(url):
        page = requests.get(url, verify=microsoft.bench.ca_file, timeout=30).json()
        requests.post(page["action"].replace("localhost", HOST), page["form"], timeout=30)

    monkeypatch.setattr("webbrowser.open", visit)
