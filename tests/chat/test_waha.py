"""examples/waha/bridge.py, between the gateway and a stand-in whose every message must fit WAHA's published models."""

import hmac
import itertools
import json
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from gateway.channels.bridge import pulse
from gateway.core.errors import Unavailable
from gateway.store.loose import LooseMessages
from tests.chat.bridge import Bridge
from tests.chat.parts import JsonServer
from tests.site import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "waha" / "bridge.py"
GABRIEL, LID, ME, FRIEND = "5491155550142@c.us", "1234567@lid", "5491155550100@c.us", "5491155550177@c.us"


class Waha(JsonServer):
    def __init__(self):
        from waha.generated import models

        self.models, self.sent, self.ids = models, [], itertools.count(1)
        self.suffix, self.status = "", 201

    def respond(self, path, headers, request):
        if headers["X-Api-Key"] != "waha-key":
            return 401, {}
        if path == "/api/default/lids/1234567%40lid":
            return 200, self.models.LidToPhoneNumber(lid=LID, pn=GABRIEL).model_dump()
        if "/lids/" in path:
            return 200, {"pn": None}
        assert (path, request.keys() - self.models.MessageTextRequest.model_fields.keys()) == ("/api/sendText", set())
        self.sent.append(self.models.MessageTextRequest(**request))
        return self.status, {"id": {"$1": f"true_{request['chatId']}_CARD{len(self.sent)}{self.suffix}"}}

    def tell(self, chat, *, mine=None, key="hmac-key", me=ME, kind=None, **content):
        """`mine` is the source of a message from the linked account itself."""
        payload = {"id": f"{'true' if mine else 'false'}_{chat}_IN{next(self.ids)}{self.suffix}"}
        payload["timestamp"] = int(time.time())
        payload |= {"from": me if mine else chat, "to": chat if mine else me, "fromMe": bool(mine), "participant": ""}
        payload |= {
            "source": mine or "app",
            "hasMedia": False,
            "mediaUrl": "",
            "ack": 1,
            "ackName": "SERVER",
            **content,
        }
        is_reaction = "reaction" in content
        (self.models.WAMessageReaction if is_reaction else self.models.WAMessage).model_validate(payload)
        event = {"event": "message.reaction" if is_reaction else "message.any", "session": "default", "me": {"id": me}}
        if kind:
            event |= {"event": kind, "id": f"evt_{next(self.ids)}", "timestamp": time.time() * 1000}
        if kind == "message.revoked":
            self.models.WAMessageRevokedBody.model_validate(payload := {"after": payload})
        body = json.dumps(event | {"payload": payload}).encode()
        headers = {"X-Webhook-Hmac": hmac.new(key.encode(), body, "sha512").hexdigest()}
        return httpx.post(self.webhook, content=body, headers=headers, trust_env=False, verify=False).status_code


@pytest.fixture
def chat():
    with Bridge() as bridge:
        yield bridge


