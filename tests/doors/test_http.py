"""The HTTP API: who gets in, what they see, and what a request may carry."""

import base64
import json
import select
import socket
import threading
import time
from contextlib import ExitStack
from datetime import timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import jsonschema
import pytest
import trustme

import gateway
from gateway.core import limits
from gateway.doors.http import bodies
from gateway.doors.http.server import serve_api
from gateway.store.api_keys import Keys
from tests.doors.support import PROPOSAL, answer, free_port, new_key, started, threads_in
from tests.site import GABRIEL, SOFI, eventually, text_of

REFUND = PROPOSAL | {"decision_scope": "refund"}
ABOUT_A_RUN = [("GET", ""), ("GET", "/timeline"), *(("POST", f"/{verb}") for verb in ("cancel", "renew", "claim"))]


def propose(http, proposal=PROPOSAL):
    return http.post("/v1/runs", json=proposal).raise_for_status().json()["run_id"]


@pytest.mark.slow
def test_no_route_but_health_and_the_schema_answers_without_a_key(site, client):
    stranger = client("gwk_wrong")
    paths = stranger.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path not in ("/health", "/live")]
    assert len(routes) >= 10
    for header in ("Bearer gwk_wrong", "Bearer", "Basic " + new_key(site)):
        for method, path in routes:
            response = stranger.request(method, path, headers={"Authorization": header})
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    assert [stranger.get(page).status_code for page in ("/docs", "/redoc")] == [404, 404]


def test_wrong_url_is_not_taken_for_a_missing_run(site, url):
    remote = gateway.Gateway(url=f"{url}/api", api_key=new_key(site))
    with remote, pytest.raises(gateway.ConfigError, match="Check GATEWAY_URL"):
        remote.status("abcdefgh")


def test_request_mail_names_the_key(site, client):
    run = propose(client(new_key(site, "billing")))
    assert text_of(site.mails(run)[0]).startswith("billing (key ")


def test_revocation_ends_even_a_wait_that_is_under_way(site, client):
    http = client(new_key(site))
    waiting = started(http.get, f"/v1/runs/{propose(http)}?wait=60")
    Keys(site.app.store).revoke("robot")
    assert waiting.result(30).status_code == http.get("/v1/scopes").status_code == 401


@pytest.mark.promise(9)
def test_key_neither_uses_nor_sees_other_scopes(site, client):
    http = client(new_key(site, scopes=["refund"]))
    refused = [http.post("/v1/runs", json=PROPOSAL | {"decision_scope": name}) for name in ("deploy", "deplox")]
    assert [response.status_code for response in refused] == [403, 403]
    assert refused[0].text.replace("deploy", "deplox") == refused[1].text
    assert [scope["name"] for scope in http.get("/v1/scopes").json()] == ["refund"]
    assert (http.get("/v1/scopes/deploy").status_code, site.run_ids()) == (403, [])


@pytest.mark.promise(9)
@pytest.mark.slow
def test_anothers_run_looks_exactly_like_no_run(site, client):
    owner, other = client(), client()
    run = propose(owner, REFUND | {"key": "k"})
    answer(site)

    def answers(name):
        found = [other.request(method, f"/v1/runs/{name}{tail}") for method, tail in ABOUT_A_RUN]
        found.append(other.post(f"/v1/runs/{name}/report", json={"ticket": "t", "state": "done"}))
        found.append(other.post("/v1/runs", json=REFUND | {"revises": name}))
        return [(response.status_code, response.text.replace(name, "RUN")) for response in found]

    absent = run[:-8] + "00000000"
    assert answers(run) == answers(absent) == answers(run[-8:])
    assert {status for status, _ in answers(run)} == {404}
    assert other.get("/v1/runs").json() == []
    assert propose(other, REFUND | {"key": "k"}) != run
    assert [entry["run_id"] for entry in owner.get("/v1/runs").json()] == [run]
    assert site.state(run) == "approved"


