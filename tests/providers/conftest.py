import ssl

import pytest

from tests.bench import GATEWAY, HOST
from tests.providers.hosted import Hosted, OnGmailApi
from tests.providers.standins.account import Account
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
