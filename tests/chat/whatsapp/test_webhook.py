"""The webhook as a door: who gets in, and what is kept."""

import json

import pytest

from gateway.core.errors import ConfigError
from tests.chat.whatsapp.cloud import VERIFY_TOKEN, signature


def kept(site):
    return b"".join(path.read_bytes() for path in site.runs.rglob("*") if path.is_file())


@pytest.mark.promise(2)
@pytest.mark.parametrize("secret", [None, "another secret"])
def test_webhook_without_the_right_signature_approves_nothing(site, cloud, gabriel, secret):
    run = site.propose()
    answer = cloud.post(cloud.payload(gabriel.press(gabriel.card(run), send=False)), secret)
    site.poll()
    assert (answer.status_code, site.run(run).replies) == (401, [])


def test_signature_of_another_body_or_of_odd_bytes_is_refused(cloud, gabriel):
    for header in (signature(b"{}").encode(), b"sha256=\xff"):
        assert cloud.client.post("/", content=b"[]", headers={"X-Hub-Signature-256": header}).status_code == 401


def test_webhook_does_not_start_without_the_app_secret(site, cloud, phone, monkeypatch):
    monkeypatch.setenv("WHATSAPP_APP_SECRET", " ")
    with pytest.raises(ConfigError, match="WHATSAPP_APP_SECRET is not set"), cloud.webhook(site):
        pass


def test_challenge_is_echoed_only_for_the_verify_token(site, cloud, phone, monkeypatch):
    def ask(token):
        query = {"hub.mode": "subscribe", "hub.verify_token": token, "hub.challenge": "1158201444"}
        return cloud.client.get("/whatsapp", params=query)

    with cloud.webhook(site):
        assert (ask(VERIFY_TOKEN).text, ask("guess").status_code) == ("1158201444", 403)
    monkeypatch.delenv("WHATSAPP_VERIFY_TOKEN")
    with cloud.webhook(site):
        assert ask("").status_code == 403


def test_huge_body_is_refused(cloud, gabriel):
    assert cloud.post(b" " * (4 * 1024 * 1024 + 1)).status_code == 413


def test_answer_to_another_number_of_the_same_app_is_not_ours(site, cloud, gabriel):
    run = site.propose()
    answer = cloud.deliver(gabriel.say("sí", send=False), phone_number_id="999")
    site.poll()
    assert (answer.status_code, site.state(run)) == (200, "pending")


@pytest.mark.promise(7)
def test_acknowledged_answer_outlives_the_service(site, cloud, phone):
    run = site.propose()
    with cloud.webhook(site):
        phone.press(phone.card(run))
    site.restart()
    site.poll()
    assert site.effects() == [run]


def test_answer_that_cannot_be_stored_is_not_acknowledged(site, cloud, gabriel):
    (site.runs / ".state" / "chat").write_text("in the way")
    assert cloud.deliver(gabriel.say("no", send=False)).status_code == 503


def test_poisonous_payloads_stop_nothing(site, cloud, gabriel):
    run = site.propose()
    for body in (b"", b"\xff", b"[" * 100_000):
        assert cloud.post(body).status_code == 400
    for document in (None, [], {"entry": 1}, {"entry": [None, {"changes": [{"value": []}]}]}):
        assert cloud.post(json.dumps(document).encode()).status_code == 200
    base = gabriel.say("\ud83d", quoting=gabriel.card(run), send=False)
    odd = [{"timestamp": "9" * 30}, {"timestamp": None}, {"id": 7}, {"type": []}, {"x": float("nan")}, {"context": 1}]
    odd += [{"timestamp": "0"}, {"text": {"body": "x" * 100_000}}, {"type": "interactive"}, {}]
    odd += [{"timestamp": "253402300799"}]  # The last second that a datetime holds.
    cloud.deliver(*(base | change for change in odd), gabriel.press(gabriel.card(run), send=False))
    site.poll()
    assert site.effects() == [run]


@pytest.mark.promise(9)
def test_strangers_message_is_neither_kept_nor_answered(site, cloud, gabriel):
    cloud.phone("+15555550199").say("a stranger's secret")
    assert b"secret" not in kept(site)
    site.poll()
    assert (b"secret" in kept(site), cloud.requests) == (False, [])