@pytest.mark.promise(9)
def test_duplicate_does_not_name_anothers_run(site, client):
    site.scope("mail", approvers=[GABRIEL], executor="send_email")
    mail = PROPOSAL | {"decision_scope": "mail", "payload": {"to": [SOFI], "subject": "Hi", "text": "Hello"}}
    http = client(new_key(site, scopes=["mail"]))
    mine, theirs = propose(http, mail), site.propose(**mail)
    assert (site.approve(theirs), site.approve(mine)) == ("done", "duplicate")
    assert theirs in json.dumps(site.result(mine))
    seen = [http.get(f"/v1/runs{path}") for path in (f"/{mine}", f"/{mine}/timeline", "")]
    seen.append(http.post("/v1/runs", json=mail))
    assert not [response.url for response in seen if theirs[-8:] in response.text]


def test_reused_name_inherits_nothing_and_a_rotated_key_everything(site, client):
    keyed = PROPOSAL | {"key": "k"}
    run = propose(first := client(new_key(site)), keyed)
    rotated = client(new_key(site, scopes=(), rotate=True))
    assert (first.get("/v1/runs").status_code, propose(rotated, keyed)) == (401, run)
    narrowed = client(new_key(site, scopes=["refund"], rotate=True))
    assert (narrowed.get(f"/v1/runs/{run}").status_code, narrowed.get("/v1/runs").json()) == (404, [])
    Keys(site.app.store).revoke("robot")
    assert client(new_key(site)).get(f"/v1/runs/{run}").status_code == 404


def test_local_proposer_cannot_take_a_keys_name(site, monkeypatch):
    monkeypatch.setenv("GATEWAY_PROPOSER", Keys(site.app.store).add("robot", ["deploy"])[0].proposer)
    with pytest.raises(gateway.ConfigError, match="API key"):
        gateway.Gateway(site.config_file)


@pytest.mark.promise(9)
def test_files_are_never_read_from_the_gateways_disk(site, client):
    http, path = client(), str(site.config_file)
    for files in ([path], path, {"a": path + "?"}, {"a": None}, {"../a": "aGk="}, {path: ""}):
        assert http.post("/v1/runs", json=PROPOSAL | {"files": files}).status_code == 422, files
    assert site.run_ids() == []
    run = propose(http, PROPOSAL | {"files": {"a.bin": base64.encodebytes(b"\xff" * 100).decode()}})
    assert (site.runs / run / "files/a.bin").read_bytes() == b"\xff" * 100


def test_body_with_two_readings_or_none_is_refused(site, client):
    http, start = client(), '{"decision_scope": "deploy", "summary": "s", "payload": '
    payloads = ['{"a": 1, "a": 2}', '{"a": NaN}', '{"a": 1e20}', '{"a": "\\ud800"}', "[" * 5000]
    for body in (*(start + payload + "}" for payload in payloads), "", "[]", b"\xff\xfe\xfd"):
        response = http.post("/v1/runs", content=body)
        assert (response.status_code, response.json()["error"]) == (422, "proposal"), body
    assert site.run_ids() == []


def test_filter_is_understood_or_refused_and_never_passed_over(site, client):
    http = client()
    now = site.run(propose(http)).terms.created_at.astimezone(timezone(timedelta(hours=-3))).isoformat()
    filters = [{"state": "pending"}, {"since": now}, {"state": "done"}, {"scope": "refund"}, {"until": now}]
    assert [len(http.get("/v1/runs", params=each).json()) for each in filters] == [1, 1, 0, 0, 0]
    for query in ("?limit=-1", "?state=sleepy", "?status=done", "?since=soon", "/run?wait=nan", "/run?wait=61"):
        response = http.get(f"/v1/runs{query}")
        assert (response.status_code in (400, 422), bool(response.json()["message"])) == (True, True), query


def test_openapi_describes_every_answer_as_it_is(site, client):
    http = client()
    spec, described = http.get("/openapi.json").json(), set()
    for model in spec["components"]["schemas"].values():
        model["additionalProperties"] = False

    def ask(method, path, body=None, run=None):
        query = {"key": "k"} if path.endswith("{name}/runs") else None
        answered = http.request(method, path.format(run=run, name="refund"), json=body, params=query)
        answered = answered.raise_for_status().json()
        schema = spec["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"]
        assert schema, path
        jsonschema.Draft202012Validator(schema | {"components": spec["components"]}).validate(answered)
        described.add((method, path))
        return answered

    run = ask("post", "/v1/runs", REFUND | {"files": {"a.txt": "aGk="}, "key": "k"})["run_id"]
    ask("post", "/v1/runs/{run}/cancel", run=run)
    run = ask("post", "/v1/runs/{run}/renew", run=run)["run_id"]
    answer(site)
    ticket = ask("post", "/v1/runs/{run}/claim", run=run)["ticket"]
    ask("post", "/v1/runs/{run}/extend", {"ticket": ticket}, run)
    ask("post", "/v1/runs/{run}/report", {"ticket": ticket, "state": "done"}, run)
    assert list(spec["paths"].pop("/metrics")["get"]["responses"]["200"]["content"]) == ["text/plain"]
    for path in (path for path, methods in spec["paths"].items() if "get" in methods):
        ask("get", path, run=run)
    assert described == {(method, path) for path, methods in spec["paths"].items() for method in methods}