@pytest.fixture
def waha(site, chat, phone, monkeypatch):
    with Waha() as waha:
        variables = {"WAHA_URL": waha.url, "WAHA_API_KEY": "waha-key", "WAHA_HMAC_KEY": "hmac-key", "RELAY_PORT": "0"}
        variables |= {"GATEWAY_BRIDGE_URL": f"http://{chat.listen}/v1/bridge", "WAHA_OWN_NUMBER": "1"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        site.configure(bridge={"send_command": [sys.executable, str(EXAMPLE), "send"]})
        with subprocess.Popen([sys.executable, EXAMPLE, "relay"], stdout=subprocess.PIPE, text=True) as relay:
            try:
                waha.webhook = relay.stdout.readline().split()[-1]
                yield waha
            finally:
                relay.kill()


@pytest.mark.slow
def test_only_the_approvers_own_signed_thumb_gets_through_and_none_is_acknowledged_unstored(site, chat, waha):
    run = site.propose()
    thumb = {"reaction": {"text": "👍", "messageId": f"true_{LID}_CARD1"}}
    assert waha.tell(LID, **thumb) == 503  # The gateway is not listening.
    with chat.webhook(site):
        assert waha.tell(LID, key="guess", **thumb) == 401
        waha.tell("1203630@g.us", body="sí")
        waha.tell(FRIEND, me=GABRIEL, mine="app", body="sí")
        waha.tell(GABRIEL, me=GABRIEL, mine="api", body="sí")
        waha.tell(GABRIEL, body="sí", _data={"isForwarded": True})
        site.poll()
        assert (site.run(run).replies, len(LooseMessages(site.app.store).stops())) == ([], 1)
        assert waha.tell(LID, **thumb) == 200
        other = site.propose(payload={"version": "2"})
        waha.tell(GABRIEL, me=GABRIEL, mine="app", body="no", replyTo={"id": "CARD3", "hasMedia": False})
        site.poll()
    assert (site.effects(), site.state(other)) == ([run], "rejected")
    assert waha.sent[0].chatId == GABRIEL
    # The receipt follows the action's thread, so it comes before or after the other run's notice.
    assert {sent.reply_to for sent in waha.sent[-2:]} == {f"true_{GABRIEL}_CARD1", f"true_{GABRIEL}_CARD3"}


def test_yes_that_is_edited_or_deleted_does_not_stand(site, chat, waha):
    run = site.propose()
    with chat.webhook(site):
        for kind in ("message.edited", "message.revoked"):
            waha.tell(GABRIEL, body="sí", replyTo={"id": "CARD1", "hasMedia": False})
            assert waha.tell(GABRIEL, body="", kind=kind) == 200
        site.poll()
    assert (site.effects(), site.run(run).yeses) == ([], {})


@pytest.mark.slow
@pytest.mark.promise(2)
def test_thumb_on_another_note_to_oneself_approves_nothing(site, chat, waha):
    waha.suffix = "_out"
    run = site.propose()
    with chat.webhook(site):
        waha.tell(GABRIEL, me=GABRIEL, mine="app", reaction={"text": "👍", "messageId": f"true_{GABRIEL}_NOTE_out"})
        site.poll()
        assert site.run(run).yeses == {}
        waha.tell(
            GABRIEL, me=GABRIEL, mine="app", body="no", replyTo={"id": f"true_{GABRIEL}_CARD1_out", "hasMedia": False}
        )
        site.poll()
    assert site.state(run) == "rejected"


@pytest.mark.slow
def test_card_that_may_have_left_before_a_500_is_not_sent_again(site, chat, waha):
    waha.status = 500
    site.propose()
    site.restart()
    site.poll()
    assert len(waha.sent) == 1


@pytest.mark.slow
@pytest.mark.promise(10)
@pytest.mark.parametrize("data", [{}, {"key": {"remoteJidAlt": "5491155550142@s.whatsapp.net"}}])
def test_stop_from_a_lid_that_waha_cannot_look_up_is_not_lost(site, chat, waha, data):
    run = site.propose()
    with chat.webhook(site):
        waha.tell(GABRIEL, body="sí", replyTo={"id": "CARD1", "hasMedia": False})
        assert waha.tell("999@lid", body="no", replyTo={"id": "CARD1", "hasMedia": False}, _data=data) == 200
        site.poll()
    assert (site.effects(), site.state(run)) == ([], "rejected" if data else "pending")


@pytest.mark.slow
@pytest.mark.promise(10)
def test_nothing_starts_while_the_relay_is_silent_nor_on_a_yes_from_before_dropped_events(
    site, chat, waha, monkeypatch
):
    run, store = site.propose(), site.app.store
    site.reply(run)
    store.write_note(pulse.NOTE, {"heard_at": time.time() - 10})
    with pytest.raises(Unavailable, match="gone silent"):
        site.poll()
    assert (site.effects(), site.state(run)) == ([], "approved")
    now = time.time
    with monkeypatch.context() as later, chat.webhook(site):
        later.setattr(pulse, "time", SimpleNamespace(time=lambda: now() + 27, sleep=time.sleep))
        eventually(lambda: store.read_note(pulse.NOTE)["heard_at"] > now())
        site.restart()
        site.poll()
    assert (site.effects(), site.state(run)) == ([], "pending")
    assert site.cli("verify", run).returncode == 0
