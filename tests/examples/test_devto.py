"""The DEV.to example, with its own config, against a local stand-in for POST /api/articles."""

import json
import shutil
import socket
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from gateway.core.errors import ProposalError
from tests.site import text_of

pytestmark = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("jq")), reason="needs curl and jq")

EXAMPLE = Path(__file__).parents[2] / "examples" / "devto"
KEY = "stand-in-key-4711"
URL = "https://dev.example/gabriel/meet-the-new-dashboard-1a2b"


class Articles(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        path = self.requestline.split()[1]  # `self.path` would hide a doubled slash.
        server.requests.append((path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        status, body = server.answer if self.headers["api-key"] == KEY else (401, '{"error":"unauthorized"}')
        if status is not None:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Location", "/api/articles")
            self.end_headers()
            self.wfile.write(body.encode())

    def do_PUT(self):
        self.server.updates += 1
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def devto(site):
    scope = tomllib.loads((EXAMPLE / "gateway.toml").read_text())["scopes"]["publish_post"]
    shutil.copy(EXAMPLE.parent / "publish_devto.sh", site.folder.parent)
    shutil.copy(EXAMPLE / "payload.schema.json", site.folder)
    site.scope("publish_post", **scope)
    with HTTPServer(("127.0.0.1", 0), Articles) as server:
        server.requests, server.answer = [], (201, json.dumps({"id": 7, "url": URL, "title": "x"}))
        server.updates = 0
        point_at(site, server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def point_at(site, port, key=KEY):
    (site.folder / "devto.env").write_text(f"DEVTO_API_KEY={key}\nDEVTO_URL=http://127.0.0.1:{port}/\n")


def publish(site, post=b"Hello.\n", **payload):
    run = site.propose({"post.md": post}, decision_scope="publish_post", payload={"title": "Hello"} | payload)
    site.approve(run)
    return site.result(run)


@pytest.mark.slow
def test_sample_proposal_is_published_and_its_url_is_reported(site, devto):
    run = json.loads(site.cli("propose", EXAMPLE / "proposal.json", "--json").stdout)["run_id"]
    assert devto.requests == []
    assert site.approve(run) == "done"
    [(path, headers, body)] = devto.requests
    payload = json.loads((EXAMPLE / "proposal.json").read_text())["payload"]
    assert json.loads(body) == {"article": payload | {"body_markdown": (EXAMPLE / "post.md").read_text()}}
    assert (path, headers["Accept"]) == ("/api/articles", "application/vnd.forem.api-v1+json")
    assert site.result(run)["result"]["output"] == {"url": URL, "id": 7}
    assert URL in text_of(site.mails(run)[-1])


def test_title_and_post_are_not_altered_on_the_way(site, devto):
    title, post = 'It\'s "$(here)" `now` \\n', "  ñ€🎉 $HOME \\ %s\r\n" * 20_000 + "\n\n"
    assert publish(site, post.encode(), title=title, published=False)["status"] == "done"
    assert json.loads(devto.requests[0][2])["article"] == {"title": title, "published": False, "body_markdown": post}


def test_key_is_on_no_command_line(site, devto, monkeypatch):
    site.script(f'echo "$@" > arguments; exec {shutil.which("curl")} "$@"', "curl")
    monkeypatch.setenv("PATH", str(site.folder), prepend=":")
    assert publish(site)["status"] == "done"
    arguments = (site.folder / "arguments").read_text()
    assert "/api/articles" in arguments and KEY not in arguments


def test_front_matter_is_shown_and_hashed_as_the_payload_and_an_id_updates_that_post(site, devto):
    post = "---\ntitle: 1984\ntags: llm, email\nid: 7 # Mine\nseries: null\ndescription:\ncover_image: https://a.example/c.png\n"
    post += "---\n\nAño `![a](b)`\n"
    files = {"post.md": post.replace("\n", "\r\n").encode("utf-8-sig")}
    run = site.propose(files, decision_scope="publish_post", payload={"ai_disclosure_level": "some_ai"})
    for shown in ('Title: "1984"', "Tags: llm, email", "Public: yes (by default)", "Replaces post: 7", "| Año"):
        assert shown in text_of(site.request(run))
    assert site.approve(run) == "done"
    [(path, _, body)] = devto.requests
    assert (path, devto.updates) == ("/api/articles/7", 1)
    assert json.loads(body)["article"] == {
        "title": "1984",
        "tags": ["llm", "email"],
        "published": True,
        "main_image": "https://a.example/c.png",
        "ai_disclosure_level": "some_ai",
        "body_markdown": "Año `![a](b)`\r\n",
    }


@pytest.mark.parametrize(
    ("post", "cause"),
    [
        (b"---\ntitle: Other\n---\nHello", "disagree about 'title'"),
        (b"---\nseries: One: two\n---\nHello", "line 2; put quotes"),
        (b"---\npublished: false\nHello", "no closing line"),
        (b"---\n---\n---\npublished: true\n---\nHello", "second block"),
        (b"---\ntags: &a [x]\nseries: *a\n---\nHello", "starts with"),
        (b"---\ntags: a, b, c, d, e\n---\nHello", "too long"),
        (b"-----\nHello", "starts with front matter"),
        (b'---\nseries: "\\UFFFFFFFF"\n---\nHello', "not YAML"),
        pytest.param(b"---\ntags: " + b"[" * 9000 + b"\n---\nHello", "nested more than", id="brackets"),
        (b"Ma\xf1ana", "not valid UTF-8"),
        (b"![ok](https://a.example/a.png) ![chart](./chart.png)", "proposal: The image ./chart.png is not on the web"),
        (b"<img alt=a src='chart.png'>", "chart.png is not"),
        (b"![a][1]\n\n[1]: img/chart.PNG", "chart.PNG is not"),
        (b"![Figure [1]](chart.png)", "chart.png is not"),
        (b"![[chart.png]]", "chart.png is not"),
        (b"---\nseries: We are #1\n---\nHello", "line 2, # starts a comment"),
        (b"---\ntags: #llm, #email\n---\nHello", "line 2, # starts a comment"),
        (b"---\nid: 7\n---\nHello", "update replaces the tags"),
        (b"\n", "empty"),
    ],
)
def test_post_that_would_not_appear_as_shown_is_refused_before_anyone_is_asked(site, devto, post, cause):
    with pytest.raises(ProposalError, match=cause):
        publish(site, post)
    assert (site.run_ids(), site.bench.accepted) == ([], [])


@pytest.mark.parametrize(
    ("answer", "status", "detail"),
    [
        ((422, '{"error":"Title has already been used","status":422}'), "failed", "422: Title has already been used"),
        ((429, "Retry later"), "failed", "429"),
        ((None, ""), "unknown", "no whole answer"),
        ((502, "Bad gateway"), "unknown", "502"),
        ((307, ""), "unknown", "307"),
        ((201, "<html>"), "unknown", "without the post's URL"),
        ((201, ""), "unknown", "without the post's URL"),
    ],
)
@pytest.mark.slow
def test_doubt_is_told_from_refusal_and_neither_is_posted_again(site, devto, answer, status, detail):
    devto.answer = answer
    result = publish(site)
    site.poll()
    assert (result["status"], len(devto.requests)) == (status, 1)
    assert detail in result["detail"]


def test_missing_key_fails_before_any_request(site, devto):
    point_at(site, devto.server_port, key="")
    assert "DEVTO_API_KEY is not set" in publish(site)["detail"]
    assert devto.requests == []


def test_refused_connection_is_a_failure_and_not_unknown(site, devto):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(site, deaf.getsockname()[1])
        assert publish(site)["status"] == "failed"


@pytest.mark.parametrize("payload", [{"tags": list("abcde")}, {"tags": ["web dev"]}, {"body_markdown": "Other"}])
def test_nobody_is_asked_to_approve_what_devto_would_refuse(site, devto, payload):
    with pytest.raises(ProposalError, match="schema"):
        publish(site, **payload)
    assert site.run_ids() == []