def test_oversized_body_is_refused_before_it_has_arrived(site, client, url):
    key = new_key(site)

    def first_line(path, framing, body=b""):
        head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n{framing}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30) as connection:
            connection.sendall(head.encode() + body)
            return connection.recv(12)

    assert first_line("/v1/runs", f"Content-Length: {bodies.UPLOAD_BYTES + 1}") == b"HTTP/1.1 413"
    endless = b"ffffff\r\n" + b" " * (bodies.REASON_BYTES + 1)
    assert first_line("/v1/runs/abcdefgh/cancel", "Transfer-Encoding: chunked", endless) == b"HTTP/1.1 413"
    for body in ("[" * (limits.PROPOSAL_BYTES + 1), json.dumps(PROPOSAL | {"payload": {"a": "a" * 2**21}})):
        assert client(key).post("/v1/runs", content=body).status_code == 413


def test_large_uploads_take_turns_and_hold_up_no_small_one(site, client, url):
    key = new_key(site)
    head = f"POST /v1/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nExpect: 100-continue\r\n"
    with ExitStack() as stack:
        uploads = []
        for _ in range(3):
            uploads.append(stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port), 30)))
            uploads[-1].sendall(f"{head}Content-Length: {limits.FILES_BYTES}\r\n\r\n".encode())

        def invited():
            return select.select(uploads, [], [], 0)[0]

        eventually(lambda: len(invited()) >= 2)
        propose(client(key))
        first, _ = invited()
        uploads.remove(first)
        first.close()
        eventually(lambda: len(invited()) == 2)


def test_refused_claim_does_not_call_a_claimed_run_unapproved(site, client):
    http = client()
    claim = f"/v1/runs/{propose(http, REFUND)}/claim"
    assert "it is pending" in http.post(claim).json()["message"]
    answer(site)
    assert http.post(claim).is_success
    assert "already claimed, and is running" in http.post(claim).json()["message"]


@pytest.mark.promise(5)
def test_claim_is_given_once_and_cannot_be_handed_back(site, client):
    http = client()
    run = f"/v1/runs/{propose(http, REFUND)}"
    assert http.post(f"{run}/claim").json()["error"] == "not_ready"
    run_id = answer(site)
    assert http.get(f"{run}?wait=60").json()["state"] == "approved"
    claims = [call.result(30) for call in [started(http.post, f"{run}/claim") for _ in range(4)]]
    assert sorted(claim.status_code for claim in claims) == [200, 409, 409, 409]
    claim = next(claim.json() for claim in claims if claim.is_success)
    assert claim["payload"] == REFUND["payload"]

    report = {"ticket": claim["ticket"], "state": "done"}
    for wrong in ({"state": "approved"}, {"state": "duplicate"}, {"ticket": "x"}, {"result": {"a": "a" * 2**20}}):
        assert http.post(f"{run}/report", json=report | wrong).is_client_error
    assert http.get(run).json()["state"] == "running"
    token = site.plan(run_id)["reply_token"]
    http.post(f"{run}/report", json=report | {"detail": token, "result": {token: [token]}})
    assert http.post(f"{run}/report", json=report | {"state": "failed"}).json()["state"] == "done"
    assert token not in (site.runs / run_id / "events.jsonl").read_text()


