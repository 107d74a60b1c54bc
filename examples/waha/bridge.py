#!/usr/bin/env python3
"""A bridge between the gateway and WAHA, a self-hosted and unofficial WhatsApp client. It needs only Python.

    bridge.py send     the gateway's `send_command`
    bridge.py relay    takes WAHA's webhook on 127.0.0.1, and hands each message to the gateway

WAHA_URL, WAHA_API_KEY, WAHA_SESSION      where WAHA is; for both
WAHA_HMAC_KEY, GATEWAY_BRIDGE_SECRET      for `relay`
GATEWAY_BRIDGE_URL, RELAY_PORT            for `relay`, if not the defaults below
WAHA_OWN_NUMBER=1                         for `relay`, if WAHA is linked to the approver's own account

To set it up:

1. Copy this file beside gateway.toml, and under [bridge] set `send_command = ["./bridge.py", "send"]`.
2. Export the variables above. `openssl rand -hex 32` makes a good GATEWAY_BRIDGE_SECRET. Under `gateway service`, add
   the WAHA_ variables to its file of secrets.
3. Start `./bridge.py relay` and `gateway serve`.
4. Give WAHA the webhook http://127.0.0.1:8792/, with that HMAC key, its default 15 retries, and the events `message`,
   `message.reaction`, `message.edited` and `message.revoked`. On your own number, use `message.any` for `message`.

WhatsApp may hide a number behind an id such as 1234567@lid. On the NOWEB engine, turn on WAHA's store. If the log still
names such an id, make it that person's `bridge`.
"""

import hmac
import json
import os
import sys
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

WAHA = os.environ.get("WAHA_URL", "http://127.0.0.1:3000").rstrip("/")
SESSION = os.environ.get("WAHA_SESSION", "default")
GATEWAY = os.environ.get("GATEWAY_BRIDGE_URL", "http://127.0.0.1:8470/v1/bridge")
TAKEN_BACK = ("message.edited", "message.revoked")
NOBODY_KNOWN = "unknown@lid"  # The account wrote in a chat that may be its own, or a friend's.
KEEPS_FOR = 25  # Seconds. WAHA tries an event 15 times, RETRIES_EVERY seconds apart, and then drops it.
RETRIES_EVERY = 2
MOST_BYTES = 4 * 1024 * 1024
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # No proxy sees the secrets.


def call(url, headers, document=None):
    body = None if document is None else json.dumps(document, ensure_ascii=False).encode(errors="replace")
    request = urllib.request.Request(url, body, {"Content-Type": "application/json", **headers})
    with _direct.open(request, timeout=15) as response:
        return json.load(response)


def waha(path, document=None):
    return call(WAHA + path, {"X-Api-Key": os.environ.get("WAHA_API_KEY", "")}, document)


def gateway(document):
    return call(GATEWAY, {"Authorization": f"Bearer {os.environ['GATEWAY_BRIDGE_SECRET']}"}, document)


def stable(id):
    """Of "true_<chat>_<id>_<more>", only <id> is the same when a message is sent and when it is answered."""
    parts = id.split("_")
    return parts[2] if len(parts) > 2 and parts[0] in ("true", "false") else id


def send():
    message = json.load(sys.stdin.buffer)
    chat = message["to"] if "@" in message["to"] else f"{message['to'].removeprefix('+')}@c.us"
    request = {"session": SESSION, "chatId": chat, "text": message["text"], "linkPreview": False}
    if message["quoting"]:
        request["reply_to"] = f"true_{chat}_{message['quoting']}"
    try:
        sent = waha("/api/sendText", request)
        id = sent.get("id") or sent["key"]["id"]  # Each of WAHA's engines has its own shape.
        print(stable(id.get("id") or id.get("_serialized") or id["$1"] if isinstance(id, dict) else id))
    except urllib.error.URLError as error:
        if getattr(error, "code", 0) < 500:  # It was not sent, and the gateway will try again.
            sys.exit(f"WAHA at {WAHA}: {error}")
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass  # It may have been sent, as after a 5xx. With no id printed, it is not sent twice.


def number(chat, known=None):
    """The phone number of a chat, or its LID if WhatsApp hides that. None for a group, a channel or a status."""
    name, _, kind = chat.partition("@")
    name = name.partition(":")[0]
    if kind != "lid":
        return name if kind in ("c.us", "s.whatsapp.net") else None
    if not known or known.endswith("@lid"):
        try:
            known = waha(f"/api/{quote(SESSION)}/lids/{quote(name + '@lid')}").get("pn")
        except urllib.error.HTTPError:  # Some engines keep no such table.
            known = None
    return number(known) if known and not known.endswith("@lid") else f"{name}@lid"


