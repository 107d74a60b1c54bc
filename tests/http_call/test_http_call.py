"""The `http` executor, against an API on this machine."""

import json
import ssl
import threading
import tomllib
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest

from gateway.config import load_settings
from gateway.core.errors import ConfigError, ProposalError
from gateway.core.settings.http_call import final_url
from gateway.setup.check_scopes import check_scopes
from tests.bench import HOST
from tests.doors.support import free_port
from tests.site import GABRIEL, eventually, html_of, text_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "any_call"
SECRET = "sk/live+7Qx=Zebra9"
LONG_ID = 1_288_834_974_657_110_017


def answer(status, body=b"{}", *headers):
    head = "".join(f"{line}\r\n" for line in (f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers))
    return f"{head}\r\n".encode() + body


class Api(ThreadingHTTPServer):
    """Notes each call, and gives `reply`. With `drips`, it then sends a byte now and then, for as long as it can."""

    reply, drips = answer(200), False

    def __init__(self):
        super().__init__((HOST, 0), _Handler)
        self.calls, self.closing = [], threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.calls.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))))
        with suppress(OSError):
            self.wfile.write(self.server.reply)
            while self.server.drips and not self.server.closing.wait(0.1):
                self.wfile.write(b"x")

    do_GET = do_CONNECT = do_POST


@pytest.fixture
def api(site):
    """With the example's scope, aimed at it."""
    with Api() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        scope = tomllib.loads((EXAMPLE / "gateway.toml").read_text())["scopes"]["refund"]
        server.url = scope["url"].replace("https://api.example.com", f"http://{HOST}:{server.server_port}")
        (site.folder / "pay.env").write_text(f"PAY_KEY={SECRET}\n")
        site.scope("refund", **scope | {"url": server.url})
        yield server
        server.closing.set()
        server.shutdown()


def refund(site, **fields):
    return site.propose(**json.loads((EXAMPLE / "proposal.json").read_text()) | fields)


@pytest.mark.promise(1, 9)
def test_call_is_the_one_shown_and_its_secret_reaches_only_the_api(site, api, monkeypatch, caplog):
    monkeypatch.setenv("http_proxy", f"http://{HOST}:{free_port()}")
    monkeypatch.setenv("NETRC", str(netrc := site.folder / "netrc"))
    netrc.write_text("default login someone password else\n")
    echoes = [SECRET, quote(SECRET, safe=""), b64encode(SECRET.encode()).decode(), json.dumps(SECRET)]
    api.reply = answer(201, json.dumps({"id": LONG_ID, "echo": echoes}).replace("/", "\\/").encode())
    run = refund(site)
    for shown in (text_of(site.request(run)), html_of(site.request(run))):
        assert f"POST {api.url.format(order='A-1042')}" in shown
    assert api.calls == []
    assert site.approve(run) == "done"
    site.poll()
    ((path, headers, body),) = api.calls
    assert (path, json.loads(body)) == ("/v1/orders/A-1042/refunds", {"order": "A-1042", "cents": 2500})
    assert (headers["Authorization"], headers["Idempotency-Key"]) == (f"Bearer {SECRET}", run)
    output = site.result(run)["result"]["output"]
    assert output == {"id": str(LONG_ID), "echo": ["[secret]", "[secret]", "[secret]", '"[secret]"']}
    assert str(LONG_ID) in text_of(site.mails(run)[-1])
    assert [path for path in site.runs.rglob("*") if path.is_file() and b"Zebra9" in path.read_bytes()] == []
    assert "Zebra9" not in caplog.text


def test_long_id_leaves_with_every_digit(site, api):
    site.scope("notes", approvers=[GABRIEL], executor="http", url=api.url)
    assert site.approve(refund(site, decision_scope="notes", payload={"order": LONG_ID})) == "done"
    ((path, _, body),) = api.calls
    assert (path, json.loads(body)) == (f"/v1/orders/{LONG_ID}/refunds", {"order": LONG_ID})


def test_no_payload_steers_the_url():
    pattern = "https://api.test/orders/{order}/refunds"
    texts = (
        "",
        " ",
        ".",
        "..",
        "．．",
        "../keys",
        "a/b",
        "a／b",
        "a\\b",
        "%2e%2e",
        "a?b",
        "a#b",
        "..;",
        "a\n",
        "\u202ea",
    )
    for value in (*texts, "x" * 201, None, True, 1.5, ["a"], {"a": 1}):
        with pytest.raises(ProposalError, match=r"payload\.order"):
            final_url(pattern, {"order": value})
    for value, segment in ((LONG_ID, LONG_ID), (str(LONG_ID), LONG_ID), ("a@ñ {order}", "a%40%C3%B1%20%7Border%7D")):
        assert final_url(pattern, {"order": value}) == f"https://api.test/orders/{segment}/refunds"


def test_scope_that_would_leak_its_secret_or_let_a_payload_pick_the_host_does_not_load(site, api):
    urls = (
        "http://api.test/",
        "https://{host}/",
        "https://api.test{x}",
        "https://api.test/?q={x}",
        "https://a:b@c.test/",
    )
    wrong = [{"url": url} for url in (*urls, "https://api.test/${KEY}", "https://api.test/%2{x}")]
    wrong += [{"headers": one} for one in ({"X-Api-Key": SECRET}, {"Host": "other.test"}, {"X": "a\r\nb: c"})]
    for keys in wrong:
        site.scope("refund", headers=None)
        site.scope("refund", **{"url": api.url} | keys)
        with pytest.raises(ConfigError, match=next(iter(keys))) as error:
            load_settings(site.config_file)
        assert SECRET not in str(error.value)