@pytest.mark.promise(5)
@pytest.mark.parametrize("instead", [None, 502])
def test_claim_whose_answer_was_lost_is_not_sent_again(site, client, instead):
    http, claims, calls = client(), [], []

    class LosesClaims(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = http.request(self.command, self.path, content=body)
            if self.path.endswith("/claim"):
                claims.append(response.status_code)
                return instead and self.send_error(instead)
            self.send_response(response.status_code)
            self.end_headers()
            return self.wfile.write(response.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), LosesClaims) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        with gateway.Gateway(url=f"http://127.0.0.1:{proxy.server_port}", api_key="k") as remote:
            call = started(gateway.requires_approval("refund", gateway=remote)(lambda: calls.append(1)))
            answer(site)
            assert isinstance(call.exception(30), gateway.Unconfirmed)
        proxy.shutdown()
    assert (claims, calls) == ([200], [])


def test_long_waits_and_a_stuck_mailbox_hold_up_no_other_request(site, client):
    http = client()
    approved = propose(http, REFUND)
    answer(site)
    run = propose(http)
    with site.app.store.lock("inbox"):  # Each of the two is more than there are threads.
        claims = [started(http.post, f"/v1/runs/{approved}/claim") for _ in range(45)]
        waits = [started(http.get, f"/v1/runs/{run}?wait=60") for _ in range(45)]
        eventually(lambda: threads_in("HTTP11Connection._receive_response_headers") == 90)
        assert http.post(f"/v1/runs/{run}/cancel", timeout=20).json()["state"] == "cancelled"
        assert {wait.result(30).json()["state"] for wait in waits} == {"cancelled"}
    assert sum(claim.result(60).is_success for claim in claims) == 1


def test_health_fails_when_stale_and_tells_a_stranger_nothing_else(site, client):
    stranger, agent = client("gwk_wrong"), client()
    assert stranger.get("/health").status_code == 503
    site.poll()
    assert (stranger.get("/health").status_code, stranger.get("/health").json()["ok"]) == (200, True)
    site.bench.stop_imap()
    with pytest.raises(gateway.Unavailable):
        site.poll()
    site.app.store.write_note("poll", {"at": "2020-01-01T00:00:00.000Z"})
    assert "127.0.0.1" in agent.get("/health").json()["outages"]["reading"]["detail"]
    assert (stranger.get("/health").status_code, "127.0.0.1" in stranger.get("/health").text) == (503, False)
    site.config_file.write_text("broken")
    assert stranger.get("/health").json() == {
        "ok": False,
        "config": False,
        "last_good_poll": "2020-01-01T00:00:00.000Z",
    }


def test_stopping_does_not_sit_out_a_long_wait(site):
    site.configure(http={"listen": (port := free_port())})
    headers = {"Authorization": f"Bearer {new_key(site)}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=60) as http:
        with serve_api(site.app):
            waiting = started(http.get, f"/v1/runs/{propose(http)}?wait=60")
            eventually(lambda: threads_in("HTTP11Connection._receive_response_headers"))
            time.sleep(0.2)  # For the request to cross the socket.
        assert waiting.result(30).json()["state"] == "pending"


def test_tls_is_served_and_checked(site, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(site.folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(site.folder / "api.pem")
    site.configure(http={"listen": f"127.0.0.1:{(port := free_port())}", "tls_cert": "api.pem", "tls_key": "ca.pem"})
    with pytest.raises(gateway.ConfigError, match="matching pair"), serve_api(site.app):
        pass
    site.configure(http={"tls_key": "api.pem"})
    options = {"url": f"https://127.0.0.1:{port}", "api_key": new_key(site)}
    with serve_api(site.app):
        with gateway.Gateway(**options) as remote, pytest.raises(gateway.Unavailable, match="CERTIFICATE"):
            remote.propose(PROPOSAL)
        monkeypatch.setenv("SSL_CERT_FILE", str(site.folder / "ca.pem"))
        with gateway.Gateway(**options) as remote:
            assert remote.propose(PROPOSAL).state == "pending"


def test_api_is_off_and_then_on_loopback_unless_told(site):
    assert site.app.settings.http is None
    for listen, host in ((None, "127.0.0.1"), (9000, "127.0.0.1"), (":9000", "127.0.0.1"), ("[::1]:9000", "::1")):
        site.configure(http={"listen": listen})
        assert site.app.settings.http.listen[0] == host
    for wrong in ({"listen": "localhost"}, {"listen": 70000}, {"listen": 9000, "tls_cert": "api.pem"}):
        site.configure(http=wrong)
        with pytest.raises(gateway.ConfigError, match="http"):
            gateway.Gateway(site.config_file)