def writer(event, payload):
    """With the approver's own account, only what they type to themselves: not our cards, nor a "sí" to a friend."""
    data = payload.get("_data") or {}
    if not payload["fromMe"]:
        key, info = data.get("key") or {}, data.get("Info") or {}
        return number(payload["from"], key.get("remoteJidAlt") or key.get("senderPn") or info.get("SenderAlt"))
    if os.environ.get("WAHA_OWN_NUMBER") != "1" or payload.get("source") != "app":
        return None
    me, my_lid, chat = number(event["me"]["id"]), event["me"].get("lid"), payload["id"].split("_")[1]
    if my_lid and chat.endswith("@lid"):
        return me if chat.partition("@")[0] == my_lid.partition("@")[0].partition(":")[0] else None
    other = number(chat)
    return me if other == me else NOBODY_KNOWN if other and other.endswith("@lid") else None


def is_forwarded(data):
    return isinstance(data, dict) and (data.get("isForwarded") or any(map(is_forwarded, data.values())))


def translate(event):
    """WAHA's event as the gateway's message, or None if it is nothing that the gateway should hear."""
    kind, payload = event["event"], event.get("payload")
    if kind not in ("message", "message.any", "message.reaction", *TAKEN_BACK) or event["session"] != SESSION:
        return None
    if kind == "message.revoked":
        payload = payload.get("after") or payload["before"]
    if not (sender := writer(event, payload)):
        return None
    who = {"from": sender, "unsure": sender.endswith("@lid")}
    if kind in TAKEN_BACK:  # It may have been their yes, so it is a doubt, whatever it says now.
        return who | {"id": event["id"], "at": event["timestamp"], "text": ""}
    message = who | {"id": stable(payload["id"]), "at": payload["timestamp"]}
    if reaction := payload.get("reaction"):
        return message | {"quoting": stable(reaction["messageId"]), "reaction": reaction.get("text") or ""}
    # An empty text tells the gateway that something came which it cannot read, and which may be a stop.
    is_typed = not (payload.get("hasMedia") or is_forwarded(payload.get("_data")))
    quoted = (payload.get("replyTo") or {}).get("id")
    return message | {"quoting": quoted and stable(quoted), "text": (is_typed and payload.get("body")) or ""}


class Relay(BaseHTTPRequestHandler):
    timeout = 15

    def do_POST(self):
        self.send_response(self.hand_on())
        self.send_header("Content-Length", "0")
        self.end_headers()

    def hand_on(self):
        """WAHA sends again whatever does not get a 200, so that waits for the gateway's."""
        size = self.headers.get("Content-Length", "")
        if not size.isdecimal() or int(size) > MOST_BYTES:
            return 413
        body = self.rfile.read(int(size))
        expected = hmac.new(os.environ["WAHA_HMAC_KEY"].encode(), body, "sha512").hexdigest()
        if not hmac.compare_digest(self.headers.get("X-Webhook-Hmac", "").encode(), expected.encode()):
            return 401
        try:
            if message := translate(json.loads(body)):
                gateway(message)
        except OSError as error:
            self.server.put_off_beat()
            self.log_error("Not handed on: %s", error)
            return 503
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            self.log_error("Not an event of WAHA's: %r", error)
            return 400
        return 200


class Server(HTTPServer):
    """It takes one event at a time, in order. In between it tells the gateway that none is waiting in WAHA."""

    def put_off_beat(self):
        """Leave WAHA the time to try again with whatever did not get through."""
        self.beat_at = time.monotonic() + 2 * RETRIES_EVERY

    def service_actions(self):
        if time.monotonic() >= self.beat_at:
            self.beat_at = time.monotonic() + 1.5
            try:
                gateway({"keeps_for": KEEPS_FOR})
            except OSError:
                self.put_off_beat()


def relay():
    for name in ("WAHA_HMAC_KEY", "GATEWAY_BRIDGE_SECRET"):
        if not os.environ.get(name):
            sys.exit(f"{name} is not set.")
    server = Server(("127.0.0.1", int(os.environ.get("RELAY_PORT", "8792"))), Relay)
    server.put_off_beat()
    print(f"Give WAHA the webhook http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    {"send": send, "relay": relay}.get(" ".join(sys.argv[1:]), lambda: sys.exit(__doc__))()