def test_get_is_not_refused_for_a_default_that_its_url_has_no_place_for(site, api):
    site.scope("refund", method="GET", schema={"properties": {"order": {"default": 7}, "cents": {"default": 100}}})
    run = refund(site, payload={})
    assert (site.approve(run), site.plan(run)["payload"]) == ("done", {"order": 7})
    assert [path for path, _, _ in api.calls] == ["/v1/orders/7/refunds"]


def test_nobody_is_asked_about_a_call_that_could_not_be_made_whole(site, api):
    with pytest.raises(ProposalError, match="files"):
        refund(site, files={"a.txt": b"a"})
    site.scope("refund", method="GET")
    with pytest.raises(ProposalError, match=r"payload\.cents would not be sent"):
        refund(site)
    (site.folder / "pay.env").write_text("OTHER=1\n")
    with pytest.raises(ConfigError, match="PAY_KEY"):
        refund(site)
    assert any(one.status == "failure" and "PAY_KEY" in one.detail for one in check_scopes(site.app.settings))


@pytest.mark.slow
@pytest.mark.promise(5)
@pytest.mark.parametrize(
    ("reply", "drips", "state"),
    [
        (answer(402, f"Bad key {SECRET}".encode()), False, "failed"),
        (answer(503), False, "unknown"),
        (answer(307, b"", "Location: /v1/keys"), False, "unknown"),
        (b"", False, "unknown"),
        (answer(200, b"x" * 100)[:-50], False, "unknown"),
        (b"HTTP/1.1 200 OK\r\nX-Slow: ", True, "unknown"),
        (b"HTTP/1.1 200 OK\r\n\r\n", True, "unknown"),
        (answer(200, SECRET.encode() * 100_000), False, "done"),
    ],
    ids=["4xx", "5xx", "redirect", "silence", "broken", "slow headers", "slow body", "huge"],
)
def test_call_is_made_once_and_doubt_is_not_called_failure(site, api, reply, drips, state):
    api.reply, api.drips = reply, drips
    site.scope("refund", timeout="1s" if drips else "30s")
    run = refund(site)
    assert site.approve(run) == state
    site.restart()
    site.poll()
    stored = json.dumps(site.result(run))
    assert (len(api.calls), "sk/" in stored, len(stored) < 300_000) == (1, False, True)


@pytest.mark.slow
def test_call_that_never_connected_is_tried_again(site, api, monkeypatch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site.bench.root / "server.pem")
    api.socket = context.wrap_socket(api.socket, server_side=True)
    site.scope("refund", url=api.url.replace("http:", "https:"))
    run = refund(site)
    assert (site.approve(run), api.calls) == ("approved", [])  # Its certificate is not trusted.
    monkeypatch.setenv("SSL_CERT_FILE", str(site.bench.ca_file))
    eventually(lambda: site.restart() or site.poll() or site.state(run) == "done", 60)
    assert len(api.calls) == 1


@pytest.mark.slow
@pytest.mark.promise(9)
def test_proxy_learns_the_host_and_never_the_secret(site, api, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://{HOST}:{api.server_port}")
    monkeypatch.setenv("no_proxy", HOST)
    site.scope("refund", url="https://api.invalid/v1/orders/{order}/refunds")
    api.reply = answer(403)
    assert site.approve(refund(site)) == "approved"
    assert {(path, headers["Authorization"]) for path, headers, _ in api.calls} == {("api.invalid:443", None)}


@pytest.mark.slow
@pytest.mark.promise(1)
@pytest.mark.parametrize("key", ["url", "method", "headers"])
def test_config_change_during_the_wait_does_not_redirect_a_yes(site, api, key):
    run = refund(site)
    site.scope("refund", **{key: {"url": f"{api.url}/all", "method": "DELETE", "headers": {"X-Live": "1"}}[key]})
    assert (site.approve(run) in ("cancelled", "tampered"), api.calls) == (True, [])


@pytest.mark.slow
@pytest.mark.promise(1)
def test_yes_outlasts_a_new_secret_and_not_another_account(site, api):
    site.scope("refund", headers={"X-Account": "${ACCOUNT}"})
    (site.folder / "pay.env").write_text("PAY_KEY=old-key\nACCOUNT=sandbox\n")
    first, second = refund(site), refund(site, payload={"order": "B-7", "cents": 1})
    (site.folder / "pay.env").write_text("PAY_KEY=new-key\nACCOUNT=sandbox\n")
    assert site.approve(first) == "done"
    (site.folder / "pay.env").write_text("PAY_KEY=new-key\nACCOUNT=live\n")
    site.approve(second)
    assert site.run(second).ending.reason == "bound_changed"
    assert [(sent["Authorization"], sent["X-Account"]) for _, sent, _ in api.calls] == [("Bearer new-key", "sandbox")]


@pytest.mark.promise(10)
def test_stop_before_the_start_is_not_lost(site, api):
    site.reply(run := refund(site))
    site.reply(run, "stop")
    site.poll()
    assert (site.state(run), api.calls) == ("rejected", [])
