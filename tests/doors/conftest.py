import httpx
import pytest

from gateway import Gateway
from gateway.doors.http.server import serve_api
from tests.doors.support import free_port, new_key
from tests.site import GABRIEL


@pytest.fixture
def site(site, tmp_path, monkeypatch):
    """With the scopes of docs/reference/agents.md."""
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    for name in ("refund", "claude_code"):
        site.scope(name, approvers=[GABRIEL], executor="caller")
    return site


@pytest.fixture
def url(site):
    """The API alone is served, so the test decides when the mailbox is read."""
    site.configure(http={"listen": (port := free_port())})
    with serve_api(site.app):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def client(site, url):
    """Makes a bare HTTP client with a key, by default a new one."""
    clients = []

    def make(key=None):
        headers = {"Authorization": f"Bearer {key or new_key(site, f'robot{len(clients)}')}"}
        clients.append(httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False))
        return clients[-1]

    yield make
    for each in clients:
        each.close()


@pytest.fixture
def local(site):
    with Gateway(site.config_file) as gateway:
        yield gateway


@pytest.fixture
def remote(site, url):
    with Gateway(url=url, api_key=new_key(site)) as gateway:
        yield gateway


@pytest.fixture(params=["local", "remote"])
def door(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def elsewhere(site, url, tmp_path):
    """Options for `site.cli` and `site.spawn` that make an agent's machine: a key, no config and no mail password."""
    (folder := tmp_path / "agent").mkdir()
    return {"cwd": folder, "env": {"HOME": str(folder), "GATEWAY_URL": url, "GATEWAY_API_KEY": new_key(site, "agent")}}
